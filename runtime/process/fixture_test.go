//go:build linux

package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/process/internal/ps"
	"refit/spec"
)

// standIn is the argument that makes the test binary play a refit of its own, to be killed or upgraded.
const standIn = "stand-in"

func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == standIn {
		if err := playRefit(os.Args[2], os.Args[3], os.Args[4]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

func playRefit(action, base, script string) error {
	ctx, d, rev := context.Background(), newDriver(base), revisionIn(base, shell(script))
	if action == "check" {
		_, err := d.Check(ctx, rev, shell(script).Command, time.Hour)
		return err
	}
	if action == "upgrade and start" {
		if err := os.Remove(os.Args[0]); err != nil {
			return err
		}
	}
	inst, err := d.Stage(ctx, rev)
	if err != nil {
		return err
	}
	return d.Activate(ctx, inst)
}

func newDriver(base string) *driver {
	return New(runtime.Site{Name: "test", StateDir: filepath.Join(base, "state")}).(*driver)
}

func revisionIn(base string, process *spec.Process) runtime.Revision {
	return runtime.Revision{Tag: runtime.Tag{Name: "app", Hash: "1234"}, Definition: process, Dir: filepath.Join(base, "work")}
}

func shell(script string) *spec.Process {
	grace := time.Hour // A test that waits it out fails.
	return &spec.Process{Command: []string{"sh", "-c", script}, Lifecycle: spec.Lifecycle{StopGracePeriod: &grace}}
}

func job(script string) *spec.Process {
	process := shell(script)
	process.Restart = "no"
	return process
}

func withShortGrace(process *spec.Process) *spec.Process {
	grace := 50 * time.Millisecond
	process.StopGracePeriod = &grace
	return process
}

// forkStrays starts one process in the group, and one that does all it can to be its own.
// Each writes its pid to a file once it is settled.
const forkStrays = `sh -c 'echo $$ > child; exec sleep 1000' &
	(setsid env -i sh -c 'echo $$ > daemon; exec sleep 1000' > /dev/null 2>&1 &)
	echo $$ > main; `

// fixture is a site with one workload, called app.
type fixture struct {
	*testing.T
	driver     *driver
	base, work string
	ctx        context.Context
}

func newFixture(t *testing.T) *fixture {
	base := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	t.Cleanup(cancel)
	f := &fixture{T: t, driver: newDriver(base), base: base, work: filepath.Join(base, "work"), ctx: ctx}
	f.must(os.Mkdir(f.work, 0o700))
	t.Cleanup(func() {
		lab.Eventually(t, "the workload's processes to die", func() bool {
			left := f.processes()
			for _, process := range left {
				process.Signal(syscall.SIGKILL)
			}
			return len(left) == 0
		})
	})
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) processes() []ps.Identity {
	found, err := f.driver.store.scan("app")
	f.must(err)
	for _, supervisor := range found.supervisors {
		found.others = append(found.others, supervisor)
	}
	return found.others
}

func (f *fixture) stage(process *spec.Process) runtime.Instance {
	f.Helper()
	inst, err := f.driver.Stage(f.ctx, revisionIn(f.base, process))
	f.must(err)
	return inst
}

func (f *fixture) start(process *spec.Process) runtime.Instance {
	f.Helper()
	f.must(f.driver.Activate(f.ctx, f.stage(process)))
	return f.only()
}

func (f *fixture) only() runtime.Instance {
	f.Helper()
	instances, err := f.driver.List(f.ctx, "app")
	if err != nil || len(instances) != 1 {
		f.Fatalf("got %+v and %v, want one instance", instances, err)
	}
	return instances[0]
}

func (f *fixture) await(state runtime.State) runtime.Instance {
	f.Helper()
	var inst runtime.Instance
	lab.Eventually(f.T, "state "+string(state), func() bool {
		inst = f.only()
		return inst.State == state
	})
	return inst
}

func (f *fixture) logs(opts runtime.LogOptions) string {
	f.Helper()
	var out strings.Builder
	f.must(f.driver.Logs(f.ctx, f.only(), opts, &out))
	return out.String()
}

func (f *fixture) awaitOutput(want string) {
	f.Helper()
	lab.Eventually(f.T, "output "+want, func() bool { return strings.Contains(f.logs(runtime.LogOptions{}), want) })
}

func (f *fixture) touch(name string) {
	f.Helper()
	f.must(os.WriteFile(filepath.Join(f.work, name), nil, 0o600))
}

// pidFiles waits for the processes that write their pids to these files.
func (f *fixture) pidFiles(names ...string) []ps.Identity {
	f.Helper()
	processes := make([]ps.Identity, len(names))
	for i, name := range names {
		lab.Eventually(f.T, "a live pid in "+name, func() (alive bool) {
			content, _ := os.ReadFile(filepath.Join(f.work, name))
			pid, _ := strconv.Atoi(strings.TrimSpace(string(content)))
			processes[i], alive = ps.Identify(pid)
			return alive
		})
	}
	return processes
}

func (f *fixture) tree() []ps.Identity { return f.pidFiles("main", "child", "daemon") }

func (f *fixture) expectDead(processes []ps.Identity) {
	f.Helper()
	for i, process := range processes {
		if process.Alive() {
			f.Errorf("process %d of %+v is alive", i, processes)
		}
	}
}

func (f *fixture) killSupervisor(inst runtime.Instance) {
	f.Helper()
	supervisor, _ := ps.Identify(inst.PID)
	supervisor.Signal(syscall.SIGKILL)
	f.must(supervisor.AwaitExit(f.ctx))
}

func (f *fixture) refit(action, script string) *exec.Cmd {
	self, err := os.Executable()
	f.must(err)
	return exec.CommandContext(f.ctx, self, standIn, action, f.base, script)
}

func (f *fixture) run(cmd *exec.Cmd) {
	f.Helper()
	// This also waits for everyone who holds the output's pipe.
	if out, err := cmd.CombinedOutput(); err != nil {
		f.Fatalf("%v: %s", err, out)
	}
}
