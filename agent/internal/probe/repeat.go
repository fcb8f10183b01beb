package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"refit/agent/internal/plan"
	"refit/runtime"
	"refit/spec"
)

const (
	defaultInterval = 30 * time.Second
	defaultFailures = 3
	// shortestTimeout is what a probe gets for its answer, however often it is repeated.
	shortestTimeout = time.Second
	// shortestMonitorInterval bounds how closely a short monitor period is probed.
	shortestMonitorInterval = 250 * time.Millisecond
	// slots is how many moments of an interval the probes are spread over. Those that share one wake refit only once.
	slots = 30
)

// ErrNoVerdict marks a probe that neither passed nor failed, as the engine does not vouch that this start runs undisturbed.
var ErrNoVerdict = errors.New("the probe says nothing about the instance")

// Repeats reports whether any probe goes on after a start has passed.
func Repeats(ready spec.Ready) bool { return ready.Port != 0 || repeatsExec(ready) }

func repeatsExec(ready spec.Ready) bool { return len(ready.Exec) > 0 && ready.Interval > 0 }

// Patience is how long a workload may fail its probes before it is unready.
func Patience(ready spec.Ready) time.Duration {
	return cmp.Or(ready.Interval, defaultInterval) * time.Duration(cmp.Or(ready.Failures, defaultFailures))
}

// Repeater probes one start that has been ready. It is not safe for concurrent use.
type Repeater struct {
	// Subject's Instance has the StartedAt of that start.
	Subject
	Monitor plan.Monitor

	// host is where the port last passed, or "". Finding that out may take a scan of /proc.
	host string
	// failures counts those in a row, of which the first began at since.
	failures int
	since    time.Time
}

// Ask probes once. A probe that passes costs no call of the engine, unless it is a command.
func (r *Repeater) Ask(ctx context.Context, timeout time.Duration) error {
	err := r.ask(ctx, timeout)
	if err == nil {
		return nil
	}
	r.host = ""
	if errors.Is(err, ErrNoVerdict) || errors.Is(err, runtime.ErrUnavailable) || !r.undisturbed(ctx) {
		return ErrNoVerdict
	}
	return errors.New(r.Redact(err.Error()))
}

func (r *Repeater) ask(ctx context.Context, timeout time.Duration) (err error) {
	ready := r.Rules.Ready
	if r.Instance.SharesNetwork && r.Instance.PID == 0 && ready.Port != 0 && r.host == "" && !r.undisturbed(ctx) {
		return ErrNoVerdict
	}
	w := &wait{Subject: r.Subject}
	if ready.Port != 0 && r.host == "" {
		if r.host, err = w.findPort(ctx); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("none within %s", timeout.Round(time.Millisecond)))
	defer cancel()
	if ready.Port != 0 {
		err = w.askPort(ctx, r.host)
	}
	if err == nil && repeatsExec(ready) {
		err = w.tryExec(ctx)
	}
	return err
}

// undisturbed asks the engine whether this very start runs, with no other program at work on it. It also
// gets the details that a listing of the whole site leaves out.
func (r *Repeater) undisturbed(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	instances, err := r.Driver.List(ctx, r.Instance.Name)
	i := slices.IndexFunc(instances, func(inst runtime.Instance) bool {
		return inst.ID == r.Instance.ID && (inst.State == runtime.Running || plan.Suspended(inst)) && inst.StartedAt.Equal(r.Instance.StartedAt)
	})
	if err != nil || ctx.Err() != nil || i < 0 || plan.Operation(instances) != "" {
		return false
	}
	r.Instance = instances[i]
	return true
}

// Start probes until the context ends or the verdict changes: a ready start fails too often in a row, or an unready one
// passes. It then calls ended with the new Record.Unready, or the context's error. failed is told of each probe that does not pass.
// Only a timer waits between probes, as a goroutine's stack is larger than all else that is kept for a workload.
func (r *Repeater) Start(ctx context.Context, unready bool, failed func(error), ended func(plan.Unready, error)) {
	var probe func()
	probe = func() {
		next := r.nextProbe()
		if verdict, changed := r.count(ctx, unready, failed); changed || ctx.Err() != nil {
			ended(verdict, ctx.Err())
		} else {
			callAt(ctx, next, probe)
		}
	}
	callAt(ctx, r.nextProbe(), probe)
}

// callAt calls f in a goroutine of its own, at that time or when the context ends.
func callAt(ctx context.Context, due time.Time, f func()) {
	waiting, cancel := context.WithDeadline(ctx, due)
	context.AfterFunc(waiting, func() { cancel(); f() })
}

func (r *Repeater) nextProbe() time.Time {
	interval, _ := r.pace()
	return time.Now().Add(untilSlot(r.Instance.Name, interval))
}

// count probes once, and reports whether that changes the verdict.
func (r *Repeater) count(ctx context.Context, unready bool, failed func(error)) (verdict plan.Unready, changed bool) {
	if ctx.Err() != nil {
		return verdict, false
	}
	began := time.Now()
	_, timeout := r.pace()
	switch err := r.Ask(ctx, timeout); {
	case ctx.Err() != nil:
	case err == nil:
		r.failures = 0
		return verdict, unready
	case errors.Is(err, ErrNoVerdict):
		failed(err)
	default:
		if r.failures++; r.failures == 1 {
			r.since = began
		}
		if failed(err); !unready && r.failures >= r.limit() {
			return r.verdict(ctx, err), true
		}
	}
	return verdict, false
}

func (r *Repeater) limit() int { return cmp.Or(r.Rules.Ready.Failures, defaultFailures) }

func (r *Repeater) verdict(ctx context.Context, last error) plan.Unready {
	reason := "a probe failed"
	if r.failures > 1 {
		reason = fmt.Sprintf("%d probes in a row failed", r.failures)
	}
	return plan.Unready{
		Instance: r.Instance.ID, StartedAt: r.Instance.StartedAt, Since: r.since,
		Reason: fmt.Sprintf("%s, waiting for %s", reason, last), Output: LastOutput(ctx, r.Subject),
	}
}

// pace returns the time between probes, and how long each may take. In the monitor period, a row of
// failures fits into three quarters of it, even if each probe runs out of time.
func (r *Repeater) pace() (interval, timeout time.Duration) {
	interval = cmp.Or(r.Rules.Ready.Interval, defaultInterval)
	timeout = interval
	if r.Rules.Ready.Interval == 0 && (r.Monitor.Open(time.Now()) || r.failures > 0 && r.failures < r.limit() && r.Monitor.Open(r.since)) {
		timeout = r.Monitor.Until.Sub(r.Monitor.Since) / 2 / time.Duration(r.limit())
		interval = min(interval, max(timeout/2, shortestMonitorInterval))
	}
	return interval, min(max(timeout, shortestTimeout), tryTimeout)
}

// untilSlot is the time until a workload's next probe. Its name gives it a slot, which is the same in each interval.
func untilSlot(name string, interval time.Duration) time.Duration {
	slot := interval / slots * time.Duration(crc32.ChecksumIEEE([]byte(name))%slots)
	left := interval - (time.Duration(time.Now().UnixNano())-slot)%interval
	if left < interval/slots/2 { // a timer may fire a little early by the wall clock
		left += interval
	}
	return left
}
