package spec

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Rollout says how many of a fleet's hosts may be changing a workload at once. Its zero value says one.
type Rollout struct {
	amount  int
	percent bool
}

// MaxUnavailable is that number, for a workload that runs on so many hosts. It is at least 1.
func (r Rollout) MaxUnavailable(hosts int) int {
	if r.percent {
		return max(1, r.amount*hosts/100)
	}
	return max(1, r.amount)
}

// rolloutEntry has the keys of a workload. At the top level, they are the defaults.
type rolloutEntry struct {
	MaxUnavailable at[share]    `yaml:"max_unavailable"`
	Order          at[string]   `yaml:"order" enum:"stop-first,start-first"`
	Drain          at[duration] `yaml:"drain"`
	Monitor        at[duration] `yaml:"monitor"`
}

type siteRolloutEntry struct {
	rolloutEntry
	MaxParallel at[int] `yaml:"max_parallel"`
}

func (e rolloutEntry) warnOfNoFleet(r *report) {
	if e.MaxUnavailable.Valid {
		r.warnWithoutFleet(e.MaxUnavailable.Pos, "max_unavailable in rollout has no effect without a fleet on etcd or --ssh, so hosts that deploy "+
			"by themselves or follow git may all change at once; use `refit deploy --ssh` or `refit fleet push`, or remove it")
	}
}

// orDefault is the workload's own value if that was written, and else the site's.
func orDefault[T any](own, site at[T]) at[T] {
	if own.Valid {
		return own
	}
	return site
}

// applyRollout leaves order and drain to checkStartFirst.
func (w *draft) applyRollout(own rolloutEntry) {
	site := w.loader.rollout
	w.rollout = own
	own.warnOfNoFleet(&w.report)
	w.Rules.Rollout = Rollout(cmp.Or(own.MaxUnavailable.Value, site.MaxUnavailable.Value))
	if monitor := orDefault(own.Monitor, site.Monitor); monitor.Valid {
		w.Rules.Monitor = new(time.Duration(monitor.Value))
	}
}

// share is a number of hosts, or a percentage of them.
type share Rollout

func (v *share) UnmarshalText(text []byte) error {
	digits, percent := strings.CutSuffix(string(text), "%")
	amount, err := strconv.Atoi(strings.TrimSpace(digits))
	if err != nil || amount < 1 || percent && amount > 100 {
		return errors.New("write a number of hosts from 1, or a percentage from 1% to 100%")
	}
	*v = share{amount, percent}
	return nil
}

// rollout has the defaults for workloads, and governs bridges.
func (dir *directory) rollout(scope Scope) siteRolloutEntry {
	values := dir.settings["rollout"]
	if len(values) > 1 {
		dir.fail(values[1].pos(), "rollout is defined twice, first at %s; remove one", values[0].pos())
	}
	var entry siteRolloutEntry
	d := dir.newDecoder(scope)
	d.decode(&entry, "rollout", values...)
	dir.problems = append(dir.problems, d.problems...)
	if entry.warnOfNoFleet(&dir.report); entry.MaxParallel.Valid && entry.MaxParallel.Value < 1 {
		dir.fail(entry.MaxParallel.Pos, "max_parallel cannot be %d; write a number of workloads from 1, or remove it for no limit", entry.MaxParallel.Value)
	}
	return entry
}
