package contract

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"

	"refit/runtime"
	"refit/spec"
)

// rereading prints its files at its start and at each SIGHUP.
func (f *fixture) rereading() Behaviour {
	return serving(fmt.Sprintf(
		`show() { echo "[$1 $(cat %[1]s/app.conf) $(cat %[1]s/conf.d/a) $(stat -c %%a %[1]s/app.conf)]"; }; trap 'show reloaded' HUP; show started`,
		f.harness.FilesDir))
}

// reloadable is a revision of web with a single file and one in a folder, which both hold the word.
func (f *fixture) reloadable(word string) runtime.Revision {
	f.Helper()
	private := f.file("app.conf", word)
	private.Mode = 0o640
	folder := spec.File{Path: path.Join(f.harness.FilesDir, "conf.d"), Folder: true, Mode: 0o755}
	rev := f.revision("web", f.rereading(), private, folder, f.file("conf.d/a", word))
	facts := runtime.Facts{"watch /etc/certs": word}
	maps.Copy(facts, rev.Facts)
	rev.Facts, rev.Reloadable = facts, true
	return rev
}

// instancesDir is the part of the agent's state folder that has each instance's own files.
func (f *fixture) instancesDir() string {
	return filepath.Join(filepath.Dir(f.site.StateDir), "instances")
}

// startReloadable gives the instance files of its own behind a symlink, as the agent does.
func (f *fixture) startReloadable(word string) runtime.Instance {
	f.Helper()
	rev := f.reloadable(word)
	rev.Dir = filepath.Join(f.instancesDir(), rev.Name, rand.Text(), "files")
	f.writeOwn(rev.Dir, rev.Files)
	inst := f.stage(rev)
	f.must(f.driver.Activate(f.ctx(), inst))
	f.awaitOutput(inst, shown("started", word))
	if inst = f.observe(inst); !inst.Reloadable || inst.Dir != rev.Dir && inst.Dir != "" {
		f.Fatalf("got %+v, want a reloadable instance with the Dir %s, or none", inst, rev.Dir)
	}
	return inst
}

// writeOwn writes an instance's own files in place, and points its symlink at them.
func (f *fixture) writeOwn(link string, files []spec.File) {
	f.Helper()
	own := filepath.Join(filepath.Dir(link), "own")
	for _, file := range files {
		f.write(filepath.Join(own, file.Path), file)
	}
	f.point(link, own)
}

func (f *fixture) point(link, target string) {
	f.Helper()
	f.must(os.Symlink(target, link+".new"))
	f.must(os.Rename(link+".new", link))
}

func (f *fixture) rewrite(inst runtime.Instance, rev runtime.Revision) {
	f.Helper()
	if inst.Dir != "" {
		f.writeOwn(inst.Dir, rev.Files)
	}
	f.must(optional[runtime.Reloader](f).Rewrite(f.ctx(), inst, rev))
}

func shown(when, word string) string { return fmt.Sprintf("[%s %s %[2]s 640]", when, word) }

// expectTag checks both kinds of listing.
func (f *fixture) expectTag(want runtime.Tag) {
	f.Helper()
	for _, name := range []string{want.Name, ""} {
		if got := f.list(name); len(got) != 1 || !reflect.DeepEqual(got[0].Tag, want) || !got[0].Reloadable || got[0].Stale != "" {
			f.Fatalf("List(%q) = %+v, want one reloadable instance with the tag %+v", name, got, want)
		}
	}
}

func rewriteReachesTheRunningInstance(f *fixture) {
	reloader, inst := optional[runtime.Reloader](f), f.startReloadable("first")
	// A shorter file, a longer one, and the way back to the revision that it was staged with.
	for _, word := range []string{"2nd", "the-third", "first"} {
		rev := f.reloadable(word)
		f.rewrite(inst, rev)
		f.rewrite(f.observe(inst), rev)
		f.expectTag(rev.Tag)
		if out := f.logs(inst, runtime.LogOptions{}); strings.Contains(out, shown("reloaded", word)) {
			f.Fatalf("Rewrite told the instance to reload: %q", out)
		}
		inst.Tag = rev.Tag
		f.must(reloader.Signal(f.ctx(), inst, "SIGHUP"))
		f.awaitOutput(inst, shown("reloaded", word))
		f.expectUndisturbed(inst)
	}
}

