package libvirt_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/runtime"
)

const readyCopy = "a block copy of vda (ready for its pivot)"

func (f *fixture) beginCopy() string {
	f.Helper()
	to := filepath.Join(f.folder, "copy.qcow2")
	f.virsh("blockcopy", "vda", to, "--transient-job")
	return to
}

func TestOtherProgramsJobsAreListedUntilTheyEnd(t *testing.T) {
	f := newFixture(t)
	base := filepath.Join(f.folder, "base.raw")
	f.must(os.WriteFile(base, []byte(strings.Repeat("full", 2<<20)), 0o644))
	f.vm.Disk.Base.Path = base
	f.start()
	events := make(chan string, 100)
	go func() { _ = f.driver.(runtime.Watcher).Watch(t.Context(), func(name string) { events <- name }) }() // it ends with the test
	<-events

	f.beginCopy()
	lab.Eventually(t, "an event", func() bool { return len(events) > 0 })
	f.await(runtime.Running, readyCopy)
	f.virsh("blockjob", "vda", "--abort")
	f.await(runtime.Running, "")

	f.virsh("blockpull", "vda", "--bandwidth", "1", "--bytes")
	f.await(runtime.Running, "a block pull of vda")
	f.virsh("blockjob", "vda", "--abort")

	backup := filepath.Join(f.folder, "backup.xml")
	f.must(os.WriteFile(backup, []byte("<domainbackup mode='pull'><server transport='unix' socket='/var/lib/libvirt/qemu/"+f.domain+"'/></domainbackup>"), 0o644))
	f.virsh("backup-begin", backup)
	f.await(runtime.Running, "a backup")
	f.virsh("domjobabort")
	f.await(runtime.Running, "")

	f.virsh("suspend")
	f.expectPaused("virsh resume")
	f.virsh("resume")

	// Older backup tools do this before a block copy.
	f.virsh("undefine")
	if inst := f.await(runtime.Running, ""); inst.Stale != "" {
		t.Errorf("it is to be replaced, as %s", inst.Stale)
	}
}

