package fleet

import (
	"fmt"
	"slices"

	"refit/spec"
)

// judge fills in what is wrong, what is worth a note, and what is still to come.
func (s schedule) judge(status *Status) {
	if s.judgeHalts(status); s.outdated() {
		s.judgeLoss(status)
		return
	}
	s.judgeSlots(status)
	halted, freeSlots, judged := s.haltsInForce(), s.freeSlotsOnce(), map[applicant]bool{}
	// Agents that wait for the first push have no way yet to show themselves.
	status.expecting = s.head.value.Number == 1 && len(s.alive) < max(1, len(s.manifest.Hosts))
	for _, host := range status.Hosts {
		if !s.judgeHost(status, host) {
			continue
		}
		for _, row := range host.Workloads {
			finding, key := Finding{Workload: row.Name, Host: host.Name, Text: row.Reason}, pair{row.rollout(), host.Name}
			switch row.Progress {
			case Working:
				status.Pending = append(status.Pending, finding)
			case Queued:
				// Whatever else is in its way is pending or a problem itself.
				switch a := (applicant{name: key.first, pushed: row.Pushed()}); {
				case halted[key.first].first != "" || s.awaitsSilentHost(key.first):
				case freeSlots(key.first, host.Name, row.Pushed()) != nil:
					status.Pending = append(status.Pending, finding)
				case !judged[a]:
					judged[a] = true
					s.judgeHealth(status, row)
				}
			case Waiting, Held:
				status.Notes, status.expecting = append(status.Notes, finding), status.expecting || row.Progress == Waiting
			case Failed:
				if halt := s.halts[key]; halt.value.Resumed {
					status.Pending = append(status.Pending, finding)
				} else if !s.halted(key) {
					finding.Output = halt.value.Output
					status.Problems = append(status.Problems, finding)
				}
			case Done:
				if row.Manual && row.State == "failed" {
					status.Notes = append(status.Notes, finding)
				}
			}
		}
	}
	s.judgeReplicas(status, halted)
}

// judgeLoss stands for all else while hosts are ahead of etcd, as nothing is under way until the next push.
func (s schedule) judgeLoss(status *Status) {
	for _, host := range status.Hosts {
		if s.ahead(host.Name) {
			status.Problems = append(status.Problems, Finding{Host: host.Name, Text: lossText(host.Revision, s.head.value)})
		}
		if host.Contact != Connected {
			s.judgeHost(status, host)
		}
	}
}

// lossText explains why a host that has taken a revision does not follow the head.
func lossText(taken int, head Revision) string {
	loss := "etcd has lost every revision"
	if head.Number != 0 {
		loss = fmt.Sprintf("etcd has gone back to revision %d", head.Number)
	}
	return fmt.Sprintf("%s, so the host stays on revision %d until the next `refit fleet push`", loss, taken)
}

// rollout names the slots and halts that govern the row.
func (r Row) rollout() string {
	if r.Kind == spec.KindBridge {
		return Bridges
	}
	return r.Name
}

func (v *view) awaitsSilentHost(name string) bool {
	for key, halt := range v.halts {
		if key.first == name && halt.value.First && !v.alive[key.second].exists() {
			return true
		}
	}
	return false
}

func (s schedule) judgeHalts(status *Status) {
	for _, key := range sortedPairs(s.halts) {
		if halt := s.halts[key].value; halt.First && !s.alive[key.second].exists() {
			status.Problems = append(status.Problems, Finding{Workload: key.first, Host: key.second,
				Text: "the rollout is halted, as the host went silent before it tried again; `refit fleet resume` goes on without it"})
		} else if s.halted(key) {
			status.Problems = append(status.Problems, Finding{key.first, key.second, fmt.Sprintf(
				"the rollout is halted, as %.8s failed: %s", halt.Hash, halt.Reason), halt.Output})
		}
	}
}

func (s schedule) judgeSlots(status *Status) {
	for _, key := range sortedPairs(s.slots) {
		name, host := key.first, s.slots[key].value.Host
		if !s.stuck(name, host) {
			status.Pending = append(status.Pending, Finding{Workload: name, Host: host, Text: "it has a rollout slot"})
			continue
		}
		text := "it keeps its slot until it is ready, or until `refit fleet resume`"
		if !s.alive[host].exists() {
			text = fmt.Sprintf("the rollout is halted, as the host went silent while it had a slot; see to it, and then "+
				"`refit fleet resume`, or `refit fleet fence %s` if it is off", host)
		}
		status.Problems = append(status.Problems, Finding{Workload: name, Host: host, Text: text})
	}
}

// stuck reports whether the holder of a slot is not about to free it.
func (v *view) stuck(name, host string) bool {
	return !v.alive[host].exists() || v.current(host) && slices.ContainsFunc(v.reports[host].value.Rows, func(row Row) bool {
		return row.rollout() == name && (row.Progress == Failed || row.Progress == Held) && !v.halts[pair{name, host}].value.Resumed
	})
}

// judgeHost reports whether its rows tell of the head.
func (s schedule) judgeHost(status *Status, host HostStatus) bool {
	var text string
	list := &status.Notes
	switch problem := s.reports[host.Name].value.Error; {
	case host.Contact == "never":
		text = "it has not joined; run `refit agent --etcd` on it"
	case host.Contact != Connected:
		text = "it is " + host.Contact + ", and catches up when it returns"
	case !s.manifest.serves(host.Name):
		text = "it is not among the directory's hosts, so it stays as it is; add it, or stop its agent and `refit fleet fence` it"
	case !s.current(host.Name):
		list, text = &status.Pending, "it has yet to take the revision"
	case problem != "":
		list, text = &status.Problems, problem
	default:
		return true
	}
	*list = append(*list, Finding{Host: host.Name, Text: text})
	return false
}
