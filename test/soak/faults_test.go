package soak

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"
)

// reach is what a fault may restart.
type reach int

const (
	nothing reach = iota
	victimOnce
	victimOnly
	// allContainers and everything are restarted, but only the victim may be replaced.
	allContainers
	everything
)

type fault struct {
	name string
	// weight is about how many of 1,000 faults are this one. The slow ones are the rare ones.
	weight int
	hits   func(*workload) bool
	reach  reach
	inject func(*soak, *workload)
}

func anyKind(*workload) bool        { return true }
func containers(w *workload) bool   { return w.kind == "container" }
func lxdInstances(w *workload) bool { return w.kind == "lxd" }
func vms(w *workload) bool          { return w.kind == "vm" }
func onEngines(w *workload) bool    { return w.kind != "process" }

var faults = []fault{
	{"good-edit", 70, anyKind, victimOnce, func(s *soak, w *workload) { s.edit(w, "good") }},
	{"crashing-edit", 45, anyKind, victimOnly, func(s *soak, w *workload) { s.edit(w, "crash") }},
	{"rejected-edit", 30, anyKind, nothing, func(s *soak, w *workload) { s.edit(w, "rejected") }},
	{"edit-during-change", 40, anyKind, victimOnly, func(s *soak, w *workload) { s.beginChange(w); s.edit(w, "good") }},
	{"broken-spec", 20, anyKind, nothing, (*soak).breakSpec},
	{"crash", 45, anyKind, victimOnly, (*soak).crash},
	{"meddling", 40, anyKind, victimOnly, (*soak).meddle},
	{"removed-and-declared-again", 20, anyKind, victimOnce, (*soak).removeAndRestore},

	{"agent-killed-when-idle", 20, anyKind, nothing, func(s *soak, _ *workload) { s.restartAgent() }},
	{"agent-killed-during-change", 85, anyKind, victimOnly, func(s *soak, w *workload) { s.beginChange(w); s.restartAgent() }},
	{"deploy-killed", 40, anyKind, victimOnly, (*soak).killDeployMidway},
	{"dockerd-restarted", 20, anyKind, allContainers, func(s *soak, w *workload) { s.beginChange(w); s.Host.RestartDocker() }},
	{"lxd-killed", 15, lxdInstances, victimOnly, func(s *soak, w *workload) { s.beginChange(w); s.Host.KillLXD(); s.Host.StartLXD() }},
	{"libvirtd-restarted-when-idle", 10, vms, nothing, func(s *soak, _ *workload) { s.Host.RestartLibvirt() }},
	{"libvirtd-restarted-during-change", 10, vms, victimOnly, func(s *soak, w *workload) { s.beginChange(w); s.Host.RestartLibvirt() }},
	{"power-cut", 20, anyKind, everything, func(s *soak, w *workload) { s.beginChange(w); s.reboot(s.workloads) }},

	{"bridge-edited", 25, anyKind, nothing, (*soak).editBridge},
	{"agent-killed-during-bridge-change", 25, anyKind, nothing, (*soak).killAgentDuringBridgeChange},
	{"bridge-cuts-host-off", 5, anyKind, nothing, (*soak).cutHostOff},
	{"bridge-deleted", 15, anyKind, nothing, (*soak).deleteBridge},

	{"docker-backup", 15, containers, nothing, (*soak).backUp},
	{"libvirt-backup", 15, vms, nothing, (*soak).backUp},
	{"lxd-backup", 15, lxdInstances, nothing, (*soak).backUp},
	{"edit-during-docker-backup", 15, containers, victimOnce, (*soak).editDuringBackup},
	{"edit-during-libvirt-backup", 10, vms, victimOnce, (*soak).editDuringBackup},
	{"edit-during-lxd-backup", 10, lxdInstances, victimOnce, (*soak).editDuringBackup},
	{"edit-during-block-job", 10, vms, victimOnce, (*soak).editDuringBlockJob},
	{"paused", 20, onEngines, nothing, (*soak).pauseAndUnpause},
	{"edit-when-paused", 20, onEngines, victimOnce, func(s *soak, w *workload) { s.pause(w); s.edit(w, "good") }},

	{"prune-when-idle", 15, containers, nothing, func(s *soak, _ *workload) { s.prune(); s.editCanary() }},
	{"prune-during-change", 20, containers, victimOnly, func(s *soak, w *workload) { s.beginChange(w); s.prune() }},
	{"rollback-after-prune", 10, containers, victimOnly, (*soak).rollBackAfterPrune},
	{"network-disconnected", 20, containers, victimOnce, (*soak).disconnectNetwork},
	{"logrotate", 25, anyKind, nothing, (*soak).rotateLogs},

	{"storage-unmounted", 20, hasMount, victimOnce, (*soak).unmountStorage},
	{"storage-late-at-boot", 10, needsMountToStart, everything, (*soak).mountStorageLate},
	{"state-folder-full", 15, onEngines, victimOnly, (*soak).fillStateFolder},
	{"state-folder-read-only", 15, onEngines, victimOnce, (*soak).protectStateFolder},

	{"merge-conflict", 20, anyKind, nothing, (*soak).mergeWithConflict},
	{"layer-briefly-absent", 20, anyKind, nothing, (*soak).hideLayer},
	{"transfer-in-progress", 20, anyKind, nothing, (*soak).transferFile},

	{"host-renamed", 15, anyKind, nothing, (*soak).renameHost},
	{"command-refused", 30, anyKind, nothing, (*soak).giveBadCommand},
	{"rollback-refused", 10, containers, victimOnly, (*soak).rollBackWithoutImage},
}

