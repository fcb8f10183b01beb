package release

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// service notes each start and stop in the journal, and crashes if its page says so.
const service = `page=$(cat $PAGE); note() { echo "{{ workload.name }} $*" >>$JOURNAL; }
[ $page != crash ] || { note crashed; exit 1; }
trap 'note down; exit' TERM; note up $page $WORD; echo serving; sleep 3600 & wait`

// presets are for workloads whose page is the file named after them in pages/, or else "first".
const presets = `presets:
  service: {command: [sh, -c, %q], ready: {log: serving, stable: 0s}}
  process:
    extends: service
    environment: {JOURNAL: %[2]s, PAGE: page}
    files: {page: {template: ["pages/{{ workload.name }}", page]}}
  container:
    extends: service
    image: busybox:lab
    environment: {JOURNAL: /journal, PAGE: /page}
    volumes: ["%[2]s:/journal"]
    files: {/page: {template: ["pages/{{ workload.name }}", page]}}
`

// journal is the workloads' own record of their starts and stops, which does not depend on refit.
type journal struct {
	t    *testing.T
	path string
	seen int
}

// newJournal writes the site's spec: the presets, and then body.
func newJournal(t *testing.T, site *rig.Site, body string) *journal {
	j := &journal{t: t, path: filepath.Join(t.TempDir(), "journal")}
	must(t, os.WriteFile(j.path, nil, 0o644))
	site.Write("page", "first")
	site.Spec(fmt.Sprintf(presets, service, j.path) + body)
	return j
}

// read returns the lines since the last call, sorted.
func (j *journal) read() []string {
	j.t.Helper()
	all, err := os.ReadFile(j.path)
	must(j.t, err)
	lines := strings.FieldsFunc(string(all[j.seen:]), func(r rune) bool { return r == '\n' })
	j.seen = len(all)
	slices.Sort(lines)
	return lines
}

func (j *journal) expect(after string, want ...string) {
	j.t.Helper()
	if got := j.read(); !slices.Equal(got, want) {
		j.t.Fatalf("after %s, the workloads noted %q, want %q", after, got, want)
	}
}

type historyEntry struct {
	Time                                       time.Time
	Name, Action, By, Outcome, From, To, Error string
	Reasons                                    []string
}

// report is what status, plan and history say. Sentences that a release may reword are left out.
type report struct {
	Paused    bool
	Workloads []rig.Workload
	Steps     []struct {
		Name, Action, From, To string
		Held                   isSet
		FailedBefore           isSet `json:"failed_before"`
	}
	Entries []historyEntry
}

// isSet is true for a JSON field that is present and not empty.
type isSet bool

func (s *isSet) UnmarshalJSON(data []byte) error {
	*s = isSet(!slices.Contains([]string{`""`, "false", "null"}, string(data)))
	return nil
}

func reportOf(site *rig.Site) (r report) {
	for _, command := range []string{"status", "plan", "history"} {
		site.JSON(&r, command)
	}
	for i, w := range r.Workloads {
		if w.Reason != "" {
			r.Workloads[i].Reason = "given"
		}
	}
	return r
}

// upgrade switches the site to today's binary, which must report what the release does.
func upgrade(t *testing.T, site *rig.Site) report {
	t.Helper()
	released := reportOf(site)
	site.Binary = rig.Binary
	expectEqual(t, "the report after the upgrade", reportOf(site), released)
	return released
}

func expectEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s is\n%+v\nwant\n%+v", what, got, want)
	}
}

func terminate(agent *rig.Process) {
	agent.Signal(syscall.SIGTERM)
	agent.Wait()
}

const hostSite = `bridges:
  br0: {ports: [eth0], pool: {subnet: 10.0.0.0/24, range: 10.0.0.100-10.0.0.101, gateway: 10.0.0.1}}
containers:
  web: {extends: container, interfaces: [{bridge: br0, address: auto}], environment: {WORD: "{{ word }}"}}
  migrate: {extends: container, job: once, command: [sh, -c, "echo migrated >>/journal"], ready: null}
  stopped: {extends: container}
processes:
  worker: {extends: process, environment: {WORD: "{{ word }}"}}
  canary: {extends: process}
  paused: {extends: process}
  reverted: {extends: process}
  failed: {extends: process}
`

