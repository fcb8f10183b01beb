package machine

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"refit/runtime"
	"refit/runtime/machine/internal/bmc"
	"refit/runtime/machine/internal/installer"
	"refit/spec"
)

func TestAFailedServerIsLeftOffAndTheNextGetsNothingOfIt(t *testing.T) {
	for cause, c := range map[string]struct {
		fault    func(*fakeServer)
		erasures int
		contents string
	}{
		"no answer from the BMC":              {func(s *fakeServer) { s.silent = true }, 0, "does not know"},
		"refit servers disks a":               {func(s *fakeServer) { s.noUUID = true }, 0, "does not know"},
		"no network boot":                     {func(s *fakeServer) { s.noNetboot = true }, 0, "does not know; an install of db failed here"},
		"cannot be used; nothing was written": {func(s *fakeServer) { s.readOnly = true }, 0, "does not know; an install of db failed here"},
		"no such disk":                        {func(s *fakeServer) { s.serial = "OTHER" }, 0, "does not know; an install of db failed here"},
		"the write failed":                    {func(s *fakeServer) { s.deadDisk = true }, 1, "a failed install of db"},
		"no proof after 2m0s":                 {func(s *fakeServer) { s.mute = true }, 1, "a failed install of db"},
	} {
		cases(t, map[string]func(*fixture){cause: func(f *fixture) {
			c.fault(f.a)
			f.install(db("v1", "one"))
			var failures []runtime.InstallReport
			for _, report := range f.reports {
				if report.Failed {
					failures = append(failures, report)
				}
			}
			f.expect(len(failures) == 1 && failures[0].Server == "a", "the failures are %+v", failures)
			f.says(failures[0].Text, cause)
			f.expect(!f.a.on && f.a.device != bmc.Network && f.a.erasures == c.erasures, "a is left as %+v", f.a.commands)
			f.expect(f.b.has(f.b.mac) && !f.b.has(f.a.mac) && f.b.install != f.a.install, "b has something of a")
			f.expect(f.server("a").Holder == "" && f.server("b").Holder == "db", "the wrong server is held")
			f.says(f.server("a").Contents, c.contents)
			f.expect(f.needs(db("v2", "one")) == "its image has changed", "an old failure is given as a cause")
			order := f.candidates(db("v2", "one"))
			f.expect(len(order) == 2 && order[0].Name == "b", "the candidates are %+v", order)
		}})
	}
}

func TestAnInstallGoesNoFurther(t *testing.T) {
	ends := func(f *fixture, says string) {
		f.Helper()
		f.says(f.tryInstall(db("v2", "one")), says)
		f.took(f.b, "")
	}
	cases(t, map[string]func(*fixture){
		"with a bad image": func(f *fixture) {
			f.installed()
			f.rack.imageErr = errors.New("wrong digest")
			ends(f, "wrong digest")
			f.took(f.a, "")
		},
		"with bad user_data": func(f *fixture) {
			rev := db("v1", "one")
			rev.Files = []spec.File{{Path: spec.UserDataPath, Content: []byte("users: []")}}
			f.says(f.tryInstall(rev), "#cloud-config")
			f.took(f.a, "")
		},
		"if netboot fails its check": func(f *fixture) {
			f.installed()
			f.rack.checkErr = errors.New("no such interface")
			ends(f, "no such interface")
			f.took(f.a, "")
		},
		"if the host cannot listen": func(f *fixture) {
			f.rack.armErr = errors.New("address in use")
			ends(f, "address in use")
			f.expect(f.a.boots == 0 && len(f.list("")) == 0, "something is left of the attempt")
		},
		"if the installer refuses the image": func(f *fixture) {
			f.rack.armErr = installer.ErrBadImage
			ends(f, "the image cannot be installed")
		},
		"if a failed server stays on": func(f *fixture) {
			f.a.mute = true
			f.rack.step = func(string) { f.a.stuckOn = f.a.boots == 2 }
			ends(f, "it may still be on")
			f.only("db", runtime.Created) // which keeps the address
		},
		"if the server that it has is silent": func(f *fixture) {
			f.installed()
			f.a.silent = true
			ends(f, "`refit servers forget a`")
			seeds, _ := filepath.Glob(filepath.Join(f.recordsDir, "*", "*.iso"))
			f.expect(len(seeds) == 1, "the seeds are %q", seeds)
			f.must(f.Forget(f.Context(), "a"))
			f.a.on = false
			f.install(db("v2", "one"))
		},
		"if an installer reports from a server that was not switched on": func(f *fixture) {
			f.rack.earlyReport = true
			f.says(f.tryInstall(revision("db", "v1", "", "a")), "not from a server that this BMC has switched on")
		},
		"if the record cannot be stored before the write": func(f *fixture) {
			f.when("after on", func() {
				records, _ := filepath.Glob(filepath.Join(f.recordsDir, "*", recordFile))
				f.must(errors.Join(os.Remove(records[0]), os.MkdirAll(filepath.Join(records[0], "in the way"), 0o700)))
			})
			ends(f, "storing the record")
			f.expect(f.a.erasures == 0 && !f.a.on, "a was written or left on")
		},
	})
}

