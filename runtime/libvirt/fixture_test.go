package libvirt_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/libvirt"
	"refit/spec"
)

// fixture has one VM, db, in a pool of its own. It runs only its firmware, so it starts at once and ignores the power button.
type fixture struct {
	*testing.T
	driver runtime.Driver
	vm     *spec.VM
	// domain and pool are their names, folder is the pool's, and disk is the VM's file in it.
	domain, pool, folder, disk string
}

func newFixture(t *testing.T) *fixture {
	lab.Libvirt(t)
	t.Parallel()
	site := runtime.Site{Name: lab.Site(t), RunDir: t.TempDir()}
	f := &fixture{T: t, driver: libvirt.New(site), domain: site.Name + "-db", pool: site.Name, folder: "/var/lib/" + site.Name}
	f.disk = filepath.Join(f.folder, "refit."+site.Name+".db.disk.qcow2")
	f.vm = &spec.VM{VirtType: "qemu", Memory: 16 << 20, Machine: "pc", Disk: &spec.Disk{Size: 8 << 20, Pool: f.pool}, StopGracePeriod: new(time.Duration(0))}
	lab.Run(t, "virsh", "pool-define-as", f.pool, "dir", "--target", f.folder)
	lab.Run(t, "virsh", "pool-start", f.pool, "--build")
	t.Cleanup(func() {
		_ = exec.Command("virsh", "destroy", f.domain).Run() // which ends any job; it may not be running
		instances, err := f.driver.List(context.Background(), "")
		f.must(err)
		for _, inst := range instances {
			f.must(f.driver.Remove(context.Background(), inst))
		}
		_ = exec.Command("virsh", "pool-destroy "+f.pool+"; pool-undefine "+f.pool).Run() // a test may have done either
		f.must(os.RemoveAll(f.folder))
	})
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) refused(err error, words string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		f.Fatalf("got the error %v, want one with %q", err, words)
	}
}

func (f *fixture) revision() runtime.Revision {
	return runtime.Revision{Tag: runtime.Tag{Name: "db", Hash: "1", Facts: runtime.Facts{runtime.FactVirtType: "qemu"}}, Definition: f.vm}
}

func (f *fixture) stage() runtime.Instance {
	f.Helper()
	inst, err := f.driver.Stage(f.Context(), f.revision())
	f.must(err)
	return inst
}

func (f *fixture) start() runtime.Instance {
	f.Helper()
	inst := f.stage()
	f.must(f.driver.Activate(f.Context(), inst))
	return inst
}

func (f *fixture) replace(old runtime.Instance) runtime.Instance {
	f.Helper()
	next := f.stage()
	f.must(f.driver.Stop(f.Context(), old))
	f.must(f.driver.Activate(f.Context(), next))
	f.must(f.driver.Remove(f.Context(), old))
	return next
}

func (f *fixture) virsh(verb string, args ...string) string {
	f.Helper()
	return lab.Run(f.T, append([]string{"virsh", verb, f.domain}, args...)...)
}

// background runs a command until end is called, or the test is over.
func (f *fixture) background(command ...string) (end func()) {
	ctx, cancel := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	f.must(cmd.Start())
	end = func() { cancel(); _ = cmd.Wait() } // it is killed
	f.Cleanup(end)
	return end
}

// current returns the instance that is not staged, from a listing of the whole site.
func (f *fixture) current() runtime.Instance {
	f.Helper()
	instances, err := f.driver.List(f.Context(), "")
	f.must(err)
	instances = slices.DeleteFunc(instances, func(inst runtime.Instance) bool { return inst.State == runtime.Created })
	if len(instances) != 1 {
		f.Fatalf("the site has %+v, want one instance", instances)
	}
	return instances[0]
}

func (f *fixture) await(state runtime.State, operation string) (inst runtime.Instance) {
	f.Helper()
	defer func() {
		if f.Failed() {
			f.Logf("it was last %+v", inst)
		}
	}()
	lab.Eventually(f.T, "it to be "+string(state)+" with the operation: "+operation, func() bool {
		inst = f.current()
		return inst.State == state && inst.Operation == operation
	})
	return inst
}

func (f *fixture) expectPaused(words string) {
	f.Helper()
	if inst := f.await(runtime.Paused, ""); !strings.Contains(inst.PauseReason, words) {
		f.Fatalf("it is paused as %q, want %q", inst.PauseReason, words)
	}
}

func (f *fixture) expectState(want string) {
	f.Helper()
	if got := f.virsh("domstate", "--reason"); got != want {
		f.Fatalf("libvirt says %q, want %q", got, want)
	}
}
