package main

import (
	"strings"
	"testing"

	"refit/agent"
	"refit/runtime"
)

func TestInstallFlagsAreCheckedBeforeTheDirectoryIsRead(t *testing.T) {
	for line, words := range map[string]string{
		"deploy --install --yes":    "name each machine",
		"plan --install":            "name each machine",
		"deploy --reinstall db":     "needs --install",
		"deploy --yes db":           "needs --install",
		"deploy --install db --ssh": "run `refit deploy --install db` on the host",
		"reconfigure --install db":  "unknown flag",
	} {
		var output strings.Builder
		root := (&app{out: &printer{w: &output}, log: &printer{w: &output}}).rootCommand()
		root.SetArgs(append(strings.Fields(line), "-c", t.TempDir()))
		if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v, want %q", line, err, words)
		}
	}
}

func TestTheStakesListEachDiskInOrder(t *testing.T) {
	var output strings.Builder
	printInstalls(&printer{w: &output}, []agent.Install{
		{Name: "db", Image: "/srv/db.raw", Reason: "its image has changed", Servers: []runtime.Server{
			{Name: "b", Power: "on", Holder: "db", Disk: "B1", Contents: "the data of db"},
			{Name: "a", Error: "no answer", Disk: "A1", Contents: "the data of old"},
			{Name: "c", Power: "on", BMC: "ipmi://127.0.0.3", Disk: "C1", Contents: "unknown"},
		}},
		{Name: "web"},
	})
	const want = `db is to be installed from /srv/db.raw, as its image has changed.
That erases the first of these disks, and the next each time that an attempt fails:
SERVER  POWER    HOLDER  DISK  CONTENTS
b       on       db      B1    the data of db
a       unknown  -       A1    the data of old
    | no answer
c       on       -       C1    unknown
b is on, and will be shut down.
c is on, and will be shut down if it is tried. refit does not know what it runs, so make sure that ipmi://127.0.0.3 is the BMC of c.
web needs no install, so its disk is kept; add --reinstall to erase it anyway
`
	if output.String() != want {
		t.Errorf("got\n%s", output.String())
	}
}

func TestALogHasEveryStepOfAnInstall(t *testing.T) {
	var output strings.Builder
	g := &progress{p: &printer{w: &output}, working: map[string]activity{}}
	for _, text := range []string{"switching it on", "erasing sda"} {
		g.report(agent.Event{Phase: agent.Working, Name: "db", Kind: "machine", Text: text})
	}
	if want := "  db: switching it on\n  db: erasing sda\n"; output.String() != want {
		t.Errorf("got %q", output.String())
	}
}

func TestAServerThatRunsAMachineIsNotForgotten(t *testing.T) {
	for server, refused := range map[runtime.Server]bool{{Power: "on", Holder: "db"}: true, {Error: "no answer", Holder: "db"}: false, {Power: "on"}: false} {
		if err := noMachineRuns([]runtime.Server{server}); (err != nil) != refused {
			t.Errorf("%+v gave %v", server, err)
		}
	}
}

func TestWhatAServerSaysOfItselfStaysText(t *testing.T) {
	const clear = "\x1b[2J"
	var output strings.Builder
	printInventory(&printer{w: &output}, runtime.Inventory{UUID: clear, MACs: []string{clear}, Disks: []runtime.Disk{{Name: clear, Serial: clear, Model: clear, Size: 960197124096}}})
	if got := output.String(); strings.Contains(got, clear) || !strings.Contains(got, "960.2 GB") {
		t.Errorf("got %q", got)
	}
}

func TestAMachineThatWaitsForAnInstallIsHeld(t *testing.T) {
	got := outcomeSummary([]agent.Result{{Name: "db", Kind: "machine", Held: "why", Error: "why"}, {Name: "web", Kind: "machine", Error: "why"}})
	if got != "1 failed (web), 1 held (db)" {
		t.Errorf("got %q", got)
	}
}
