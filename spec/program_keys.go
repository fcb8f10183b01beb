package spec

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"refit/internal/lazy"
	"refit/internal/suggest"
)

// programKeys are those that containers and processes share.
type programKeys struct {
	Environment     map[string]at[envValue] `yaml:"environment,list"`
	EnvFile         []at[envFileEntry]      `yaml:"env_file"`
	Check           commandLine             `yaml:"check"`
	Job             Job                     `yaml:"job" enum:"once,on_change,on_image_change,manual"`
	Schedule        at[Schedule]            `yaml:"schedule"`
	Restart         at[restartPolicy]       `yaml:"restart"`
	StopSignal      signalName              `yaml:"stop_signal"`
	StopGracePeriod *duration               `yaml:"stop_grace_period"`
}

// apply adds to the draft's rules, and returns the part that belongs to its definition.
func (k *programKeys) apply(w *draft, common *commonKeys) Lifecycle {
	w.Rules.Job = k.Job
	w.checkManualJob(common, k.Schedule)
	if len(k.Check) > 0 {
		w.Rules.Check = k.Check
	}
	lifecycle := Lifecycle{Restart: string(k.Restart.Value), StopSignal: string(k.StopSignal)}
	if k.Job != "" {
		if k.Restart.Valid && lifecycle.Restart != "no" {
			w.warn(k.Restart.Pos, "a job is never restarted; remove restart, or set it to no for the job")
		}
		lifecycle.Restart = "no"
	} else if w.Rules.Replicas > 0 { // under any other policy, Docker starts it after a power cut
		if k.Restart.Valid && lifecycle.Restart != "no" {
			w.warn(k.Restart.Pos, "the agent restarts a replica, so that no engine starts one that has moved; remove restart")
		}
		lifecycle.Restart = "no"
	}
	if period := (*time.Duration)(k.StopGracePeriod); period != nil && *period != defaultGracePeriod {
		lifecycle.StopGracePeriod = period
	}
	return lifecycle
}

type processEntry struct {
	commonKeys
	programKeys
	Command at[commandLine] `yaml:"command,required"`
	User    at[string]      `yaml:"user"`
}

// userAndGroup takes what useradd and directory services allow, but nothing that a program could read as an option.
var userAndGroup = lazy.MustCompile(`^[^-:\s\pC][^:\s\pC]*(:[^-:\s\pC][^:\pC]*)?$`)

func (e *processEntry) define(w *draft) Definition {
	p := &Process{Command: e.Command.Value, Environment: e.environment(w), User: e.User.Value, Lifecycle: e.apply(w, e.common())}
	if p.User != "" && !userAndGroup.MatchString(p.User) {
		w.fail(e.User.Pos, "user must be USER or USER:GROUP, each a name or a number, such as prometheus or \"1000:1000\"")
	}
	p.StopSignal = unless(p.StopSignal, "SIGTERM")
	if e.Command.Valid && (len(p.Command) == 0 || p.Command[0] == "") {
		w.fail(e.Command.Pos, "command is empty; name a program")
	}
	if e.Job == JobOnImageChange {
		w.fail(w.Pos, "a process has no image, so it cannot have `job: on_image_change`; write `job: on_change`, and `watch` its program")
	}
	for _, file := range w.Files {
		if path.IsAbs(file.Path) {
			w.fail(file.Pos, "a process gets its files in its own folder; write a relative path such as %q", path.Base(file.Path))
		}
		if file.Copy {
			w.fail(file.Pos, "`delivery: copy` is for containers; let the process copy the file to $REFIT_DATA")
		}
	}
	return p
}

// restartPolicy is spelt as in Lifecycle.
type restartPolicy string

func (v *restartPolicy) UnmarshalText(text []byte) error {
	policies := []string{"no", "always", "on-failure", "unless-stopped"}
	policy, count, hasCount := strings.Cut(string(text), ":")
	if policy == "false" { // an unquoted `no` that came through a variable
		policy = "no"
	}
	retries, err := strconv.ParseUint(count, 10, 31)
	if !slices.Contains(policies, policy) || hasCount && (policy != "on-failure" || err != nil) {
		return fmt.Errorf("unknown policy %q; %s", text,
			suggest.Hint(string(text), policies, "write no, always, on-failure, on-failure:N or unless-stopped"))
	}
	if retries > 0 {
		policy = fmt.Sprintf("%s:%d", policy, retries)
	}
	*v = restartPolicy(unless(policy, "unless-stopped"))
	return nil
}

// signalName is a name such as SIGQUIT.
type signalName string

// linuxSignals are in the order of their numbers, from 1. The rendering machine's own may differ.
var linuxSignals = strings.Fields(`HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
	CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)

func (v *signalName) UnmarshalText(text []byte) error {
	name := strings.TrimPrefix(strings.ToUpper(string(text)), "SIG")
	if number, err := strconv.Atoi(name); err == nil && number >= 1 && number <= len(linuxSignals) {
		name = linuxSignals[number-1]
	}
	if !slices.Contains(linuxSignals, name) && !isRealTimeSignal(name) {
		return fmt.Errorf("unknown signal %q; write a name such as SIGQUIT", text)
	}
	*v = signalName("SIG" + name)
	return nil
}

func isRealTimeSignal(name string) bool {
	for _, base := range []string{"RTMIN+", "RTMAX-"} {
		if offset, ok := strings.CutPrefix(name, base); ok {
			_, err := strconv.ParseUint(offset, 10, 4)
			return err == nil
		}
	}
	return name == "RTMIN" || name == "RTMAX"
}
