package lxd

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/internal/ownership"
	"refit/runtime/lxd/internal/api"
)

// payloadFile has what is written to the root disk before each start. Without it, the instance is staged anew.
func (d *driver) payloadFile(id string) string { return filepath.Join(d.site.StateDir, id+".json") }

// sparePayloadFile stands in for that while the state folder is full or read-only.
func (d *driver) sparePayloadFile(id string) string { return filepath.Join(d.site.RunDir, id+".files") }

func (d *driver) writePayload(id string, p payload) error {
	err := statefile.Write(d.payloadFile(id), p)
	if err == nil {
		return statefile.IgnoreMissing(os.Remove(d.sparePayloadFile(id))) // which would be read first
	} else if statefile.Write(d.sparePayloadFile(id), p) == nil {
		return nil
	}
	return err
}

func (d *driver) readPayload(id string) (payload, error) {
	if p, _ := statefile.Read[payload](d.sparePayloadFile(id)); len(p.Files) > 0 {
		return p, nil
	}
	return statefile.Read[payload](d.payloadFile(id))
}

// runFile holds an instance's run. It ends with the boot, so a power cut is never taken for a crash.
func (d *driver) runFile(id string) string { return filepath.Join(d.site.RunDir, id+".json") }

// stopFile holds the time of the latest start that another client has ended. LXD forgets a stop after 5 seconds.
func (d *driver) stopFile(id string) string { return filepath.Join(d.site.RunDir, id+".stopped") }

func (d *driver) forget(id string) (err error) {
	_ = os.Remove(d.payloadFile(id)) // a state folder that is read-only must block nothing, and sweep tries again
	for _, file := range []string{d.sparePayloadFile(id), d.runFile(id), d.stopFile(id)} {
		err = errors.Join(err, statefile.IgnoreMissing(os.Remove(file)))
	}
	return err
}

// sweep forgets the workload's instances that went without Remove, as by `lxc delete`.
func (d *driver) sweep(ctx context.Context, workload string) error {
	instances, err := d.List(ctx, workload)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(d.site.StateDir)
	err = statefile.IgnoreMissing(err)
	for _, entry := range entries {
		id := strings.TrimSuffix(entry.Name(), ".json")
		if strings.HasPrefix(id, ownership.IDPrefix(d.site.Name, workload)) && !slices.ContainsFunc(instances, func(inst runtime.Instance) bool { return inst.ID == id }) {
			err = errors.Join(err, d.forget(id))
		}
	}
	return err
}

// run records whether an instance should run. LXD does not keep that, nor why a container has stopped.
type run struct {
	// ShouldRun is set from a start until Stop.
	ShouldRun bool `json:"meant"`
	// Crashes counts the starts in a row, before this one, that ended by themselves.
	Crashes int `json:"crashes"`
}

// longRun is how long a start must last for the count of crashes to begin anew. It outlasts the longest wait
// for a restart, which counts towards it as LXD keeps no time of ending.
const longRun = 3 * time.Minute

// run reads an instance's run. A record that cannot be read counts as none, which only costs the count.
func (d *driver) run(id string) run {
	r, _ := statefile.Read[run](d.runFile(id))
	return r
}

// noteStop records that another client has stopped the container. A stop that cannot be recorded passes for a crash.
func (d *driver) noteStop(id string, c *api.Container) {
	if !d.stoppedFromOutside(id, c) {
		_ = statefile.Write(d.stopFile(id), c.LastUsedAt)
	}
}

// stoppedFromOutside reports whether another client was seen to end the container's latest start.
func (d *driver) stoppedFromOutside(id string, c *api.Container) bool {
	started, _ := statefile.Read[time.Time](d.stopFile(id))
	return !started.IsZero() && started.Equal(c.LastUsedAt)
}

// crashes counts the crashes in a row of a container that has ended by itself, the latest included.
func (r run) crashes(c *api.Container) int {
	if time.Since(c.LastUsedAt) > longRun {
		return 1
	}
	return r.Crashes + 1
}
