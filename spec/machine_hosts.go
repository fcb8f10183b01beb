package spec

import (
	"slices"

	"refit/internal/budget"
)

// A host's records of its installs are its own, so a machine and each of its servers must belong to one host.

// serverUse says whose machines list which servers.
type serverUse struct {
	// own are this host's machines, and listed has the names of their servers.
	own    []*draft
	listed map[string]bool
	// others has the servers that another host's machine lists.
	others          map[string]serverUser
	drivenElsewhere bool
	// unknown is set if a list could not be read that may be another host's. No server is then taken to be spare.
	unknown bool
}

type serverUser struct {
	machine string
	host    *Host
	pos     Pos
}

func (l *loader) serverUse(dir *directory, machines []*draft) serverUse {
	use := serverUse{listed: map[string]bool{}, others: map[string]serverUser{}}
	for _, w := range machines {
		if w.presence == present {
			use.own = append(use.own, w)
		}
		for _, server := range w.servers {
			use.listed[server.Value] = true
		}
		placed := l.otherHostsOf(w)
		for _, host := range placed {
			there := &draft{Workload: &Workload{Name: w.Name, Kind: w.Kind, Pos: w.Pos}, decoder: dir.newDecoder(nil), loader: l.on(host), kind: w.kind, written: w.written}
			layers, presence := there.locate()
			// One that is switched off still has its data on its server.
			if isParked := presence == disabled && w.presence == elsewhere && len(placed) == 1; presence != present && !isParked {
				continue
			}
			use.drivenElsewhere = true
			if there.decode(&there.servers, "servers", valuesOf("servers", layers...)...); there.problems != nil && !use.unknown {
				use.unknown = true
				dir.warn(w.Pos, "%s is at fault on host %q, so its servers are not known, and this host leaves all spare ones alone; see `refit validate --host %[2]s`", w, host.Name)
			}
			for _, server := range there.servers {
				if _, taken := use.others[server.Value]; !taken {
					use.others[server.Value] = serverUser{w.Name, host, server.Pos}
				}
			}
			if layers != nil && w.Definition != nil {
				w.fail(w.Pos, "%s would be driven by both %q and %q, and each would install it; name one host, as in `placement: {hosts: [%[2]s]}`",
					w, min(l.self.Name, host.Name), max(l.self.Name, host.Name)) // so that both hosts say the same
			}
			if layers != nil {
				break
			}
		}
	}
	return use
}

// otherHostsOf returns the hosts beside this one that the workload may be placed on.
func (l *loader) otherHostsOf(w *draft) (hosts []*Host) {
	names, groups := w.placement.names()
	if l.hostNames == nil { // the directory serves any host, with the same variables
		for _, name := range names {
			if host := *l.self; name != l.self.Name {
				host.Name = name
				hosts = append(hosts, &host)
			}
		}
		return hosts
	}
	everywhere := slices.Contains(groups, allHosts) || w.placedByTemplate && w.presence == present
	candidates := l.hosts
	if len(names) == 1 && groups == nil && !everywhere && l.byName[names[0]] != nil { // as it should be
		candidates = []*Host{l.byName[names[0]]}
	}
	if !w.afford(budget.Member, len(candidates)*(1+len(names)+len(groups))) {
		return nil
	}
	for _, host := range candidates {
		inGroup := slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(host.Groups, group) })
		if host != l.self && (everywhere || inGroup || slices.Contains(names, host.Name)) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// on returns the loader as that host would have it, for reading its variables. Bridges, volumes and networks stay this host's.
func (l *loader) on(host *Host) *loader {
	other, inv := *l, *l.inventory
	other.inventory, inv.self, inv.visiting = &inv, host, host != l.self
	if inv.hostNames == nil {
		inv.hosts = []*Host{host}
	}
	return &other
}
