//go:build linux

package system

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"refit/internal/wait"
)

// restartWait is how long a restart is waited for. A start that takes longer goes on, and List tells how it ends.
const restartWait = 3 * time.Second

// claimUnit notes how a unit is before refit first changes it. Triggers may come later, as when an upgrade moves sshd to a socket.
func claimUnit(ctx context.Context, rec *record, u unit) error {
	found, owned := rec.Units[u.id]
	if !owned {
		found.Running = !u.down() || u.hasJob // at boot, refit may come first
	}
	triggers, err := u.activeTriggers(ctx)
	found.Triggers = slices.Compact(slices.Sorted(slices.Values(append(triggers, found.Triggers...))))
	if rec.Units == nil {
		rec.Units = map[string]foundUnit{}
	}
	rec.Units[u.id] = found
	return err
}

// clearWay undoes whatever would keep systemd from starting the unit: a freeze, a failure, or its limit on starts.
func clearWay(ctx context.Context, u unit) {
	if u.frozen {
		_ = systemctl(ctx, "thaw", u.id) // what follows tells
	}
	_ = systemctl(ctx, "reset-failed", u.id) // which fails for a unit that systemd has forgotten
}

// startTriggers brings back those that refit has stopped, and a socket that has failed along with its service.
func startTriggers(ctx context.Context, found foundUnit) error {
	triggers, err := showUnits(ctx, found.Triggers)
	for _, trigger := range triggers {
		if trigger.down() && trigger.load == "loaded" {
			clearWay(ctx, trigger)
			err = errors.Join(err, systemctl(ctx, "start", trigger.id))
		}
	}
	return err
}

// restartUnit asks for one job, which systemd sees through whatever becomes of refit. It returns once a new run has
// begun. The error is for a unit that got none, so that nothing else would show the failure.
func restartUnit(ctx context.Context, before unit, found foundUnit) error {
	clearWay(ctx, before)
	_ = startTriggers(ctx, found) // a socket cannot start beside a service that listens by itself
	limited, cancel := context.WithTimeout(ctx, restartWait)
	defer cancel()
	jobErr := systemctl(limited, "restart", before.id)
	if jobErr == nil {
		if before.autoRestarts() || before.restarts > 0 {
			clearWay(ctx, unit{id: before.id}) // a restart that was due meanwhile would count against this start
		}
		return nil
	}
	if limited.Err() != nil && ctx.Err() == nil {
		// systemd may have been too busy to hear of the job.
		if now, err := showUnit(ctx, before.id); err == nil && !now.hasJob && now.invocation == before.invocation {
			jobErr = systemctl(ctx, "restart", before.id, "--no-block")
		} else {
			jobErr = err
		}
	}
	for {
		switch now, err := showUnit(ctx, before.id); {
		case err != nil:
			return err
		case now.invocation != before.invocation && now.invocation != "", now.active == "failed" && now.load == "loaded":
			return nil
		case now.load != "loaded":
			return fmt.Errorf("systemd cannot load %s (%s); `systemd-analyze verify` on its file says why", now.id, now.load)
		case !now.hasJob:
			return jobErr
		}
		if !wait.Sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("waiting for systemd to restart %s: %w", before.id, ctx.Err())
		}
	}
}

// stopUnit also stops the triggers, which would start it again.
func stopUnit(ctx context.Context, name string, triggers []string) error {
	for _, trigger := range triggers {
		if err := stopUnit(ctx, trigger, nil); err != nil {
			return err
		}
	}
	u, err := showUnit(ctx, name)
	if err == nil && (!u.down() || u.hasJob) {
		if u.frozen {
			clearWay(ctx, u)
		}
		err = systemctl(ctx, "stop", name)
	}
	return err
}

// withdrawUnit is the part of restoring a unit that needs its present files.
func withdrawUnit(ctx context.Context, name string, found foundUnit) error {
	if !found.Running {
		if err := stopUnit(ctx, name, nil); err != nil {
			return err
		}
		clearWay(ctx, unit{id: name})
	}
	if !found.EnabledByRefit {
		return nil
	}
	if u, err := showUnit(ctx, name); err != nil || u.load == "not-found" || u.load == "masked" {
		return err
	}
	return systemctl(ctx, "disable", name)
}

// resumeUnit is the rest, once the host's own files are back. A unit that has been removed or masked meanwhile is left so.
func resumeUnit(ctx context.Context, name string, found foundUnit) error {
	u, err := showUnit(ctx, name)
	switch {
	case err != nil || u.load == "not-found" || u.load == "masked":
		return err
	case !found.Running && u.down(): // else a trigger has started it on refit's files
		return startTriggers(ctx, found)
	}
	if err = restartUnit(ctx, u, found); err == nil {
		u, err = showUnit(ctx, name)
	}
	if err == nil && (u.active == "failed" || u.autoRestarts()) {
		err = fmt.Errorf("`journalctl -u %s` says why", name)
	}
	return err
}
