package source

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"
)

// twoBranches makes app.conf read "main" and "side" on branches that conflict, with main checked out. $conf is that file.
const twoBranches = `edit() { echo $1 > $conf; git add -A; git commit -qm $1; }
	git init -qb main; edit first; git checkout -qb side; edit side; git checkout -q main; edit second; edit main
`

func TestAnUnfinishedGitCommandHoldsTheDirectoryAndNamesTheNextStep(t *testing.T) {
	needGit(t)
	for name, tt := range map[string]struct{ begin, end, said string }{
		"a rebase":                    {"! git rebase side", "git rebase --abort", "`git rebase --continue`"},
		"a rebase by patches":         {"! git rebase --apply side", "git rebase --abort", "`git rebase --continue`"},
		"a rebase without a conflict": {"! git rebase --exec false main~2", "git rebase --continue || git rebase --continue", "`git rebase --abort`"},
		"a merge":                     {"! git merge side", "git merge --abort", "`git merge --abort`"},
		"a resolved merge":            {"git merge --no-commit -X ours side", "git commit -qm merged", "`git merge --continue`"},
		"a squashed merge":            {"! git merge --squash side", "git reset --merge", "`git reset --merge`"},
		"a cherry-pick":               {"! git cherry-pick side", "git cherry-pick --abort", "`git cherry-pick --abort`"},
		"a revert":                    {"! git revert main~1", "git revert --abort", "`git revert --abort`"},
		"am":                          {"git format-patch -1 side --stdout > .git/patch; ! git am .git/patch", "git am --abort", "`git am --abort`"},
		"a bisect":                    {"git bisect start main main~2", "git bisect reset", "`git bisect reset`"},
		"a stash":                     {"git checkout -q side; echo new > $conf; git stash; git checkout -q main; ! git stash pop", "git reset --merge", "site/files/app.conf; resolve"},
		"an index of version 4":       {"git update-index --index-version 4; ! git merge --squash side", "git reset --merge", "site/files/app.conf; resolve"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			base, dir := newSite(t)
			sh(t, base, "conf=site/files/app.conf\n"+twoBranches)
			f := follow(t, dir)
			sh(t, base, "conf=site/files/app.conf\n"+tt.begin)
			if f.load(); !strings.HasPrefix(read(f.directory), "busy: git ") || !strings.Contains(read(f.directory), tt.said) {
				t.Fatalf("loaded %q, want %s", read(f.directory), tt.said)
			}
			sh(t, base, tt.end)
			f.await("main\n")
		})
	}
}

func TestAConflictLastsWhereverItsRepositoryLies(t *testing.T) {
	needGit(t)
	const submodule = "git -c protocol.file.allow=always submodule add -q "
	for name, tt := range map[string]struct{ setup, dir string }{
		"a linked worktree":      {"conf=site/files/app.conf\n" + twoBranches + "git worktree add -q tree; cd tree", "tree/site"},
		"a submodule around it":  {"cd site; conf=files/app.conf\n" + twoBranches + "cd ..; git init -q; " + submodule + "./site part; cd part; git branch side origin/side", "part"},
		"a submodule in it":      {"mkdir lib; cd lib; conf=lib.conf\n" + twoBranches + "cd ../site; git init -q; " + submodule + "../lib conf.d/lib; cd conf.d/lib; git branch side origin/side", "site"},
		"a repository of SHA256": {"export GIT_DEFAULT_HASH=sha256; conf=site/files/app.conf\n" + twoBranches, "site"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			base, _ := newSite(t)
			sh(t, base, tt.setup+"\n! git merge --squash side")
			_, err := Open(base+"/"+tt.dir, "host").Load()
			if busy, _ := errors.AsType[*BusyError](err); busy == nil || !busy.Lasting || !strings.Contains(busy.Reason, ".conf; resolve it") {
				t.Errorf("got %#v", err)
			}
		})
	}
}

