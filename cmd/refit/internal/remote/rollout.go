package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"refit/agent"
	"refit/renderers"
)

// Verdict is how a command left a host.
type Verdict string

// The verdicts.
const (
	// OK is for a command that only looks.
	OK        Verdict = "ok"
	Changed   Verdict = "changed"
	Unchanged Verdict = "unchanged"
	// Partial has had some of its turns, and Untouched none.
	Partial    Verdict = "partly changed"
	Untouched  Verdict = "not touched"
	RolledBack Verdict = "rolled back"
	Failed     Verdict = "failed"
	// Unknown is a host whose connection was lost during its turn.
	Unknown     Verdict = "unknown"
	Unreachable Verdict = "unreachable"
)

// Result is what a rollout did on one host.
type Result struct {
	// Outcome has each workload as its last turn left it.
	Outcome agent.Outcome
	Err     error
	// Left names what it did not come to.
	Left  []string
	began bool
}

// Verdict sums it up.
func (r *Result) Verdict() Verdict {
	some := func(test func(agent.Result) bool) bool { return slices.ContainsFunc(r.Outcome.Workloads, test) }
	switch {
	case errors.As(r.Err, new(*LostError)):
		return Unknown
	case r.Err != nil, len(r.Outcome.Errors) > 0:
		return Failed
	case some(func(w agent.Result) bool { return w.RolledBack }):
		return RolledBack
	case r.Outcome.Failed():
		return Failed
	case r.Left != nil && !r.began:
		return Untouched
	case r.Left != nil:
		return Partial
	case some(func(w agent.Result) bool { return w.Action != "" }):
		return Changed
	}
	return Unchanged
}

func (r *Result) add(next agent.Outcome) {
	r.Outcome.Site, r.Outcome.AgentPaused, r.Outcome.Errors = next.Site, next.AgentPaused, next.Errors
	r.update(next.Workloads)
}

func (r *Result) update(workloads []agent.Result) {
	for _, w := range workloads {
		switch i := slices.IndexFunc(r.Outcome.Workloads, func(old agent.Result) bool { return old.Name == w.Name }); {
		case i < 0:
			r.Outcome.Workloads = append(r.Outcome.Workloads, w)
		case w.Action == "":
			w.Action, w.Reasons = r.Outcome.Workloads[i].Action, r.Outcome.Workloads[i].Reasons
			fallthrough
		default:
			r.Outcome.Workloads[i] = w
		}
	}
}

// Roll runs the batches until one fails or the context ends. A batch that has begun is finished. The error is why
// it stopped, unless that was a host's failure. After each batch, recheck is asked what has failed since on hosts that were done earlier,
// on up to rechecksPerTurn for each turn. It is asked about the others when the rollout ends, for whatever reason.
func Roll(
	ctx context.Context, hosts []Host, batches [][]Turn, deploy func(Turn) (agent.Outcome, error), recheck func(host string) ([]agent.Result, error),
) (results map[string]*Result, stopped error) {
	results = map[string]*Result{}
	byName := map[string]Host{}
	for _, h := range hosts {
		results[h.Name], byName[h.Name] = &Result{}, h
	}
	var latest atomic.Pointer[Result]
	lookAgain := func(due []string) {
		var rechecks sync.WaitGroup
		for _, host := range due {
			if r := results[host]; !r.failed() && r != latest.Load() {
				rechecks.Go(func() {
					var since []agent.Result
					since, r.Err = recheck(host)
					r.update(since)
				})
			}
		}
		rechecks.Wait()
	}
	failed := false
	var changed recheckQueue
	var due, skipped []string
	for _, batch := range batches {
		if stopped == nil && !failed {
			if stopped = ctx.Err(); stopped == nil {
				stopped = heldDependency(hosts, byName, results, batch)
			}
		}
		var turns sync.WaitGroup
		for _, turn := range batch {
			r := results[turn.Host]
			if failed || stopped != nil {
				r.Left = append(r.Left, turn.Names...)
				continue
			}
			if !r.began {
				r.began, changed = true, append(changed, turn.Host)
			}
			turns.Go(func() {
				outcome, err := deploy(turn)
				if r.Err = err; err == nil {
					r.add(outcome)
				}
				latest.Store(r)
			})
		}
		turns.Wait()
		if failed || stopped != nil || len(batch) == 0 {
			continue
		}
		due, skipped = changed.next(rechecksPerTurn * len(batch))
		lookAgain(due)
		failed = slices.ContainsFunc(batch, func(turn Turn) bool { return results[turn.Host].failed() }) ||
			slices.ContainsFunc(due, func(host string) bool { return results[host].failed() })
	}
	lookAgain(skipped)
	return results, stopped
}

// rechecksPerTurn keeps the rechecks of a rollout from growing with the square of its hosts.
const rechecksPerTurn = 32

// recheckQueue has the hosts that have had a turn. The first to have one stays in front, and the others follow in the order in which they are due.
type recheckQueue []string

// next returns up to n, and the others. The first host is always due, as a revision that dies late does so there first.
func (q *recheckQueue) next(n int) (due, skipped []string) {
	n = min(n, len(*q))
	due, skipped = (*q)[:n], (*q)[n:]
	*q = slices.Concat(due[:1], skipped, due[1:])
	return due, skipped
}

func (r *Result) failed() bool { return r.Err != nil || r.Outcome.Failed() }

// heldDependency finds a dependency of the batch on other hosts whose change is held on all of them.
func heldDependency(hosts []Host, byName map[string]Host, results map[string]*Result, batch []Turn) error {
	for _, turn := range batch {
		local := workloadsOf(byName[turn.Host])
		for _, name := range turn.Names {
			if local[name] == nil {
				continue
			}
			for _, dep := range local[name].Rules.DependsOn {
				if local[dep.Name] != nil {
					continue
				} else if why := heldEverywhere(hosts, results, dep.Name); why != "" {
					return fmt.Errorf("%s on %s waits for %s, which is held on %s", name, turn.Host, dep.Name, why)
				}
			}
		}
	}
	return nil
}

func heldEverywhere(hosts []Host, results map[string]*Result, name string) (why string) {
	for _, h := range hosts {
		if !slices.ContainsFunc(h.Site.Workloads, func(w *renderers.Workload) bool { return w.Name == name }) {
			continue
		}
		done := results[h.Name].Outcome.Workloads
		i := slices.IndexFunc(done, func(w agent.Result) bool { return w.Name == name && w.Held != "" })
		if i < 0 {
			return ""
		}
		why = h.Name + ": " + done[i].Held
	}
	return why
}
