// Package crowd runs many members of a fleet in one process, on a real etcd and under the real `fleet push`.
// Each is a fleet.Member with its own connection and state folder. Only the agent's loop is played, so no workload runs.
package crowd

import (
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// Bad is a config that fails on every host.
const Bad = "bad"

// Options describe the hosts' one workload, web.
type Options struct {
	Hosts          int
	MaxUnavailable string
	// Replacement is how long it is down for a change. StableAfter is when it then counts as stable.
	Replacement, StableAfter time.Duration
}

// Crowd is an operator's directory, and the hosts that follow it.
type Crowd struct {
	*rig.Site
	Options
	t    testing.TB
	etcd string

	mu             sync.Mutex
	down, mostDown int
}

// web is awaited by a workload on a host that never joins, so that every host tells of it as a service.
const directory = `rollout: {max_unavailable: %s}
processes:
  web: {command: [web], files: {config: {source: config}}, placement: {groups: [webs]}}
  api: {command: [api], depends_on: [web], placement: {hosts: [absent]}}
hosts:
  absent: {}
`

// New returns once every host is in sync.
func New(t testing.TB, options Options) *Crowd {
	lab.Docker(t)
	c := &Crowd{Options: options, t: t, etcd: startEtcd(t), Site: rig.New(t)}
	c.Env = append(c.Env, "REFIT_ETCD="+c.etcd)
	spec := fmt.Sprintf(directory, options.MaxUnavailable)
	for i := range options.Hosts {
		spec += fmt.Sprintf("  h%d: {groups: [webs]}\n", i)
	}
	c.Spec(spec)
	c.Write("config", "first")
	c.OK("fleet", "push", "--no-wait")

	// Real hosts do not share a disk, so these keep their state in memory.
	states, err := os.MkdirTemp("/run", "crowd")
	must(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() { running.Wait(); must(t, os.RemoveAll(states)) })
	joining := make(chan struct{}, 20)
	for i := range options.Hosts {
		joining <- struct{}{}
		running.Go(func() {
			(&host{crowd: c}).run(t.Context(), states, fmt.Sprint("h", i), sync.OnceFunc(func() { <-joining }))
		})
	}
	for range cap(joining) {
		joining <- struct{}{}
	}
	c.Push(0)
	return c
}

// Push follows the rollout, which must reach every host if code is 0, and otherwise halt.
func (c *Crowd) Push(code int) {
	c.t.Helper()
	wanted := fmt.Sprintf("%d of %d hosts in sync", c.Hosts, c.Hosts+1)
	if code != 0 {
		wanted = "the rollout is halted"
	}
	c.Exits(code, []string{"fleet", "push"}, wanted)
}

// MostDown is how many hosts have had web down at once.
func (c *Crowd) MostDown() int { return c.noteDown(0) }

func (c *Crowd) noteDown(more int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down += more
	c.mostDown = max(c.mostDown, c.down)
	return c.mostDown
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
