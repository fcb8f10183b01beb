// Package fleet drives several agents and a real etcd: on hosts of their own with Docker, and
// side by side with processes.
package fleet

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, 4)) }

const threeHosts = "hosts: {node1: {}, node2: {}, node3: {}}\n"

// service notes in a journal when it is up and down, and exits if its config says "broken" for its host.
const service = `note() { echo "$1 {{ workload.name }} {{ inventory_hostname }} $2" >>$JOURNAL; }
config=$(cat $CONFIG); case $config in *"broken on {{ inventory_hostname }}"*|broken) note failed; echo cannot start; exit 1;; esac
trap 'note down; exit' TERM; sleep 0.2; note up "$config"; echo serving; sleep 1000 & wait`

// site is a fleet whose workloads keep a journal, which is the tests' evidence.
type site struct {
	*rig.Fleet
	t       *testing.T
	journal string
	// read is how many of its lines have been looked at.
	read int
	// snapshot is an earlier state of etcd, for a restore.
	snapshot string
}

func newSite(t *testing.T, f *rig.Fleet) *site {
	s := &site{Fleet: f, t: t, journal: filepath.Join(t.TempDir(), "journal")}
	must(t, os.WriteFile(s.journal, nil, 0o644))
	return s
}

// local has three agents side by side.
func local(t *testing.T) *site {
	t.Parallel()
	return newSite(t, rig.NewLocalFleet(t).StartNodes(3))
}

// spec adds the presets `process` and `container`, whose config is the file named after the workload.
// They have no monitor period, as each rollout would wait seconds for its revision to be stable.
func (s *site) spec(body string) {
	s.Spec(fmt.Sprintf(`presets:
  service: {command: [sh, -c, %q], ready: {log: serving}, rollout: {monitor: 0s}}
  process:
    extends: service
    environment: {JOURNAL: %[2]s, CONFIG: config}
    files: {config: {template: "{{ workload.name }}"}}
  container:
    extends: service
    image: busybox:lab
    environment: {JOURNAL: /journal, CONFIG: /config}
    volumes: ["%[2]s:/journal"]
    files: {/config: {template: "{{ workload.name }}"}}
`, service, s.journal) + body)
}

// join pushes, and waits for agents that may not have been there yet.
func (s *site) join() {
	s.t.Helper()
	s.OK("fleet", "push", "--no-wait")
	s.AwaitInSync()
	s.news()
}

// story is a part of the journal.
type story [][]string

// news is what has been noted since the last call.
func (s *site) news() (lines story) {
	content, err := os.ReadFile(s.journal)
	must(s.t, err)
	for line := range strings.Lines(string(content)) {
		lines = append(lines, strings.Fields(line))
	}
	lines, s.read = lines[s.read:], len(lines)
	return append(story(nil), lines...)
}

// hosts lists those on which a workload noted an event, each once.
func (st story) hosts(event, name string) []string {
	var hosts []string
	for _, line := range st {
		if line[0] == event && line[1] == name {
			hosts = append(hosts, line[2])
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// mostDown is how many hosts had the workload down at once.
func (st story) mostDown(name string) (most int) {
	down := map[string]bool{}
	for _, line := range st {
		if line[1] == name && line[0] == "up" {
			delete(down, line[2])
		} else if line[1] == name {
			down[line[2]] = true
		}
		most = max(most, len(down))
	}
	return most
}

func (s *site) hostsOf(name string) []string { return slices.Sorted(maps.Keys(s.Overview().Of(name))) }

func (s *site) fleet(code int, line string, wanted ...string) rig.Result {
	s.t.Helper()
	return s.Exits(code, strings.Fields("fleet "+line), wanted...)
}

func (s *site) awaitSilence(host string) {
	s.t.Helper()
	s.AwaitFleet(host+" to be silent", func(st rig.FleetStatus) bool { return st.Contact(host) == "silent" })
}

// only returns the one item that there must be.
func only[T any](t *testing.T, what string, items []T) T {
	t.Helper()
	if len(items) != 1 {
		t.Fatalf("%s: want one, got %v", what, items)
	}
	return items[0]
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var all = []string{"node1", "node2", "node3"}

func except(hosts ...string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(host string) bool { return slices.Contains(hosts, host) })
}
