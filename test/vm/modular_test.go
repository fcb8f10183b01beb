package vm

import "testing"

// Debian does not package the modular daemons, so libvirtd answers on virtqemud's socket.
func TestVirtqemudsSocketIsFoundWithoutLibvirtds_Long(t *testing.T) {
	s := newSiteOnOwnHost(t, "")
	s.onHost("mv", "/run/libvirt/libvirt-sock", "/run/libvirt/virtqemud-sock")
	s.Prints(0, "plan", "virt_type auto is qemu") // which only libvirt can tell
}
