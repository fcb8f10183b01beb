//go:build linux

package bridge

import (
	"maps"
	"slices"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/spec"
)

// survey is all that a plan rests on.
type survey struct {
	site     runtime.Site
	want     runtime.WantedBridges
	links    links
	ledger   ledger
	record   record
	firewall firewall
	makers   []maker
	// remade are bridges that their manager has made again by itself, and so without the alias that links gives them.
	remade []string
}

func (m *manager) survey(want runtime.WantedBridges) (s *survey, err error) {
	s = &survey{site: m.site, want: want, makers: makers}
	if s.record, err = m.readRecord(); err != nil {
		return nil, err
	}
	if s.ledger, err = statefile.Read[ledger](ledgerPath); err != nil {
		return nil, err
	}
	if s.links, err = readLinks(); err != nil {
		return nil, err
	}
	if err := s.links.readRoutes(); err != nil {
		return nil, err
	}
	for name, e := range s.ledger.Bridges {
		if l := s.links[name]; l != nil && l.Alias == "" && e.Delegation != nil {
			l.Alias, s.remade = tagPrefix+e.Site, append(s.remade, name)
		}
	}
	s.firewall, err = readFirewall(m.site.Name)
	return s, err
}

func (s *survey) owns(name string) bool {
	l := s.links[name]
	return l != nil && l.Kind == kindBridge && l.owner() == s.site.Name
}

// declared returns the named bridge, or nil if the directory lacks it or is invalid.
func (s *survey) declared(name string) *spec.Bridge {
	if i := slices.IndexFunc(s.want.Bridges, func(b spec.Bridge) bool { return b.Name == name }); i >= 0 && !s.want.Invalid {
		return &s.want.Bridges[i]
	}
	return nil
}

func (s *survey) wantedHash(name string) string {
	if b := s.declared(name); b != nil {
		return b.Hash()
	}
	return ""
}

// names lists every bridge that the site wants, has or has left a trace on.
func (s *survey) names() []string {
	names := slices.Concat(slices.Collect(maps.Keys(s.want.Users)), slices.Collect(maps.Keys(s.record.Good)), s.ledger.names(s.site.Name))
	for _, b := range s.want.Bridges {
		if !s.want.Invalid {
			names = append(names, b.Name)
		}
	}
	for name := range s.links {
		if s.owns(name) {
			names = append(names, name)
		}
	}
	for _, r := range s.firewall.rules {
		names = append(names, r.bridge())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (l ledger) names(site string) []string {
	var names []string
	for name, e := range l.Bridges {
		if e.Site == site {
			names = append(names, name)
		}
	}
	for name, sites := range l.Sides {
		if slices.Contains(sites, site) {
			names = append(names, name)
		}
	}
	return names
}
