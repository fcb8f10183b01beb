package crowd

import (
	"cmp"
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"time"

	"refit/internal/fleet"
	"refit/internal/lab"
	"refit/spec"
)

// host answers its member's assignments as an agent's loop does.
type host struct {
	crowd  *Crowd
	member *fleet.Member

	mu         sync.Mutex
	assignment fleet.Assignment
	// These are configs. starting is set while web is down.
	desired, running, starting, failed string
	health                             fleet.Health
	released                           int64
}

// run calls joined at the first assignment, or when it gives up.
func (h *host) run(ctx context.Context, states, name string, joined func()) {
	defer joined()
	t, options := h.crowd.t, fleet.Options{Endpoints: []string{h.crowd.etcd}, Site: h.crowd.Name}
	limited, cancel := context.WithTimeout(ctx, lab.Patience)
	defer cancel()
	var err error
	if h.member, err = fleet.Join(limited, options, filepath.Join(states, name), name, func(why error) { t.Log(why) }); err != nil {
		t.Error(err)
		return
	}
	err = h.member.Run(ctx, fleet.Assignment{}, fleet.Hooks{
		Mended:  func() {},
		Leased:  func() ([]netip.Addr, error) { return nil, nil },
		Present: func(context.Context) []string { return nil },
		Changed: func(next fleet.Assignment) {
			config, err := os.ReadFile(filepath.Join(h.member.Dir(), "config"))
			if err != nil {
				t.Error(err)
			} else if next.Trouble != "" {
				t.Log(next.Trouble)
			}
			h.turn(func() { h.assignment, h.desired, h.running = next, string(config), cmp.Or(h.running, string(config)) })
			joined()
		},
	})
	if err != nil {
		t.Error(err)
	}
}

// turn makes a change, begins a replacement if one is due and allowed, and reports.
func (h *host) turn(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	d := h.assignment.Directives["web"]
	row := fleet.Row{Name: "web", Kind: spec.KindProcess, State: "ready", Progress: fleet.Done, Desired: h.desired, Running: h.running}
	web := fleet.WorkloadStatus{Desired: true, Pushed: row.Pushed()}
	switch {
	case h.starting != "":
	case h.desired == h.running:
		web.Started, web.Ready, web.Health = true, true, h.health
	case h.desired == h.failed:
		row.Progress, web.Failure = fleet.Failed, &fleet.Failure{Hash: h.failed, Reason: "it exited", Config: h.failed}
	case d.Halted != "" || h.assignment.Trouble != "":
		row.Progress = fleet.Queued
	case d.Slot == 0 || d.Slot == h.released:
		row.Progress, web.NeedsSlot = fleet.Queued, true
	default:
		h.starting = h.desired
		h.crowd.noteDown(1)
		h.after(h.crowd.Replacement, h.endReplacement)
	}
	if h.starting != "" {
		row.Progress, row.Reason = fleet.Working, "replace"
	} else {
		h.released = d.Slot
	}
	web.Release = h.released
	h.member.SetStatus(&fleet.NodeStatus{
		Checkout: h.assignment.Checkout, Workloads: map[string]fleet.WorkloadStatus{"web": web},
		Report: fleet.Report{Revision: h.assignment.Revision, Rows: []fleet.Row{row}},
	})
}

func (h *host) after(delay time.Duration, change func()) {
	time.AfterFunc(delay, func() { h.turn(change) })
}

func (h *host) endReplacement() {
	h.crowd.noteDown(-1)
	config := h.starting
	if h.starting = ""; config == Bad {
		h.failed = config
		return
	}
	h.running, h.health = config, fleet.Health{State: fleet.New, Revision: h.assignment.Revision}
	h.after(h.crowd.StableAfter, func() {
		if h.running == config {
			h.health.State = fleet.Stable
		}
	})
}
