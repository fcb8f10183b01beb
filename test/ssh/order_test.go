package ssh

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"refit/internal/lab"
)

// The order is neither that of the hosts nor that of the names. The hosts share a clock.
func dependenciesOrderTheHosts(t *testing.T, hosts *lab.SSHHosts) {
	s := newSite(t, hosts, `
presets:
  noted:
    files: {"/etc/order/{{ workload.name }}": {content: "{{ workload.name }} good"}}
    apply: [sh, -ec, 'note() { echo $(date +%s%N) $(hostname) $0 $1 >>/run/order; }; note begins; grep good /etc/order/$0; note ends', "{{ workload.name }}"]
system:
  app: {extends: noted, placement: {hosts: [node1, node2]}, depends_on: [db]}
  balancer: {extends: noted, placement: {hosts: [node3]}, depends_on: [app]}
  db: {extends: noted, placement: {hosts: [node3]}}
`)
	events := func() string {
		var lines []string
		for _, node := range s.Nodes {
			lines = slices.AppendSeq(lines, strings.Lines(node.Sh("touch /run/order; cat /run/order; rm /run/order")))
		}
		slices.Sort(lines)
		for i, line := range lines {
			_, lines[i], _ = strings.Cut(strings.TrimSpace(line), " ")
		}
		return cmp.Or(strings.Join(lines, ", "), "none")
	}

	s.prints(0, "deploy")
	expect(t, "events", events(), "node3 db begins, node3 db ends, node1 app begins, node1 app ends, "+
		"node2 app begins, node2 app ends, node3 balancer begins, node3 balancer ends")

	s.Edit("refit.yaml", `}} good"`, `}} bad"`)
	s.expectResults(1, "deploy", "not touched", "not touched", "rolled back")
	expect(t, "events", events(), "node3 db begins, node3 db begins, node3 db ends")
}
