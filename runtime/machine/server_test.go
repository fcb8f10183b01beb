package machine

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"refit/runtime"
	"refit/spec"
)

func swapBMCs(a, b *spec.Server) { a.BMC, b.BMC = b.BMC, a.BMC }

func TestSwappedBMCsSwitchNothingOff(t *testing.T) {
	withoutUUIDs := func(f *fixture) {
		f.a.noUUID, f.b.noUUID = true, true
		f.edit(func(a, b *spec.Server) { a.UUID, b.UUID = f.a.uuid, f.b.uuid })
	}
	// In each, something runs on b, and an install is meant for a.
	for says, setUp := range map[string]func(*fixture){
		"reports the UUID of server b": func(f *fixture) { f.install(revision("web", "v1", "", "b")) },
		"and `uuid` is":                func(f *fixture) { f.edit(func(a, _ *spec.Server) { a.UUID = f.a.uuid }) },
		"the one with this MAC had":    func(f *fixture) { f.installed(); f.discard("db") },
		"reports the MAC of server b":  func(f *fixture) { f.b.macs = []string{f.b.mac} },
		"known as the BMC of server b": func(f *fixture) { withoutUUIDs(f); f.install(revision("web", "v1", "", "b")) },
		"switch it off yourself":       withoutUUIDs,
	} {
		cases(t, map[string]func(*fixture){says: func(f *fixture) {
			setUp(f)
			f.b.on, f.a.commands, f.b.commands = true, nil, nil
			f.edit(swapBMCs)
			f.says(f.tryInstall(revision("db", "v1", "", "a")), "the wrong machine", says)
			f.took(f.a, "")
			f.took(f.b, "")
		}})
	}
	cases(t, map[string]func(*fixture){
		"for a machine that runs": func(f *fixture) {
			inst := f.installed()
			f.edit(swapBMCs)
			f.says(f.only("db", runtime.Unknown).UnknownReason, "the wrong machine")
			f.says(f.Stop(f.Context(), inst), "the wrong machine")
			f.says(f.Activate(f.Context(), inst), "the wrong machine")
			f.says(f.Remove(f.Context(), inst), "the wrong machine")
			f.took(f.b, "")
		},
		"when an address changes hands during a boot": func(f *fixture) {
			f.b.on = true
			f.when("after the last write", func() { f.a.url, f.b.url = f.b.url, f.a.url })
			f.says(f.tryInstall(revision("db", "v1", "", "a")), "the wrong machine")
			f.took(f.b, "")
		},
	})
}

func TestServersAreKnownByTheirHardware(t *testing.T) {
	cases(t, map[string]func(*fixture){
		"when two swap their names": func(f *fixture) {
			f.installed()
			f.edit(func(a, b *spec.Server) { a.Name, b.Name = "b", "a" })
			f.deploy(db("v1", "two"))
			f.expect(f.server("b").Holder == "db" && f.a.has("motd two"), "the install was lost")
			f.took(f.b, "")
		},
		"when a network card is replaced": func(f *fixture) {
			f.installed()
			f.a.mac = "52:54:00:00:00:99"
			f.edit(func(a, _ *spec.Server) { a.MAC = f.a.mac })
			f.says(f.tryInstall(revision("db", "v1", "one", "a")), "write `uuid: "+f.a.uuid)
			f.edit(func(a, _ *spec.Server) { a.UUID = f.a.uuid })
			f.deploy(db("v1", "one"))
			f.expect(f.a.erasures == 1, "it was erased")
		},
		"when a swap of BMCs that nothing could tell has been mended": func(f *fixture) {
			f.edit(swapBMCs)
			f.says(f.tryInstall(db("v1", "one")), "no network boot")
			f.expect(f.a.erasures+f.b.erasures == 0 && !f.a.on && !f.b.on, "a server was written or left on")
			f.edit(swapBMCs)
			f.install(db("v1", "one"))
			f.expect(f.a.on, "a is not used")
		},
		"when Redfish lists only other ports": func(f *fixture) {
			f.a.macs = []string{"52:54:00:00:00:77"}
			f.installed()
		},
		"when one has left the directory": func(f *fixture) {
			f.installed()
			f.edit(func(a, _ *spec.Server) { a.BMC.Password = "rotated" })
			f.list("")
			f.declare()
			all, err := f.servers()
			f.expect(err == nil && all[0].BMC.Password == "rotated", "the last login that worked is not stored")
			f.says(f.server("a").Contents, "has left the directory")
			f.discard("db")
			f.took(f.a, "shutdown")
		},
	})
}

func TestARefusedLoginIsRarelyRepeated(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.installed()
		f.edit(func(a, _ *spec.Server) { a.BMC.Password = "wrong" })
		for range 12 { // an agent's rescans in six minutes
			f.says(f.list("db")[0].UnknownReason, "refused the login")
			time.Sleep(30 * time.Second)
		}
		f.expect(f.a.refusals == 2, "the wrong password was tried %d times", f.a.refusals)

		f.edit(func(a, _ *spec.Server) { a.BMC.Password = "rotated" })
		f.expect(f.list("db")[0].State == runtime.Running, "a new password is not tried at once")
	})
}

func TestLostOrDamagedRecords(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.installed()
		records, _ := filepath.Glob(filepath.Join(f.recordsDir, "*", recordFile))
		for _, text := range []string{"", "{}", `{"format": 2}`} {
			f.must(os.WriteFile(records[0], []byte(text), 0o600))
			_, err := f.List(f.Context(), "")
			f.says(err, records[0])
			_, err = f.Candidates(f.Context(), revision("web", "v1", "", "a"))
			f.says(err, records[0])
		}
		f.must(os.RemoveAll(f.recordsDir))
		f.says(f.tryDeploy(db("v1", "one")), "it needs an install")
		f.says(f.server("a").Contents, "contents that refit does not know")
		_, err := f.Inspect(f.Context(), "a", func(string) {})
		f.says(err, "it is on")
		f.took(f.a, "")
	})
}

func TestInspect(t *testing.T) {
	simulate(t, func(f *fixture) {
		inst := f.installed()
		_, err := f.Inspect(f.Context(), "a", func(string) {})
		f.says(err, "`refit stop db`")
		f.must(f.Stop(f.Context(), inst))
		f.b.noUUID = true
		for name, s := range map[string]*fakeServer{"a": f.a, "b": f.b} {
			s.commands = nil
			found, err := f.Inspect(f.Context(), name, func(string) {})
			f.expect(err == nil && found.UUID == s.uuid, "got %+v and %v", found, err)
			f.took(s, "network on off disk")
		}
		f.deploy(db("v1", "one"))
	})
}

func TestExamine(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.a.silent, f.c.uuid = true, f.b.uuid
		f.edit(func(_, b *spec.Server) { b.BMC.Insecure = true })
		findings, err := f.Examine(f.Context(), runtime.Exam{})
		f.must(err)
		f.says(findings, "failure server a: no answer from the BMC", "ok server b: its BMC answers, it is off",
			"warning server b: its BMC's certificate", "failure server c: it has the UUID of server b", "TCP port 8067 on br0")
		f.took(f.b, "")
	})
}
