package spec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"refit/internal/budget"
)

// Reload says how a running instance is told to read its files again. It has a Signal, an Exec or Unit.
type Reload struct {
	// Signal is a name such as SIGHUP.
	Signal string   `json:"signal,omitempty"`
	Exec   []string `json:"exec,omitempty"`
	// Unit has systemd reload it.
	Unit bool `json:"unit,omitempty"`
	// Log is a regular expression that a line of output must match afterwards.
	Log string `json:"log,omitempty"`
	// Except lists the destinations whose change replaces the workload all the same.
	Except []string `json:"except,omitempty"`
}

// Covers reports whether a change of the file at this destination is reloaded.
func (r *Reload) Covers(destination string) bool {
	return !slices.ContainsFunc(r.Except, func(except string) bool { return isWithin(destination, except) })
}

type reloadEntry struct {
	Signal at[reloadSignal] `yaml:"signal,short,choice"`
	Exec   at[commandLine]  `yaml:"exec,choice"`
	Log    at[string]       `yaml:"log"`
}

// reloadForms says how to write the key.
const reloadForms = "write `reload: SIGHUP`, or `reload: {exec: [nginx, -s, reload]}`"

// reloadSignal is the short form of the key, so its errors also name the other forms.
type reloadSignal signalName

// reloadUnit stands for `reload: true`.
const reloadUnit reloadSignal = "true"

func (v *reloadSignal) UnmarshalText(text []byte) error {
	if on, isBoolean := booleans[strings.ToLower(string(text))]; isBoolean && !on {
		return errors.New("only a file takes false; remove the key, or write `reload: ~` to drop a preset's")
	} else if on {
		*v = reloadUnit
		return nil
	}
	if (*signalName)(v).UnmarshalText(text) != nil {
		return fmt.Errorf("unknown signal %q; %s", text, reloadForms)
	}
	return nil
}

// reload needs the workload's definition, which completes its files and rules.
func (w *draft) reload(written at[reloadEntry]) *Reload {
	if !written.Valid {
		for _, n := range w.needs {
			if n.Reload && len(w.problems) == 0 {
				w.fail(n.pos, "%s is to be reloaded with %q, but does not say how; add a key such as `reload: SIGHUP`", w, n.Name)
			}
		}
		return nil
	}
	e := written.Value
	reload := &Reload{Signal: string(e.Signal.Value), Log: e.Log.Value}
	if len(e.Exec.Value) > 0 {
		reload.Exec = e.Exec.Value
	}
	if e.Signal.Value == reloadUnit {
		reload.Signal, reload.Unit = "", true
	}
	switch {
	case reload.Unit && w.Kind != KindSystem:
		w.fail(e.Signal.Pos, "reload: unknown signal %q; %s", reloadUnit, reloadForms)
	case w.Kind == KindVM:
		w.fail(written.Pos, "a VM gets its files only when it starts; remove reload")
	case w.Kind == KindMachine:
		w.fail(written.Pos, "a machine gets its files only when it boots; remove reload")
	case w.Rules.Job != "":
		w.warn(written.Pos, "a job runs again in place of a reload; remove reload")
		return nil
	case reload.Signal == "" && reload.Exec == nil && !reload.Unit && len(w.problems) == 0:
		w.fail(written.Pos, "reload needs a signal or a command; %s", reloadForms)
	case slices.Contains([]string{"SIGKILL", "SIGSTOP"}, reload.Signal):
		w.fail(e.Signal.Pos, "no program can handle %s; write the signal that makes this one read its config, such as SIGHUP", reload.Signal)
	}
	w.checkPattern(e.Log)
	for _, file := range w.Files {
		if file.NoReload || file.Path == UserDataPath || file.Copy && w.Kind == KindContainer {
			reload.Except = append(reload.Except, file.Path)
		}
	}
	return reload
}

// checkPattern checks the regular expression of a key called log.
func (w *draft) checkPattern(log at[string]) {
	if !w.afford(budget.Value, len(log.Value)) {
		return
	}
	if _, err := regexp.Compile(log.Value); err != nil {
		w.fail(log.Pos, "log: %v; put a backslash before a character that is meant literally", err)
	}
}
