package agent

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/plan"
	"refit/internal/wait"
	"refit/renderers"
	"refit/runtime"
)

// Logs copies a workload's output to w. With opts.Follow it goes on across replacements.
func (s *Site) Logs(ctx context.Context, name string, opts runtime.LogOptions, w io.Writer) error {
	shown := ""
	for {
		inst, err := s.currentInstance(ctx, name)
		if err != nil {
			return err
		}
		if inst.ID != shown && (shown == "" || inst.State != runtime.Created) {
			if err := s.copyLogs(ctx, inst, opts, w); err != nil || !opts.Follow {
				return err
			}
			shown, opts.Tail = inst.ID, 0
		}
		if !wait.Sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func (s *Site) copyLogs(ctx context.Context, inst runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	logger, ok := s.drivers[inst.Kind].(runtime.Logger)
	if !ok {
		return fmt.Errorf("a %s keeps no output", inst.Kind)
	}
	stored, err := s.store.Revision(inst.Name, plan.RefOf(inst))
	switch {
	case inst.Facts[desired.SecretsFact] == "":
		return logger.Logs(ctx, inst, opts, w)
	case stored == nil:
		return cmp.Or(err, fmt.Errorf("the state folder lacks what it takes to mask the secrets of %s; `refit deploy` writes it again", inst.Name))
	}
	// An instance that was reloaded has had the secrets of earlier revisions too.
	masked := &redactingWriter{to: w, redact: renderers.Redactor(append(s.store.Revisions(inst.Name), stored)...)}
	err = logger.Logs(ctx, inst, opts, masked)
	return cmp.Or(err, masked.flush(len(masked.pending)))
}

func (s *Site) currentInstance(ctx context.Context, name string) (runtime.Instance, error) {
	v, err := s.observe(ctx, plan.Policy{})
	if err == nil {
		err = s.checkNames(v, name)
	}
	if err != nil {
		return runtime.Instance{}, err
	}
	switch w := v.Workload(name); {
	case w.Err != nil:
		return runtime.Instance{}, w.Err
	case w.Current() == nil:
		return runtime.Instance{}, fmt.Errorf("%s does not exist on this host; `refit deploy %s` creates it", name, name)
	default:
		return *w.Current(), nil
	}
}

// redactingWriter holds back an unfinished line, in which a secret may have begun.
type redactingWriter struct {
	to      io.Writer
	redact  func(string) string
	pending []byte
}

func (w *redactingWriter) Write(data []byte) (int, error) {
	const longestLine = 1 << 20
	w.pending = append(w.pending, data...)
	end := bytes.LastIndexByte(w.pending, '\n') + 1
	if len(w.pending)-end > longestLine {
		end = len(w.pending)
	}
	return len(data), w.flush(end)
}

func (w *redactingWriter) flush(end int) error {
	_, err := io.WriteString(w.to, w.redact(string(w.pending[:end])))
	w.pending = w.pending[end:]
	return err
}
