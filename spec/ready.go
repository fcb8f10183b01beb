package spec

import (
	"cmp"
	"net/textproto"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

type readyEntry struct {
	Port     portNumber            `yaml:"port"`
	Host     at[string]            `yaml:"host"`
	Path     at[string]            `yaml:"path"`
	Scheme   at[string]            `yaml:"scheme" enum:"http,https"`
	Headers  map[string]at[string] `yaml:"headers"`
	Exec     commandLine           `yaml:"exec"`
	Log      at[string]            `yaml:"log"`
	Proof    at[bool]              `yaml:"proof"`
	Stable   at[duration]          `yaml:"stable"`
	Timeout  at[duration]          `yaml:"timeout"`
	Interval at[duration]          `yaml:"interval"`
	Failures at[int]               `yaml:"failures"`
}

func (w *draft) ready(written at[readyEntry]) Ready {
	e := written.Value
	ready := Ready{
		Port: int(e.Port), Host: e.Host.Value, Path: e.Path.Value, Log: e.Log.Value,
		HTTPS: e.Scheme.Value == "https", Headers: w.headers(e.Headers),
		Timeout:  cmp.Or(time.Duration(e.Timeout.Value), w.kind.readyTimeout),
		Interval: time.Duration(e.Interval.Value), Failures: e.Failures.Value,
	}
	if ready.NoProof = e.Proof.Valid && !e.Proof.Value; ready.NoProof && w.Kind == KindMachine {
		w.fail(e.Proof.Pos, "only its proof tells a machine from an older install at the same address; remove proof")
	} else if e.Proof.Valid && w.Kind != KindVM && w.Kind != KindMachine {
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
	if !e.Path.Valid && (e.Scheme.Valid || ready.Headers != nil) {
		ready.Path = "/"
	}
	if written.Valid && e.Port == 0 && (e.Host.Valid || e.Path.Valid || ready.Path != "") {
		w.fail(written.Pos, "ready has a host, path, scheme or headers but no port; add one")
	}
	if e.Path.Valid && !strings.HasPrefix(ready.Path, "/") {
		w.fail(e.Path.Pos, "path cannot be %q; start it with /", ready.Path)
	}
	w.checkPattern(e.Log)
	w.checkRepeats(e)
	return ready
}

// shortestInterval keeps probes from loading the workload and the host.
const shortestInterval = 100 * time.Millisecond

// checkRepeats checks the keys for the probes that go on after a start has passed.
func (w *draft) checkRepeats(e readyEntry) {
	switch {
	case e.Interval.Valid && time.Duration(e.Interval.Value) < shortestInterval:
		w.fail(e.Interval.Pos, "interval cannot be shorter than %s; write one such as 30s", shortestInterval)
	case e.Failures.Valid && e.Failures.Value < 1:
		w.fail(e.Failures.Pos, "failures cannot be %d; write how many probes in a row must fail, from 1", e.Failures.Value)
	case e.Port != 0:
	case e.Interval.Valid && len(e.Exec) == 0:
		w.warn(e.Interval.Pos, "interval has no effect, as only port and exec are probed again; add one of them, or remove interval")
	case e.Failures.Valid && !e.Interval.Valid:
		w.warn(e.Failures.Pos, "failures has no effect, as nothing is probed again; add port, or exec with an interval, or remove failures")
	}
}

// headers returns those of the HTTP probe by their canonical names. No message quotes a value, which may be a secret.
func (w *draft) headers(written map[string]at[string]) map[string]string {
	if len(written) == 0 {
		return nil
	}
	headers := map[string]string{}
	for _, name := range sortedKeys(written) {
		header, canonical := written[name], textproto.CanonicalMIMEHeaderKey(name)
		value := strings.TrimSpace(header.Value)
		switch _, repeated := headers[canonical]; {
		case !httpguts.ValidHeaderFieldName(name):
			w.fail(header.Pos, "a header cannot be called %q; write a name such as X-Token, without spaces or a colon", name)
		case repeated:
			w.fail(header.Pos, "the header %s is written twice; remove one", canonical)
		case !httpguts.ValidHeaderFieldValue(value):
			w.fail(header.Pos, "the header %s has a line break or a control character; write it on one line", name)
		case canonical == "Host" && (value == "" || !httpguts.ValidHostHeader(value)):
			w.fail(header.Pos, "the header Host needs a name such as shop.example; write one, without a scheme or a path")
		}
		headers[canonical] = value
	}
	return headers
}
