// Package storage tells data that has gone missing from data that a workload never had.
package storage

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/runtime"
)

// MissingError refuses a start without disks or volumes that the workload has had.
type MissingError struct {
	Workload string
	// Names are theirs, and causes say of each what is wrong.
	Names  []string
	causes []string
	// Unmounted is set if a mount is among the causes.
	Unmounted bool
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s; it starts once that is back, or with what is there now after `refit resume --empty-storage %s`",
		strings.Join(e.causes, ", and "), e.Workload)
}

// Check returns a *MissingError if rev lacks storage that the workload has run with. Otherwise it returns the new Record.Mounts.
func Check(ctx context.Context, driver runtime.Driver, st *store.Store, w *plan.Workload, rev runtime.Revision) (mounts map[string]string, err error) {
	lister, lists := driver.(runtime.StorageLister)
	if !lists {
		return nil, nil
	}
	all, err := lister.Storage(ctx, rev)
	if err != nil {
		return nil, fmt.Errorf("looking for its storage: %w", err)
	}
	var had []string
	if slices.ContainsFunc(all, func(s runtime.Storage) bool { return s.Missing }) {
		if had, err = used(ctx, lister, st, w, rev); err != nil {
			return nil, fmt.Errorf("looking for its storage: %w", err)
		}
	}
	missing := &MissingError{Workload: w.Name}
	for _, s := range all {
		mount, err := mountOf(ctx, s.Path)
		if err != nil {
			return nil, fmt.Errorf("looking for its %s: %w", s.Name, err)
		}
		var cause string
		switch earlier := w.Record.Mounts[s.Name]; {
		case slices.Contains(w.Record.EmptyStorage, s.Name):
		case earlier != "" && mount.lost(earlier):
			cause, missing.Unmounted = fmt.Sprintf("its %s was on %s, which is not mounted", s.Name, earlier), true
		case s.Missing && slices.Contains(had, s.Name) && !lostAtBoot(s.Path, w.Record.Proof.StartedAt):
			cause = fmt.Sprintf("its %s is missing", s.Name)
		}
		if cause != "" {
			missing.Names, missing.causes = append(missing.Names, s.Name), append(missing.causes, cause)
		} else if mount.point != "/" && mount.point != "" {
			if mounts == nil {
				mounts = map[string]string{}
			}
			mounts[s.Name] = mount.point
		}
	}
	if len(missing.Names) > 0 {
		return nil, missing
	}
	return mounts, nil
}

// lostAtBoot reports whether the path lies in /tmp, which many hosts empty, and the host has booted since the last good start.
func lostAtBoot(path string, lastGoodStart time.Time) bool {
	proc, err := procfs.NewDefaultFS()
	if err != nil || !strings.HasPrefix(path, "/tmp/") || lastGoodStart.IsZero() {
		return false
	}
	stat, err := proc.Stat()
	return err == nil && lastGoodStart.Unix() < int64(stat.BootTime)
}

// used names the storage of the last good revision, and of the instances that have run.
func used(ctx context.Context, lister runtime.StorageLister, st *store.Store, w *plan.Workload, goal runtime.Revision) (names []string, err error) {
	refs := slices.Clone(w.Record.Good[:min(1, len(w.Record.Good))])
	if goal.Job && w.Record.Proof.Instance == "" { // it counts as done, and never ran
		refs = nil
	}
	for _, inst := range w.Instances {
		if !inst.Scratch && inst.State != runtime.Created {
			refs = append(refs, plan.RefOf(inst))
		}
	}
	for _, ref := range refs {
		rev := goal
		if rev.Facts = ref.Facts; ref.Hash != goal.Hash { // under one hash, another image may declare other volumes
			content, err := st.Revision(w.Name, ref)
			if err != nil || content == nil || content.Kind != goal.Definition.Kind() {
				continue // a damaged revision must not keep its successor from starting
			}
			rev = st.ForDriver(content, ref.Facts)
		}
		all, err := lister.Storage(ctx, rev)
		if err != nil {
			return nil, err
		}
		for _, s := range all {
			names = append(names, s.Name)
		}
	}
	return names, nil
}

// mount says where a path lies, with its symlinks resolved.
type mount struct{ path, point string }

// lost reports whether the path lies under that mount point, and nothing is mounted there now.
func (m mount) lost(point string) bool {
	return strings.HasPrefix(m.path+"/", point+"/") && len(m.point) < len(point)
}

// mountOf gives up with the context, as a network file system may never answer.
func mountOf(ctx context.Context, path string) (mount, error) {
	if path == "" {
		return mount{}, nil
	}
	found := make(chan mount, 1)
	go func() { found <- findMount(path) }()
	select {
	case m := <-found:
		return m, nil
	case <-ctx.Done():
		return mount{}, ctx.Err()
	}
}

// findMount goes up from the nearest folder that exists until the device changes. The mount table would
// not do: under systemd's sandboxing, the agent's differs from a shell's.
func findMount(path string) mount {
	dir, rest := filepath.Clean(path), ""
	for ; dir != filepath.Dir(dir); dir, rest = filepath.Dir(dir), filepath.Join(filepath.Base(dir), rest) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
			break
		}
	}
	m := mount{path: filepath.Join(dir, rest), point: dir}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		m.point = filepath.Dir(dir)
	}
	for m.point != filepath.Dir(m.point) && device(filepath.Dir(m.point)) == device(m.point) {
		m.point = filepath.Dir(m.point)
	}
	return m
}

func device(path string) uint64 {
	var stat syscall.Stat_t
	_ = syscall.Stat(path, &stat) // what cannot be read has device 0
	return uint64(stat.Dev)       //nolint:unconvert // Its type differs between systems.
}
