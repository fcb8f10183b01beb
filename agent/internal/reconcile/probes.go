package reconcile

import (
	"context"
	"errors"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/execute"
	"refit/agent/internal/incident"
	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/view"
)

// probeWarningEvery spaces the log's lines about failed probes that have not made a workload unready.
const probeWarningEvery = 10 * time.Minute

// prober repeats the probes of one start. It outlasts tasks, so that one that is retried does not keep ending a row of failures.
type prober struct {
	probe.Repeater
	premise premise
	// cancel is nil unless it is under way.
	cancel   context.CancelFunc
	warnedAt time.Time
}

// premise is what a prober rests on. Any difference calls for a new one.
type premise struct {
	hash    string
	proof   plan.Proof
	monitor plan.Monitor
	unready bool
}

// probe starts or stops a workload's probes. They run beside the loop, which hears nothing of one that passes.
func (l *loop) probe(w *view.Workload) {
	if w.Observing && w.Running == nil {
		return // most observations find nothing new
	}
	p, wanted := l.probers[w.Name], w.Running == nil && !l.View.Paused && !w.Record.Paused && incident.Probed(w)
	now := premise{w.Record.Target.Hash, w.Record.Proof, w.Record.Monitor, incident.FailsProbes(w)}
	switch {
	case p != nil && p.cancel != nil:
		if !wanted || p.premise != now {
			p.cancel() // and its end brings another turn
		}
		return
	case !wanted:
		return
	case p == nil || p.premise != now:
		p = &prober{premise: now}
		l.probers[w.Name] = p
	}
	l.startProbes(p, w)
}

func (l *loop) startProbes(p *prober, w *view.Workload) {
	ctx, cancel := context.WithCancel(l.ctx)
	p.cancel, p.Subject, p.Monitor = cancel, incident.SubjectOf(l.View, w), p.premise.monitor
	p.Instance.StartedAt = p.premise.proof.StartedAt
	name, kind := w.Name, p.Instance.Kind
	failed := func(answer error) {
		if errors.Is(answer, probe.ErrNoVerdict) {
			l.send(engineChanged{kind, name})
		} else {
			l.send(probeFailed{name, answer})
		}
	}
	l.helpers.Add(1)
	p.Start(ctx, p.premise.unready, failed, func(verdict plan.Unready, err error) {
		defer l.helpers.Done()
		if err == nil {
			err = l.recordVerdict(ctx, name, p.premise.proof, verdict)
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, execute.ErrOutdated) {
			l.Log.Emit(event.Event{Phase: event.Held, Name: name, Kind: kind, Text: "the result of its probes was not written: " + err.Error()})
		}
		cancel()
		l.send(probesEnded{name})
	})
}

// recordVerdict writes Record.Unready, unless another refit has begun to change the workload or has proved it again.
func (l *loop) recordVerdict(ctx context.Context, name string, proof plan.Proof, verdict plan.Unready) error {
	return l.Executor.Amend(ctx, name, func(r *plan.Record) error {
		if r.Proof.Instance != proof.Instance || !r.Proof.StartedAt.Equal(proof.StartedAt) || !r.Attempt.IsZero() || r.Stopped {
			return execute.ErrOutdated
		}
		r.Unready = verdict
		return nil
	})
}

func (l *loop) probeFailed(m probeFailed) {
	p, w := l.probers[m.name], l.View.Workload(m.name)
	if w == nil {
		return
	}
	if l.Monitor != nil {
		l.Monitor.ProbeFailed(m.name)
	}
	if now := l.View.Now(); !p.premise.unready && now.Sub(p.warnedAt).Abs() >= probeWarningEvery {
		p.warnedAt = now
		l.Log.Emit(event.Event{Phase: event.Held, Name: w.Name, Kind: w.Kind, Text: "a probe failed, waiting for " + m.answer.Error()})
	}
}

// forgetRemoved drops the probers and ledgers of workloads that the view no longer has.
func (l *loop) forgetRemoved() {
	for name, p := range l.probers {
		if gone := l.View.Workload(name) == nil; gone && p.cancel != nil {
			p.cancel()
		} else if gone {
			delete(l.probers, name)
		}
	}
	for name := range l.ledgers {
		if l.View.Workload(name) == nil {
			delete(l.ledgers, name)
			delete(l.reported, name)
		}
	}
}
