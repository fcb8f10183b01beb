//go:build linux

package process

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/process/internal/ps"
)

// startReloadable starts a process whose Dir is a link to the fixture's working folder.
func (f *fixture) startReloadable(script string) (runtime.Instance, runtime.Revision) {
	f.Helper()
	rev := revisionIn(f.base, shell(script))
	rev.Reloadable, rev.Dir = true, filepath.Join(f.base, "files")
	f.pointAt(f.work)
	inst, err := f.driver.Stage(f.ctx, rev)
	f.must(err)
	f.must(f.driver.Activate(f.ctx, inst))
	rev.Hash = "next"
	return f.only(), rev
}

func (f *fixture) pointAt(target string) {
	f.Helper()
	link := filepath.Join(f.base, "files")
	f.must(errors.Join(os.Symlink(target, link+".new"), os.Rename(link+".new", link)))
}

func (f *fixture) crash(inst runtime.Instance) {
	f.Helper()
	f.must(f.driver.Signal(f.ctx, inst, "SIGKILL"))
	lab.Eventually(f.T, "a restart", func() bool { return f.only().Restarts > inst.Restarts })
}

func TestTheNewTagOutlastsACrashAndTheSupervisor(t *testing.T) {
	f := newFixture(t)
	inst, rev := f.startReloadable("touch own-file; cd /; exec sleep 1000")
	f.pointAt(t.TempDir())
	f.must(f.driver.Rewrite(f.ctx, inst, rev))
	f.pointAt(f.work)
	f.crash(inst)
	f.killSupervisor(inst)
	if now := f.await(runtime.Stopped); now.Hash != "next" || now.Dir != rev.Dir {
		t.Errorf("got %+v", now)
	}
}

func TestRewriteRefusesAProcessThatWorksElsewhere(t *testing.T) {
	for name, move := range map[string]func(*fixture, runtime.Instance){
		"its folder was made anew": func(f *fixture, _ runtime.Instance) {
			f.must(errors.Join(os.RemoveAll(f.work), os.Mkdir(f.work, 0o700)))
		},
		"it restarted during a reload": func(f *fixture, inst runtime.Instance) {
			f.pointAt(f.TempDir())
			f.crash(inst)
			f.pointAt(f.work)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			inst, rev := f.startReloadable("exec sleep 1000")
			move(f, inst)
			if err := f.driver.Rewrite(f.ctx, inst, rev); !errors.Is(err, runtime.ErrRefused) || f.only().Hash != inst.Hash {
				t.Errorf("got %v, and then %+v", err, f.only())
			}
		})
	}
}

func TestSignalRefusesAProcessWhoseFilesWereDeleted(t *testing.T) {
	f := newFixture(t)
	inst, _ := f.startReloadable("exec sleep 1000")
	f.must(os.RemoveAll(f.work))
	if err := f.driver.Signal(f.ctx, inst, "SIGHUP"); !errors.Is(err, runtime.ErrRefused) {
		t.Errorf("got %v", err)
	}
}

func TestTheNewTagGoesBesideTheLocksIfTheStateFolderCannotTakeIt(t *testing.T) {
	f := newFixture(t)
	f.driver.store.fallbackDir = t.TempDir()
	inst, rev := f.startReloadable("exec sleep 1000")

	f.must(os.Mkdir(f.driver.store.nextTagPath(inst.ID), 0o700))
	f.must(f.driver.Rewrite(f.ctx, inst, rev))
	if now := f.only(); now.Hash != "next" {
		t.Errorf("got %+v", now)
	}
}

func TestSignalFindsTheMainProcessOfAnEarlierRelease(t *testing.T) {
	f := newFixture(t)
	inst := f.start(shell(`trap 'echo hung up' HUP; (sh -c 'echo $$ > adopted; exec sleep 1000' &); ` + forkStrays + "while :; do wait; done"))
	all := append(f.tree(), f.pidFiles("adopted")...)
	rec, err := f.driver.store.read(inst.ID)
	f.must(err)
	rec.Main = ps.Identity{}
	f.must(f.driver.store.file(store.recordPath, rec.ID).Write(rec))

	f.must(f.driver.Signal(f.ctx, inst, "SIGHUP"))
	f.awaitOutput("hung up")
	if slices.ContainsFunc(all, func(p ps.Identity) bool { return !p.Alive() }) {
		t.Error("another process got the signal too")
	}
}

func TestOnlyTheOrphansOfOneOfTwoInstancesAreEnded(t *testing.T) {
	f := newFixture(t)
	old := f.start(shell(forkStrays + "exec sleep 1000"))
	orphans := f.tree()
	for _, name := range []string{"main", "child", "daemon"} {
		f.must(os.Remove(filepath.Join(f.work, name)))
	}
	f.must(f.driver.ActivateBeside(f.ctx, f.stage(shell(forkStrays+"exec sleep 1000"))))
	successors := f.tree()

	f.killSupervisor(old)
	f.must(f.driver.Stop(f.ctx, old))
	f.expectDead(orphans)
	if slices.ContainsFunc(successors, func(p ps.Identity) bool { return !p.Alive() }) {
		t.Error("a process of the new instance was ended")
	}
}

func TestLogFilesAreFoundInTheWorkingFolderAndTheData(t *testing.T) {
	f := newFixture(t)
	inst := f.start(job(`echo work > log; echo data > "$REFIT_DATA/log"; ln -s log current; ln -s /dev/stderr stderr; ln -s "$REFIT_DATA/log" elsewhere`))
	f.await(runtime.Exited)
	f.must(syscall.Mkfifo(filepath.Join(f.work, "pipe"), 0o600))
	for path, want := range map[string]string{"log": "work\n", "current": "work\n", "$REFIT_DATA/log": "data\n", "${REFIT_DATA}/log": "data\n"} {
		if end, _, err := f.driver.ReadFileEnd(f.ctx, inst, path, 100); string(end) != want || err != nil {
			t.Errorf("%s: got %q and %v", path, end, err)
		}
	}
	for path, missing := range map[string]bool{"pipe": true, "stderr": true, "no/such": true, "elsewhere": false} {
		if _, _, err := f.driver.ReadFileEnd(f.ctx, inst, path, 100); err == nil || errors.Is(err, fs.ErrNotExist) != missing {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
