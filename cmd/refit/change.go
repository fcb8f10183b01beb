package main

import (
	"fmt"
	"slices"
	"strings"

	"refit/spec"
)

// action is how one of the agent's actions is shown.
type action struct {
	name, past, sign string
	style            style
}

var actions = []action{
	{"create", "created", "+", green},
	{"install", "installed", "+", red},
	{"replace", "replaced", "~", yellow},
	{"reload", "reloaded", "~", yellow},
	{"start", "started", ">", green},
	{"update", "updated", "*", yellow},
	{"stop", "stopped", "-", red},
	{"remove", "removed", "-", red},
}

func actionNamed(name string) action {
	if i := slices.IndexFunc(actions, func(a action) bool { return a.name == name }); i >= 0 {
		return actions[i]
	}
	return action{name: name, past: name, sign: "*"}
}

// change is an action on a workload, planned or under way.
type change struct {
	action, name, from, to, condition string
	kind                              spec.Kind
	reasons                           []string
	diffs                             map[string][]string
}

func (c change) headline() string {
	headline := fmt.Sprintf("%s %-7s  %s  %s", actionNamed(c.action).sign, c.action, c.name, c.kind)
	if c.from+c.to != "" {
		headline += "  " + hashes(c.from, c.to)
	}
	if c.condition != "" {
		headline += "  (" + c.condition + ")"
	}
	return headline
}

func (c change) print(p *printer) {
	p.line(actionNamed(c.action).style, "%s", c.headline())
	c.printReasons(p)
}

func (c change) printReasons(p *printer) {
	for _, reason := range c.reasons {
		if reason != "new" && reason != c.condition { // which the headline says
			p.line(plain, "    %s", reason)
		}
		for _, line := range c.diffs[reason] {
			p.line(diffStyle(line), "    %s", line)
		}
	}
}

// planned words counts by action, as in "2 to replace".
func planned(counts map[string]int) []string {
	var parts []string
	for _, action := range actions {
		if n := counts[action.name]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", n, action.name))
		}
	}
	return parts
}

func hashes(from, to string) string {
	switch {
	case from == "" || from == to:
		return short(to)
	case to == "":
		return short(from)
	}
	return short(from) + " -> " + short(to)
}

func diffStyle(line string) style {
	switch {
	case strings.HasPrefix(line, "+"):
		return green
	case strings.HasPrefix(line, "-"):
		return red
	}
	return dim
}
