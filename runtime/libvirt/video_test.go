package libvirt

import (
	"strings"
	"testing"

	"refit/runtime"
	"refit/spec"
)

func TestTheVideoModelIsOneThatTheHostHas(t *testing.T) {
	for offered, want := range map[string]string{"cirrus vga virtio none": "vga", "virtio none bochs ramfb": "bochs", "virtio none": "virtio", "none": ""} {
		values := strings.ReplaceAll(offered, " ", "</value><value>")
		got, err := bestVideoModel("<domainCapabilities><devices><video><enum name='modelType'><value>" + values + "</value></enum></video></devices></domainCapabilities>")
		if got != want || err != nil {
			t.Errorf("of %s, got %q and %v, want %q", offered, got, err, want)
		}
	}
}

func TestAVideoDeviceIsAddedOnlyForABootLoaderThatHasNone(t *testing.T) {
	for vm, want := range map[*spec.VM]bool{
		{}:                                     true,
		{UEFI: true}:                           true,
		{XML: "<watchdog/> <!-- <video/> -->"}: true,
		{Kernel: "/boot/vmlinuz"}:              false,
		{XML: "<video><model type='none'/></video>"}: false,
		{XML: "<graphics type='vnc'/>"}:              false,
	} {
		text, err := newMachine(runtime.Site{}, runtime.Revision{Definition: vm}).domainXML("db", "")
		if got := strings.Contains(text, `<model type="vga">`); got != want || err != nil {
			t.Errorf("%+v: got %v and %v, want %v", *vm, got, err, want)
		}
	}
}