func TestGitHoldsNothingThatItIsDoneWithOrDoesNotTrack(t *testing.T) {
	needGit(t)
	// The hook keeps a copy of all that it would see.
	const hook = `printf '#!/bin/sh\ncp -R . ../seen' > .git/hooks/$hook; chmod +x .git/hooks/$hook; `
	for name, tt := range map[string]struct{ script, dir string }{
		"in a post-merge hook":   {"cd site; conf=files/app.conf\n" + twoBranches + "hook=post-merge; " + hook + "git merge -X ours side", "seen"},
		"in a post-rewrite hook": {"cd site; conf=files/app.conf\n" + twoBranches + "hook=post-rewrite; " + hook + "git rebase -X theirs side", "seen"},
		"a lock further out":     {"git init -q; touch other; git add other; touch .git/index.lock; cd site; conf=files/app.conf\n" + twoBranches, "site"},
		"an ignored directory":   {"echo site > .gitignore; echo main > site/files/app.conf; conf=other\n" + twoBranches + "! git merge side", "site"},
	} {
		base, _ := newSite(t)
		sh(t, base, tt.script)
		if got := read(Open(base+"/"+tt.dir, "host")); got != "main\n" {
			t.Errorf("%s: loaded %q", name, got)
		}
	}
}

// newBusySite has one of each sort of input, of which app uses all and other few. Its waits never end by themselves.
func newBusySite(t *testing.T) (base string, d *Directory) {
	base, dir := newSite(t)
	write(t, dir+"/refit.yaml", "vars_files: ['vars/*.yml']\n"+specFile+`    env_file: [{path: app.env, required: false}]
    watch: [`+base+`/live]
  other: {command: [other], files: {conf: {source: other.conf}}}
`)
	for _, name := range []string{"site/config/app/override.conf", "site/conf.d/a.conf", "site/other.conf", "live/cert"} {
		write(t, base+"/"+name, "+")
	}
	write(t, dir+"/vars/all.yml", "auth: strict")
	write(t, dir+"/refit.d/more.yaml", "vars: {a: b}")
	write(t, dir+"/app.env", "A=b")
	d = Open(dir, "host")
	d.settleTime, d.copyTime = time.Hour, 0
	return base, d
}

func TestWhatMayBeUndoneInAMomentWaitsUntilItIs(t *testing.T) {
	for name, tt := range map[string]struct{ do, undo, want string }{
		"an optional layer": {"mv site/config/app/override.conf away", "mv away site/config/app/override.conf", "wait[app]: BASE/site/config/app/override.conf has gone*"},
		"its folder":        {"mv site/config away", "mv away site/config", "wait[app]: BASE/site/config has gone*"},
		"its content":       {": > site/config/app/override.conf", "printf + > site/config/app/override.conf", "wait[app]: BASE/site/config/app/override.conf has become empty*"},
		"variables":         {"mv site/vars/all.yml away", "mv away site/vars/all.yml", "wait[]: BASE/site/vars/all.yml has gone*"},
		"a spec file":       {"mv site/refit.d/more.yaml away", "mv away site/refit.d/more.yaml", "wait[]: BASE/site/refit.d/more.yaml has gone*"},
		"an env file":       {"mv site/app.env away", "mv away site/app.env", "wait[]: BASE/site/app.env has gone*"},
		"a folder's files":  {"mkdir away; mv site/conf.d/* away", "mv away/* site/conf.d", "wait[app]: BASE/site/conf.d/a.conf has gone*"},
		"a watched path":    {"mv live away", "mv away live", "wait[]: BASE/live has gone*"},
		"a download":        {"echo half > site/conf.d/a.conf.part", "rm site/conf.d/a.conf.part", "wait[app]: BASE/site/conf.d/a.conf.part looks like a temporary file*"},
		"a watched one":     {"echo half > live/cert.tmp", "rm live/cert.tmp", "wait[]: BASE/live/cert.tmp looks like*"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			base, d := newBusySite(t)
			whole := read(d)
			f := followDirectory(t, d)
			sh(t, base, tt.do)
			f.await(strings.ReplaceAll(tt.want, "BASE", base))
			sh(t, base, tt.undo)
			f.await(whole)
		})
	}
}