func TestAnUpgradeRestartsNothingAndKeepsWhatWasStored(t *testing.T) {
	lab.Docker(t)
	eachRelease(t, func(t *testing.T, r release) {
		host := lab.NewHost(t)
		lan, site := lab.NewLAN(t, host), rig.NewOn(t, host)
		site.Binary = r.binary
		journal := newJournal(t, site, hostSite)
		addSecret(t, site)
		site.OK("deploy")
		site.OK("pause", "paused")
		site.OK("stop", "stopped")
		for name, page := range map[string]string{"web": "second", "worker": "second", "paused": "second", "reverted": "second", "failed": "crash"} {
			site.Write("pages/"+name, page)
		}
		site.Exits(1, []string{"deploy"})
		site.OK("rollback", "reverted")
		journal.read()

		released := upgrade(t, site)
		for _, step := range released.Steps {
			if !step.Held && !step.FailedBefore {
				t.Fatalf("the plan has %+v to do", step)
			}
		}
		// A deploy of everything would try the failed revision again.
		site.OK("deploy", "web", "migrate", "worker")
		journal.expect("a deploy")
		expectEqual(t, "the report after a deploy", reportOf(site), released)

		agent := site.Agent()
		site.Write("pages/canary", "second")
		site.AwaitSync("canary")
		terminate(agent)
		journal.expect("an edit under the agent", "canary down", "canary up second")

		site.Remove("pages/failed")
		site.OK("deploy")
		journal.expect("a deploy under holds")
		address := site.Status()["web"].Addresses[0]
		lab.Eventually(t, "web to answer at "+address, func() bool { return lan.Router.Reaches(address) })

		site.OK("rollback", "web")
		site.OK("rollback", "worker")
		journal.expect("rollbacks", "web down", "web up first swordfish", "worker down", "worker up first swordfish")

		site.Write("pages/web", "third")
		site.Write("refit.d/new.yaml", "containers: {new: {extends: container, interfaces: [{bridge: br0, address: auto}]}}")
		site.OK("resume")
		site.OK("deploy")
		journal.expect("resume and an edit", "new up first", "paused down", "paused up second", "reverted down", "reverted up second",
			"stopped up first", "web down", "web up third swordfish", "worker down", "worker up second swordfish")
		expectEqual(t, "web's address", site.Status()["web"].Addresses[0], address)

		site.OK("destroy", "--yes")
		expectEqual(t, "what destroy left", host.Sh("docker ps --all --quiet"), "")
	})
}

const guestSite = `bridges: {%[1]s: {external: true}}
vms:
  vm:
    memory: 128MiB
    machine: pc
    kernel: %[3]s
    initrd: %[4]s
    cmdline: %[5]s
    disk: {size: 8MiB}
    interfaces: [{bridge: %[1]s, address: %[2]s}]
    files: {/www/index.html: {source: page}}
    ready: {timeout: 2m}
lxd:
  box:
    image: %[6]s
    stop_grace_period: 0s
    files: {/www/index.html: {source: page}, /etc/rc.local: {content: "echo serving\n"}}
    ready: {log: serving}
`

func TestAnUpgradeKeepsAVMAndAnLXDInstance_Long(t *testing.T) {
	lab.Docker(t)
	eachRelease(t, func(t *testing.T, r release) {
		guest, image, bridge, site := lab.Libvirt(t), lab.LXD(t), lab.NewBridge(t), rig.New(t)
		inBoth := func(script string) [2]string {
			t.Helper()
			return [2]string{bridge.Run(2, script), lab.Run(t, "lxc", "exec", site.Name+"-box", "--", "sh", "-ec", script)}
		}
		// starts differs once either guest has been restarted.
		starts := func() [2]string { return inBoth("cat /proc/sys/kernel/random/boot_id; cut -d ' ' -f 22 /proc/1/stat") }
		site.Binary = r.binary
		site.Spec(fmt.Sprintf(guestSite, bridge.Name, bridge.CIDR(2), guest.Kernel, guest.Initrd, guest.Cmdline, image))
		site.Write("page", "first")
		site.OK("deploy")
		site.OK("pause")
		inBoth("echo kept >/root/data; sync")
		before := starts()

		expectEqual(t, "the number of steps", len(upgrade(t, site).Steps), 0)
		site.OK("resume")
		site.OK("deploy")
		expectEqual(t, "the guests' start", starts(), before)

		site.Write("page", "second")
		site.OK("deploy")
		expectEqual(t, "the guests' data and page", inBoth("cat /root/data /www/index.html"), [2]string{"kept\nsecond", "kept\nsecond"})
	})
}

const fleetSite = `hosts: {node1: {}, node2: {}}
processes:
  everywhere: {extends: process}
  replica: {extends: process, placement: {replicas: 1}}
`

func TestAFleetIsUpgradedHostByHost(t *testing.T) {
	lab.Docker(t)
	eachRelease(t, func(t *testing.T, r release) {
		fleet := rig.NewLocalFleet(t)
		fleet.Binary = r.binary
		journal := newJournal(t, fleet.Site, fleetSite)
		for range 2 {
			node := fleet.AddNode()
			node.Binary = r.binary
			node.StartAgent()
		}
		fleet.OK("fleet", "push", "--no-wait")
		fleet.AwaitInSync()
		push := func(page string) {
			t.Helper()
			fleet.Write("pages/everywhere", page)
			fleet.Push(0)
			journal.expect("a push", "everywhere down", "everywhere down", "everywhere up "+page, "everywhere up "+page)
		}
		outputs := func() surface {
			found := surface{}
			for _, command := range []string{"fleet status --exit-code", "fleet history", "fleet push", "fleet resume", "fleet drain nobody"} {
				found.addCommand(t, fleet.Site, "in sync", command)
			}
			return found
		}
		upgradeNode := func(node *rig.Node) {
			t.Helper()
			terminate(node.Running)
			node.Binary = rig.Binary
			node.Running = node.Agent("--host", node.HostName)
			fleet.AwaitInSync()
			journal.expect("the upgrade of " + node.HostName)
		}
		released, placed := outputs(), fleet.Overview().Of("replica")
		journal.read()

		// The release pushes to both sorts of agent.
		upgradeNode(fleet.Nodes[0])
		push("second")

		upgradeNode(fleet.Nodes[1])
		fleet.Binary = rig.Binary
		expectKept(t, released, outputs())
		fleet.OK("fleet", "rollback", "1")
		journal.expect("a rollback", "everywhere down", "everywhere down", "everywhere up first", "everywhere up first")
		push("third")
		expectEqual(t, "the replica", fleet.Overview().Of("replica"), placed)
	})
}
