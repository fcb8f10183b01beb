// Package soak hits one site with seeded random faults, and checks refit's promises after each.
package soak

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

var (
	faultCount = flag.Int("faults", 0, "how many random faults to inject; by default, each kind once")
	seed       = flag.Uint64("seed", 1, "chooses the faults, their victims and their delays")
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// service notes its config in a journal among its data. Its last process, sleep, is named by $MARK.
const service = `config=$(cat app.conf)
[ ! -e network ] || . ./network
echo "$config" >>"${REFIT_DATA:-/data}/journal"
case $config in crash*) exit 7 ;; esac
trap 'exit 0' TERM
sleep "$MARK" &
echo serving
wait
`

const presets = `presets:
  process:
    command: [sh, service]
    check: [grep, -qv, rejected, app.conf]
    files: {service: {source: service}, app.conf: {source: "{{ workload.name }}.conf"}}
    ready: {log: serving}
  container:
    image: busybox:lab
    working_dir: /app
    command: [sh, service]
    check: [grep, -qv, rejected, app.conf]
    volumes: ["{{ workload.name }}:/data"]
    files: {/app/service: {source: service}, /app/app.conf: {source: "{{ workload.name }}.conf"}}
    ready: {log: serving}
  lxd:
    image: busybox-lab
    interfaces: [{bridge: br0, address: auto}]
    config: {raw.lxc: "lxc.init.cmd = /bin/sh service\nlxc.init.cwd = /app\nlxc.signal.halt = SIGTERM"}
    files:
      /app/service: {source: service}
      /app/app.conf: {source: "{{ workload.name }}.conf", syntax: yaml}
      /app/network: {content: "mkdir -p /data; ip link set eth0 up; ip address add {{ workload_interfaces[0].address }}/24 dev eth0"}
    ready: {log: serving}
`

// workload is what the test expects of one name.
type workload struct {
	name, preset string
	// mark tells its process from all others, and is the port that it publishes.
	mark     int
	declared bool
	// written is its config in the directory, and good the last one that could work.
	written, good string
	// bridged has an address on br0, which is known once it has been seen.
	bridged bool
	address string
}

type soak struct {
	*rig.Site
	t         *testing.T
	random    *rand.Rand
	agent     *rig.Process
	workloads []*workload
	edits     int
	// leaks counts the ports that Docker has leaked.
	leaks int

	lan         lab.LAN
	bridgeEdits int
	badBridge   string
}

func TestRefitKeepsItsPromisesThroughRandomFaults_Long(t *testing.T) {
	s := newSoak(t)
	before := s.converged()
	counts := map[string]int{}
	for i, f := range s.schedule() {
		victim := s.victim()
		counts[f.name]++
		began, leaks := time.Now(), s.leaks
		t.Logf("fault %d: %s, on %s", i+1, f.name, victim.name)
		f.inject(s, victim)
		after := s.converged()
		s.compare(before, after, f.reach, victim, s.leaks-leaks)
		if t.Failed() {
			t.Fatalf("repeat with -seed %d -faults %d\n%s", *seed, *faultCount, s.Run("history").Output())
		}
		t.Logf("    converged in %.1fs", time.Since(began).Seconds())
		before = after
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%4d  %s", counts[name], name)
	}
	t.Logf("%4d  ports leaked by Docker", s.leaks)
}

// withLXD is false for the run of each kind once, to keep that short.
func withLXD() bool { return *faultCount > 0 }

func newSoak(t *testing.T) *soak {
	s := &soak{Site: rig.NewOn(t, lab.NewHost(t)), t: t, random: rand.New(rand.NewPCG(*seed, 0))}
	s.lan = lab.NewLAN(t, s.Host)
	s.Write("service", service)
	kinds := []string{"container", "container", "container", "process"}
	if withLXD() {
		s.Host.StartLXD()
		kinds = append(kinds, "lxd")
	}
	for i, preset := range kinds {
		w := &workload{name: fmt.Sprint(preset, i), preset: preset, mark: 50000 + i, declared: true, bridged: i == 0 || preset == "lxd"}
		s.workloads = append(s.workloads, w)
		s.edit(w, "good")
	}
	s.declare()
	for _, labels := range []string{"--label=owner=nobody", "--label=refit.site=other --label=refit.name=container0"} {
		s.sh("docker run --detach --init --restart=always --network=none --volume=/data " + labels + " busybox:lab sleep 1000000")
	}
	s.agent = s.Agent()
	return s
}

func (s *soak) declare() {
	sections := map[string]string{}
	for _, w := range s.workloads {
		if !w.declared {
			continue
		}
		keys := fmt.Sprintf("environment: {MARK: %d}", w.mark)
		switch w.preset {
		case "container":
			keys += fmt.Sprintf(", ports: ['127.0.0.1:%d:80']", w.mark)
		case "lxd":
			keys = fmt.Sprintf("config: {environment.MARK: %d}", w.mark)
		}
		if w == s.workloads[0] {
			keys += ", interfaces: [{bridge: br0}]"
		}
		sections[w.preset] += fmt.Sprintf("  %s: {extends: %s, %s}\n", w.name, w.preset, keys)
	}
	s.Spec(presets + s.bridges() + "containers:\n" + sections["container"] + "processes:\n" + sections["process"] + "lxd:\n" + sections["lxd"])
}

// edit gives a workload a config that it never had: "good", "crash" or "rejected".
func (s *soak) edit(w *workload, quality string) {
	s.edits++
	w.written = fmt.Sprint(quality, s.edits)
	switch quality {
	case "good":
		w.good = w.written
	case "rejected":
		w.written += ": [" // for a kind that has `syntax` and no `check`
	}
	s.Write(w.name+".conf", w.written)
}

func (s *soak) victim() *workload {
	for {
		if w := s.workloads[s.random.IntN(len(s.workloads))]; w.declared {
			return w
		}
	}
}

func (s *soak) sh(script string) []string {
	s.t.Helper()
	return strings.FieldsFunc(s.Host.Run("sh", "-ec", script), func(r rune) bool { return r == '\n' })
}
