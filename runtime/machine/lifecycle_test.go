package machine

import (
	"errors"
	"testing"
	"time"

	"refit/runtime"
	"refit/runtime/machine/internal/installer"
	"refit/spec"
)

func TestAChange(t *testing.T) {
	cases(t, map[string]func(*fixture){
		"of a secret, which the hash leaves out, reaches the seed": func(f *fixture) {
			f.installed()
			rev := db("v1", "one")
			rev.Files[0].Content = []byte("another password")
			f.deploy(rev)
			f.expect(f.a.has("another password"), "the old seed runs")
		},
		"rewrites only the seed, even of a guest that hangs": func(f *fixture) {
			f.installed()
			f.a.deaf = true
			began := time.Now()
			f.deploy(db("v1", "two"))
			f.took(f.a, "shutdown off network on off disk disk on")
			f.expect(f.a.has("motd two") && f.a.erasures == 1 && time.Since(began) >= time.Minute, "no new seed, an erasure, or no grace period")
		},
		"to the same revision needs no network boot": func(f *fixture) {
			f.installed()
			f.rack.checkErr = errors.New("no such interface")
			f.deploy(db("v1", "one"))
			f.took(f.a, "shutdown disk on")
		},
		"that gets no network boot is rolled back without one": func(f *fixture) {
			f.installed()
			f.a.noNetboot = true
			err := f.tryDeploy(db("v1", "two"))
			f.says(err, "server a: no network boot")
			f.expect(!errors.Is(err, runtime.ErrUnavailable), "it would be retried, with the machine off")
			f.took(f.a, "shutdown network on shutdown disk")
			f.deploy(db("v1", "one"))
			f.took(f.a, "disk on")
		},
		"that leaves half a seed is rolled back by another": func(f *fixture) {
			old := f.installed()
			f.a.deadDisk = true
			f.says(f.tryDeploy(db("v1", "two")), "the write failed")
			f.a.deadDisk = false
			f.a.switchOn()
			f.expect(f.list("db")[0].State == runtime.Stopped, "a server without a seed counts as running")
			f.must(f.Activate(f.Context(), old))
			f.must(f.Prove(f.Context(), old))
		},
		"leaves another's install alone": func(f *fixture) {
			f.installed()
			f.a.install = "another"
			f.says(f.tryDeploy(db("v1", "two")), "`refit deploy --install db --reinstall`")
			f.rack.checkErr = errors.New("no such interface")
			f.deploy(db("v1", "one"))
		},
		"is retried if the BMC is silent": func(f *fixture) {
			inst := f.installed()
			f.a.silent = true
			f.expect(errors.Is(f.Activate(f.Context(), inst), runtime.ErrUnavailable), "the revision is blamed")
		},
	})
}

func TestStageRefusesBeforeAnythingStops(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.installed()
		for says, file := range map[string]spec.File{
			"#cloud-config":  {Path: spec.UserDataPath, Content: []byte("users: []")},
			"room for 32MiB": {Path: "/big", Content: make([]byte, installer.MaxSeedSize)},
		} {
			rev := db("v1", "two")
			rev.Files = []spec.File{file}
			_, err := f.Stage(f.Context(), rev)
			f.says(err, "refused", says)
		}
		f.rack.checkErr = errors.New("no such interface")
		f.says(f.tryDeploy(db("v1", "two")), "takes a network boot: no such interface")
		f.only("db", runtime.Running)
		f.took(f.a, "")
	})
}

func TestList(t *testing.T) {
	cases(t, map[string]func(*fixture){
		"asks no BMC without machines": func(f *fixture) {
			f.expect(len(f.list("")) == 0 && f.a.questions == 0, "a BMC was asked")
		},
		"says that a server in a boot may be on": func(f *fixture) {
			f.when("after on", func() { f.expect(f.only("db", runtime.Created).MayBeOn, "an install hides it") })
			f.expect(!f.installed().MayBeOn, "it says so after the install")
			f.when("after the first write", func() { f.expect(f.list("db")[0].MayBeOn, "a change hides it") })
			f.deploy(db("v1", "two"))
		},
		"hides nothing behind silent BMCs": func(f *fixture) {
			f.installed()
			f.install(revision("web", "v1", "", "b"))
			f.install(revision("cache", "v1", "", "c"))
			f.a.silent, f.b.silent = true, true
			began := time.Now()
			all := f.list("")
			f.expect(len(all) == 3 && all[0].State == runtime.Unknown && all[2].State == runtime.Running, "got %+v", all)
			f.expect(time.Since(began) < 10*time.Second, "it took %s", time.Since(began))
			f.says(all[0].UnknownReason, "server a: no answer from the BMC", "`refit servers forget a`")
		},
		"spares the BMC of a server that boots": func(f *fixture) {
			inst := f.installed()
			f.a.mute = true
			f.must(f.Activate(f.Context(), inst))
			f.a.questions = 0
			for range 10 {
				f.only("db", runtime.Running)
				time.Sleep(time.Second)
			}
			f.expect(f.a.questions <= 4, "it was asked %d times", f.a.questions)
			f.must(f.Stop(f.Context(), inst))
			f.only("db", runtime.Stopped)
		},
		"gives each boot its own start": func(f *fixture) {
			started := f.installed().StartedAt
			isNew := func(want bool) {
				f.Helper()
				time.Sleep(time.Minute)
				f.driver = newFixture(f.T, f.dir, "shop", f.rack).driver
				now := f.only("db", runtime.Running).StartedAt
				f.expect(!now.Equal(started) == want, "it had started at %s, and now at %s", started, now)
				started = now
			}
			isNew(false)
			f.a.switchOn()
			isNew(true)
			isNew(false)
			f.a.on = false
			f.only("db", runtime.Stopped)
			f.a.switchOn()
			f.a.mute = true
			isNew(true)
			f.a.mute = false
			isNew(false)
		},
		"calls a guest unhealthy that stays silent": func(f *fixture) {
			f.installed()
			f.a.mute = true
			f.expect(f.only("db", runtime.Running).Health == "", "one lost answer counts")
			time.Sleep(patience)
			f.expect(time.Since(f.only("db", runtime.Running).SilentSince).Truncate(time.Second) == patience, "its silence is not timed")
			f.expect(f.only("db", runtime.Running).Health == runtime.Unhealthy, "it stays ready")
			f.a.mute = false
			f.expect(f.only("db", runtime.Running).Health == "", "it stays unhealthy")
		},
	})
}

func TestAnAnswerFromBeforeThePowerOnIsNoProof(t *testing.T) {
	simulate(t, func(f *fixture) {
		inst := f.installed()
		f.must(f.Activate(f.Context(), inst))
		f.a.since = f.a.since.Add(-time.Hour)
		f.says(f.Prove(f.Context(), inst), "has been up for 1h0m0s")
	})
}

func TestAGuestWhoseClockIsAheadGivesItsProof(t *testing.T) {
	simulate(t, func(f *fixture) {
		inst := f.installed()
		f.must(f.Activate(f.Context(), inst))
		f.a.since = f.a.since.Add(-20 * time.Second)
		f.must(f.Prove(f.Context(), inst))
	})
}