func TestASaveWaitsForNothing(t *testing.T) {
	for _, save := range []string{
		"echo two > files/app.conf",
		"echo two > conf.d/a.conf.tmp; mv conf.d/a.conf.tmp conf.d/a.conf",
		"echo two > conf.d/new.conf",
		"mv files/app.conf files/renamed.conf; sed -i s/app.conf/renamed.conf/ refit.yaml",
	} {
		_, d := newBusySite(t)
		read(d)
		sh(t, d.dir, save)
		if got := read(d); strings.Contains(got, ":") {
			t.Errorf("after %q, loaded %q", save, got)
		}
	}
}

func TestATreeThatIsFilledAgainGetsItsTimeFromWhenItIsValid(t *testing.T) {
	for _, folder := range []string{"site", "site/conf.d"} {
		base, d := newBusySite(t)
		read(d)
		sh(t, base, "rm site/conf.d/a.conf")
		read(d)
		d.settling.changes[d.dir+"/conf.d/a.conf"].since = time.Now().Add(-2 * d.settleTime)
		sh(t, base, "mv "+folder+" away")
		if got := read(d); !strings.HasPrefix(got, "error: ") {
			t.Errorf("without %s, loaded %q", folder, got)
		}
		sh(t, base, "mv away "+folder)
		if got := read(d); !strings.Contains(got, "a.conf has gone") {
			t.Errorf("with %s back, loaded %q", folder, got)
		}
	}
}

func TestABridgeIsNotChangedForAFileThatHasJustGone(t *testing.T) {
	_, d := newBusySite(t)
	write(t, d.dir+"/refit.d/more.yaml", "bridges: {br0: {}}")
	read(d)
	must(t, os.Remove(d.dir+"/refit.d/more.yaml"))
	for range 2 {
		if got := read(d); !strings.HasPrefix(got, "busy: "+d.dir+"/refit.d/more.yaml has gone") {
			t.Errorf("loaded %q", got)
		}
	}
}

func TestALogThatStaysOpenHoldsOnlyWhatUsesIt(t *testing.T) {
	for _, name := range []string{"live/daemon.log", "site/conf.d/daemon.log"} {
		base, d := newBusySite(t)
		read(d)
		log := openForEditing(t, base+"/"+name)
		for _, text := range []string{"two", "six"} {
			_, err := log.WriteString(text)
			must(t, err)
			write(t, d.dir+"/other.conf", text)
			site, waits, err := d.Read()
			must(t, err)
			if len(waits) != 1 || waits[0].Concerns("other") || string(site.Workloads[1].Files[0].Content) != text {
				t.Fatalf("%s: the waits are %+v, and other has %+v", name, waits, site.Workloads[1].Files)
			}
		}
		_, err := log.WriteString("more")
		must(t, err)
		w := &watch{loadResult: d.latest.Load(), due: time.NewTimer(time.Hour)}
		if w.noteEvent(log.Name()); w.burst.pending() || w.watchedBurst.pending() || len(w.changes()) > 0 {
			t.Errorf("a write to %s would cost a load", name)
		}
	}
}

func TestAFileThatHasJustBeenOpenedHoldsTheWholeDirectoryAtFirst(t *testing.T) {
	_, d := newBusySite(t)
	d.copyTime = time.Hour
	read(d)
	file := openForEditing(t, d.dir+"/files/app.conf")
	if got := read(d); got != "busy: "+file.Name()+" is still open for writing" {
		t.Errorf("loaded %q", got)
	}
}

func TestATransferUnderWayHoldsTheFilesThatItHasCopiedSoFar(t *testing.T) {
	for _, tt := range []struct{ folder, name, want string }{
		{"site/conf.d", ".b.conf.Xy12zQ", "wait[app]: "},
		{"site/conf.d", ".syncthing.b.conf.tmp", "wait[app]: "},
		{"live", ".key.pem.Xy12zQ", "wait[]: "},
		{"site/conf.d", ".a.conf.swp", "one"},
		{"site/vars", "unused.iso.crdownload", "one"},
	} {
		base, d := newBusySite(t)
		f := followDirectory(t, d)
		file := openForEditing(t, base+"/"+tt.folder+"/"+tt.name)
		write(t, base+"/"+tt.folder+"/a.conf", "copied")
		if f.load(); !strings.HasPrefix(read(d), tt.want) {
			t.Errorf("while %s is written, loaded %q", tt.name, read(d))
		}
		must(t, file.Close())
		f.await("one*")
	}
}
