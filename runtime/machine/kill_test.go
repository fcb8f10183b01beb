package machine

import (
	"fmt"
	"os"
	"testing"

	"refit/runtime"
)

// killed returns a new driver on a copy of the records and the servers, which is all that a kill now would leave.
func (f *fixture) killed() *fixture {
	dir := f.TempDir()
	f.must(os.CopyFS(dir+"/records", os.DirFS(f.recordsDir)))
	return newFixture(f.T, dir, "shop", f.rack.clone())
}

// afterEachKill runs act once, and then next as if refit had been killed before or after each command and each write.
func (f *fixture) afterEachKill(act func(), next func(*fixture)) {
	var steps []string
	var copies []*fixture
	f.rack.step = func(step string) {
		steps, copies = append(steps, step), append(copies, f.killed())
	}
	act()
	f.expect(len(steps) >= 16, "only these steps were seen: %q", steps)
	for i, killed := range copies {
		f.Logf("killed at step %d, %s", i, steps[i])
		next(killed)
	}
}

// accountsForEach checks that the machine keeps its address while any server is on, and that nothing runs but a proved seed.
func (f *fixture) accountsForEach() {
	f.Helper()
	listed := f.list("db")
	f.expect(len(listed) > 0 || !f.a.on && !f.b.on, "a server is on, and db has no instance")
	for _, inst := range listed {
		f.expect(fmt.Sprint(inst.Addresses) == "[10.0.0.100]", "%+v has lost its address", inst)
		if inst.State == runtime.Running {
			f.must(f.Prove(f.Context(), inst))
		}
	}
}

// finish does what `deploy --install` does.
func (f *fixture) finish(rev runtime.Revision) {
	f.Helper()
	if f.needs(rev) != "" {
		f.install(rev)
	} else {
		f.deploy(rev)
	}
}

func TestAKill(t *testing.T) {
	cases(t, map[string]func(*fixture){
		"in a first install costs no second image": func(f *fixture) {
			rev := db("v1", "one")
			f.afterEachKill(func() { f.install(rev) }, func(f *fixture) {
				f.accountsForEach()
				if f.a.erasures > f.a.images {
					f.says(f.needs(rev), "its install on a", "interrupted while writing")
				}
				f.finish(rev)
				f.expect(f.a.images == 1 && f.b.boots == 0, "a got %d images, and b %d boots", f.a.images, f.b.boots)
			})
		},
		"in a reinstall keeps the old install until the write": func(f *fixture) {
			f.installed()
			f.afterEachKill(func() { f.install(db("v2", "one")) }, func(f *fixture) {
				f.accountsForEach()
				kept := f.needs(db("v1", "one")) == ""
				f.expect(kept == (f.a.erasures == 1) || !kept && f.a.on && f.a.running == nil, "the old install is given up too early or too late")
				if kept {
					f.deploy(db("v1", "one"))
				}
			})
		},
		"in a move leaves the other server off when the machine starts again": func(f *fixture) {
			f.install(revision("db", "v1", "one", "b"))
			old := f.install(revision("db", "v1", "one", "a"))
			f.b.noNetboot = true // so its data from before boots, with the same address
			var killed *fixture
			f.when("after on", func() { killed = f.killed() })
			f.says(f.tryInstall(revision("db", "v1", "one", "b")), "no network boot")
			killed.must(killed.Activate(f.Context(), old))
			f.expect(killed.a.on && !killed.b.on, "both servers are on")
		},
		"in a change can be rolled back": func(f *fixture) {
			f.installed()
			f.afterEachKill(func() { f.deploy(db("v1", "two")) }, func(f *fixture) {
				f.accountsForEach()
				f.deploy(db("v1", "one"))
				f.expect(f.a.has("motd one") && f.a.erasures == 1, "the wrong seed runs, or the disk was erased")
			})
		},
	})
}

func TestAKill_Long(t *testing.T) {
	cases(t, map[string]func(*fixture){
		"on the second server goes on there": func(f *fixture) {
			f.a.noNetboot = true
			f.afterEachKill(func() { f.install(db("v1", "one")) }, func(f *fixture) {
				if f.a.noNetboot = false; f.b.erasures > 0 {
					f.finish(db("v1", "one"))
					f.expect(f.a.erasures == 0 && f.b.images == 1, "another disk was erased")
				}
			})
		},
		"in an install leaves nothing on once the machine is removed": func(f *fixture) {
			f.afterEachKill(func() { f.install(db("v1", "one")) }, func(f *fixture) {
				f.discard("db")
				f.expect(!f.a.on, "a is still on")
			})
		},
		"in a move never has both servers run it": func(f *fixture) {
			f.installed()
			rev := revision("db", "v1", "one", "b")
			f.afterEachKill(func() { f.install(rev) }, func(f *fixture) {
				f.accountsForEach()
				if f.needs(rev) == "" {
					f.expect(f.list("db")[0].State == runtime.Created, "the old instance could be started again")
				}
				f.finish(rev)
				f.expect(!f.a.on && f.a.erasures == 1 && f.b.images == 1, "a runs, or a disk was written again")
				f.says(f.server("a").Contents, "moved to another server")
			})
		},
	})
}
