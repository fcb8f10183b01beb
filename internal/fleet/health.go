package fleet

import (
	"fmt"
	"slices"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
)

// StableAfter is how long a new revision stays up on one host before more than half of them take it.
const StableAfter = 5 * time.Second

// Health is how a workload's desired revision fares on a host, as far as that bears on its rollout.
type Health struct {
	State HealthState `json:"state"`
	// Revision is the one that the host was on when it last had to change the workload.
	Revision int `json:"revision"`
}

// HealthState is empty where there is nothing to tell.
type HealthState string

// The states. All but Down end with the monitor period.
const (
	// New has been ready for less than StableAfter, and Stable for longer.
	New    HealthState = "new"
	Stable HealthState = "stable"
	// Crashed has done so since it became ready, and may yet fail.
	Crashed HealthState = "crashed"
	// Down is crash-looping, unready or failed.
	Down HealthState = "down"
)

// hostsIn lists those whose workload is in that state because of its latest rollout.
func (s schedule) hostsIn(name string, state HealthState) (hosts []string) {
	for key, h := range s.health {
		if key.first == name && h.value.State == state && s.manifest.unchangedSince(name, h.value.Revision) {
			hosts = append(hosts, key.second)
		}
	}
	slices.Sort(hosts)
	return hosts
}

// hostsDown lists those that count as a taken slot without having one. Only a push has an end that all hosts
// know, so any other change, such as a renewed certificate, does not wait for a host that may be down since long before.
func (s schedule) hostsDown(name string, pushed bool) []string {
	hosts, holders := s.hostsIn(name, Crashed), s.holders(name)
	if pushed {
		hosts = append(hosts, s.hostsIn(name, Down)...)
	}
	return slices.DeleteFunc(hosts, func(host string) bool { return slices.Contains(holders, host) })
}

// hostsAtRisk lists those that have a revision which no host has yet shown to be stable.
func (s schedule) hostsAtRisk(name string) []string {
	if s.hostsIn(name, Stable) != nil {
		return nil
	}
	return s.hostsIn(name, New)
}

// syncHealth tells only of the latest rollout. A crash is also noted in the one key on which every invitation depends.
func (s *session) syncHealth(name string, workload WorkloadStatus) change {
	key, wanted := pair{name, s.host}, workload.Health
	if wanted.State == "" || !s.manifest.unchangedSince(name, wanted.Revision) {
		wanted = Health{}
	}
	switch wanted {
	case s.told.health[key].value:
		return change{}
	case Health{}:
		return change{ops: []etcd.Op{s.fleet.remove(key.in(healthFolder))}}
	}
	c := s.tell(key.in(healthFolder), wanted)
	if wanted.State == Crashed || wanted.State == Down {
		c.ops = append(c.ops, s.fleet.put(named(troubleFolder, name), s.host))
	}
	return c
}

// judgeHealth names the hosts whose health keeps a row from a slot. One that has crashed is at work, and so is pending itself.
func (s schedule) judgeHealth(status *Status, row Row) {
	name := row.rollout()
	add := func(list *[]Finding, f Finding) {
		if !slices.ContainsFunc(*list, func(other Finding) bool {
			return other.Workload == name && other.Host == f.Host && other.Text == f.Text
		}) {
			*list = append(*list, f)
		}
	}
	if s.hostsAtRisk(name) != nil && len(s.holders(name)) == 0 {
		wait := Finding{Workload: name, Text: fmt.Sprintf("the other hosts wait until the new revision has stayed up for %s", StableAfter)}
		add(&status.Pending, wait)
		add(&status.Waits, wait)
	}
	for _, host := range s.hostsDown(name, row.Pushed()) {
		if s.health[pair{name, host}].value.State == Down {
			add(&status.Problems, Finding{Workload: name, Host: host, Text: fmt.Sprintf(
				"the rollout waits, as it is down on the new revision; mend it, or `refit pause %s` there to go on without it", name)})
		}
	}
}

// Pushed reports whether the workload has yet to take a config that came with a push.
func (r Row) Pushed() bool { return r.Desired != "" && r.Desired != r.Running }
