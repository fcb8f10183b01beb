//go:build linux

package system

import (
	"errors"
	"strings"

	"refit/internal/lab"
	"refit/runtime"
	"refit/spec"
)

var unitTests = []hostTest{
	{"a unit is left as it was found", unitIsLeftAsFound},
	{"a unit in any trouble takes the fix", troubledUnitTakesTheFix},
	{"a unit that waits for its start counts as found running", unitWaitsForItsStart},
	{"the unit file is among the files", unitFileIsAmongTheFiles},
	{"a unit that cannot be had is refused", unitsAreRefused},
	{"a unit that starts on demand is at no fault", unitStartsOnDemand},
}

// install gives the host a unit, named as the site, that runs the script `main` and has these lines too.
func (f *fixture) install(lines string) spec.System {
	f.Helper()
	f.sh(`echo 'echo host >>ran; exec sleep 3600' >main
		printf '[Service]\nWorkingDirectory=%s\nExecStart=/bin/sh main\n` + lines + `' $PWD >/etc/systemd/system/$S.service`)
	return spec.System{Unit: f.store.site + ".service"}
}

const unitState = "systemctl is-active $S || true; systemctl is-enabled $S || true"

func (f *fixture) awaitRuns(want string) {
	f.Helper()
	lab.Eventually(f, "the runs "+want, func() bool { return strings.HasSuffix(f.sh("touch ran; xargs <ran"), want) })
}

func (f *fixture) serving(word string) spec.File {
	return f.file("main", "echo "+word+" >>ran; exec sleep 3600")
}

func unitIsLeftAsFound(f *fixture) {
	def := f.install(`[Install]\nWantedBy=multi-user.target\n`)
	f.deploy(def, f.serving("ours"))
	f.expect(unitState, "active\nenabled")
	f.awaitRuns("ours")
	f.write(f.serving("ours")) // without the unit
	f.expect(unitState, "inactive\ndisabled")
	f.remove()

	f.sh("systemctl enable --now $S 2>&1")
	f.awaitRuns("ours host")
	inst := f.deploy(def, f.serving("again"))
	f.awaitRuns("ours host again")
	check(f.T, f.Stop(f.Context(), inst))
	f.expect(unitState, "inactive\nenabled")
	f.remove()
	f.expect(unitState, "active\nenabled")
	f.awaitRuns("ours host again host")
}

func troubledUnitTakesTheFix(f *fixture) {
	def := f.install(`ExecStartPre=/bin/sh -c "! test -e hang || exec sleep 3600"\nRestart=always\nRestartSec=10ms\n[Unit]\nStartLimitBurst=2\nStartLimitIntervalSec=1h\n`)
	expectFixed := func(word string) {
		f.Helper()
		if inst := f.deploy(def, f.serving(word)); inst.State != runtime.Running || inst.Restarts != 0 || inst.Health != "" {
			f.Fatalf("got %+v, want it running with no restarts", inst)
		}
		f.awaitRuns(word)
	}
	f.deploy(def, f.file("main", "exit 3"))
	f.awaitState(runtime.Exited)
	// Another test's daemon-reload may lift the limit.
	lab.Eventually(f, "the limit on starts", func() bool { return f.sh("systemctl start $S 2>/dev/null || echo refused") != "" })
	expectFixed("after-the-limit")

	f.sh("touch hang; systemctl restart --no-block $S")
	lab.Eventually(f, "a start that hangs", func() bool { return strings.HasSuffix(f.list()[0].HealthOutput, "is still activating") })
	if _, err := f.Exec(f.Context(), f.list()[0], []string{"true"}); err == nil {
		f.Error("a probe passed before the unit had started")
	}
	f.sh("rm hang")
	expectFixed("after-the-hang")

	f.deploy(def, f.file("main", "exit 3"), f.file("/etc/systemd/system/"+def.Unit+".d/slow.conf", "[Service]\nRestartSec=1h\n"))
	f.awaitState(runtime.Restarting)
	expectFixed("after-the-delay")
}

