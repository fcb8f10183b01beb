package source

import (
	"maps"
	"slices"
)

// watchedPath is a path on the host that workloads watch. What is unfinished under it holds nothing else.
type watchedPath struct {
	// settled is the last footprint in which nothing was being written.
	settled  *footprint
	settling settling
}

// readWatched adds the footprints and the waits of the watched paths.
func (d *Directory) readWatched(r *rendering, result *loadResult) {
	watched, incomplete := map[string]*watchedPath{}, r.err != nil
	for _, workload := range r.site.Workloads {
		for _, path := range workload.Watch {
			if watched[path] = d.watched[path]; watched[path] == nil {
				watched[path] = &watchedPath{settled: newFootprint()}
			}
		}
		incomplete = incomplete || workload.Err != nil
	}
	if incomplete {
		maps.Copy(watched, d.watched)
	}
	d.watched = watched

	for _, path := range slices.Sorted(maps.Keys(watched)) {
		w := watched[path]
		seen, writer := d.readTree(path, w.settled)
		result.watched = append(result.watched, seen)
		if writer != nil {
			for name := range seen.stamps {
				seen.held[name] = true
			}
			writer.reason += ", so changes under " + path + " wait; if that is a log, watch a narrower path"
			result.wait(writer, Wait{Watched: path})
			continue
		}
		w.settled = seen
		if young := w.settling.update(seen, d.settleTime, func(*passingChange) bool { return true }); young != nil {
			// One wait is enough, as all of them hold the same.
			result.wait(young[0].blocker(d.settleTime), Wait{Watched: path, Timed: true})
		}
	}
}

// readTree takes the footprint of a watched path, and says why if that is not whole.
func (d *Directory) readTree(path string, settled *footprint) (*footprint, *blocker) {
	for attempt := 1; ; attempt++ {
		seen := newFootprint()
		seen.addTree(path)
		for _, file := range append(seen.readSince(settled), seen.transfers...) {
			if writer := d.writers.blocker(file); writer != nil {
				return seen, writer
			}
		}
		if changes := seen.changes(); len(changes) == 0 {
			return seen, nil
		} else if attempt == maxAttempts {
			return seen, churn(changes[0])
		}
	}
}
