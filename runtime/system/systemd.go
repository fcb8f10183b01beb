//go:build linux

package system

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"refit/internal/boot"
	"refit/internal/foreign"
	"refit/runtime"
)

// unit is what systemd says of one.
type unit struct {
	// id is its own name, whichever alias was asked for.
	id                            string
	load, active, sub, fileState  string
	serviceType, result           string
	invocation                    string
	triggers                      []string
	pid, restarts, exitCode       int
	hasJob, canReload, needReload bool
	remains, frozen, skipped      bool
	// left is when it last left the inactive state, started when its main process did, and ended when that ended.
	left, started, ended moment
}

// moment is a time as systemctl gives it in every version: by the wall clock in whole seconds, and in microseconds since the boot.
type moment struct {
	wall      time.Time
	monotonic int64
}

const properties = "Id,LoadState,ActiveState,SubState,UnitFileState,Type,Result,InvocationID,TriggeredBy,MainPID,NRestarts," +
	"ExecMainCode,ExecMainStatus,Job,CanReload,NeedDaemonReload,RemainAfterExit,FreezerState,ConditionResult,ConditionTimestampMonotonic," +
	"InactiveExitTimestamp,InactiveExitTimestampMonotonic,ExecMainStartTimestamp,ExecMainStartTimestampMonotonic," +
	"ExecMainExitTimestamp,ExecMainExitTimestampMonotonic"

var errNoSystemd = fmt.Errorf("%w: systemd is not running on this host, so it has no units; write `apply` with the command that restarts the service",
	runtime.ErrUnavailable)

func systemctl(ctx context.Context, verb, name string, options ...string) error {
	_, err := foreign.Systemctl(ctx, slices.Concat([]string{verb}, options, []string{name})...)
	return err
}

func daemonReload(ctx context.Context) error {
	if !boot.BySystemd() {
		return nil
	}
	_, err := foreign.Systemctl(ctx, "daemon-reload")
	return err
}

// isUnitPath tells a unit file or a drop-in, which systemd reads only when it is told to.
func isUnitPath(target string) bool { return strings.Contains(target, "/systemd/system/") }

func showUnit(ctx context.Context, name string) (unit, error) {
	units, err := showUnits(ctx, []string{name})
	if err != nil {
		return unit{}, err
	}
	return units[0], nil
}

// showUnits answers in the order of the names.
func showUnits(ctx context.Context, names []string) ([]unit, error) {
	if len(names) == 0 {
		return nil, nil
	}
	if !boot.BySystemd() {
		return nil, errNoSystemd
	}
	output, err := foreign.Systemctl(ctx, append([]string{"show", "--property=" + properties}, names...)...)
	var units []unit
	for block := range strings.SplitSeq(output, "\n\n") {
		units = append(units, parseUnit(block))
	}
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("waiting for systemd: %w", ctx.Err())
	case err != nil:
		return nil, fmt.Errorf("%w: systemd does not answer: %w", runtime.ErrUnavailable, err)
	case len(units) != len(names) || units[0].id == "": // as in a chroot
		return nil, fmt.Errorf("%w: systemctl says nothing of %s; run refit where it does", runtime.ErrUnavailable, names[0])
	}
	return units, nil
}

func parseUnit(block string) unit {
	values := map[string]string{}
	for line := range strings.SplitSeq(block, "\n") {
		key, value, _ := strings.Cut(line, "=")
		values[key] = value
	}
	number := func(key string) int64 {
		n, _ := strconv.ParseInt(values[key], 10, 64) // a property that this kind of unit lacks counts as 0
		return n
	}
	timestamp := func(key string) moment {
		wall, _ := time.Parse("Mon 2006-01-02 15:04:05 MST", values[key])
		return moment{wall, number(key + "Monotonic")}
	}
	u := unit{
		id: values["Id"], load: values["LoadState"], active: values["ActiveState"], sub: values["SubState"], fileState: values["UnitFileState"],
		serviceType: values["Type"], result: values["Result"], invocation: values["InvocationID"], triggers: strings.Fields(values["TriggeredBy"]),
		pid: int(number("MainPID")), restarts: int(number("NRestarts")), exitCode: int(number("ExecMainStatus")),
		hasJob: values["Job"] != "" && values["Job"] != "0", canReload: values["CanReload"] == "yes", needReload: values["NeedDaemonReload"] == "yes",
		remains: values["RemainAfterExit"] == "yes", frozen: values["FreezerState"] == "frozen",
		skipped: values["ConditionResult"] == "no" && number("ConditionTimestampMonotonic") > 0,
		left:    timestamp("InactiveExitTimestamp"), started: timestamp("ExecMainStartTimestamp"), ended: timestamp("ExecMainExitTimestamp"),
	}
	if exited := int64(1); number("ExecMainCode") > exited { // the status is a signal's number
		u.exitCode += 128
	}
	return u
}

func (u unit) down() bool { return u.active == "inactive" || u.active == "failed" }

// activeTriggers lists the sockets, timers and paths that would start the unit now.
func (u unit) activeTriggers(ctx context.Context) (names []string, err error) {
	triggers, err := showUnits(ctx, u.triggers)
	for _, trigger := range triggers {
		if !trigger.down() {
			names = append(names, trigger.id)
		}
	}
	return names, err
}
