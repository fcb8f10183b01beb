//go:build long

package hosts

import "testing"

// The other tests show nothing unless this holds.
func TestTheHostIsLikeARealOneAndAPowerCutLosesWhatWasNotFlushed(t *testing.T) {
	h := newHost(t)
	h.prints("stat --file-system --format %T /sys/fs/cgroup", "cgroup2fs")
	h.prints("cat /sys/kernel/security/apparmor/profiles", "libvirtd (enforce)")
	h.prints("udevadm info /dev/kvm", "DEVNAME=/dev/kvm")

	// The kernel would write the file out by itself after 30 s.
	h.Sh("sysctl vm.dirty_writeback_centisecs=0; echo kept >flushed; sync flushed .; echo lost >unflushed")
	h.PowerCut()
	h.Boot()
	h.prints("cat flushed; test ! -s unflushed", "kept")
}
