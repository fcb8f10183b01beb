package lab

import (
	"os/exec"
	"slices"
	"sync"
	"testing"
)

// LXDImage is made by lab/lxd-image.
const LXDImage = "busybox-lab"

var startLXD = sync.OnceValues(func() ([]byte, error) {
	return exec.Command(script(), "inside_engine", "lxd", "start").CombinedOutput()
})

// LXD starts it in the host that all tests share, and returns the name of its image. It skips as Docker does.
func LXD(t testing.TB) string {
	t.Helper()
	Docker(t)
	if said, err := startLXD(); err != nil {
		t.Fatalf("starting LXD: %v\n%s", err, said)
	}
	return LXDImage
}

// StartLXD starts it in the host, now and at each Boot, and returns the name of its image.
func (h *Host) StartLXD() string {
	h.t.Helper()
	h.control("start", "lxd")
	if !slices.Contains(h.engines, "lxd") {
		h.engines = append(h.engines, "lxd")
	}
	return LXDImage
}

// StartIncus starts Debian 13's in the host, with the same image as LXD, and returns its socket.
func (h *Host) StartIncus() string {
	h.t.Helper()
	guestFolder(h.t, "incus")
	h.control("start", "incus")
	return "/var/lib/incus/unix.socket"
}

// KillLXD ends the daemon at once. Its instances live on.
func (h *Host) KillLXD() { h.t.Helper(); h.control("stop", "lxd") }

// ImportDebianIntoLXD makes an image of lab/guests/debian, with systemd and cloud-init, and returns its name.
func (h *Host) ImportDebianIntoLXD() string {
	h.t.Helper()
	h.Run("sh", "-ec", `mkdir -p "$REFIT_LAB/debian/rootfs"; cd "$REFIT_LAB/debian"
		qemu-img convert -O raw "$0/disk.qcow2" disk.raw; debugfs -R "rdump / rootfs" disk.raw; : >rootfs/etc/fstab
		printf 'architecture: x86_64\ncreation_date: 1700000000\n' >metadata.yaml
		tar -cf image.tar --exclude=rootfs/boot --exclude=rootfs/usr/lib/modules metadata.yaml rootfs
		lxc image import -q image.tar --alias debian-lab`, guestFolder(h.t, "debian"))
	return "debian-lab"
}
