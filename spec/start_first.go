package spec

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// defaultDrain is how long an old instance runs on once its successor has taken over.
const defaultDrain = 5 * time.Second

const (
	startFirst = "start-first"
	// stopFirstAdvice holds also where the order comes from a preset.
	stopFirstAdvice = "write `order: stop-first`"
)

// checkStartFirst decides which workloads are replaced beside their old instance. A workload's own order is refused
// where that cannot work, and the site's then does not apply. It needs the names of shared namespaces.
func (l *loader) checkStartFirst(drafts []*draft) {
	sharers := map[string]*draft{}
	for _, w := range drafts {
		if c, ok := w.Definition.(*Container); ok {
			for _, mode := range []string{c.NetworkMode, c.PID, c.IPC} {
				if owner, shared := strings.CutPrefix(mode, "container:"); shared {
					sharers[owner] = w
				}
			}
		}
	}
	mayDrain := len(drafts) == 0 || len(drafts) < l.workloads.names.Len() // as another host's may
	for _, w := range drafts {
		if w.Definition != nil {
			w.applyOrder(sharers[w.containerName()])
		}
		mayDrain = mayDrain || w.Definition == nil || w.orderWritten().Value == startFirst
	}
	if !mayDrain {
		drafts[0].warnOfDrain(l.rollout.Drain)
	}
}

func (w *draft) orderWritten() at[string] { return orDefault(w.rollout.Order, w.loader.rollout.Order) }

// applyOrder takes a workload that shares one of w's namespaces, or nil.
func (w *draft) applyOrder(sharer *draft) {
	own, obstacle, data := w.rollout.Order, w.obstacleToOverlap(sharer), w.writableData()
	switch {
	case w.orderWritten().Value != startFirst, !own.Valid && (w.Rules.Job != "" || obstacle != "" || data != ""):
		w.warnOfDrain(w.rollout.Drain)
		return
	case w.Rules.Job != "":
		w.warn(own.Pos, "%s is a job, which never runs twice at once, so start-first has no effect; remove it, or %s", w, stopFirstAdvice)
		return
	case obstacle != "":
		w.fail(own.Pos, "%s cannot start beside its old instance, as %s", w, obstacle)
		return
	case data != "":
		w.warn(own.Pos, "the old and the new instance of %s will both write to %s, which corrupts a database; "+
			"unless the program allows for that, mount it read-only or %s", w, data, stopFirstAdvice)
	}
	w.Rules.StartFirst, w.Rules.Drain = true, defaultDrain
	if drain := orDefault(w.rollout.Drain, w.loader.rollout.Drain); drain.Valid {
		w.Rules.Drain = time.Duration(drain.Value)
	}
}

func (r *report) warnOfDrain(drain at[duration]) {
	if drain.Valid {
		r.warn(drain.Pos, "drain has no effect where the old instance stops first; add `order: start-first`, or remove it")
	}
}

// obstacleToOverlap says why two instances cannot run at once and what to do, or is empty.
func (w *draft) obstacleToOverlap(sharer *draft) string {
	const or = ", or " + stopFirstAdvice
	c, isContainer := w.Definition.(*Container)
	switch {
	case w.Kind == KindProcess && w.Rules.Ready.Port != 0:
		return "both would listen on the port of `ready`; " + stopFirstAdvice + ", and use `reload` for its files"
	case w.Kind == KindProcess:
		return ""
	case w.Kind == KindSystem:
		return "the host has only one of each file and unit; " + stopFirstAdvice
	case !isContainer:
		return "both would have the same disks and addresses; " + stopFirstAdvice
	case c.NetworkMode == "host" || strings.Contains(c.NetworkMode, ":"):
		return "both would listen in the network that it shares; remove network_mode" + or
	case len(c.Interfaces) > 0:
		return "both would have the same address on " + c.Interfaces[0].Bridge + "; move `interfaces` to a proxy in front of it" + or
	case c.MACAddress != "":
		return "both would have the same MAC; remove mac_address" + or
	case sharer != nil:
		return sharer.String() + " shares a namespace with it, and cannot be in both; give that its own" + or
	case w.Rules.Ready.Host != "":
		return "the old one would answer at the `host` of `ready`; remove that key" + or
	}
	for _, p := range c.Ports {
		// The engine picks a free port from a range.
		if p.Published != "" && !strings.Contains(p.Published, "-") && c.NetworkMode != "none" {
			return "both would publish the host's port " + p.Published + "; move `ports` to a proxy in front of it" + or
		}
	}
	for _, a := range c.Networks {
		if address := cmp.Or(a.IPv4Address, a.IPv6Address); address != "" {
			return "both would have the address " + address + "; remove it" + or
		}
	}
	return ""
}

// writableData is the target of a container's first mount that keeps what is written to it, or empty.
func (w *draft) writableData() string {
	c, ok := w.Definition.(*Container)
	if !ok {
		return ""
	}
	for _, m := range c.Mounts {
		holdsNoData := slices.ContainsFunc([]string{"/dev", "/proc", "/sys", "/run", "/var/run"}, func(folder string) bool { return isWithin(m.Source, folder) })
		if m.Type != "tmpfs" && !m.ReadOnly && !holdsNoData {
			return m.Target
		}
	}
	return ""
}
