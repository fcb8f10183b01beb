// Package contract is the test suite that every driver passes. It checks what the comments in
// package runtime promise, and asks for Exec, Check, reloads and the like only where the driver has them.
package contract

import (
	"testing"
	"time"

	"refit/runtime"
	"refit/spec"
)

// Behaviour is what a test wants an instance to do.
type Behaviour struct {
	// Script is run by sh as the instance's main process. It needs no more than busybox offers,
	// and its output must reach the instance's log.
	Script    string
	Lifecycle spec.Lifecycle
}

// Harness fits the suite to one engine.
type Harness struct {
	// NewDriver may be called several times for one site.
	NewDriver func(t *testing.T, site runtime.Site) runtime.Driver
	// Define returns a definition that behaves so, with storage that lasts at DataDir.
	Define func(site runtime.Site, workload string, b Behaviour) spec.Definition
	// FilesDir is the folder that the suite's files are delivered to, such as /etc/contract. Where sites would share it,
	// {site} in it and in DataDir stands for the site's name.
	FilesDir string
	// Files, if set, returns what an instance needs beside its definition to behave so.
	Files func(site runtime.Site, workload string, b Behaviour) []spec.File
	// DataDir is where a script finds the workload's lasting storage. The shell expands it.
	DataDir string
	// Pause freezes a running instance behind the driver's back.
	Pause func(t *testing.T, inst runtime.Instance)
	// NeverRestarts is set for an engine that leaves a crashed instance down.
	NeverRestarts bool
	// NoExitCodes is set for an engine that does not learn how an instance ended.
	NoExitCodes bool
	// ForgetsCrashes is set for an engine that drops the exit code of a crash once it has started the instance again.
	ForgetsCrashes bool
	// NoOwnData is set for an engine whose workloads keep their data on the host itself. Nothing purges that, or shields it from a check.
	NoOwnData bool
	// NoLogTimes is set for an engine that does not know when a line was written.
	NoLogTimes bool
	// NoScripts is set for a simulated engine whose instances only start and stop. The tests that need no more are run.
	NoScripts bool
	// Parallel runs the tests side by side. The functions above must then be safe for that.
	Parallel bool
	// Timeout bounds each wait. The default is a minute.
	Timeout time.Duration
}

// Run runs the suite. Each test has a site of its own, and removes it.
func Run(t *testing.T, h Harness) {
	if h.Timeout == 0 {
		h.Timeout = time.Minute
	}
	driver := h.NewDriver(t, runtime.Site{})
	_, executes := driver.(runtime.Executor)
	_, checks := driver.(runtime.Checker)
	_, attaches := driver.(runtime.Attacher)
	_, runs := driver.(runtime.Runner)
	_, reloads := driver.(runtime.Reloader)
	_, overlaps := driver.(runtime.Overlapper)
	_, readsFiles := driver.(runtime.FileReader)
	scripts := !h.NoScripts
	for _, test := range []struct {
		name    string
		run     func(*fixture)
		applies bool
	}{
		{"a new site is empty", newSiteIsEmpty, true},
		{"the tag is read back", tagIsReadBack, true},
		{"List selects by exact name", listSelectsByName, true},
		{"an ID is never reused", idIsNeverReused, true},
		{"Stage leaves the running instance alone", stageDisturbsNothing, true},
		{"an instance is replaced from any state", replacesFromAnyState, scripts},
		{"Stop and Remove can be repeated", stopAndRemoveRepeat, true},
		{"a stopped instance starts afresh", stoppedStartsAfresh, scripts},
		{"a finished job keeps its exit code", jobKeepsExitCode, scripts && !h.NoExitCodes},
		{"a job that is stopped has not ended by itself", stoppedJobHasNotEnded, scripts && !h.NoExitCodes},
		{"sites are isolated", sitesAreIsolated, true},
		{"a new driver sees the same instances", newDriverSeesInstances, true},
		{"instances outlast the state folder", instancesOutlastState, true},
		{"workloads change concurrently", workloadsChangeConcurrently, true},
		{"files are delivered", filesAreDelivered, scripts},
		{"data outlasts instances until it is purged", dataOutlastsInstances, scripts && !h.NoOwnData},
		{"logs hold both streams and can be tailed", logsCanBeTailed, scripts},
		{"logs can be limited to this start", logsOfThisStart, scripts},
		{"logs have times, and can be limited by them", logsHaveTimes, scripts && !h.NoLogTimes},
		{"logs without times refuse to be asked for them", logsRefuseTimes, h.NoLogTimes},
		{"logs are followed across starts until removal", logsAreFollowed, scripts},
		{"following logs ends with the context", followEndsWithContext, scripts},
		{"Watch reports changes", watchReportsChanges, scripts},
		{"Exec runs inside the instance", execRunsInside, executes},
		{"Attach connects a command to its streams", attachConnectsACommand, attaches},
		{"Run connects a command to its streams", runConnectsACommand, runs},
		{"Run shares the data and outlasts a replacement", runOutlastsAReplacement, runs},
		{"Check sees new files and changes nothing", checkChangesNothing, checks},
		{"Check ends at its limit", checkEndsAtItsLimit, checks},
		{"Check ends with the context", checkEndsWithContext, checks},
		{"Rewrite reaches the running instance", rewriteReachesTheRunningInstance, reloads},
		{"Rewrite outlasts a restart", rewriteOutlastsARestart, reloads},
		{"Rewrite outlasts the state folder", rewriteOutlastsState, reloads},
		{"Signal leaves the restart policy alone", signalKeepsTheRestartPolicy, reloads},
		{"logs can be limited to what follows LogEnd", logsAfterTheirEnd, reloads},
		{"a second instance runs beside the first and takes over", secondInstanceTakesOver, overlaps},
		{"the first instance can be promoted again", firstInstanceTakesItsNameBack, overlaps},
		{"the end of a file is read in any state", fileEndIsRead, readsFiles},
	} {
		if test.applies {
			h.run(t, test.name, test.run)
		}
	}
}

// run runs one test on a new site.
func (h Harness) run(t *testing.T, name string, test func(*fixture)) {
	t.Run(name, func(t *testing.T) {
		if h.Parallel {
			t.Parallel()
		}
		test(newFixture(t, h))
	})
}

// idle keeps a script running until it is asked to stop. A shell runs traps only between
// commands, hence the wait; as a container's first process it ignores what it does not trap.
const idle = `trap 'exit 0' TERM; while :; do sleep 1 & wait $!; done`

// serving runs the script and then stays up.
func serving(script string) Behaviour {
	grace := 2 * time.Second
	return Behaviour{Script: script + "; " + idle, Lifecycle: spec.Lifecycle{StopGracePeriod: &grace}}
}

func crashing() Behaviour { return Behaviour{Script: "echo crashing; exit 3"} }

func job(script string) Behaviour {
	return Behaviour{Script: script, Lifecycle: spec.Lifecycle{Restart: "no"}}
}

func deaf() Behaviour {
	grace := time.Second
	return Behaviour{
		Script:    `trap '' TERM; echo deaf; while :; do sleep 1; done`,
		Lifecycle: spec.Lifecycle{StopGracePeriod: &grace},
	}
}