// schedule lists the faults to inject, out of those that -only and -kinds allow.
func (s *soak) schedule() []fault {
	names := strings.FieldsFunc(*only, func(r rune) bool { return r == ',' })
	var known []string
	var allowed, weighted []fault
	for _, f := range faults {
		if !slices.ContainsFunc(s.workloads, f.hits) {
			continue
		}
		known = append(known, f.name)
		if len(names) == 0 || slices.Contains(names, f.name) {
			allowed, weighted = append(allowed, f), append(weighted, slices.Repeat([]fault{f}, f.weight)...)
		}
	}
	if len(allowed) < max(1, len(names)) {
		s.t.Fatalf("with -kinds %s, -only takes these names: %s", *kinds, strings.Join(known, ", "))
	}
	if *faultCount == 0 {
		return allowed
	}
	chosen := make([]fault, *faultCount)
	for i := range chosen {
		chosen[i] = weighted[s.random.IntN(len(weighted))]
	}
	return chosen
}

// victim picks a workload that the fault can hit. A VM takes seconds to boot, so it is picked half as often as another.
func (s *soak) victim(f fault) *workload {
	for {
		if w := s.workloads[s.random.IntN(len(s.workloads))]; f.hits(w) && (w.kind != "vm" || s.random.IntN(2) == 0) {
			return w
		}
	}
}

// beginChange edits, and lets a random part of the change pass.
func (s *soak) beginChange(w *workload) {
	s.edit(w, s.pick("good", "good", "crash"))
	s.letPass(time.Duration(map[string]int{"container": 1200, "process": 200, "lxd": 2500, "vm": 4000}[w.kind]) * time.Millisecond)
}

func (s *soak) breakSpec(*workload) {
	s.edits++
	key := fmt.Sprint("misspelt", s.edits)
	s.Spec(key + ": 1")
	s.awaitLog(key)
	s.declare()
}

// crash kills a workload's process. refit rightly rolls back a new config that crashes twice, so a second crash gets another config.
func (s *soak) crash(w *workload) {
	if w.crashed == w.good {
		s.edit(w, "good")
		s.converged()
	}
	w.crashed = w.good
	s.kill(w)
}

func (s *soak) kill(w *workload) {
	for _, pid := range s.look().processes[w.name] {
		s.sh("kill -KILL " + pid)
	}
}

// stop is what an operator types to end a workload on its engine.
var stop = map[string]string{"container": "docker stop $it", "lxd": "lxc stop $it", "vm": "virsh destroy $it"}

func (s *soak) meddle(w *workload) {
	switch w.kind {
	case "process":
		s.crash(w)
	case "container":
		s.shOn(w, s.pick(stop[w.kind], "docker rm --force $it"))
	case "lxd": // deleting it would take its data
		s.shOn(w, s.pick(stop[w.kind], "lxc restart --force $it"))
	case "vm": // the agent may be first to end a domain that has lost its definition
		s.shOn(w, s.pick(stop[w.kind], "virsh undefine $it; virsh destroy $it || true"))
	}
}

func (s *soak) removeAndRestore(w *workload) {
	w.declared = false
	s.declare()
	s.Run("deploy", "--prune", w.name) // converged judges the outcome
	s.converged()
	w.declared, w.address = true, ""
	s.edit(w, "good")
	s.declare()
}

func (s *soak) killDeployMidway(w *workload) {
	deploy := s.Start("deploy", w.name)
	s.beginChange(w)
	deploy.Signal(syscall.SIGKILL)
	deploy.Wait()
}

// reboot cuts the power, and boots with the storage of these workloads mounted.
func (s *soak) reboot(mounted []*workload) {
	s.Host.PowerCut()
	s.agent.Wait()
	s.Host.BootWith(mountsOf(mounted...))
	s.lan.Plug()
	s.startAgent()
}
