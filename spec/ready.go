package spec

import (
	"cmp"
	"strings"
	"time"
)

type readyEntry struct {
	Port    portNumber   `yaml:"port"`
	Host    at[string]   `yaml:"host"`
	Path    at[string]   `yaml:"path"`
	Exec    commandLine  `yaml:"exec"`
	Log     at[string]   `yaml:"log"`
	Proof   at[bool]     `yaml:"proof"`
	Stable  at[duration] `yaml:"stable"`
	Timeout at[duration] `yaml:"timeout"`
}

func (w *draft) ready(written at[readyEntry]) Ready {
	e := written.Value
	ready := Ready{
		Port: int(e.Port), Host: e.Host.Value, Path: e.Path.Value, Log: e.Log.Value,
		Timeout: cmp.Or(time.Duration(e.Timeout.Value), w.kind.readyTimeout),
	}
	if ready.NoProof = e.Proof.Valid && !e.Proof.Value; e.Proof.Valid && w.Kind != KindVM {
		w.fail(e.Proof.Pos, "only a VM proves its start; remove proof")
	}
	if len(e.Exec) > 0 {
		ready.Exec = e.Exec
	}
	if e.Stable.Valid {
		ready.Stable = new(time.Duration(e.Stable.Value))
		if *ready.Stable >= ready.Timeout {
			w.fail(e.Stable.Pos, "stable is not shorter than the timeout of %s, so it could never pass; raise timeout", ready.Timeout)
		}
	}
	if e.Timeout.Valid && e.Timeout.Value == 0 {
		w.fail(e.Timeout.Pos, "timeout cannot be 0, as every wait has a deadline; write one such as 10m")
	}
	if written.Valid && e.Port == 0 && (e.Host.Valid || e.Path.Valid) {
		w.fail(written.Pos, "ready has a host or path but no port; add one")
	}
	if e.Path.Valid && !strings.HasPrefix(ready.Path, "/") {
		w.fail(e.Path.Pos, "path cannot be %q; start it with /", ready.Path)
	}
	w.checkPattern(e.Log)
	return ready
}
