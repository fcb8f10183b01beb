package libvirt

import (
	"errors"
	"strings"
	"testing"
	"time"

	virt "github.com/digitalocean/go-libvirt"

	"refit/internal/lab"
)

// A lab host has no KVM, so the trial is emulated, and a paused guest plays the one that never executes.
func TestATrialGuestPassesOnlyIfItExecutes(t *testing.T) {
	lab.Libvirt(t)
	try := func(flags virt.DomainCreateFlags, timeout time.Duration) error {
		return new(driver).use(t.Context(), func(e *engine) error { return e.tryGuest(t.Context(), qemu, flags, timeout) })
	}
	if err := try(0, lab.Patience); err != nil {
		t.Errorf("a guest that runs: %v", err)
	}
	if err := try(virt.DomainStartPaused, 300*time.Millisecond); !errors.Is(err, errNeverRan) {
		t.Errorf("a guest that does not execute: %v", err)
	}
	if left := lab.Run(t, "virsh", "list", "--all", "--name"); strings.Contains(left, "refit-doctor") {
		t.Errorf("a trial guest was left:\n%s", left)
	}
}

func TestADiskNamesItsVM(t *testing.T) {
	for volume, vm := range map[string]string{
		"db.disk.qcow2": "db", "db.disk-logs.qcow2": "db", "db.disk.1.disk.qcow2": "db.disk.1", "base-0a1b-debian.disk.img": "",
	} {
		if got := vmOfDisk(volume); got != vm {
			t.Errorf("%s belongs to %q, want %q", volume, got, vm)
		}
	}
}
