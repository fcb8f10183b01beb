package lxd_test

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
	"refit/runtime/lxd"
	"refit/spec"
)

// fixture has one instance, web, whose init ignores the signal to shut down.
type fixture struct {
	*testing.T
	site       runtime.Site
	driver     runtime.Driver
	definition *spec.LXD
	name       string
}

func newFixture(t *testing.T) *fixture {
	image := daemon(t)
	t.Parallel()
	site := runtime.Site{Name: lab.Site(t), StateDir: filepath.Join(t.TempDir(), "state"), RunDir: t.TempDir()}
	config := map[string]string{"environment.JOB": "while :; do sleep 9; done", "raw.lxc": "lxc.init.cmd = /bin/job\nlxc.signal.halt = SIGCONT"}
	f := &fixture{t, site, lxd.New(site), &spec.LXD{Image: image, Config: config, StopGracePeriod: new(time.Duration(0))}, site.Name + "-web"}
	t.Cleanup(func() { _ = exec.Command(client, "delete", "--force", f.name).Run() }) // a test may have done so
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) revision() runtime.Revision {
	return runtime.Revision{Tag: runtime.Tag{Name: "web", Hash: "1"}, Definition: f.definition}
}

func (f *fixture) start() runtime.Instance { return f.startRevision(f.revision()) }

func (f *fixture) startRevision(rev runtime.Revision) runtime.Instance {
	f.Helper()
	inst, err := f.driver.Stage(f.Context(), rev)
	f.must(err)
	f.must(f.driver.Activate(f.Context(), inst))
	return inst
}

func (f *fixture) lxc(args ...string) string {
	f.Helper()
	return lab.Run(f.T, append([]string{client, "--quiet"}, args...)...)
}

// begin runs lxc in the background. The channel gets how it ended.
func (f *fixture) begin(args ...string) chan error {
	ended := make(chan error, 1)
	go func() { ended <- exec.CommandContext(f.Context(), client, args...).Run() }()
	return ended
}

func (f *fixture) current() runtime.Instance {
	f.Helper()
	instances, err := f.driver.List(f.Context(), "")
	if f.must(err); len(instances) != 1 {
		f.Fatalf("the site has %+v, want one instance", instances)
	}
	return instances[0]
}

