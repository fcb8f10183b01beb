package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
)

// invitationTimeout is how long a host may leave an invitation unanswered before it loses its place.
const invitationTimeout = 5 * time.Second

var errDeposed = errors.New("etcd no longer has this host as the coordinator")

// coordinator is the one host that watches every slot, health and service, and tells the others what follows for them.
// It is not the leader, as that may be of a release which does none of this. Hosts of such a release take slots uninvited.
type coordinator struct {
	*overview
	lease etcd.LeaseID
	// invited has when each invitation was first seen.
	invited map[pair]stored[time.Time]
	// loss is the last one in etcd, and lossSeen when the coordinator learnt of it.
	loss     int
	lossSeen time.Time
}

// coordinate waits to be elected, and then serves until an error, or the context's end.
func (s *session) coordinate(ctx context.Context) error {
	elected, err := s.campaign(ctx, coordinatorFolder)
	if err != nil {
		return err
	}
	m, err := s.fleet.follow(ctx, hostFolder)
	c := &coordinator{overview: &overview{mirror: m}, lease: s.lease.Lease()}
	for err == nil {
		err = c.step(ctx, elected)
	}
	s.coordinated = m.seen
	return err
}

// step makes the changes that are due, or else waits for news.
func (c *coordinator) step(ctx context.Context, elected etcd.Cmp) error {
	if _, err := c.refresh(ctx); err != nil {
		return err
	}
	now := time.Now()
	changes := slices.Concat(c.keepSlots(), c.sumUpServices(), c.dropUnanswered(now))
	if changes == nil && !c.awaitsHosts(now) {
		changes = c.invite()
	}
	if changes != nil {
		office := change{conditions: []etcd.Cmp{elected}}
		all := office
		for _, one := range changes[:min(len(changes), atOnce)] {
			all = all.and(one)
		}
		if done, err := c.commit(ctx, all); done != 0 || err != nil {
			return err
		}
		if held, err := c.fleet.commit(ctx, office); held == 0 {
			return cmp.Or(err, errDeposed)
		}
	}
	var alarm <-chan time.Time
	if len(c.requests) > 0 { // for the timeouts
		alarm = time.After(time.Second)
	}
	return c.await(ctx, alarm)
}

// keepSlots copies the slot of a host that has gone silent to where all hosts remember it, until it is freed.
func (c *coordinator) keepSlots() (changes []change) {
	for key, kept := range c.keptSlots {
		if c.slots[key].value != kept.value {
			changes = append(changes, c.fleet.swap(key.in(keptSlotFolder), kept.version, nil))
		}
	}
	for key, held := range c.slots {
		if !c.alive[held.value.Host].exists() && !c.keptSlots[key].exists() {
			changes = append(changes, c.fleet.swap(key.in(keptSlotFolder), 0, held.value))
		}
	}
	return changes
}

// sumUpServices writes on the coordinator's lease, so that no summary outlasts the host that keeps it true.
func (c *coordinator) sumUpServices() (changes []change) {
	best := c.schedule().bestServices()
	for name, now := range c.dependencies {
		if _, served := best[name]; !served {
			changes = append(changes, c.fleet.swap(named(dependencyFolder, name), now.version, nil))
		}
	}
	for name, wanted := range best {
		if now := c.dependencies[name]; !now.exists() || now.value != wanted {
			changes = append(changes, c.fleet.swap(named(dependencyFolder, name), now.version, wanted, etcd.WithLease(c.lease)))
		}
	}
	return changes
}

func (s schedule) bestServices() map[string]service {
	best := map[string]service{}
	for key, served := range s.services {
		if served.value.Since == s.manifest.Workloads[key.first].Since && !best[key.first].Ready {
			best[key.first] = served.value
		}
	}
	return best
}

// dropUnanswered deletes the requests of hosts that do not take their turn. One that is able to asks again.
func (c *coordinator) dropUnanswered(now time.Time) (changes []change) {
	before := c.invited
	c.invited = map[pair]stored[time.Time]{}
	for key, asked := range c.requests {
		if !asked.value.invited() {
			continue
		}
		if c.invited[key] = before[key]; before[key].version != asked.version {
			c.invited[key] = stored[time.Time]{now, asked.version}
		} else if now.Sub(before[key].value) > invitationTimeout {
			changes = append(changes, c.fleet.swap(key.in(requestFolder), asked.version, nil))
		}
	}
	return changes
}

// awaitsHosts reports whether a host may be about to return after a loss in etcd, with a slot that only it remembers.
func (c *coordinator) awaitsHosts(now time.Time) bool {
	last := c.recovery.value
	if c.loss != last.Epoch {
		c.loss, c.lossSeen = last.Epoch, now
	}
	return now.Sub(c.lossSeen) < silence &&
		slices.ContainsFunc(c.schedule().hostNames(), func(host string) bool { return c.contacts[host].version <= last.Began })
}

func (c *coordinator) invite() (changes []change) {
	answers := c.schedule().answers(c.seen.Revision)
	for _, key := range sortedPairs(answers) {
		changes = append(changes, c.fleet.swap(key.in(requestFolder), c.requests[key].version, answers[key], etcd.WithIgnoreLease()))
	}
	return changes
}

// answers returns the requests that are to change. Invitations that no longer hold are taken back first. Then the free
// slots go to the hosts that have waited longest.
func (s schedule) answers(revision int64) map[pair]request {
	answers, promised, freeSlots := map[pair]request{}, map[pair]bool{}, s.freeSlotsOnce()
	for key, asked := range s.requests {
		if r, name := asked.value, key.second; r.invited() {
			promised[pair{name, r.Slot}] = true
			if r.AsOf < max(s.head.version, s.trouble[name].version) || !slices.Contains(freeSlots(name, key.first, r.Pushed), pair{name, r.Slot}) {
				answers[key] = request{Pushed: r.Pushed}
			}
		}
	}
	if len(answers) > 0 {
		return answers
	}
	for _, key := range slices.SortedFunc(maps.Keys(s.requests), func(a, b pair) int { return cmp.Compare(s.requests[a].version, s.requests[b].version) }) {
		r := s.requests[key].value
		free := freeSlots(key.second, key.first, r.Pushed)
		if i := slices.IndexFunc(free, func(slot pair) bool { return !promised[slot] }); i >= 0 && !r.invited() {
			promised[free[i]], answers[key] = true, request{r.Pushed, free[i].second, revision}
		}
	}
	return answers
}
