package agent

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"refit/agent/internal/owner"
	"refit/agent/internal/plan"
	"refit/agent/internal/reconcile"
	"refit/agent/internal/report"
	"refit/agent/internal/source"
	"refit/agent/internal/store"
	"refit/internal/checkout"
	"refit/internal/fleet"
	"refit/internal/wait"
)

// Run deploys continuously until the context ends, reading everything again at each interval.
func (s *Site) Run(ctx context.Context, rescan time.Duration) error {
	unlock, err := s.locks.Agent(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	load := s.rememberingHost(s.loader.Load)
	v, n, err := s.newView(plan.Policy{Agent: true}, load)
	if err != nil {
		return err
	}
	v.Load = load
	defer s.notifying(v)()
	s.log.Emitf(Succeeded, "watching %s for site %s", s.config.Dir, s.name)
	for _, warning := range s.warnings {
		s.log.Emitf(Held, "%s", warning)
	}
	config := reconcile.Config{View: v, Executor: s.executor(v.Policy), Log: s.log, Source: s.loader.Source, Rescan: rescan, WatchRecords: s.watchRecords}
	config.PullInterval = s.config.PullInterval
	if s.member != nil {
		config.Fleet = n
	}
	if s.config.Monitor != nil {
		config.Monitor = s.config.Monitor.monitor
	}
	var following sync.WaitGroup
	defer following.Wait()
	if s.followGit != nil {
		following.Go(func() { s.followGit(ctx) })
	}
	if err := reconcile.Run(ctx, config); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Repository is a source of the directory for the agent.
type Repository struct {
	URL, Ref, Path string
	Interval       time.Duration
}

// Follow opens the site of a repository. It needs the remote only if no usable checkout is left from before.
func Follow(ctx context.Context, config Config, repository Repository) (*Site, error) {
	if err := owner.Check(config.StateDir, checkout.Git, "--state"); err != nil {
		return nil, err
	}
	git := source.FollowGit(config.StateDir, repository.URL, repository.Ref, repository.Path)
	config.Dir, git.Host = git.Dir(), config.Host
	s, err := Open(config)
	if _, missing := os.Stat(config.Dir); err != nil || missing != nil {
		if _, err = git.Sync(ctx); err == nil {
			s, err = Open(config)
		}
	}
	if err != nil {
		return nil, err
	}
	git.Host = s.config.Host // which may be the name that the site remembers
	s.followGit = func(ctx context.Context) { s.syncGit(ctx, git, repository.Interval) }
	return s, nil
}

// FollowedDirectories lists those of repositories, fleets and --ssh that a site in the state folder runs from.
func FollowedDirectories(stateDir string) []string {
	var dirs []string
	for _, home := range slices.Concat(checkout.Homes(stateDir, checkout.Git), checkout.Homes(stateDir, checkout.Fleet), checkout.Homes(stateDir, checkout.SSH)) {
		if store.SiteOf(stateDir, home.Dir()) != "" {
			dirs = append(dirs, home.Dir())
		}
	}
	return dirs
}

// syncGit keeps the directory at the repository's latest commit. The loop notices that as it does any edit.
func (s *Site) syncGit(ctx context.Context, git *source.Git, interval time.Duration) {
	for said, going := "", true; going; going = wait.Sleep(ctx, interval) {
		switch commit, err := git.Sync(ctx); {
		case ctx.Err() != nil:
		case err != nil && err.Error() != said:
			said = err.Error()
			s.log.Emitf(Held, "%s; running on from the last checkout", said)
		case err == nil && commit != "":
			said = ""
			s.log.Emitf(Succeeded, "checked out commit %s", commit)
		case err == nil && said != "":
			said = ""
			s.log.Emitf(Succeeded, "the repository answers again")
		}
	}
}

// Etcd says how to reach a fleet.
type Etcd = fleet.Options

// Join opens the site of a fleet. It needs etcd only if no revision is left from before, and then waits for one.
func Join(ctx context.Context, config Config, etcd Etcd) (*Site, error) {
	if err := owner.Check(config.StateDir, checkout.Fleet, "--state"); err != nil {
		return nil, err
	}
	member, err := fleet.Join(ctx, etcd, config.StateDir, config.Host, func(why error) {
		if config.Monitor != nil {
			config.Monitor.monitor.AwaitFleet(why)
		}
		if config.Report != nil {
			config.Report(Event{Phase: Held, Text: "waiting for the fleet: " + why.Error()})
		}
	})
	if err != nil {
		return nil, err
	}
	s, err := openAsMember(ctx, config, member)
	if err != nil {
		return nil, err
	}
	s.leases.Fleet, s.etcd = member, etcd.Addresses()
	return s, nil
}

// Snapshot is what a running agent knows at one moment.
type Snapshot = report.Snapshot

// Activity counts what has happened to a workload since the agent started.
type Activity = report.Activity

// ErrAwaitingFleet is the answer of an agent that is sound, but has yet to get its first revision.
var ErrAwaitingFleet = report.ErrAwaitingFleet

// Monitor answers questions about a running agent from what its loop already knows. It asks no
// engine, and does next to nothing while nobody asks.
type Monitor struct{ monitor *report.Monitor }

// NewMonitor returns one for Config. The loop calls onPass, which must not block, whenever it has
// finished reading the directory and asking the engines.
func NewMonitor(onPass func(site string, took time.Duration)) *Monitor {
	return &Monitor{report.NewMonitor(onPass)}
}

// Started is closed once the agent has set the bridges and asked each engine, whatever came of that.
func (m *Monitor) Started() <-chan struct{} { return m.monitor.Started }

// Alive returns nil if the loop takes a turn before the context ends.
func (m *Monitor) Alive(ctx context.Context) error {
	_, err := m.monitor.Ask(ctx, false)
	return err
}

// Snapshot waits briefly for queries under way, so that a workload is not unknown merely because it is being observed.
func (m *Monitor) Snapshot(ctx context.Context) (Snapshot, error) { return m.monitor.Ask(ctx, true) }