func TestAnOldInstallThatComesUpIsNotTakenForTheNew(t *testing.T) {
	simulate(t, func(f *fixture) {
		old := f.installed()
		f.a.noNetboot = true
		f.says(f.tryInstall(revision("db", "v2", "one", "a")), "no network boot")
		f.took(f.a, "shutdown network on shutdown disk")
		f.expect(f.only("db", runtime.Stopped).ID == old.ID && f.a.erasures == 1, "the old install is lost")
		f.says(f.needs(db("v2", "one")), "its image has changed, and its install failed on a")
		f.must(f.Activate(f.Context(), old))
		f.must(f.Prove(f.Context(), old))
	})
}

func TestAnInterruptedInstallEndsPoweredOff(t *testing.T) {
	for _, step := range []string{"after on", "after the first write"} {
		cases(t, map[string]func(*fixture){step: func(f *fixture) {
			ctx, cancel := context.WithCancel(f.Context())
			defer cancel()
			f.a.lag = 11 * time.Second
			f.when(step, cancel)
			_, err := f.installOn(ctx, db("v1", "one"), f.candidates(db("v1", "one")))
			f.expect(errors.Is(err, context.Canceled), "got %v", err)
			f.took(f.a, "network on off disk")
			f.took(f.b, "")
			f.expect(!f.a.on && len(f.list("")) == 0, "a is left in use")
		}})
	}
}

func TestAnInterruptSaysWhatItLeftBehind(t *testing.T) {
	for says, step := range map[string]string{"server a may still be on": "after the first write", "server a is written": "after the last write"} {
		cases(t, map[string]func(*fixture){says: func(f *fixture) {
			ctx, cancel := context.WithCancel(f.Context())
			defer cancel()
			f.a.stuckOn = step == "after the first write"
			f.when(step, cancel)
			_, err := f.installOn(ctx, db("v1", "one"), f.candidates(db("v1", "one")))
			f.says(err, says)
			f.expect(!errors.Is(err, context.Canceled), "the loop would not show %v", err)
		}})
	}
}

func TestNeedsInstall(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.says(f.needs(db("v1", "one")), "it is new")
		f.installed()
		mirrored, restoring := db("v1", "two"), revision("db", "v1", "one", "renamed")
		imageFrom := mirrored.Definition.(*spec.Machine)
		imageFrom.Image.URL, restoring.Restoring = "http://127.0.0.2/disk.raw", true
		f.expect(f.needs(mirrored)+f.needs(restoring) == "", "another mirror or an old list of servers needs an install")
		f.says(f.needs(db("v2", "one")), "its image has changed")
		f.says(f.needs(revision("db", "v1", "one", "b")), "its server a is no longer among")
		f.edit(func(a, _ *spec.Server) { a.DiskSerial = "NEW" })
		f.says(f.needs(db("v1", "one")), "the disk BOOT1 of server a, whose `disk` is now NEW")
		f.says(f.server("a").Contents, "does not know; its disk BOOT1 holds the data of db")
		_, err := f.Stage(f.Context(), db("v2", "one"))
		f.expect(errors.Is(err, runtime.ErrRefused), "Stage gave %v", err)
		f.took(f.a, "")
	})
}

func TestAMove(t *testing.T) {
	cases(t, map[string]func(*fixture){
		"switches the old server off first, and keeps its data": func(f *fixture) {
			f.installed()
			f.when("before on", func() { f.expect(!f.a.on, "b is switched on while a runs") })
			f.install(revision("db", "v1", "one", "b"))
			f.says(f.server("a").Contents, "the data of db, which moved to another server on ")
			f.expect(f.a.erasures == 1 && f.server("a").Holder == "", "a was erased or is still held")
			f.must(f.Forget(f.Context(), "b"))
			f.expect(f.needs(db("v1", "one")) != "", "the data from before the move would be booted")
		},
		"after a removal never goes back to the older data": func(f *fixture) {
			f.installed()
			f.discard("db")
			f.install(revision("db", "v1", "one", "b"))
			f.must(f.Forget(f.Context(), "b"))
			f.says(f.needs(db("v1", "one")), "no record of it on any server")
		},
		"that gives no proof leaves the old install": func(f *fixture) {
			old := f.installed()
			f.b.mute = true
			f.says(f.tryInstall(revision("db", "v2", "one", "b")), "no proof")
			f.expect(f.only("db", runtime.Stopped).ID == old.ID, "the old instance is gone")
			f.deploy(db("v1", "one"))
		},
	})
}