func TestAJobsPauseIsNeverListedWithoutTheJob(t *testing.T) {
	f := newFixture(t)
	f.start()
	done := filepath.Join(f.folder, "done")
	f.background("sh", "-ec", `virsh "snapshot-create-as $0 one; dump $0 $1/dump; dump $0 $1/memory --memory-only; snapshot-revert $0 one;
		snapshot-create-as $0 two --memspec $1/two"; touch $1/done`, f.domain, f.folder)
	seen := 0
	for began := time.Now(); !exists(done) && time.Since(began) < lab.Patience; {
		inst := f.current()
		if inst.Operation != "" {
			seen++
		} else if inst.State != runtime.Running {
			t.Fatalf("it is listed as %+v", inst)
		}
	}
	if snapshots := strings.Fields(f.virsh("snapshot-list", "--name")); seen == 0 || len(snapshots) != 2 {
		t.Errorf("%d listings had an operation, and the snapshots are %q", seen, snapshots)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestRefitsOwnStartIsNoOperation(t *testing.T) {
	f := newFixture(t)
	inst, started := f.stage(), make(chan error, 1)
	go func() { started <- f.driver.Activate(t.Context(), inst) }()
	for len(started) == 0 {
		instances, err := f.driver.List(t.Context(), "db")
		f.must(err)
		if len(instances) > 0 && (instances[0].Operation != "" || instances[0].State == runtime.Paused) {
			t.Errorf("it is listed as %+v", instances[0])
			break
		}
	}
	f.must(<-started)
}

func TestStopSparesAGuestOnWhichAJobHasBegun(t *testing.T) {
	const grace = 2 * time.Second
	f := newFixture(t)
	f.vm.StopGracePeriod = new(grace)
	inst := f.start()

	ctx, cancel := context.WithTimeout(t.Context(), grace+time.Second)
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- f.driver.Stop(ctx, inst) }()
	f.beginCopy()
	if err := <-stopped; err == nil {
		t.Fatal("it was stopped during a job")
	}
	f.await(runtime.Running, readyCopy)

	go func() { stopped <- f.driver.Stop(t.Context(), inst) }()
	f.virsh("blockjob", "vda", "--abort")
	f.must(<-stopped)
	f.await(runtime.Stopped, "")
}

func TestAQEMUThatHangsIsNoJobAndIsStopped_Long(t *testing.T) {
	f := newFixture(t)
	f.vm.StopGracePeriod = new(time.Second)
	inst := f.start()
	lab.Run(t, "sh", "-c", `kill -STOP "$(cat /run/libvirt/qemu/$0.pid)"`, f.domain)
	f.background("virsh", "domblkstat", f.domain)
	lab.Eventually(t, "the question to hang", func() bool { return strings.HasPrefix(f.virsh("domcontrol"), "occupied") })
	f.await(runtime.Running, "")
	f.must(f.driver.Stop(t.Context(), inst))
	f.await(runtime.Stopped, "")
}

func TestSavedMemoryOutlastsARepairAndNotAReplacement(t *testing.T) {
	f := newFixture(t)
	inst := f.start()
	file := filepath.Join(f.folder, "memory")
	f.virsh("save", file)
	f.expectPaused("virsh restore")
	lab.Run(t, "virsh", "restore", file)
	f.await(runtime.Running, "")

	f.virsh("managedsave")
	f.expectPaused("virsh start")
	f.must(f.driver.Stop(t.Context(), inst))
	f.await(runtime.Stopped, "")
	f.must(f.driver.Activate(t.Context(), inst))
	f.expectState("running (restored)")

	f.virsh("managedsave")
	f.expectPaused("virsh start")
	f.replace(inst)
	f.expectState("running (booted)")
}

func TestAStartThatFailedElsewhereIsNoVerdict(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.virsh("destroy")
	f.must(os.Remove(f.disk))
	lab.Run(t, "sh", "-c", `! virsh start "$0" 2>/dev/null`, f.domain)
	f.expectState("shut off (failed)")
	f.await(runtime.Stopped, "")
}

func TestAShutOffGuestWaitsWhileAnotherProgramHasItsDisk(t *testing.T) {
	f := newFixture(t)
	inst := f.start()
	f.virsh("destroy")
	end := f.background("qemu-io", "-c", "sleep 600000", f.disk)
	f.await(runtime.Stopped, "another program's use of its disk")

	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := f.driver.Activate(ctx, inst); !errors.Is(err, runtime.ErrUnavailable) {
		t.Errorf("its start gave %v, which would count against the revision", err)
	}
	f.must(f.driver.Remove(t.Context(), inst))
	_, err := f.driver.(runtime.Purger).Purge(t.Context(), true)
	f.refused(err, "no disk was deleted")
	end()
	f.start()
}

func TestAReplacementKeepsSnapshotsAndClonesUsable_Long(t *testing.T) {
	f := newFixture(t)
	first := f.start()
	f.virsh("snapshot-create-as", "nightly")
	rev := f.revision()
	if notes := f.driver.(runtime.Advisor).Foresee(t.Context(), rev, &rev); !strings.Contains(strings.Join(notes, "\n"), "snapshots are kept") {
		t.Errorf("a plan would say %q", notes)
	}
	second := f.replace(first)

	clone := filepath.Join(f.folder, "clone.xml")
	renamed := strings.NewReplacer(f.domain+"<", f.domain+"-clone<", "<uuid>"+f.virsh("domuuid")+"</uuid>", "")
	f.must(os.WriteFile(clone, []byte(renamed.Replace(f.virsh("dumpxml", "--inactive"))), 0o644))
	lab.Run(t, "virsh", "define", clone)
	defer lab.Run(t, "virsh", "undefine", f.domain+"-clone")
	f.replace(second)
	if !exists("/var/lib/libvirt/refit/" + second.ID + ".iso") {
		t.Error("the clone has lost its seed")
	}

	f.virsh("snapshot-revert", "nightly", "--force")
	if inst := f.await(runtime.Running, ""); inst.ID != first.ID {
		t.Errorf("after the revert it is %s, want %s", inst.ID, first.ID)
	}
	f.vm.UUID = "6ba7b810-9dad-11d1-80b4-00c04fd430c8"
	_, err := f.driver.Stage(t.Context(), f.revision())
	f.refused(err, "another UUID would lose")
}

func TestADiskThatHasMovedIsNeverLeftBehind(t *testing.T) {
	f := newFixture(t)
	inst, staged := f.start(), f.stage()
	moved := f.beginCopy()
	f.await(runtime.Running, readyCopy)
	f.virsh("blockjob", "vda", "--pivot")
	f.must(os.Remove(f.disk))
	f.expectStorage(runtime.Storage{Name: "disk " + filepath.Base(f.disk), Path: moved})

	_, err := f.driver.Stage(t.Context(), f.revision())
	if f.refused(err, "no longer writes to"); errors.Is(err, runtime.ErrRefused) {
		t.Error("it would not be tried again once a backup has merged its snapshot")
	}
	f.must(f.driver.Stop(t.Context(), inst))
	f.refused(f.driver.Activate(t.Context(), staged), "no longer writes to")
	f.must(f.driver.Activate(t.Context(), inst))
	if disks := f.virsh("domblklist"); !strings.Contains(disks, moved) {
		t.Errorf("it was started on\n%s", disks)
	}
}

func TestAReplicaThatStopPoweredOffIsToldFromOneThatDidSoItself_Long(t *testing.T) {
	f, guest := newFixture(t), lab.Libvirt(t)
	f.vm.NoAutostart, f.vm.Memory, f.vm.StopGracePeriod = true, 128<<20, new(2*time.Minute)
	f.vm.Kernel, f.vm.Initrd, f.vm.Cmdline = guest.Kernel, guest.Initrd, guest.Cmdline
	inst := f.start()
	f.must(f.driver.Stop(f.Context(), inst))
	f.expectState("shut off (shutdown)")
	if now := f.current(); now.State != runtime.Stopped {
		t.Fatalf("after Stop it is %s: %s", now.State, now.Ending)
	}

	f.must(f.driver.Activate(f.Context(), inst))
	lab.Eventually(t, "the guest to hear the power button", func() bool {
		_ = exec.Command("virsh", "shutdown", f.domain).Run() // it may be off already
		return f.current().State == runtime.Exited
	})
}
