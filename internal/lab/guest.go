package lab

import (
	"os"
	"path/filepath"
	"testing"
)

// Guest is where a guest's files lie in a lab host.
type Guest struct {
	// Kernel, Initrd and Cmdline boot it directly. UEFI needs PackedKernel, which is slower.
	Kernel, PackedKernel, Initrd, Cmdline string
	// Disk is a qcow2 image, to be used as a base only.
	Disk string
}

// tiny is lab/guests/tiny, where lab/engines/libvirt puts it. Its Disk boots through GRUB, under BIOS or UEFI, as Debian's cloud images do.
var tiny = Guest{
	Kernel:       "/var/lib/tiny-guest/vmlinux",
	PackedKernel: "/var/lib/tiny-guest/vmlinuz",
	Initrd:       "/var/lib/tiny-guest/initrd",
	Cmdline:      "console=ttyS0 quiet mitigations=off cryptomgr.notests",
	Disk:         "/var/lib/tiny-guest/disk.qcow2",
}

// Debian is Libvirt for lab/guests/debian, which has systemd, cloud-init and sshd and takes minutes to boot.
func Debian(t testing.TB) Guest {
	t.Helper()
	Libvirt(t)
	built := guestFolder(t, "debian")
	// libvirt changes the owner of a kernel that it boots, so it gets a copy.
	own := filepath.Join("/var/lib", "debian-guest-"+Site(t))
	t.Cleanup(func() { _ = os.RemoveAll(own) })
	Run(t, "install", "-D", "-m", "644", "-t", own, built+"/vmlinuz", built+"/initrd")
	return Guest{
		Kernel: own + "/vmlinuz", PackedKernel: own + "/vmlinuz", Initrd: own + "/initrd",
		Cmdline: "console=ttyS0 root=/dev/vda rw mitigations=off", Disk: built + "/disk.qcow2",
	}
}
