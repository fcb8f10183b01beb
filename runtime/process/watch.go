//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/fsnotify/fsnotify"

	"refit/internal/statefile"
	"refit/runtime/process/internal/ps"
)

// Watch reports changes to records, and the end of supervisors. It returns an error when the state folder is
// deleted. Calling it again makes a new one.
func (d *driver) Watch(ctx context.Context, changed func(name string)) error {
	dir := d.store.recordsDir()
	if err := statefile.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	records, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watch %s: %w", dir, err)
	}
	defer records.Close()
	if err := records.Add(dir); err != nil {
		return fmt.Errorf("watch %s: %w", dir, err)
	}
	if fallback := d.store.fallback().recordsDir(); d.store.fallbackDir != "" && os.MkdirAll(fallback, 0o700) == nil {
		_ = records.Add(fallback) // A rescan finds what this misses.
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	supervisors := &deathWatch{store: d.store, watched: map[ps.Identity]string{}, died: make(chan ps.Identity)}
	supervisors.addAll(ctx)
	changed("")

	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case supervisor := <-supervisors.died:
			changed(supervisors.forget(supervisor))
		case event := <-records.Events:
			if id, ok := recordID(event.Name); ok {
				supervisors.add(ctx, id)
				changed(workloadOf(id))
			} else if event.Name == dir && event.Has(fsnotify.Remove|fsnotify.Rename) {
				return fmt.Errorf("%s was deleted", dir)
			}
		case err := <-records.Errors:
			if !errors.Is(err, fsnotify.ErrEventOverflow) {
				return fmt.Errorf("watch %s: %w", dir, err)
			}
			supervisors.addAll(ctx)
			changed("")
		}
	}
}

// deathWatch notices the end of supervisors, since a killed one writes no record.
type deathWatch struct {
	store store
	// watched gives each one's workload.
	watched map[ps.Identity]string
	died    chan ps.Identity
}

func (w *deathWatch) addAll(ctx context.Context) {
	ids, _ := w.store.ids("") // The List that follows reports the error.
	for _, id := range ids {
		w.add(ctx, id)
	}
}

func (w *deathWatch) add(ctx context.Context, id string) {
	rec, err := w.store.read(id)
	if err != nil || !rec.active() || w.watched[rec.Supervisor] != "" {
		return
	}
	w.watched[rec.Supervisor] = rec.Tag.Name
	go func() {
		if rec.Supervisor.AwaitExit(ctx) == nil {
			select {
			case w.died <- rec.Supervisor:
			case <-ctx.Done():
			}
		}
	}()
}

func (w *deathWatch) forget(supervisor ps.Identity) (workload string) {
	workload = w.watched[supervisor]
	delete(w.watched, supervisor)
	return workload
}
