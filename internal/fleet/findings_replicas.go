package fleet

import (
	"fmt"
	"slices"
)

func (s schedule) judgeReplicas(status *Status, halted map[string]pair) {
	for _, key := range sortedPairs(s.placements) {
		p := s.placements[key].value
		row, listed := s.row(key.second, key.first)
		if p.Failure != nil && s.manifest.unchangedSince(key.first, p.Revision) {
			status.Notes = append(status.Notes, Finding{key.first, key.second, "its build failed: " + p.Failure.Reason, p.Failure.Output})
		}
		switch finding := (Finding{Workload: key.first, Host: key.second}); {
		case p.Stage == Ended && len(s.alive) > 0:
			finding.Text = "its successor is being placed"
			status.Pending = append(status.Pending, finding)
		case p.Stage == Building && !s.alive[key.second].exists():
			finding.Text = "the host went silent while it built a replica; if it is off, `refit fleet fence " + key.second + "`"
			status.Problems = append(status.Problems, finding)
		case p.Stage == Building && halted[key.first].first != "":
			finding.Text = "this replica is not built while the rollout is halted"
			status.Problems = append(status.Problems, finding)
		}
		// Otherwise its row tells. Hosts that ran it before it had replicas queue for a moment behind each other's builds.
		queued := p.Stage == Building && row.Progress == Queued && len(s.holders(key.first)) == 0 && halted[key.first].first == ""
		unseen := !listed || row.Progress == Done || queued || p.Stage == Leaving && p.Failure != nil && row.State != "unknown"
		if (p.Stage == Building || p.Stage == Leaving) && s.alive[key.second].exists() && s.manifest.serves(key.second) && unseen {
			status.Pending = append(status.Pending, Finding{Workload: key.first, Host: key.second, Text: string(p.Stage)})
		}
	}
	for _, name := range s.manifest.replicated() {
		wanted, placed := s.manifest.Workloads[name].Replicas, s.hostsAt(name, Building, Built, Leaving)
		draining := slices.IndexFunc(placed, func(host string) bool { return s.drained(host) })
		finding := Finding{Workload: name}
		switch host, whyNone := s.choose(name); {
		case len(s.alive) > 0 && (s.nextFor(name) != nil || s.scheduled.value < s.manifest.Workloads[name].Since):
			finding.Text = "being placed"
			status.Pending = append(status.Pending, finding)
		case len(s.alive) == 0:
			finding.Text = "no host is there to take its replicas"
			status.Notes = append(status.Notes, finding)
		case len(placed) < wanted:
			finding.Text = fmt.Sprintf("%d of %d replicas are placed: %s", len(placed), wanted, whyNone)
			status.Problems = append(status.Problems, finding)
		case draining >= 0 && halted[name].first != "":
			finding.Host, finding.Text = placed[draining], "it stays on the drained host while its rollout is halted"
			status.Problems = append(status.Problems, finding)
		case draining >= 0 && host == "":
			finding.Host, finding.Text = placed[draining], "it stays on the drained host, as "+whyNone
			status.Problems = append(status.Problems, finding)
		}
	}
}
