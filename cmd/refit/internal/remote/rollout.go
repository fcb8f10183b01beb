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
// it stopped, unless that was a host's failure. After each batch, recheck is asked what has failed since on the hosts that were done earlier.
func Roll(
	ctx context.Context, hosts []Host, batches [][]Turn, deploy func(Turn) (agent.Outcome, error), recheck func(host string) ([]agent.Result, error),
) (results map[string]*Result, stopped error) {
	results = map[string]*Result{}
	for _, h := range hosts {
		results[h.Name] = &Result{}
	}
	failed := false
	for _, batch := range batches {
		if stopped == nil && !failed {
			if stopped = ctx.Err(); stopped == nil {
				stopped = heldDependency(hosts, results, batch)
			}
		}
		var turns sync.WaitGroup
		var latest atomic.Pointer[Result]
		for _, turn := range batch {
			r := results[turn.Host]
			if failed || stopped != nil {
				r.Left = append(r.Left, turn.Names...)
				continue
			}
			turns.Go(func() {
				outcome, err := deploy(turn)
				if r.began, r.Err = true, err; err == nil {
					r.add(outcome)
				}
				latest.Store(r)
			})
		}
		turns.Wait()
		if latest.Load() == nil {
			continue
		}
		for host, r := range results {
			if r.began && !r.failed() && r != latest.Load() {
				turns.Go(func() {
					var since []agent.Result
					since, r.Err = recheck(host)
					r.update(since)
				})
			}
		}
		turns.Wait()
		failed = slices.ContainsFunc(hosts, func(h Host) bool { return results[h.Name].failed() })
	}
	return results, stopped
}

func (r *Result) failed() bool { return r.Err != nil || r.Outcome.Failed() }

// heldDependency finds a dependency of the batch on other hosts whose change is held on all of them.
func heldDependency(hosts []Host, results map[string]*Result, batch []Turn) error {
	for _, turn := range batch {
		local := workloadsOf(hosts[slices.IndexFunc(hosts, func(h Host) bool { return h.Name == turn.Host })])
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
