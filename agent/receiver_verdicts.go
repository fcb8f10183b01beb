package agent

import (
	"cmp"
	"context"
	"slices"
	"time"

	"refit/agent/internal/plan"
)

// change is a new revision that a turn has left ready.
type change struct {
	Result
	ready time.Time
}

// noteChanges keeps for Recheck those whose monitor period began in a turn. An agent may have been the one to start them.
func (r *Receiver) noteChanges(outcome Outcome, began time.Time) {
	for _, result := range outcome.Workloads {
		record, err := r.store.Record(result.Name)
		if err != nil || result.Action == "" && record.Monitor.Since.Before(began) {
			continue
		}
		r.changes = slices.DeleteFunc(r.changes, func(c change) bool { return c.Name == result.Name })
		if !record.Monitor.Since.IsZero() && result.State == string(plan.StateReady) {
			r.changes = append(r.changes, change{result, record.Proof.Time})
		}
	}
}

// Recheck returns the workloads that Deploy has changed, and that have crashed or stopped working since. It changes nothing.
func (r *Receiver) Recheck(ctx context.Context) (failed []Result, err error) {
	if len(r.changes) == 0 {
		return nil, nil
	}
	if failed, err = r.recheckOnce(ctx); failed != nil { // one probe may fail by chance
		return r.recheckOnce(ctx)
	}
	return nil, err
}

func (r *Receiver) recheckOnce(ctx context.Context) (failed []Result, err error) {
	s, err := r.Open("")
	if err != nil {
		return nil, err
	}
	status, err := s.Status(ctx)
	if err != nil {
		return nil, err
	}
	for _, now := range status.Workloads {
		i := slices.IndexFunc(r.changes, func(c change) bool { return c.Name == now.Name })
		if i < 0 {
			continue
		}
		before := r.changes[i]
		result := before.Result
		result.State, result.Running, result.Output = now.State, now.Running, now.Output
		switch crash := now.LastCrash; {
		case now.Running != before.Running && now.Running != "": // an agent has seen it first
			result.Error, result.RolledBack = cmp.Or(now.Reason, "it has been rolled back"), true
		case crash != nil && crash.Time.After(before.ready):
			result.Error, result.Output = "it was ready, and has crashed since: "+crash.Reason, crash.Output
		case !plan.State(now.State).Good():
			result.Error = "it was ready, and is " + now.State + " now"
			if now.Reason != "" {
				result.Error += ": " + now.Reason
			}
		default:
			continue
		}
		failed = append(failed, result)
	}
	return failed, nil
}

// Reject fails the revisions that the named workloads have just been given, for a reason that only the operator's
// machine can see. They are rolled back like any that fails.
func (r *Receiver) Reject(ctx context.Context, names []string, reason string) (Outcome, error) {
	ctx, unlock, err := r.locks.Turn(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer unlock()
	s, err := r.Open("")
	if err != nil {
		return Outcome{}, err
	}
	return s.Deploy(ctx, Options{Names: names, verdict: reason})
}
