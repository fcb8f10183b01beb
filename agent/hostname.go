package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/lock"
	"refit/agent/internal/store"
	"refit/internal/checkout"
	"refit/internal/fleet"
	"refit/internal/wait"
)

// This file chooses the name that the host goes by. A site remembers the one that it was deployed as, and
// keeps it until the operator confirms another, or another turns out to change nothing.

// hostChoice is the name to go by, and what follows from it.
type hostChoice struct {
	name   string
	source desired.Source
	// unconfirmed is a name that was given, and that could change something.
	unconfirmed string
	warning     string
}

// chooseHost gets the site's running agent, or a zero Holder, and a way to read the directory as any host.
func chooseHost(config Config, stored *store.Store, agent lock.Holder, sourceAs func(host string) desired.Source) (hostChoice, error) {
	given, known := config.Host, cmp.Or(stored.Host(), agent.Host)
	_, inFleet := checkout.HomeOf(config.Dir, checkout.Fleet)
	asGiven := hostChoice{name: given, source: sourceAs(given)}
	if known == "" && !inFleet {
		known = guessHost(given, stored, sourceAs)
	}
	switch machine, _ := os.Hostname(); {
	case known == "" || known == given:
		return asGiven, nil
	case checkout.IsSent(config.Dir) && given == machine && !config.RenameHost: // its name is the one that the operator's directory gives it
		return hostChoice{name: known, source: sourceAs(known)}, nil
	case config.RenameHost && inFleet && !config.joining:
		return hostChoice{}, fmt.Errorf("this host is in a fleet as %s; only its agent can change that, with `refit agent --rename-host`", known)
	case config.RenameHost && agent.PID != 0:
		return hostChoice{}, fmt.Errorf("%s runs this site as host %s; stop it, rename the host, and start it again as %s", agent, known, given)
	case config.RenameHost:
		return asGiven, nil
	case inFleet:
		choice := hostChoice{name: known, source: sourceAs(known), unconfirmed: given}
		if agent.Host != known { // an agent that was given that name has settled the matter
			choice.warning = fmt.Sprintf("this host stays in the fleet as %s, not %s; give its agent --host %[1]s to keep that name, "+
				"or --rename-host to join as a new host, which removes its replicas", known, given)
		}
		return choice, nil
	}
	guard := renameGuard{Source: asGiven.source, before: sourceAs(known), from: known, to: given, store: stored}
	switch harmless := guard.harmless(); {
	case harmless && agent.PID == 0:
		return asGiven, nil
	case harmless:
		return hostChoice{name: known, source: guard}, nil
	}
	return hostChoice{name: known, source: guard, unconfirmed: given}, nil
}

// guessHost finds the name of a site whose state folder has none: the machine's own, or the given one without
// its domain, if that accounts for all that is deployed and the given one does not.
func guessHost(given string, stored *store.Store, sourceAs func(host string) desired.Source) string {
	machine, _ := os.Hostname() // without one there is a guess less
	short, _, _ := strings.Cut(given, ".")
	guesses := slices.DeleteFunc([]string{machine, short}, func(name string) bool { return name == "" || name == given })
	if len(guesses) == 0 {
		return ""
	}
	deployed := deployedWorkloads(stored)
	fits := func(host string) bool {
		site, err := sourceAs(host).Load()
		return err == nil && sameHashes(byName(site.Workloads), deployed)
	}
	if i := slices.IndexFunc(guesses, func(host string) bool { return len(deployed) > 0 && fits(host) }); i >= 0 && !fits(given) {
		return guesses[i]
	}
	return ""
}

// checkHost refuses a change that is meant for another host. The machine's own name always means this one.
func (s *Site) checkHost(known, given string) error {
	if machine, _ := os.Hostname(); known == "" || given == "" || given == known || given == machine {
		return nil
	}
	return fmt.Errorf("this host runs site %s as %s, not %s, and refit changes only the host that it runs on; if you mean this one, pass --host %[2]s",
		s.name, known, given)
}

// claimForOrder is claim for a hold or a destroy. Those would hit the wrong host even if both have the same config.
func (s *Site) claimForOrder() error {
	if err := s.checkHost(s.store.Host(), s.givenHost); err != nil && !s.config.RenameHost {
		return err
	}
	return s.claim()
}

// rememberHost stores the name that the site is deployed as.
func (s *Site) rememberHost() error {
	if s.hostUnverified.Load() {
		return nil
	}
	return s.store.BindHost(s.config.Dir, s.config.Host)
}

// forgetHost lets a site that has been destroyed start again under any name, unless an agent or a fleet still uses it.
func (s *Site) forgetHost() error {
	_, running := s.locks.RunningAgent()
	if _, inFleet := checkout.HomeOf(s.config.Dir, checkout.Fleet); running || inFleet {
		return nil
	}
	return s.store.BindHost(s.config.Dir, "")
}

// rememberingHost wraps the agent's load. A name is stored only once the directory has been valid for it.
func (s *Site) rememberingHost(load func() desired.Snapshot) func() desired.Snapshot {
	return func() desired.Snapshot {
		snapshot := load()
		if snapshot.Err == nil {
			_ = s.rememberHost() // the next load tries again, and a change reports what is wrong with the state folder
		}
		return snapshot
	}
}

// askNameTimeout is how long an agent's start waits for etcd to tell its name.
const askNameTimeout = 3 * time.Second

// openAsMember opens a fleet's site. Where the state folder has no name, the fleet may know this machine by one.
func openAsMember(ctx context.Context, config Config, member *fleet.Member) (*Site, error) {
	config.Dir, config.joining = member.Dir(), true
	s, err := Open(config)
	if err != nil {
		return nil, err
	}
	if s.store.Host() == "" && !config.RenameHost {
		asking, cancel := context.WithTimeout(ctx, askNameTimeout)
		defer cancel()
		switch last, err := member.LastName(asking); {
		case err != nil:
			s.hostUnverified.Store(true)
			s.member = unverifiedMember{member, s}
			return s, nil
		case last != "" && last != config.Host:
			if err = s.store.BindHost(config.Dir, last); err == nil {
				s, err = Open(config)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	member.GoBy(s.config.Host)
	s.member = member
	return s, nil
}

// unverifiedMember is one that started without etcd and without a stored name. It asks for that before it joins.
type unverifiedMember struct {
	*fleet.Member
	site *Site
}

func (m unverifiedMember) Run(ctx context.Context, assignment fleet.Assignment, hooks fleet.Hooks) error {
	s := m.site
	for going := true; going; going = wait.Sleep(ctx, time.Second) {
		switch last, err := m.LastName(ctx); {
		case err != nil:
			if assignment.Trouble != err.Error() && ctx.Err() == nil {
				assignment.Trouble = err.Error()
				hooks.Changed(assignment)
			}
		case last != "" && last != s.config.Host:
			return cmp.Or(s.store.BindHost(s.config.Dir, last),
				fmt.Errorf("the fleet knows this machine as %s, not %s; start the agent again, and it goes on as %[1]s", last, s.config.Host))
		default:
			s.hostUnverified.Store(false)
			return m.Member.Run(ctx, assignment, hooks)
		}
	}
	return nil
}