func rewriteOutlastsARestart(f *fixture) {
	inst, rev := f.startReloadable("one"), f.reloadable("two")
	f.rewrite(inst, rev)
	f.driver = f.harness.NewDriver(f.T, f.site)
	f.must(f.driver.Stop(f.ctx(), f.observe(inst)))
	f.expectTag(rev.Tag)
	inst = f.restart(f.observe(inst))
	f.awaitOutput(inst, shown("started", "two"))
	f.expectTag(rev.Tag)

	if inst.Dir != "" { // as after a power cut, while the agent was writing the instance's own files
		f.point(inst.Dir, f.reloadable("whole").Dir)
		f.awaitOutput(f.restart(inst), shown("started", "whole"))
	}
}

func rewriteOutlastsState(f *fixture) {
	inst, rev := f.startReloadable("one"), f.reloadable("two")
	f.rewrite(inst, rev)
	f.loseState()
	if now := f.observe(inst); !reflect.DeepEqual(now.Tag, rev.Tag) {
		f.Fatalf("got %+v, want the tag %+v", now, rev.Tag)
	}
	// What it has mounted is gone, so it must not pass for reloaded with files that it cannot see.
	reloader, next := optional[runtime.Reloader](f), f.reloadable("three")
	if inst = f.observe(inst); inst.Dir != "" {
		f.writeOwn(inst.Dir, next.Files)
	}
	if err := reloader.Rewrite(f.ctx(), inst, next); !errors.Is(err, runtime.ErrRefused) {
		f.must(errors.Join(err, reloader.Signal(f.ctx(), f.observe(inst), "SIGHUP")))
		f.awaitOutput(inst, shown("reloaded", "three"))
	}
	f.expectListed("", f.replace(f.observe(inst), f.revision("web", serving("echo next"))))
}

func signalKeepsTheRestartPolicy(f *fixture) {
	reloader := optional[runtime.Reloader](f)
	inst := f.start("web", serving(`trap 'echo hung up' HUP; trap 'exit 3' USR1; echo listening`))
	f.awaitOutput(inst, "listening")
	if inst = f.observe(inst); inst.Reloadable {
		f.Errorf("%+v was not staged to be reloadable", inst)
	}
	f.must(reloader.Signal(f.ctx(), inst, "SIGHUP"))
	f.awaitOutput(inst, "hung up")
	f.expectUndisturbed(inst)

	f.must(reloader.Signal(f.ctx(), inst, "SIGUSR1"))
	f.awaitInstance(inst, "the engine's answer to a crash", func(now runtime.Instance) bool {
		return now.State == runtime.Running && now.Restarts == 1 || f.harness.NeverRestarts && now.State == runtime.Exited
	})
	f.must(f.driver.Stop(f.ctx(), f.observe(inst)))
	if err := reloader.Signal(f.ctx(), f.observe(inst), "SIGHUP"); err == nil {
		f.Error("a signal to a stopped instance gave no error")
	}
}

func logsAfterTheirEnd(f *fixture) {
	reloader := optional[runtime.Reloader](f)
	inst := f.start("web", serving(`n=0; trap 'n=$((n+1)); echo "[$n]"' HUP; echo "[$n]"`))
	f.awaitOutput(inst, "[0]")
	inst = f.observe(inst)
	for n := range 2 {
		end, err := reloader.LogEnd(f.ctx(), inst)
		f.must(err)
		before, after := fmt.Sprintf("[%d]", n), fmt.Sprintf("[%d]", n+1)
		followed, _ := f.follow(f.ctx(), inst, runtime.LogOptions{After: end})
		f.must(reloader.Signal(f.ctx(), inst, "SIGHUP"))
		f.awaitText(followed, after)
		for _, out := range []string{followed.String(), f.logs(inst, runtime.LogOptions{After: end, ThisStart: true, Tail: 10})} {
			if strings.Contains(out, before) || !strings.Contains(out, after) {
				f.Fatalf("the output after its end is %q, want %s without %s", out, after, before)
			}
		}
	}
}
