package agent

import (
	"context"
	"time"

	"refit/agent/internal/report"
)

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
