package source

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"refit/renderers"
)

func TestWhatIsNoDirectoryOfSpecsIsAClearError(t *testing.T) {
	base, _ := newSite(t)
	sh(t, base, "mkdir -p empty mount/lost+found; touch file; ln -s nowhere dangling; ln -s loop loop; mkfifo fifo")
	for name, want := range map[string]string{
		"absent": "does not exist", "dangling": "does not exist", "empty": "is empty", "mount": "is empty",
		"file": "not a directory", "fifo": "not a directory", "loop": "symbolic links",
	} {
		site, err := Open(base+"/"+name, "host").Load()
		if site == nil || err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gave %v and %v, want a site and an error with %q", name, site, err, want)
		}
	}
}

func TestALoadNeitherLeavesTheDirectoryNorBlocks(t *testing.T) {
	base, dir := newSite(t)
	write(t, base+"/outside", "secret")
	for _, script := range []string{"ln -s ../../outside app.conf", "mkfifo app.conf", "ln -s app.conf app.conf"} {
		sh(t, dir+"/files", "rm app.conf; "+script)
		if got := describe(Open(dir, "host").Load()); !strings.HasPrefix(got, "error: ") {
			t.Errorf("after %q, loaded %q", script, got)
		}
	}
}

func openForEditing(t *testing.T, path string) *os.File {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("needs leases")
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestAFileThatIsOpenForWritingIsAwaited(t *testing.T) {
	_, dir := newSite(t)
	file := openForEditing(t, dir+"/files/app.conf")
	_, err := file.WriteString("half")
	must(t, err)
	f := follow(t, dir)
	f.await("wait[app]: " + file.Name() + " is still open for writing")
	must(t, file.Close())
	f.await("half")
}

func TestAWatchedFileThatIsOpenForWritingIsAwaited(t *testing.T) {
	base, dir := newSite(t)
	write(t, dir+"/refit.yaml", specFile+"    watch: ["+base+"/cert]\n")
	f := follow(t, dir)
	file := openForEditing(t, base+"/cert")
	f.await("wait[]: " + file.Name() + "*")
	must(t, file.Close())
	f.await("one e3b0c442*")
}

func TestAWriterOfAnUnusedOrUnchangedFileHoldsNothingUp(t *testing.T) {
	_, dir := newSite(t)
	d := Open(dir, "host")
	_, err := d.Load()
	must(t, err)
	openForEditing(t, dir+"/files/unused.conf")
	idle, err := os.OpenFile(dir+"/refit.yaml", os.O_RDWR, 0)
	must(t, err)
	defer idle.Close()
	write(t, dir+"/files/app.conf", "two")
	if got := describe(d.Load()); got != "two" {
		t.Errorf("loaded %q", got)
	}
}

func TestCheckingForAWriterLeavesNoLease(t *testing.T) {
	_, dir := newSite(t)
	if new(writers).blocker(dir+"/refit.yaml") != nil {
		t.Error("a closed file counts as open")
	}
	file, err := os.OpenFile(dir+"/refit.yaml", os.O_WRONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	must(t, file.Close())
}

func TestGitsIndexLockIsAwaited(t *testing.T) {
	needGit(t)
	const commit = "git init -q; git add .; git commit -qm first; "
	for name, tt := range map[string]struct{ setup, dir, lock string }{
		"the repository's top": {"cd site; " + commit, "site", "site/.git/index.lock"},
		"a subfolder":          {commit, "site", ".git/index.lock"},
		"a worktree":           {commit + "git worktree add -q tree", "tree/site", ".git/worktrees/tree/index.lock"},
		"a relative git file":  {"cd site; " + commit + "mv .git ../repo; echo gitdir: ../repo > .git", "site", "repo/index.lock"},
		"behind a symlink":     {"ln -s site/ link; cd site; " + commit, "link", "site/.git/index.lock"},
	} {
		t.Run(name, func(t *testing.T) {
			base, _ := newSite(t)
			sh(t, base, tt.setup)
			dir, lock := base+"/"+tt.dir, base+"/"+tt.lock
			f := follow(t, dir)
			write(t, lock, "")
			write(t, dir+"/files/app.conf", "two")
			f.await("busy: git holds " + lock + "*")
			must(t, os.Remove(lock))
			f.await("two")
		})
	}
}

// editAfterRendering changes app.conf behind each of the first few renderings.
func editAfterRendering(t *testing.T, d *Directory, times int) {
	renderings := 0
	d.render = func(fsys fs.FS, host string) (*renderers.Site, error) {
		site, err := renderers.Render(fsys, host)
		if renderings++; renderings <= times {
			write(t, d.dir+"/files/app.conf", fmt.Sprintf("v%02d", renderings))
		}
		return site, err
	}
}

func TestALoadThatWasOvertakenStartsOver(t *testing.T) {
	_, dir := newSite(t)
	d := Open(dir, "host")
	editAfterRendering(t, d, maxAttempts-1)
	if got, want := describe(d.Load()), fmt.Sprintf("v%02d", maxAttempts-1); got != want {
		t.Errorf("loaded %q, want %q", got, want)
	}
}

func TestAFileThatKeepsChangingIsBusyUntilItRests(t *testing.T) {
	_, dir := newSite(t)
	f := &follower{t: t, directory: Open(dir, "host")}
	editAfterRendering(t, f.directory, maxAttempts)
	if f.load(); f.last != "wait[app]: "+dir+"/files/app.conf keeps changing while it is read" {
		t.Fatalf("loaded %q", f.last)
	}
	startWatch(t, f.directory, f.load)
	f.await(fmt.Sprintf("v%02d", maxAttempts))
}

func TestAWriteThatLeftTheFileTimesAloneIsAChange(t *testing.T) {
	_, dir := newSite(t)
	path := dir + "/files/app.conf"
	before := sumOrNothing(path)
	write(t, path, "two")
	sameTick := lstamp(path)
	sameTick.sum = before
	if sameTick.holds(path) {
		t.Error("the stamp holds for other bytes")
	}
}

func TestWatchedPathsStayWatchedWhileTheSpecIsInvalidOrBusy(t *testing.T) {
	base, dir := newSite(t)
	write(t, dir+"/refit.yaml", specFile+"    watch: ["+base+"/cert]\n")
	d := Open(dir, "host")
	_, err := d.Load()
	must(t, err)
	write(t, dir+"/refit.yaml", "site: [")
	if _, err := d.Load(); err == nil || !d.latest.Load().watched[0].concerns(base+"/cert") {
		t.Errorf("want an error and the certificate still watched, got the error %v", err)
	}
	write(t, dir+"/.git/index.lock", "")
	if got := read(d); !strings.HasPrefix(got, "busy: ") || len(d.latest.Load().watched) != 1 {
		t.Errorf("want a busy load and the certificate still watched, got %q", got)
	}
}
