package spec

import (
	"errors"
	"strconv"
	"strings"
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

type rolloutEntry struct {
	MaxUnavailable at[share] `yaml:"max_unavailable"`
}

func (e rolloutEntry) rollout(r *report) Rollout {
	if e.MaxUnavailable.Valid {
		r.warnWithoutFleet(e.MaxUnavailable.Pos, "rollout has no effect without a fleet on etcd, so hosts that deploy by themselves "+
			"or follow git may all change at once; use `refit agent --etcd` and `refit fleet push`, or remove it")
	}
	return Rollout(e.MaxUnavailable.Value)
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

// rollout is the default for workloads, and governs bridges.
func (dir *directory) rollout(scope Scope) Rollout {
	values := dir.settings["rollout"]
	if len(values) > 1 {
		dir.fail(values[1].pos(), "rollout is defined twice, first at %s; remove one", values[0].pos())
	}
	var entry rolloutEntry
	d := dir.newDecoder(scope)
	d.decode(&entry, "rollout", values...)
	dir.problems = append(dir.problems, d.problems...)
	return entry.rollout(&dir.report)
}
