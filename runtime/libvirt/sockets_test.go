package libvirt_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
)

func TestAProofSocketBesideTheSeedIsStillFoundAndSwept(t *testing.T) {
	f := newFixture(t)
	inst := f.start()
	today, earlier := "/var/lib/libvirt/qemu/"+inst.ID+".sock", "/var/lib/libvirt/refit/"+inst.ID+".sock"
	if !exists(today) {
		t.Fatalf("there is no %s", today)
	}
	f.must(f.driver.Stop(t.Context(), inst))
	f.must(os.RemoveAll(today))
	definition := filepath.Join(t.TempDir(), "domain.xml")
	f.must(os.WriteFile(definition, []byte(strings.Replace(f.virsh("dumpxml"), today, earlier, 1)), 0o644))
	lab.Run(t, "virsh", "define", definition)

	f.must(f.driver.Activate(t.Context(), inst))
	if f.current().StartedAt.IsZero() {
		t.Error("its start, which the socket tells, is unknown")
	}
	next := f.replace(inst)
	f.must(f.driver.Remove(t.Context(), next))
	if left := lab.Run(t, "find", "/var/lib/libvirt", "-name", inst.ID+"*", "-o", "-name", next.ID+"*"); left != "" {
		t.Errorf("left: %s", left)
	}
}
