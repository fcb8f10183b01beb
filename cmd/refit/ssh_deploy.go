package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"refit/agent"
	"refit/cmd/refit/internal/remote"
)

type hostWorkload struct {
	Host string `json:"host"`
	agent.Result
}

type deployedHost struct {
	hostResult
	// Left names the workloads that the rollout did not come to.
	Left        []string `json:"left,omitempty"`
	AgentPaused bool     `json:"agent_paused,omitempty"`
}

// sshOutcome is how a rollout left the hosts.
type sshOutcome struct {
	Site      string         `json:"site"`
	Hosts     []deployedHost `json:"hosts"`
	Workloads []hostWorkload `json:"workloads"`
	// Stopped is why it did not go on, unless that is a host's failure.
	Stopped string `json:"stopped,omitempty"`
	findings
}

func (a *app) deployBySSH(command *cobra.Command, flags sshFlags, opts agent.Options) error {
	r, err := a.beginSSH(flags)
	if err != nil {
		return err
	}
	defer r.end()
	s, err := r.survey(command, opts, operator())
	if err != nil {
		return err
	}
	if !r.allOK() {
		return r.refuse(s)
	}

	ctx, progress := command.Context(), startProgress(command.Context(), a.log)
	index := map[string]int{}
	for i, h := range r.hosts {
		index[h.Name], h.session.Report = i, func(e agent.Event) {
			e.Name = onHost(h.Name, e.Name)
			progress.report(e)
		}
	}
	results, stopped := remote.Roll(ctx, s.hosts, s.batches, func(turn remote.Turn) (agent.Outcome, error) {
		i := index[turn.Host]
		defer progress.forget(turn.Host)
		return r.hosts[i].session.TakeTurn(s.hosts[i], turn, opts)
	}, func(host string) ([]agent.Result, error) { return r.hosts[index[host]].session.Recheck() })
	for _, h := range r.hosts {
		r.judge(h, results[h.Name])
	}
	done := func() bool { return len(r.names(remote.Changed, remote.Unchanged)) == len(r.hosts) }
	if done() {
		r.settle(len(opts.Names) == 0 && !opts.ExistingOnly)
	}
	progress.stop()

	outcome := r.mergeOutcomes(s, results)
	if errors.Is(stopped, context.Canceled) {
		outcome.Stopped = "interrupted"
	} else if stopped != nil {
		outcome.Stopped = stopped.Error()
	}
	a.show(outcome, func() { r.printRollout(outcome) })
	if !done() && ctx.Err() != nil {
		return exitInterrupted
	}
	return failureIf(!done())
}

// refuse ends a deploy for which not every host is ready.
func (r *sshRun) refuse(s survey) error {
	outcome := sshOutcome{Site: s.site, Workloads: []hostWorkload{}, findings: r.report()}
	for _, h := range r.hosts {
		if h.Result == remote.OK {
			h.Result = remote.Untouched
		}
		outcome.Hosts = append(outcome.Hosts, deployedHost{hostResult: h.hostResult})
	}
	r.show(outcome, func() {
		r.printMissing()
		advice := ""
		if lacking := r.names(remote.Unreachable, remote.Failed); len(lacking) < len(r.hosts) {
			advice = fmt.Sprintf("; to go on with the others, add --limit '!%s'", strings.Join(lacking, ",!"))
		}
		r.out.line(plain, "no host was changed%s", advice)
	})
	return exitFailure
}

func (r *sshRun) judge(h *sshHost, result *remote.Result) {
	r.note(h, result.Err)
	r.noteProblems(h, result.Outcome.Errors, nil)
	if h.Result = result.Verdict(); h.Result == remote.Unknown {
		h.Error += "; the host finishes or rolls back what it has begun, and `refit status --ssh` shows which"
	}
}

// settle gives the hosts that had nothing to do their directory, now that it has proved good.
func (r *sshRun) settle(whole bool) {
	var group errgroup.Group
	group.SetLimit(parallelHosts)
	for _, h := range r.hosts {
		group.Go(func() error {
			r.note(h, h.session.Settle(whole))
			return nil
		})
	}
	_ = group.Wait() // each host keeps its own error
}

func (r *sshRun) mergeOutcomes(s survey, results map[string]*remote.Result) sshOutcome {
	outcome := sshOutcome{Site: s.site, Workloads: []hostWorkload{}, findings: r.report()}
	for i, h := range r.hosts {
		result := results[h.Name]
		outcome.Hosts = append(outcome.Hosts, deployedHost{h.hostResult, result.Left, result.Outcome.AgentPaused})
		workloads := result.Outcome.Workloads
		if h.Result == remote.Unchanged && workloads == nil {
			workloads = s.hosts[i].Survey.Settled
		}
		for _, w := range workloads {
			outcome.Workloads = append(outcome.Workloads, hostWorkload{h.Name, w})
		}
	}
	return outcome
}

// printRollout gives what went wrong, and then a line for each host.
func (r *sshRun) printRollout(outcome sshOutcome) {
	byHost := map[string][]agent.Result{}
	for _, w := range outcome.Workloads {
		byHost[w.Host] = append(byHost[w.Host], w.Result)
		r.printTrouble(onHost(w.Host, w.Name), w.Result)
	}
	if outcome.Stopped != "" {
		r.out.line(red, "the rollout has stopped: %s", outcome.Stopped)
	}
	var rows []row
	for _, h := range outcome.Hosts {
		var details []string
		if len(byHost[h.Name]) > 0 || h.Result == remote.Unchanged {
			details = []string{outcomeSummary(byHost[h.Name])}
		}
		if h.Left != nil {
			details = append(details, "still to do: "+someOf(h.Left))
		}
		style := red
		if slices.Contains([]remote.Verdict{remote.Changed, remote.Unchanged}, h.Result) {
			style = plain
		} else if h.Result == remote.Untouched || h.Result == remote.Partial {
			style = yellow
		}
		rows = append(rows, row{style: style, cells: []string{h.Name, string(h.Result), cmp.Or(strings.Join(details, "; "), "-")}})
	}
	r.out.table([]string{"HOST", "RESULT", "WORKLOADS"}, rows)
	for _, h := range outcome.Hosts {
		if h.AgentPaused {
			r.out.line(yellow, "%s: its agent is paused; `refit resume` there lets it go on. A pause that --ssh has set also ends with the next whole deploy", h.Name)
		}
	}
}
