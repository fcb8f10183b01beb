//go:build linux

package system

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fsnotify/fsnotify"

	"refit/internal/statefile"
)

// unitsDir has an entry for each unit from its start to its end. Watching it needs no D-Bus, which a host may lack.
const unitsDir = "/run/systemd/units"

// Watch reports changes of records, of units' runs, and of the files on the host.
func (d *driver) Watch(ctx context.Context, changed func(name string)) error {
	if err := d.store.locked(ctx, func() error { return statefile.MkdirAll(d.store.dir(), 0o700) }); err != nil {
		return err
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	if err := watcher.Add(d.store.dir()); err != nil {
		return err
	}
	owners, err := d.watchOwned(watcher)
	if err != nil {
		return err
	}
	for changed(""); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-watcher.Errors:
			return err
		case event := <-watcher.Events:
			name, isRecord := strings.CutSuffix(path.Base(event.Name), recordSuffix)
			switch {
			case event.Name == d.store.dir() && event.Has(fsnotify.Remove|fsnotify.Rename):
				return fmt.Errorf("%s was removed", event.Name)
			case isRecord && path.Dir(event.Name) == d.store.dir():
				if owners, err = d.watchOwned(watcher); err != nil {
					return err
				}
				changed(name)
			default:
				for _, name := range owners[event.Name] {
					changed(name)
				}
			}
		}
	}
}

// watchOwned watches the folders that the records call for now, and returns the workloads that each path is news of.
func (d *driver) watchOwned(watcher *fsnotify.Watcher) (map[string][]string, error) {
	records, err := d.store.records()
	owners, dirs := map[string][]string{}, map[string]bool{d.store.dir(): true}
	own := func(target, name string) {
		dir := path.Dir(target)
		if owners[target], dirs[dir] = append(owners[target], name), true; !slices.Contains(owners[dir], name) {
			owners[dir] = append(owners[dir], name)
		}
	}
	for _, rec := range records {
		for target := range rec.Originals {
			own(target, rec.Name)
		}
		for name, found := range rec.Units {
			for _, name := range append(found.Triggers, name) {
				own(unitsDir+"/invocation:"+name, rec.Name)
			}
		}
	}
	for _, dir := range watcher.WatchList() {
		if !dirs[dir] {
			_ = watcher.Remove(dir) // it may be gone
		}
	}
	for dir := range dirs {
		err = errors.Join(err, statefile.IgnoreMissing(watcher.Add(dir))) // a repair makes it again, and writes the record
	}
	return owners, err
}
