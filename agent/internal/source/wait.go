package source

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"refit/renderers"
)

// Wait is an unfinished change that holds some workloads, and not the whole directory.
type Wait struct {
	Reason string
	// Watched is the watched path that the change is under, or "" if it is in the directory.
	Watched string
	// Workloads are those that use the file of the directory. Nil stands for all, as with a variables file.
	Workloads []string
	// Timed says that it ends by itself, when the change has lasted long enough to be meant.
	Timed bool
}

// Concerns reports whether a wait in the directory may have a bearing on the workload.
func (w Wait) Concerns(workload string) bool {
	return w.Watched == "" && (w.Workloads == nil || slices.Contains(w.Workloads, workload))
}

// awaitWriters adds a wait for each file that is being written, or returns the blocker for the whole directory.
func (d *Directory) awaitWriters(r *rendering, result *loadResult) *blocker {
	seen := result.footprint
	for _, file := range append(seen.readSince(d.settled), seen.transfers...) {
		writer := d.writers.blocker(file)
		if writer == nil {
			continue
		}
		users := r.users()[file]
		if !seen.read[file] { // a copy under way matters only in a source folder
			if users = r.users()[filepath.Dir(file)]; users == nil {
				continue
			}
		}
		if busy := d.holdUsers(r, file, users, writer, result); busy != nil {
			return busy
		}
	}
	return nil
}

// holdUsers makes a file that is being written a wait of the workloads that use it. If it has
// to hold the whole directory instead, it returns the blocker for that.
func (d *Directory) holdUsers(r *rendering, file string, users []string, writer *blocker, result *loadResult) *blocker {
	if users == nil || r.err != nil {
		return writer
	}
	if first := d.settling.last == nil; !first && !d.settled.held[file] {
		due := time.Now().Add(d.copyTime)
		if !d.busySince.IsZero() {
			due = d.busySince.Add(d.copyTime)
		}
		if time.Now().Before(due) {
			return &blocker{reason: writer.reason, holds: func() bool { return writer.holds() && time.Now().Before(due) }}
		}
	}
	result.footprint.held[file] = true
	result.wait(writer, Wait{Workloads: users})
	return nil
}

// awaitPassingChanges adds a wait for each change that may be undone in a moment. Bridges
// cannot wait by themselves, so if one is altered, it returns a blocker for the whole directory.
func (d *Directory) awaitPassingChanges(r *rendering, result *loadResult) *blocker {
	if r.err != nil {
		d.settling.restart()
		return nil
	}
	young := d.settling.update(result.footprint, d.settleTime, func(c *passingChange) bool {
		if c.users == nil {
			c.users = r.users()[c.path]
		}
		return c.users == nil || slices.ContainsFunc(r.site.Workloads, func(w *renderers.Workload) bool {
			return w.Err == nil && slices.Contains(c.users, w.Name)
		})
	})
	d.inputs.update(r.site)
	for _, c := range young {
		if c.users == nil && !reflect.DeepEqual(d.bridges, r.site.Bridges) {
			return c.blocker(d.settleTime)
		}
		result.wait(c.blocker(d.settleTime), Wait{Workloads: c.users, Timed: true})
	}
	d.bridges = r.site.Bridges
	return nil
}

// inputs has, by workload, the Inputs of its last valid rendering.
type inputs map[string]map[string][]renderers.Input

func (in inputs) update(site *renderers.Site) {
	declared := map[string]bool{}
	for _, w := range site.Workloads {
		if declared[w.Name] = true; w.Err == nil {
			in[w.Name] = w.Inputs
		}
	}
	maps.DeleteFunc(in, func(name string, _ map[string][]renderers.Input) bool { return !declared[name] })
}

// users maps each file that is or was a source, template or layer, and each folder above one, to the workloads that use it.
func (in inputs) users(r *rendering) map[string][]string {
	users := map[string][]string{}
	add := func(workload string, byDestination map[string][]renderers.Input) {
		for _, list := range byDestination {
			for _, input := range list {
				path := filepath.Join(r.root, input.Name)
				for ; len(path) > len(r.root) && !slices.Contains(users[path], workload); path = filepath.Dir(path) {
					users[path] = append(users[path], workload)
				}
			}
		}
	}
	for name, byDestination := range in {
		add(name, byDestination)
	}
	for _, w := range r.site.Workloads {
		add(w.Name, w.Inputs)
	}
	return users
}
