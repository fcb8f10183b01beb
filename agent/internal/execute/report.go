package execute

import (
	"context"
	"errors"
	"fmt"

	"refit/agent/internal/event"
	"refit/agent/internal/probe"
	"refit/agent/internal/store"
	"refit/internal/secret"
	"refit/renderers"
)

// event describes the task, and the instance that it changes.
func (r *run) event(phase event.Phase) event.Event {
	e := event.Event{Phase: phase, Name: r.name, Kind: r.Workload.Kind, Action: r.Verb(), Reasons: r.Reasons.Texts()}
	if current := r.Workload.Current(); current != nil {
		e.From, e.Condition = current.Hash, r.Workload.Condition(r.Now())
	}
	if r.Goal != nil {
		e.To = r.Goal.Hash
	}
	return e
}

func (r *run) failure(err error) event.Event {
	e := r.event(event.Failed)
	e.Text = err.Error()
	if verdict, ok := errors.AsType[*probe.Failure](err); ok {
		e.Output = verdict.Output
	}
	return e
}

func (r *run) log(e event.Event, outcome string) { r.Log.Record(e, r.Commit, outcome) }

func (r *run) progress(format string, args ...any) {
	e := r.event(event.Working)
	e.Text = fmt.Sprintf(format, args...)
	r.Log.Emit(e)
}

func (r *run) succeeded(e event.Event, text string) {
	e.Phase, e.Text = event.Succeeded, text
	r.Log.Emit(e)
}

func (r *run) warn(what string, err error) {
	if err != nil {
		r.Log.Emit(event.Event{Phase: event.Held, Name: r.name, Kind: r.Workload.Kind, Text: what + ": " + r.redact(err.Error())})
	}
}

// declined is an error that kept a task from beginning. A command leaves no trace of it in the record or the history.
type declined struct{ error }

func (d *declined) Unwrap() error { return d.error }

// reportFailure tells the operator, and leaves a retryable error where status finds it.
func (r *run) reportFailure(ctx context.Context, err error) {
	e := r.failure(err)
	if r.rejected {
		e.Notice = event.NoticeFailed
	}
	if !errors.As(err, new(*probe.Failure)) && (r.Policy.Agent || !errors.As(err, new(*declined))) {
		// This may fail for the very reason that it is about, such as a full disk.
		_ = r.recordLocked(ctx, func(context.Context) error {
			if r.Action != "" {
				r.log(e, store.Failed)
			}
			if record := r.Workload.Record; record.LastError != e.Text {
				record.LastError = e.Text
				return r.save(record)
			}
			return nil
		})
	}
	r.Log.Emit(e)
}

func (r *run) redact(text string) string {
	return r.Hardware.Mask(r.Workload.Kind, renderers.Redactor(r.Content, r.Kept)(text))
}

// redactVerdict masks secrets in a verdict before it is stored or shown, as a program may quote its config.
func (r *run) redactVerdict(verdict *probe.Failure) {
	verdict.Reason = r.redact(verdict.Reason)
	for i, line := range verdict.Output {
		verdict.Output[i] = r.redact(line)
	}
}

func (r *run) redactError(err error) error {
	if err == nil {
		return nil
	}
	if verdict, ok := errors.AsType[*probe.Failure](err); ok {
		r.redactVerdict(verdict)
	}
	return &secret.MaskedError{Text: r.redact(err.Error()), Cause: err}
}
