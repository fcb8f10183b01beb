//go:build linux

package bridge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"refit/runtime"
	"refit/spec"
)

// aim is one thing that could be done about a bridge. With neither field, its own links stay as they
// are, and only what its guests need is seen to.
type aim struct {
	config *spec.Bridge
	remove bool
}

func (a aim) hash() string {
	if a.config == nil {
		return ""
	}
	return a.config.Hash()
}

// course is the way to go for one bridge.
type course struct {
	runtime.BridgeStep
	// aims are what is left to try, the best first. With none, nothing is touched.
	aims []aim
	// settled is set once the step tells of the first aim.
	settled bool
	rules   ruleChange
}

func (s *survey) newCourse(name string) *course {
	c := &course{BridgeStep: runtime.BridgeStep{Name: name, Desired: s.wantedHash(name)}}
	declared, good, made := s.declared(name), s.record.Good[name], s.ledger.Bridges[name].Site == s.site.Name
	var fallback []aim
	if good.Name != "" {
		c.LastGood, fallback = good.Hash(), []aim{{config: &good}}
	}
	switch users := s.want.Users[name]; {
	case declared != nil && declared.External:
	case declared != nil:
		c.aims = append([]aim{{config: declared}}, fallback...)
	case s.want.Invalid:
		c.aims = fallback
	case len(users) > 0 && (s.owns(name) || good.Name != ""):
		c.aims, c.Action, c.Reasons = fallback, "remove", []string{notDeclared}
		if c.Held, c.settled = s.pruneGuard(name), true; c.Held == "" {
			c.Held, c.After = fmt.Sprintf("not removed while %s is on it", users[0].Name), users[0].Name
		}
	case s.owns(name) || made && s.links[name] == nil:
		c.aims = []aim{{remove: true}}
	}
	c.aims = append(c.aims, aim{})
	return c
}

const notDeclared = "it is not in the directory"

// describe gives the action and reasons of a course that the draft has taken.
func (d *draft) describe(c *course) (action string, reasons []string) {
	reasons = d.reasons[c.Name]
	switch aim := c.aims[0]; {
	case aim.remove:
		return "remove", append([]string{notDeclared}, slices.DeleteFunc(slices.Clone(reasons), func(r string) bool { return r == missing })...)
	case aim.config != nil && d.survey.links[c.Name] == nil:
		if len(reasons) == 0 {
			reasons = []string{"new"}
		}
		return "create", reasons
	case len(reasons) > 0:
		return "update", reasons
	case !c.rules.empty():
		return "update", []string{"its firewall rules are missing or outdated"}
	}
	return "", nil
}

// obstacle says why the course must not be taken as drafted: on purpose, or through a fault.
func (d *draft) obstacle(c *course, action string) (held, fault string, gated bool) {
	aim := c.aims[0]
	if action == "" {
		return "", "", false
	}
	repair := !aim.remove && (aim.config == nil || aim.hash() == c.LastGood)
	held = d.want.Hold(c.Name, action, repair)
	if f := d.failureOf(c.Name, aim); f != nil && held == "" && d.risky[c.Name] {
		retry := "deploy " + c.Name
		if aim.remove {
			retry = "deploy --prune " + c.Name
		}
		fault = fmt.Sprintf("%s; it is not tried again until its config changes, or until `refit %s`", f.Reason, retry)
	} else if held == "" && aim.remove {
		held = d.removalGuard(c.Name)
	}
	if held+fault == "" && !repair {
		held, gated = d.want.Gate, d.want.Gate != ""
	}
	return held, fault, gated
}

func (s *survey) removalGuard(name string) string {
	before := s.newDraft()
	ports := before.entry(name).Ports
	_, toSide := sideLinks(name)
	guests := slices.DeleteFunc(s.links.members(name), func(member string) bool {
		_, isPort := ports[member]
		return isPort || member == toSide
	})
	otherSites := slices.DeleteFunc(slices.Clone(s.ledger.Sides[name]), func(site string) bool { return site == s.site.Name })
	switch guests = append(guests, before.containersOn(name)...); {
	case len(otherSites) > 0:
		return fmt.Sprintf("not removed while site %s has containers on it", otherSites[0])
	case len(guests) > 0:
		return "not removed while it has guests: " + and(guests)
	}
	return s.pruneGuard(name)
}

func (s *survey) pruneGuard(name string) string {
	ports := slices.Sorted(maps.Keys(s.newDraft().entry(name).Ports))
	if len(ports) == 0 || s.want.Prune || !s.owns(name) {
		return ""
	}
	return fmt.Sprintf("not removed, as it has the port %s; only `refit deploy --prune` removes it, once it is out of the directory", and(ports))
}

func (s *survey) failureOf(name string, a aim) *failure {
	for i, f := range s.record.Failures {
		retried := slices.Contains(s.want.Retry, name) && f.Time.Before(s.want.RetryBefore)
		if f.Bridge == name && f.Hash == a.hash() && !retried && s.stands(f) {
			return &s.record.Failures[i]
		}
	}
	return nil
}

// stands reports whether nothing has been edited that could mend the failure.
func (s *survey) stands(f failure) bool {
	for other, hash := range f.With {
		if s.wantedHash(other) != hash && !s.want.Invalid {
			return false
		}
	}
	good, known := s.record.Good[f.Bridge]
	return s.want.Invalid || f.Hash == s.wantedHash(f.Bridge) || known && f.Hash == good.Hash()
}

// giveUp notes what kept the course from its aim, and turns to the next.
func (c *course) giveUp(action string, reasons []string, held, fault string) {
	if !c.settled {
		c.Action, c.Reasons, c.Held, c.Fault, c.settled = action, reasons, held, fault, true
	} else if c.Held == "" {
		c.Fault = cmp.Or(c.Fault, fault)
	}
	c.aims = c.aims[1:]
}
