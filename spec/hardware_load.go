package spec

import (
	"cmp"
	"slices"

	"refit/internal/budget"
	"refit/internal/suggest"
)

// readHardware returns what this host may use, and checks its machines against the servers and against other hosts' machines.
func (l *loader) readHardware(dir *directory, drafts []*draft) (Hardware, map[string]ServerSource) {
	machines := slices.DeleteFunc(slices.Clone(drafts), func(w *draft) bool { return w.Kind != KindMachine })
	if len(machines) == 0 && dir.sections["servers"] == nil && dir.settings["netboot"] == nil {
		return Hardware{}, nil
	}
	use := l.serverUse(dir, machines)
	// The variables of netboot and of a spare server may be known only to the hosts that drive machines.
	faults := &dir.problems
	if len(use.own) == 0 && use.drivenElsewhere {
		faults = &dir.warnings
	}
	netboot, netbootProblems := dir.netboot(l.expander(l.context(l.self)))
	*faults = append(*faults, netbootProblems...)

	hardware, sources := Hardware{Netboot: netboot}, map[string]ServerSource{}
	var all []*declaredServer
	byName := map[string]*declaredServer{}
	for _, p := range dir.sections["servers"] {
		if isExtension(p.name()) {
			continue
		}
		other, isOthers := use.others[p.name()]
		s := dir.server(p, l.on(cmp.Or(other.host, l.self)).scopeWithSecrets())
		all, byName[s.Name] = append(all, s), s
		if isOthers {
			continue
		}
		*faults = append(*faults, s.problems...)
		if use.listed[s.Name] || !use.unknown {
			if sources[s.Name] = s.ServerSource; s.Err == nil {
				hardware.Servers = append(hardware.Servers, s.Server)
			}
		}
	}
	slices.SortFunc(hardware.Servers, func(a, b Server) int { return cmp.Compare(a.Name, b.Name) })
	dir.checkServersApart(all)
	for _, w := range use.own {
		w.checkServers(byName, use.others)
		if w.Definition != nil && netboot == (Netboot{}) && netbootProblems == nil {
			w.fail(w.Pos, "%s is installed from the network; add a top-level `netboot` with its interface, kernel and initrd", w)
		}
	}
	return hardware, sources
}

// checkServers checks the list of one of this host's machines.
func (w *draft) checkServers(declared map[string]*declaredServer, others map[string]serverUser) {
	for _, name := range w.servers {
		switch s, other := declared[name.Value], others[name.Value]; {
		case s == nil:
			if w.afford(budget.Value, len(declared)) {
				w.fail(name.Pos, "unknown server %q; %s", name.Value, suggest.Hint(name.Value, sortedKeys(declared), "add it under the top-level `servers`"))
			}
		case other.host != nil && other.machine != w.Name:
			w.fail(name.Pos, "server %q is also listed by machine %q on host %q (%s), and neither host would know of the other's install; keep it in one list, or place both on one host",
				name.Value, other.machine, other.host.Name, other.pos)
		case s.problems != nil:
			w.problems = append(w.problems, s.problems...)
		case s.DiskSerial == "":
			w.fail(s.Pos, "server %q has no disk, and a machine lists it; add `disk: {serial: SERIAL}` for the one that refit may erase (`refit servers disks %[1]s` lists them, while no machine lists it)", s.Name)
		case slices.ContainsFunc(InterfacesOf(w.Definition), func(link Interface) bool { return link.MAC == s.MAC }) && len(w.problems) == 0:
			w.fail(name.Pos, "%s is the port that server %q boots from, which is the first interface; give each further interface the mac of another port", s.MAC, s.Name)
		}
	}
}

// checkServersApart finds two entries for one computer, which would let a second machine erase the first.
func (r *report) checkServersApart(servers []*declaredServer) {
	first := map[[3]string]*declaredServer{}
	// find reports the first of the keys that an earlier server has.
	find := func(s *declaredServer, what string, pos Pos, keys ...[3]string) {
		for _, key := range keys {
			if earlier := first[key]; earlier != nil {
				r.fail(pos, "server %q has the same %s as server %q (%s); correct one, or remove it if both are one computer", s.Name, what, earlier.Name, earlier.Pos)
				return
			}
		}
	}
	for _, s := range servers {
		if e := s.entry.BMC.URL; e.Valid {
			anySystem, onlySystem := [3]string{"any", e.Value.controller}, [3]string{"bmc", e.Value.controller}
			system := [3]string{"bmc", e.Value.controller, e.Value.system}
			if e.Value.system == "" {
				find(s, "BMC", e.Pos, anySystem)
			} else {
				find(s, "BMC", e.Pos, system, onlySystem)
			}
			first[anySystem], first[system] = cmp.Or(first[anySystem], s), cmp.Or(first[system], s)
		}
		for _, id := range []struct {
			what, value string
			pos         Pos
		}{{"mac", s.MAC, s.entry.MAC.Pos}, {"uuid", s.UUID, s.entry.UUID.Pos}} {
			if key := [3]string{id.what, id.value}; id.value != "" {
				find(s, id.what, id.pos, key)
				first[key] = cmp.Or(first[key], s)
			}
		}
	}
}
