//go:build linux

package process

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/process/internal/runas"
	"refit/runtime/process/internal/supervise"
	"refit/spec"
)

// No host has these ids, so the tests need no accounts.
const (
	alice = "64101:64101"
	bob   = "64102:64102"
)

func newRootFixture(t *testing.T) *fixture {
	if os.Geteuid() != 0 {
		t.Skip("only root can run a process as another user")
	}
	return newFixture(t)
}

func (f *fixture) revisionAs(user string, process *spec.Process) runtime.Revision {
	process.User = user
	return revisionIn(f.base, process)
}

// runJobAs starts an instance, and fails the test unless its script succeeds.
func (f *fixture) runJobAs(user, script string) runtime.Instance {
	f.Helper()
	inst, err := f.driver.Stage(f.ctx, f.revisionAs(user, job("set -e; "+script)))
	f.must(err)
	f.must(f.driver.Activate(f.ctx, inst))
	var rec record
	f.must(wait.Poll(f.ctx, func() (bool, error) {
		rec, err = f.driver.store.read(inst.ID)
		return rec.State == supervise.Exited, err
	}))
	if rec.ExitCode != 0 {
		var output strings.Builder
		f.must(f.driver.Logs(f.ctx, inst, runtime.LogOptions{}, &output))
		f.Fatalf("as %q, %s\nexited with %d: %s", user, script, rec.ExitCode, &output)
	}
	return inst
}

func (f *fixture) expectOwner(path string, uid int) {
	f.Helper()
	var stat syscall.Stat_t
	if f.must(syscall.Lstat(path, &stat)); int(stat.Uid) != uid {
		f.Errorf("%s belongs to %d, want %d", path, stat.Uid, uid)
	}
}

func TestAUserReachesItsOwnFoldersAndNothingElseOfTheStateFolder(t *testing.T) {
	f := newRootFixture(t)
	f.must(os.MkdirAll(f.driver.store.dataDir("other"), 0o750))
	script := `test "$(id -u):$(id -G)" = ` + alice + `; test "$HOME $USER $LOGNAME" = "/ 64101 64101"
		echo a > "$PWD/pid"; echo b > "$REFIT_DATA/kept"; echo c > /dev/stderr
		test "$(ls "$REFIT_DATA/..")" != "" && test ! -e "$REFIT_DATA/../other" && test ! -e "$REFIT_DATA/../../instances"`
	f.runJobAs(alice, script)
	f.expectOwner(filepath.Join(f.work, "pid"), 64101)
	f.expectOwner(filepath.Join(f.driver.store.dataDir("app"), "kept"), 64101)
	if info, err := os.Stat(f.driver.store.dataRoot()); err != nil || info.Mode().Perm()&0o007 != 0 {
		t.Errorf("the folder of all data is open to others: %v, %v", info.Mode(), err)
	}

	result, err := f.driver.Check(f.ctx, f.revisionAs(alice, job("true")), []string{"sh", "-ec", script}, time.Hour)
	if err != nil || result.ExitCode != 0 {
		t.Errorf("the same as a check gave %+v and the error %v", result, err)
	}
}

func TestDataFollowsItsUserAndNoLinkLeadsOutOfIt(t *testing.T) {
	f := newRootFixture(t)
	data, outside := f.driver.store.dataDir("app"), filepath.Join(f.base, "outside")
	f.runJobAs("", `mkdir ../outside; touch ../outside/soft ../outside/hard; o=$PWD/../outside; cd "$REFIT_DATA"; umask 077
		mkdir deep; echo x > "deep/$(printf 'odd\377')"; ln deep/odd* twin; ln -s $o folder; ln -s $o/soft soft; ln $o/hard hard`)
	f.runJobAs(alice, `cd "$REFIT_DATA"; echo y >> twin; echo z > deep/new`)
	f.runJobAs(bob, `cd "$REFIT_DATA"; cat deep/*; echo y >> deep/new`)
	for _, name := range []string{"", "soft", "hard"} {
		f.expectOwner(filepath.Join(outside, name), 0)
	}
	f.runJobAs("", `touch "$REFIT_DATA/by-root"`)
	f.expectOwner(filepath.Join(data, "deep", "new"), 0)

	// A program that runs as root may give its data away, and that is left so.
	f.runJobAs("", `chown -R 64102 "$REFIT_DATA/deep"`)
	f.runJobAs("", "true")
	f.expectOwner(filepath.Join(data, "deep", "new"), 64102)
}

