package soak

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// sight is the host as seen without asking refit.
type sight struct {
	// journals, instances and processes are by workload; the last two hold IDs.
	journals, instances, processes map[string][]string
	// foreign describes the containers of other owners, and foreignStarts their latest starts.
	foreign, foreignStarts []string
}

// look takes in the whole host with one command, in whose output each line begins with what it is about.
func (s *soak) look() sight {
	const format = `{{index .Config.Labels "refit.site"}}/{{index .Config.Labels "refit.name"}} {{.Id}} {{.Name}} {{.State.Status}} {{.State.StartedAt}}`
	// A container may go between the two calls.
	scripts := map[string]string{"docker": `docker inspect --format '` + format + `' $(docker ps --all --quiet)`, "ps": "busybox ps -o pid,args"}
	for _, w := range s.workloads {
		scripts["journal:"+w.name], scripts["instances:"+w.name] = s.journalScript(w), instanceScripts[w.kind]
	}
	var all strings.Builder
	for about, script := range scripts {
		fmt.Fprintf(&all, "{ :; %s\n} | sed 's/^/%s /'\n", script, about)
	}
	lines := map[string][]string{}
	for _, line := range s.sh(all.String()) {
		about, rest, _ := strings.Cut(line, " ")
		lines[about] = append(lines[about], rest)
	}

	seen := sight{journals: map[string][]string{}, instances: map[string][]string{}, processes: map[string][]string{}}
	for _, w := range s.workloads {
		seen.journals[w.name], seen.instances[w.name] = lines["journal:"+w.name], lines["instances:"+w.name]
		for _, line := range lines["ps"] {
			pid, command, _ := strings.Cut(strings.TrimSpace(line), " ")
			if strings.HasSuffix(command, fmt.Sprint("sleep ", w.mark)) || strings.Contains(command, " -name guest="+s.Name+"-"+w.name) {
				seen.processes[w.name] = append(seen.processes[w.name], pid)
			}
		}
	}
	for _, line := range lines["docker"] {
		fields := strings.Fields(line)
		if name, ours := strings.CutPrefix(fields[0], s.Name+"/"); ours {
			seen.instances[name] = append(seen.instances[name], fields[1])
		} else {
			seen.foreign, seen.foreignStarts = append(seen.foreign, strings.Join(fields[:4], " ")), append(seen.foreignStarts, line)
		}
	}
	return seen
}

// instanceScripts list the IDs of the instances on an engine that has only one workload. On LXD, a staged one is a profile.
var instanceScripts = map[string]string{
	"lxd": `{ lxc list -f csv -c user.refit.instance; lxc profile list -f csv; } | grep -o 'refit-[a-z0-9-]*'`,
	"vm":  `sed -n '/urn:refit:instance/s/.* id="\([^"]*\)".*/\1/p' /etc/libvirt/qemu/*.xml`,
}

// journalScript prints a workload's journal. A VM's comes from the guest, which reads it from its disk.
func (s *soak) journalScript(w *workload) string {
	switch w.kind {
	case "process":
		return "cat " + path.Join(s.State, s.Name, "engines/process/data", w.name, "journal")
	case "lxd":
		return fmt.Sprintf("cat /var/lib/lxd/containers/%s-%s/rootfs/data/journal", s.Name, w.name)
	case "vm":
		if !w.declared || w.address == "" {
			return ""
		}
		return fmt.Sprintf("timeout 2 busybox wget -Y off -qO- http://%s/journal", w.address)
	}
	return "cat " + cmp.Or(w.bind, fmt.Sprintf("/var/lib/docker/volumes/%s_%s/_data", s.Name, w.name)) + "/journal"
}

// converged waits until refit and the host both show one instance of each workload, on its last good config.
func (s *soak) converged() (seen sight) {
	s.t.Helper()
	s.await(func() string {
		if amiss := s.amissInStatus(); amiss != "" {
			return amiss
		}
		seen = s.look()
		return s.amissOnHost(seen)
	})
	return seen
}

func (s *soak) amissInStatus() string {
	status := s.Status()
	for _, w := range s.workloads {
		got, listed := status[w.name]
		if strings.Contains(got.Reason, "restart dockerd to free it") {
			s.freeLeakedPort(w)
		}
		settled := got.InSync
		if w.written != w.good {
			settled = got.Desired != "" && strings.Contains(got.Reason, got.Desired[:8]+" failed")
		}
		if listed != w.declared || w.declared && (!settled || got.State != "ready" || got.Running != got.LastGood) {
			return fmt.Sprintf("want %+v, and status says %+v", *w, got)
		}
	}
	for _, name := range []string{"br0", "canary"} {
		if !status[name].InSync {
			return fmt.Sprintf("status says %+v", status[name])
		}
	}
	return s.amissOnLAN(status)
}

// freeLeakedPort does as refit advises about a fault of Docker's own; see docs/docker.md.
func (s *soak) freeLeakedPort(w *workload) {
	s.t.Log("    Docker has leaked a port, so it is restarted")
	s.leaks++
	s.Host.RestartDocker()
	s.Run("deploy", w.name) // the caller judges the outcome
}

func (s *soak) amissOnHost(seen sight) string {
	for _, w := range s.workloads {
		processes, instances := 0, 0
		if w.declared {
			processes = 1
		}
		if w.kind != "process" {
			instances = processes
		}
		switch journal := seen.journals[w.name]; {
		case len(seen.processes[w.name]) != processes || len(seen.instances[w.name]) != instances:
			return fmt.Sprintf("%s has the processes %q and the instances %q", w.name, seen.processes[w.name], seen.instances[w.name])
		case !w.declared: // compare checks its data when it is back
		case len(journal) == 0 || journal[len(journal)-1] != w.good:
			return fmt.Sprintf("%s should have started last with %s, and its journal ends in %q", w.name, w.good, journal[max(0, len(journal)-3):])
		}
	}
	return ""
}

// compare checks that a fault cost no data, no needless restart and nothing of anyone else's.
func (s *soak) compare(before, after sight, reach reach, victim *workload, leaks int) {
	if !slices.Equal(before.foreign, after.foreign) || reach < allContainers && !slices.Equal(before.foreignStarts, after.foreignStarts) {
		s.t.Errorf("the foreign containers were %q and are %q", before.foreignStarts, after.foreignStarts)
	}
	for _, w := range s.workloads {
		was, is := before.journals[w.name], after.journals[w.name]
		if len(is) < len(was) || !slices.Equal(was, is[:len(was)]) {
			s.t.Errorf("%s lost data: its journal had %d lines and has %d, and lacks %q", w.name, len(was), len(is), without(was, is))
			continue
		}
		starts, most := is[len(was):], 0
		switch {
		case w == victim && reach > victimOnce:
			continue
		case w == victim && reach == victimOnce:
			most = 1
		case reach == everything && w.kind == "lxd" && slices.Equal(before.instances[w.name], w.stagedOnFullDisk):
			most = 1
		case !slices.Equal(before.instances[w.name], after.instances[w.name]):
			s.t.Errorf("%s was replaced for nothing", w.name)
		case reach == everything, reach == allContainers && w.kind == "container":
			most = 1 + leaks
		}
		if len(starts) > most {
			s.t.Errorf("%s was started with %q, want at most %d starts", w.name, starts, most)
		}
	}
}
