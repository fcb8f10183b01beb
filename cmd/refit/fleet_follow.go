package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"refit/internal/fleet"
)

// following says how long a command follows the rollout that it causes.
type following struct {
	noWait  bool
	timeout time.Duration
}

func (o *following) add(command *cobra.Command) {
	command.Flags().BoolVar(&o.noWait, "no-wait", false, "do not follow the rollout")
	command.Flags().DurationVar(&o.timeout, "timeout", time.Hour, "how long to follow the rollout, which goes on all the same")
	command.PreRunE = func(*cobra.Command, []string) error {
		if o.timeout <= 0 {
			return usageError{errors.New("--timeout must be positive, such as 10m; --no-wait does not follow the rollout")}
		}
		return nil
	}
}

func (a *fleetApp) follow(command *cobra.Command, f *fleet.Fleet, opts following) error {
	if opts.noWait {
		if !a.json() {
			return nil
		}
		status, err := f.Status(command.Context())
		if err == nil {
			a.out.json(status)
		}
		return err
	}
	ctx, cancel := context.WithTimeout(command.Context(), opts.timeout)
	defer cancel()
	story := rolloutStory{log: a.log, said: map[[2]string]string{}}
	status, err := f.Watch(ctx, story.tell)
	switch {
	case command.Context().Err() != nil:
		a.log.line(plain, "interrupted; the rollout goes on, and `refit fleet status` shows it")
		return exitInterrupted
	case err != nil && (ctx.Err() == nil || status.Site == ""):
		return fmt.Errorf("%w; the rollout goes on, and `refit fleet status` shows it", err)
	}
	a.show(status, func() {
		if len(status.Pending) > 0 {
			a.out.line(red, "gave up after %s of waiting for:", opts.timeout)
			a.printList(red, status.Pending)
		}
		a.printList(yellow, status.Notes)
		a.printList(red, status.Problems)
		a.printReach(status)
	})
	return failureIf(len(status.Problems)+len(status.Pending) > 0)
}

// rolloutStory prints a line whenever a workload on a host takes a step.
type rolloutStory struct {
	log      *printer
	revision int
	// said has the last line about each host and workload that has been seen at work.
	said  map[[2]string]string
	waits []fleet.Finding
}

func (s *rolloutStory) tell(status fleet.Status) {
	if number := status.Revision.Number; s.revision != 0 && s.revision != number {
		s.log.line(yellow, "%s has pushed revision %d meanwhile; following that", status.Revision.By, number)
	}
	s.revision = status.Revision.Number
	present := map[[2]string]bool{}
	for _, host := range status.Hosts {
		for _, w := range host.Workloads {
			key := [2]string{host.Name, w.Name}
			present[key] = true
			text, colour := w.Reason, plain
			switch {
			case host.Revision != s.revision || host.Contact != fleet.Connected:
				continue
			case w.Progress == fleet.Done && w.Manual:
				text, colour = "prepared on "+short(w.Running), green
			case w.Progress == fleet.Done:
				text, colour = w.State+" on "+short(w.Running), green
			case w.Progress == fleet.Failed:
				text, colour = w.Reason+"; now "+w.State, red
			case w.Progress == fleet.Waiting:
				colour = dim
			case w.Progress != fleet.Working:
				continue
			}
			// What was done or broken all along is for the summary.
			if ended := colour == green || colour == red; text != "" && text != s.said[key] && (s.said[key] != "" || !ended) {
				s.said[key] = text
				s.log.line(colour, "  %s: %s: %s", host.Name, w.Name, text)
			}
		}
	}
	for _, wait := range status.Waits {
		if !slices.ContainsFunc(s.waits, func(said fleet.Finding) bool { return said.Workload == wait.Workload }) {
			s.waits = append(s.waits, wait)
			s.log.line(dim, "  %s: %s", wait.Workload, wait.Text)
		}
	}
	for key := range s.said {
		if !present[key] {
			delete(s.said, key)
			s.log.line(plain, "  %s: %s: removed", key[0], key[1])
		}
	}
}

func (a *fleetApp) printList(colour style, findings []fleet.Finding) {
	// The same is often true of many hosts.
	type subject struct{ workload, text string }
	hosts := map[subject][]string{}
	for _, f := range findings {
		hosts[subject{f.Workload, f.Text}] = append(hosts[subject{f.Workload, f.Text}], f.Host)
	}
	for _, f := range findings {
		if all := hosts[subject{f.Workload, f.Text}]; all[0] == f.Host {
			about := slices.DeleteFunc([]string{fleet.Title(f.Workload), someOf(all)}, func(s string) bool { return s == "" })
			a.out.line(colour, "%s: %s", strings.Join(about, " on "), f.Text)
			a.out.quote(f.Output)
		}
	}
}

func (a *fleetApp) printReach(status fleet.Status) {
	done := 0
	for _, host := range status.Hosts {
		if host.InSync {
			done++
		}
	}
	colour := yellow
	if len(status.Problems) > 0 {
		colour = red
	} else if done == len(status.Hosts) {
		colour = green
	}
	a.out.line(colour, "revision %d: %d of %s in sync", status.Revision.Number, done, count(len(status.Hosts), "host"))
}