func TestAChangeOfUserLeavesAloneWhatIsMountedInTheDataOrMayNotBeChanged(t *testing.T) {
	f := newRootFixture(t)
	f.runJobAs("", `mkdir ../photos; touch ../photos/a ../key; cd "$REFIT_DATA"; mkdir photos; touch key frozen plain`)
	data := f.driver.store.dataDir("app")
	frozen, err := os.Open(filepath.Join(data, "frozen"))
	f.must(err)
	defer frozen.Close()
	const immutable = 0x10 // as `chattr +i` sets it
	if unix.IoctlSetPointerInt(int(frozen.Fd()), unix.FS_IOC_SETFLAGS, immutable) != nil {
		t.Log("no file can be made immutable here")
	}
	defer unix.IoctlSetPointerInt(int(frozen.Fd()), unix.FS_IOC_SETFLAGS, 0) //nolint:errcheck // else the cleanup fails

	release, err := runas.OnOwnThread(func() error {
		if err := runas.Reveal(nil); err != nil { // for mounts of its own
			return err
		}
		bind := func(name string) error {
			return unix.Mount(filepath.Join(f.base, name), filepath.Join(data, name), "", unix.MS_BIND, "")
		}
		return errors.Join(bind("photos"), bind("key"), f.driver.store.giveData("app", alice))
	})
	release()
	f.must(err)
	f.expectOwner(filepath.Join(data, "plain"), 64101)
	for _, name := range []string{"photos", "photos/a", "key"} {
		f.expectOwner(filepath.Join(f.base, name), 0)
	}
}

func TestTheNoteOfADataFoldersUserIsAnEmptyFileOfThatUser(t *testing.T) {
	f := newRootFixture(t)
	f.runJobAs(alice, "true")
	note := filepath.Join(f.base, "state", "owners", "app")
	f.expectOwner(note, 64101)
	if content, err := os.ReadFile(note); err != nil || len(content) > 0 {
		t.Fatalf("got %q and the error %v", content, err)
	}

	// One with content is of a change that was cut short.
	late := filepath.Join(f.driver.store.dataDir("app"), "late")
	f.must(errors.Join(os.WriteFile(note, []byte("changing\n"), 0o600), os.WriteFile(late, nil, 0o600)))
	f.runJobAs(alice, "true")
	f.expectOwner(late, 64101)
}

func TestTwoUsersCannotShareTheData(t *testing.T) {
	f := newRootFixture(t)
	inst, err := f.driver.Stage(f.ctx, f.revisionAs(alice, shell("exec sleep 1000")))
	f.must(err)
	f.must(f.driver.Activate(f.ctx, inst))
	next := f.revisionAs(bob, shell("true"))
	next.Beside = true
	_, stageErr := f.driver.Stage(f.ctx, next)
	_, runErr := f.driver.Run(f.ctx, "id", next, runtime.Command{})
	for _, err := range []error{stageErr, runErr} {
		if err == nil || !strings.Contains(err.Error(), "cannot belong to both") {
			t.Errorf("got the error %v", err)
		}
	}
	f.expectOwner(f.driver.store.dataDir("app"), 64101)
}

func TestAUsersLinkDoesNotGetRootsFileQuoted(t *testing.T) {
	f := newRootFixture(t)
	private := filepath.Join(f.base, "private")
	f.must(errors.Join(os.Mkdir(private, 0o700), os.WriteFile(filepath.Join(private, "error.log"), []byte("root's"), 0o600)))
	inst := f.runJobAs(alice, `echo mine > own.log; ln -s `+private+` logs; ln -s `+private+` "$REFIT_DATA/logs"`)
	if end, _, err := f.driver.ReadFileEnd(f.ctx, inst, "own.log", 100); string(end) != "mine\n" {
		t.Errorf("its own log gave %q and the error %v", end, err)
	}
	for _, path := range []string{"logs/error.log", "$REFIT_DATA/logs/error.log", filepath.Join(private, "error.log")} {
		if end, _, err := f.driver.ReadFileEnd(f.ctx, inst, path, 100); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s gave %q and the error %v", path, end, err)
		}
	}
}
