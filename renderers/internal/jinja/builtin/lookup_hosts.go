package builtin

import (
	"maps"
	"slices"
	"strings"

	"refit/renderers/internal/jinja/py"
)

// lookupHostnames applies a host pattern: it adds up the plain parts, then keeps what each part
// with & has, and then drops what each part with ! has.
func lookupHostnames(c *call) value {
	var added, kept, dropped []string
	for _, term := range flattenOnce(c.rest) {
		pattern := py.AsString(term)
		if strings.ContainsAny(pattern, "[~") {
			panic(c.errorf("a pattern with [ or ~ is not supported; write groups.NAME with an index, or with select('match', ...)"))
		}
		for _, part := range strings.FieldsFunc(pattern, func(r rune) bool { return r == ',' || r == ':' || py.IsSpace(r) }) {
			switch part[0] {
			case '&':
				kept = append(kept, part[1:])
			case '!':
				dropped = append(dropped, part[1:])
			default:
				added = append(added, part)
			}
		}
	}
	if added == nil && len(kept)+len(dropped) > 0 {
		added = []string{"all"}
	}
	variable, _ := py.Lookup(c.Vars, "groups")
	groups := py.AsDict(variable)
	var hosts []string
	for _, part := range added {
		hosts = append(hosts, c.hostsMatching(groups, part)...)
	}
	wanted := nameSet(hosts)
	for _, part := range kept {
		matching := nameSet(c.hostsMatching(groups, part))
		maps.DeleteFunc(wanted, func(host string, _ bool) bool { return !matching[host] })
	}
	for _, part := range dropped {
		for _, host := range c.hostsMatching(groups, part) {
			delete(wanted, host)
		}
	}
	return py.Strings(slices.DeleteFunc(hosts, func(host string) bool {
		first := wanted[host]
		delete(wanted, host)
		return !first
	}))
}

// hostsMatching takes a name for a group's if it can. A wildcard matches both groups and hosts.
func (c *call) hostsMatching(groups *py.Dict, pattern string) (hosts []string) {
	matches, isGroup := c.wildcard(pattern), false
	for name, members := range groups.All() {
		if matches(py.AsString(name)) {
			isGroup, hosts = true, append(hosts, mapItems(py.Iterate(c.Weigh(members)), py.AsString)...)
		}
	}
	if all, _ := groups.Get("all"); !isGroup || strings.ContainsAny(pattern, ".?*") {
		for _, host := range mapItems(py.Iterate(all), py.AsString) {
			if matches(host) {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

func nameSet(names []string) map[string]bool {
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return set
}
