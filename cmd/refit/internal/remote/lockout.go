package remote

import (
	"context"
	"fmt"
	"slices"
	"time"

	"refit/agent"
	"refit/internal/lazy"
	"refit/spec"
)

// loginFiles matches the paths and units that decide who can log in and become root.
var loginFiles = lazy.MustCompile(`ssh|dropbear|sudo|/pam\.|/security/|/etc/(passwd|shadow|group|nologin|nsswitch|hosts\.)|sssd|nftables|iptables|ufw|firewall`)

// mayLockOut names the workloads of a turn that could keep the operator from logging in again.
func mayLockOut(h Host, turn Turn) (names []string) {
	for _, w := range h.Site.Workloads {
		system, isSystem := w.Definition.(*spec.System)
		changes := slices.ContainsFunc(h.Survey.Plan.Steps, func(step agent.Step) bool { return step.Name == w.Name })
		if isSystem && changes && slices.Contains(turn.Names, w.Name) &&
			(loginFiles.MatchString(system.Unit) || slices.ContainsFunc(w.Files, func(f spec.File) bool { return loginFiles.MatchString(f.Path) })) {
			names = append(names, w.Name)
		}
	}
	return names
}

// TakeTurn is Deploy, followed by a new login if the turn may have locked the operator out. The session's own
// connection would not show that. If the login fails, the host rolls those workloads back.
func (s *Session) TakeTurn(h Host, turn Turn, opts agent.Options) (agent.Outcome, error) {
	opts.Names = h.Survey.Known
	risky := mayLockOut(h, turn)
	if risky != nil && !s.unattended {
		if err := s.logInAgain(); err != nil {
			s.Report(agent.Event{Phase: agent.Held, Text: "a new login cannot be tried after the change, as none works without a prompt; try one yourself: " + err.Error()})
			risky = nil
		}
	}
	outcome, err := s.Deploy(opts, turn.Except)
	risky = slices.DeleteFunc(risky, func(name string) bool {
		return !slices.ContainsFunc(outcome.Workloads, func(w agent.Result) bool { return w.Name == name && w.Error+w.Held == "" })
	})
	if err != nil || len(risky) == 0 || s.logInAgain() == nil {
		return outcome, err
	}
	time.Sleep(time.Second) // sshd may still be starting
	refusal := s.logInAgain()
	if refusal == nil {
		return outcome, nil
	}
	reason := "with it, a new login fails: " + refusal.Error()
	a, err := s.ask(context.Background(), request{Op: opReject, Options: agent.Options{Names: risky}, Reason: reason})
	if err != nil {
		return outcome, fmt.Errorf("a new login fails (%w), and the change could not be rolled back: %w", refusal, err)
	} else if !a.Outcome.Failed() {
		return outcome, fmt.Errorf("a new login fails (%w), and the change was not rolled back", refusal)
	}
	both := Result{Outcome: outcome}
	both.add(a.Outcome)
	return both.Outcome, nil
}