// At boot, the agent may come before sshd.
func unitWaitsForItsStart(f *fixture) {
	def := f.install(`[Unit]\nAfter='$S'-first.service\n`)
	f.sh(`printf '[Service]\nType=oneshot\nExecStart=/bin/sleep 3600\n' >/etc/systemd/system/$S-first.service; systemctl start --no-block $S-first $S`)
	staged, err := f.Stage(f.Context(), revision(def, f.serving("ours")))
	check(f.T, err)
	rec, inst, err := f.find(staged)
	check(f.T, errors.Join(err, f.claim(f.Context(), rec, inst, 0)))
	f.sh("systemctl stop $S-first")
	f.awaitRuns("host")
	f.remove()
	f.expect("systemctl is-active $S || true", "active")
}

func unitFileIsAmongTheFiles(f *fixture) {
	def := spec.System{Unit: f.store.site + ".service"}
	unit := func(command string) spec.File {
		return f.file("/etc/systemd/system/"+def.Unit, "[Service]\nType=oneshot\n"+command+"\n[Install]\nWantedBy=multi-user.target\n")
	}
	for _, word := range []string{"one", "two"} {
		if inst := f.deploy(def, unit("ExecStart=/bin/touch "+f.dir+"/"+word)); inst.State != runtime.Running || inst.Health != runtime.Healthy {
			f.Fatalf("got %+v, want a unit that has run to its end to count as healthy", inst)
		}
	}
	f.expect("ls | xargs; systemctl is-enabled $S", "one two\nenabled")

	broken, err := f.Stage(f.Context(), revision(def, unit("")))
	check(f.T, err)
	if err := f.Activate(f.Context(), broken); err == nil || !strings.Contains(err.Error(), "bad-setting") {
		f.Errorf("a unit without a command gave the error %v", err)
	}
	f.remove()
	f.expect("find /etc/systemd/system -name $S.service; systemctl show -P LoadState $S", "not-found")
}

func unitsAreRefused(f *fixture) {
	name := f.store.site
	f.expectRefusal("refit installs no packages", spec.System{Unit: name + "-missing.service"})
	f.sh("ln -s /dev/null /etc/systemd/system/$S-masked.service")
	f.expectRefusal("systemctl unmask", spec.System{Unit: name + "-masked.service"})

	def := f.install("")
	f.sh("ln -s $S.service /etc/systemd/system/$S-alias.service")
	f.deploy(spec.System{Unit: name + "-alias.service"})
	f.awaitRuns("host")
	newFixture(f.T).expectRefusal("the unit "+def.Unit+" belongs to the workload w of site "+name, def)
	next := revision(def, f.file("a", "new"))
	next.ReloadsUnit = true
	if err := f.Rewrite(f.Context(), f.list()[0], next); !errors.Is(err, runtime.ErrRefused) {
		f.Errorf("a unit without ExecReload gave the error %v", err)
	}
}

func unitStartsOnDemand(f *fixture) {
	def := f.install(`[Install]\nWantedBy=multi-user.target\n`)
	f.sh(`printf '[Socket]\nListenStream=/run/%s\n' $S >/etc/systemd/system/$S.socket; systemctl start $S.socket`)
	const socket = "; systemctl is-active $S.socket || true"
	f.deploy(def, f.serving("ours"))
	f.awaitRuns("ours")
	f.expect(unitState+socket, "active\ndisabled\nactive")

	f.sh("systemctl stop $S 2>&1")
	inst := f.list()[0]
	if _, err := f.Reload(f.Context(), inst); inst.State != runtime.Running || !errors.Is(err, runtime.ErrRefused) {
		f.Errorf("while it waits it is %s, and a reload gives the error %v", inst.State, err)
	}
	check(f.T, f.Stop(f.Context(), inst))
	f.awaitState(runtime.Stopped)
	f.expect(unitState+socket, "inactive\ndisabled\ninactive")
	check(f.T, f.Activate(f.Context(), inst))
	f.expect(unitState+socket, "active\ndisabled\nactive")
	f.remove()
	f.expect(unitState+socket, "inactive\ndisabled\nactive")
}