func TestAServerIsWrittenOnlyAsItWasConfirmed(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"other hardware": func(f *fixture) { f.a.uuid = "99999999-5544-7766-8899-aabbccddee01" },
		"another disk":   func(f *fixture) { f.a.serial = "NEW"; f.edit(func(a, _ *spec.Server) { a.DiskSerial = "NEW" }) },
		"other data":     func(f *fixture) { f.install(revision("web", "v1", "", "a")); f.discard("web") },
	} {
		cases(t, map[string]func(*fixture){name: func(f *fixture) {
			rev := revision("db", "v1", "one", "a")
			confirmed := f.candidates(rev)
			change(f)
			f.a.commands = nil
			_, err := f.installOn(f.Context(), rev, confirmed)
			f.says(err, "not as it was when it was confirmed")
			f.took(f.a, "")
		}})
	}
}

func TestAServerHasOneUser(t *testing.T) {
	cases(t, map[string]func(*fixture){
		"among machines that install at once": func(f *fixture) {
			revs := []runtime.Revision{db("v1", ""), revision("web", "v1", "", "a", "b")}
			confirmed, errs := f.candidates(revs[0]), make([]error, 2)
			var installs sync.WaitGroup
			for i, rev := range revs {
				installs.Go(func() { _, errs[i] = f.Install(f.Context(), rev, confirmed, func(runtime.InstallReport) {}) })
			}
			installs.Wait()
			f.must(errors.Join(errs...))
			f.expect(f.a.erasures == 1 && f.b.erasures == 1 && len(f.list("")) == 2, "they got in each other's way")
		},
		"among sites": func(f *fixture) {
			other, rev := newFixture(f.T, f.dir, "other", f.rack), revision("db", "v1", "", "a")
			confirmed := other.candidates(rev)
			f.when("after the first write", func() {
				_, err := other.installOn(f.Context(), rev, confirmed)
				f.says(err, "another refit is at work on it")
				f.says(f.Forget(f.Context(), "a"), "another refit is at work on it")
			})
			f.installed()
			_, err := other.installOn(f.Context(), rev, confirmed)
			f.says(err, "taken by db of site shop")
			_, err = other.Candidates(f.Context(), rev)
			f.says(err, "a holds db of site shop")
			_, err = other.Inspect(f.Context(), "a", func(string) {})
			f.says(err, "it holds db of site shop")
			f.says(other.Forget(f.Context(), "a"), "it holds db of site shop")
			f.took(f.a, "")
		},
	})
}

func TestRemovalKeepsTheInstall(t *testing.T) {
	simulate(t, func(f *fixture) {
		inst := f.installed()
		f.a.stuckOn = true
		f.says(f.Remove(f.Context(), inst), "it is not off")
		f.only("db", runtime.Running)

		f.a.stuckOn = false
		f.discard("db")
		_, err := f.Purge(f.Context(), true)
		f.must(err)
		f.says(f.candidates(revision("web", "v1", "", "a"))[0].Contents, "the data of db, which was removed on "+day(time.Now()))
		files, _ := filepath.Glob(filepath.Join(f.recordsDir, "*", "*"))
		stored, _ := os.ReadFile(files[0])
		f.expect(len(files) == 1 && !bytes.Contains(stored, []byte("hunter2")), "secrets are left in %q", files)

		f.a.commands = nil
		f.deploy(db("v1", "one"))
		f.took(f.a, "disk on")
	})
}

func TestAnUnknownSystemIsAskedToShutDown(t *testing.T) {
	cases(t, map[string]func(*fixture){
		"before a first install": func(f *fixture) {
			f.a.on, f.a.running = true, []byte("a system")
			f.install(db("v1", "one"))
			f.took(f.a, "shutdown network on off disk disk on")
		},
		"after it came up in place of the installer": func(f *fixture) {
			f.a.noNetboot, f.a.seed = true, []byte("a system")
			f.says(f.tryInstall(revision("db", "v1", "one", "a")), "no network boot")
			f.took(f.a, "network on shutdown disk")
		},
	})
}
