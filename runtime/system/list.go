//go:build linux

package system

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"refit/internal/boot"
	"refit/runtime"
	"refit/spec"
)

// initPID stands for a workload without a process of its own, whose port systemd or any other program may hold.
const initPID = 1

func (d *driver) List(ctx context.Context, name string) ([]runtime.Instance, error) {
	records, err := d.records(name)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, rec := range records {
		if current := rec.instance(rec.Current); current != nil && current.Unit != "" {
			names = append(names, current.Unit)
		}
	}
	units, err := showUnits(ctx, names)
	if err != nil {
		return nil, err
	}
	var all []runtime.Instance
	for _, rec := range records {
		for _, inst := range rec.Instances {
			var seen runtime.Instance
			switch {
			case inst.FirstActivated.IsZero():
				seen = inst.inState(runtime.Created)
			case inst.ID != rec.Current:
				seen = inst.inState(runtime.Stopped)
			case inst.Unit == "":
				seen = inst.withoutUnit()
			default:
				if seen, err = inst.withUnit(ctx, units[0]); err != nil {
					return nil, err
				}
				units = units[1:]
			}
			if inst.ID == rec.Current && rec.Unfinished {
				seen.Stale = "its last change was not finished"
			} else if inst.ID == rec.Current {
				seen.Stale, seen.Edited = d.store.drift(inst)
			}
			all = append(all, seen)
		}
	}
	return all, nil
}

func (d *driver) records(name string) ([]*record, error) {
	if name == "" {
		return d.store.records()
	}
	rec, err := d.store.read(name)
	return []*record{rec}, err
}

func (inst *instance) inState(state runtime.State) runtime.Instance {
	return runtime.Instance{
		Tag: inst.Tag, Kind: spec.KindSystem, ID: inst.ID, State: state, StartedAt: inst.Start.Time,
		SharesNetwork: true, Reloadable: inst.Reloadable,
	}
}

// settled has nothing left to prove by staying up.
func (inst *instance) settled() runtime.Instance {
	seen := inst.inState(runtime.Running)
	seen.Health, seen.PID = runtime.Healthy, initPID
	return seen
}

func (inst *instance) exited(code int, ending string) runtime.Instance {
	seen := inst.inState(runtime.Exited)
	seen.ExitCode, seen.Ending, seen.Crashes = code, ending, inst.Start.Crashes+1
	return seen
}

// withoutUnit counts as running for as long as its files are in force.
func (inst *instance) withoutUnit() runtime.Instance {
	switch {
	case inst.Start.Stopped:
		return inst.inState(runtime.Stopped)
	case inst.Start.Failure != "":
		return inst.exited(inst.Start.ExitCode, inst.Start.Failure)
	}
	return inst.settled()
}

func (inst *instance) withUnit(ctx context.Context, u unit) (runtime.Instance, error) {
	var triggers []string
	if u.active == "inactive" {
		var err error
		if triggers, err = u.activeTriggers(ctx); err != nil {
			return runtime.Instance{}, err
		}
	}
	seen := inst.stateOf(u, len(triggers) > 0)
	if seen.State == runtime.Exited {
		// A shutdown may stop the unit before the agent. That is no crash, and systemd would refuse a start.
		if shutdown, err := showUnit(ctx, "shutdown.target"); err != nil {
			return runtime.Instance{}, err
		} else if shutdown.hasJob {
			seen = inst.inState(runtime.Paused)
			seen.Operation = "the host's shutdown"
		}
	}
	seen.Restarts, seen.StartedAt, seen.EndedAt = u.restarts, inst.startedAt(u), u.ended.wall
	return seen, nil
}

func (inst *instance) stateOf(u unit, onDemand bool) runtime.Instance {
	seen := inst.inState(runtime.Running)
	switch ranOnce := u.serviceType == "oneshot" && !u.remains; {
	case u.autoRestarts():
		seen.State, seen.ExitCode = runtime.Restarting, u.exitCode
		if u.exitCode == 0 && u.result != "success" { // as when a command before the main one failed
			seen.Ending = u.howItFailed()
		}
	case u.frozen:
		seen.State, seen.PauseReason = runtime.Paused, u.id+" is frozen"
	case u.hasJob && (u.down() || u.active != "reloading" && u.invocation == inst.Start.Replaces), u.active == "deactivating":
		// With no PID, the run that is ending cannot answer for the next.
		seen.Health, seen.HealthOutput = runtime.HealthStarting, "systemd has yet to start or stop "+u.id
	case u.active == "activating":
		seen.Health, seen.HealthOutput, seen.PID = runtime.HealthStarting, u.id+" is still activating", u.pid
	case !u.down():
		// A simple service counts as active as soon as it is forked, so it has to stay up for a while.
		if seen = inst.settled(); slices.Contains([]string{"simple", "exec", "idle"}, u.serviceType) {
			seen.Health = ""
		}
		seen.PID = cmp.Or(u.pid, initPID)
	case inst.Start.Stopped:
		seen.State = runtime.Stopped
	case u.active == "failed":
		seen = inst.exited(cmp.Or(u.exitCode, 1), u.howItFailed())
	case u.load != "loaded":
		seen = inst.exited(1, fmt.Sprintf("%s is %s", u.id, u.load))
	case u.skipped:
		seen = inst.exited(0, u.id+" was skipped, as one of its conditions is not met")
	case onDemand, ranOnce:
		seen = inst.settled()
	case inst.Start.Boot != boot.ID():
		seen.State = runtime.Stopped
	default: // systemd does not tell a clean exit from `systemctl stop`
		seen = inst.exited(0, u.id+" is inactive")
	}
	return seen
}

// autoRestarts covers the states on the way there too, such as auto-restart-queued.
func (u unit) autoRestarts() bool {
	return slices.Contains([]string{"auto-restart", "auto-restart-queued", "dead-before-auto-restart", "failed-before-auto-restart"}, u.sub)
}

func (u unit) howItFailed() string {
	switch {
	case u.result == "start-limit-hit":
		return u.id + " failed so often that systemd gave up"
	case u.exitCode != 0 && u.result == "exit-code":
		return fmt.Sprintf("%s failed with code %d", u.id, u.exitCode)
	}
	return fmt.Sprintf("%s failed (%s)", u.id, u.result)
}

// startedAt lies less than a second before the unit's latest start. The microseconds tell two starts in one second apart.
func (inst *instance) startedAt(u unit) time.Time {
	latest := u.left
	if u.started.monotonic > latest.monotonic {
		latest = u.started
	}
	if latest.wall.Before(inst.Start.Time) {
		latest.wall = inst.Start.Time
	}
	return latest.wall.Add(time.Duration(latest.monotonic%1000) * time.Microsecond).UTC()
}