func TestAnotherClientsOperationIsToldListedAndWaitedFor(t *testing.T) {
	f := newFixture(t)
	inst := f.start()
	f.begin("exec", f.name, "--", "sleep", "600")
	lab.Eventually(t, "the command", func() bool {
		return strings.Contains(f.lxc("operation", "list", "-f", "csv"), "Executing command,RUNNING")
	})
	if now := f.current(); now.Operation != "" {
		t.Fatalf("a command counts as %s", now.Operation)
	}
	events := make(chan string, 100)
	go func() { _ = f.driver.(runtime.Watcher).Watch(t.Context(), func(name string) { events <- name }) }() // it ends with the test
	<-events

	// This restart lasts until the init ends.
	restarted := f.begin("restart", f.name)
	lab.Eventually(t, "an event", func() bool { return len(events) > 0 })
	if now := f.current(); now.Operation != "a restart" {
		t.Fatalf("it is listed as %+v", now)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if err := f.driver.Stop(ctx, inst); err == nil || len(restarted) > 0 {
		t.Fatal("it was stopped during the operation")
	}
	lab.Run(t, "sh", "-c", `kill -KILL "$0"`, f.lxc("list", "-f", "csv", "-c", "p", "^"+f.name+"$"))
	f.must(<-restarted)

	f.lxc("pause", f.name)
	if now := f.current(); now.State != runtime.Paused || now.Operation != "" || !strings.Contains(now.PauseReason, "frozen") {
		t.Fatalf("it is listed as %+v", now)
	}
}

func TestAnotherClientsStopIsNoCrashAndHidesNoLaterOne(t *testing.T) {
	f := newFixture(t)
	inst := f.start()
	ended := func() (now runtime.Instance) {
		lab.Eventually(t, "its end", func() bool {
			now = f.current()
			return now.State != runtime.Running && now.Operation == ""
		})
		return now
	}
	f.lxc("stop", "--force", f.name)
	if now := ended(); now.State != runtime.Stopped {
		t.Fatalf("after a stop, it is listed as %+v", now)
	}

	f.must(f.driver.Stop(t.Context(), inst))
	f.must(f.driver.Activate(t.Context(), inst))
	lab.Run(t, "sh", "-c", `kill -KILL "$0"`, f.lxc("list", "-f", "csv", "-c", "p", "^"+f.name+"$"))
	if now := ended(); now.State != runtime.Exited || now.Crashes != 1 {
		t.Fatalf("after its first crash, it is listed as %+v", now)
	}
	<-f.begin("stop", "--force", f.name) // which fails, as it has ended
	if now := ended(); now.State != runtime.Exited {
		t.Fatalf("after a stop that came too late, it is listed as %+v", now)
	}
}

func TestNoCommandOfLXDsLeavesAnInstanceLookingBroken_Long(t *testing.T) {
	f := newFixture(t)
	f.start()
	snapshot, restore := "snapshot", "restore"
	if client == "incus" {
		snapshot, restore = "snapshot create", "snapshot restore"
	}
	for _, command := range []string{
		snapshot + " NAME one", "export NAME " + filepath.Join(t.TempDir(), "export"), "copy NAME NAME-copy", restore + " NAME one",
		"restart NAME --force", "publish NAME --force --alias NAME",
	} {
		ended := f.begin(strings.Fields(strings.ReplaceAll(command, "NAME", f.name))...)
		for len(ended) == 0 {
			if now := f.current(); now.State != runtime.Running && now.Operation == "" {
				t.Fatalf("during lxc %s, it is listed as %+v", command, now)
			}
		}
		f.must(<-ended)
	}
	f.lxc("delete", f.name+"-copy")
	f.lxc("image", "delete", f.name)
}

func TestStorageIsListedUnderTheSameNamesWhenItIsGone(t *testing.T) {
	f := newFixture(t)
	pool, source, folder := f.site.Name, filepath.Join(os.Getenv("REFIT_LAB"), f.site.Name), t.TempDir()
	f.must(os.Mkdir(source, 0o711))
	f.lxc("storage", "create", pool, "dir", "source="+source)
	f.lxc("storage", "volume", "create", pool, "data")
	f.definition.StoragePool = pool
	f.definition.Devices = map[string]map[string]string{
		"a": {"type": "disk", "path": "/a", "pool": pool, "source": "data"},
		"b": {"type": "disk", "path": "/b", "source": folder},
	}
	want := []runtime.Storage{
		{Name: "root disk " + f.name, Path: source + "/containers/" + f.name},
		{Name: "volume " + pool + "/data", Path: source + "/custom/default_data"},
		{Name: "folder " + folder, Path: folder},
	}
	expect := func() {
		t.Helper()
		got, err := f.driver.(runtime.StorageLister).Storage(t.Context(), f.revision())
		if f.must(err); !slices.Equal(got, want) {
			t.Fatalf("its storage is %+v, want %+v", got, want)
		}
	}
	f.must(f.driver.Stop(t.Context(), f.start()))
	expect()

	f.must(os.Rename(source, source+".away"))
	f.must(os.Remove(folder))
	want[0].Missing, want[1].Missing, want[2].Missing = true, true, true
	expect()
	f.must(os.Rename(source+".away", source))

	f.lxc("delete", f.name)
	f.lxc("storage", "volume", "delete", pool, "data")
	want[0].Path = ""
	expect()
	f.lxc("storage", "delete", pool)
}

func TestAnInstanceIsReplacedWhileTheStateFolderIsReadOnly(t *testing.T) {
	f := newFixture(t)
	old := f.start()
	lab.Run(t, "mount", "--bind", "-o", "ro", f.site.StateDir, f.site.StateDir)
	defer lab.Run(t, "umount", f.site.StateDir)
	f.must(f.driver.Stop(t.Context(), old))
	next := f.start()
	f.must(f.driver.Remove(t.Context(), old))
	if now := f.current(); now.ID != next.ID || now.State != runtime.Running {
		t.Fatalf("it is listed as %+v", now)
	}
}

func TestARevisionWhoseProfileIsGoneIsNotRetained(t *testing.T) {
	f := newFixture(t)
	retainer := f.driver.(runtime.Retainer)
	f.must(retainer.Retained(t.Context(), f.revision()))
	f.definition.Profiles = &[]string{"default", "deleted"}
	if err := retainer.Retained(t.Context(), f.revision()); err == nil || !strings.Contains(err.Error(), `no profile "deleted"`) {
		t.Errorf("got %v", err)
	}
}
