package fleet

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// store is an etcd in memory. A copy of it is a snapshot.
type store struct {
	remains
	revision int64
}

func newStore() *store {
	return &store{remains: remains{live: snapshot{Keys: map[string]entry{}}, addresses: snapshot{Keys: map[string]entry{}}}}
}

func (s *store) copy() *store {
	return &store{remains{s.live.clone(), s.addresses.clone(), slices.Clone(s.kept), s.recalled}, s.revision}
}

func (s *store) write(changes holdings) {
	s.bump(1)
	for key, value := range changes {
		keys := s.live.Keys
		if strings.HasPrefix(key, addressFolder) {
			keys = s.addresses.Keys
		}
		if before, exists := keys[key]; value == "" {
			delete(keys, key)
		} else if exists {
			keys[key] = entry{value, s.revision, before.Created}
		} else {
			keys[key] = entry{value, s.revision, s.revision}
		}
	}
}

func (s *store) bump(by int64) {
	s.revision += by
	s.live.Revision, s.addresses.Revision = s.revision, s.revision
}

func (s *store) push(upload string) {
	r := Revision{Number: len(s.kept) + 1, Upload: upload}
	s.kept = append(s.kept, r)
	s.write(holdings{headKey: string(encode(r))})
}

func (s *store) memoryOf(host string, known ...string) memory {
	return memory{Host: host, Known: known, Live: s.live.clone(), Addresses: s.addresses.clone()}.taking(s.kept[len(s.kept)-1], s.kept)
}

func (s *store) receive(m memory) {
	if r, due := m.recall(s.remains); due {
		r.changes[recoveryKey], s.recalled = string(encode(r.recovery)), r.recalled
		s.write(r.changes)
	}
}

func (s *store) holdings() holdings { return holdingsOf(s.live, s.addresses) }

func (s *store) changeAtRandom(random *rand.Rand) {
	host := fmt.Sprint("h", random.IntN(3))
	choices := []holdings{
		{placementFolder + "db/" + host: fmt.Sprintf(`{"stage":%q}`, []Stage{Building, Built, Leaving, Fenced}[random.IntN(4)])},
		{keptSlotFolder + "web/0": string(encode(slot{host}))},
		{haltFolder + "web/" + host: `{}`},
		{drainFolder + host: `{}`},
		{fmt.Sprint(addressFolder, "10.0.0.", random.IntN(3)): string(encode(holder{host, "db"}))},
	}
	changes := choices[random.IntN(len(choices))]
	for key := range changes {
		if random.IntN(3) == 0 {
			changes[key] = ""
		}
	}
	s.write(changes)
}

const built = `{"stage":"built"}`

func TestTheLatestMemoryWinsInWhateverOrderHostsReturn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for run := range 500 {
		etcd := newStore()
		etcd.push("first")
		backups := []*store{newStore()}
		var memories []memory
		var known []string
		for range 3 {
			// Memories from before the last loss belong to hosts that have been down since.
			known = etcd.memoryOf("", known...).Known
			for step := range 20 {
				if etcd.changeAtRandom(random); step == 5 {
					backups = append(backups, etcd.copy())
				} else if step > 5 && step%7 == 0 {
					memories = append(memories, etcd.memoryOf("h0", known...))
				}
			}
			want := etcd.holdings()
			memories = append(memories, etcd.memoryOf("h1", known...))
			if etcd = backups[random.IntN(len(backups))].copy(); len(etcd.kept) == 0 {
				etcd.push(fmt.Sprint("after a wipe", len(memories)))
			}
			etcd.bump(int64(random.IntN(2)) * 1000)
			for _, i := range random.Perm(len(memories)) {
				if memories[i].wentBack(etcd.live, etcd.addresses, 0) || i == len(memories)-1 { // which has its heartbeat to go by
					etcd.receive(memories[i])
				}
			}
			if got := etcd.holdings(); !maps.Equal(got, want) {
				t.Fatalf("run %d: got %v, want %v", run, got, want)
			}
		}
	}
}

func TestAHostTellsALossFromChangesThatItMissed(t *testing.T) {
	etcd := newStore()
	etcd.push("first")
	etcd.write(holdings{placementFolder + "db/h1": built})
	backup := etcd.copy()
	etcd.write(holdings{placementFolder + "db/h1": "", placementFolder + "db/h0": built})
	m := etcd.memoryOf("h0")
	m.Contact = etcd.revision

	changed := func(from *store, change func(*store)) *store { s := from.copy(); change(s); return s }
	later := changed(etcd, func(s *store) { s.push("second"); s.write(holdings{placementFolder + "db/h0": ""}) })
	for what, c := range map[string]struct {
		etcd    *store
		contact int64
		want    bool
	}{
		"nothing happened":               {etcd, m.Contact, false},
		"the fleet went on":              {later, m.Contact, false},
		"its contact was deleted":        {etcd, 0, false},
		"only a heartbeat was lost":      {etcd, m.Contact - 1, true},
		"a restore":                      {backup, m.Contact, true},
		"a restore with a bump":          {changed(backup, func(s *store) { s.bump(1000) }), m.Contact, true},
		"the prefix was deleted":         {changed(newStore(), func(s *store) { s.bump(1000) }), 0, true},
		"that, and then a push":          {changed(newStore(), func(s *store) { s.bump(1000); s.push("anew") }), 0, true},
		"its contact and replica vanish": {later, 0, true},
	} {
		if got := m.wentBack(c.etcd.live, c.etcd.addresses, c.contact); got != c.want {
			t.Errorf("%s: got %t", what, got)
		}
	}
}

func TestAHostThatWasAwayForLongUndoesNothingOfAFleetThatWasSetUpAnew(t *testing.T) {
	old := newStore()
	old.bump(1000)
	old.push("old")
	old.write(holdings{placementFolder + "db/h1": built, placementFolder + "cache/h0": built})
	etcd := newStore()
	etcd.push("new")
	etcd.write(holdings{placementFolder + "db/h2": built})
	etcd.receive(old.memoryOf("h0"))
	if got, want := etcd.holdings(), (holdings{placementFolder + "db/h2": built, placementFolder + "cache/h0": built}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAHostTakesEveryLaterPushAndNoEarlierOneWhateverTheClocksSay(t *testing.T) {
	at := func(number int, upload string, hour int) Revision {
		return Revision{Number: number, Upload: upload, Time: time.Date(2026, 1, 2, hour, 0, 0, 0, time.UTC)}
	}
	// It joined at revision 22, when etcd kept those from 20 on. The push of 21 came from a clock that was ahead.
	m := memory{}.taking(at(22, "c", 12), []Revision{at(20, "a", 10), at(21, "b", 23), at(22, "c", 12), at(23, "raced", 13)})
	for head, want := range map[Revision]bool{
		at(20, "a", 10): true, at(21, "b", 23): true, at(3, "unheard of", 1): true,
		at(22, "c", 12): false, at(23, "raced", 13): false, at(23, "slow clock", 1): false,
		at(22, "the same number", 1): false, at(21, "a number before", 1): false, at(1, "after a wipe", 13): false,
	} {
		if got := m.supersedes(head); got != want {
			t.Errorf("%d %s: got %t", head.Number, head.Upload, got)
		}
	}
	if m = m.taking(at(1, "after a wipe", 13), nil); !m.supersedes(at(22, "c", 12)) {
		t.Error("a second restore takes it back to a higher number")
	}
}

func TestARepeatedPushCountsOnlyIfItCameAfterTheLoss(t *testing.T) {
	noon := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	old := Revision{Number: 1, Upload: "a"}
	seen := repeat{old.checkout(), noon.Add(time.Hour)} // from a clock that was ahead
	m := memory{}.taking(old, nil).noting(seen).taking(Revision{Number: 2, Upload: "b", Time: noon}, nil)
	for again, want := range map[repeat]bool{
		{}: true, seen: true, {old.checkout(), noon.Add(-time.Minute)}: true, {"7-ff", noon.Add(time.Minute)}: true,
		{old.checkout(), noon.Add(time.Minute)}: false,
	} {
		if got := m.refuses(old, again); got != want {
			t.Errorf("%v: got %t", again, got)
		}
	}
}

func TestNothingIsPlacedOrInSyncWhileAHostIsAhead(t *testing.T) {
	s := hostsWith(map[string]int{"web": 1}, 8*gibibyte, 8*gibibyte)
	s.reports["h1"] = stored[Report]{Report{Revision: 4, AheadOf: s.head.value.checkout()}, 1}
	status := s.status("site")
	if moves := s.settle(t); moves != nil || status.Hosts[1].InSync || len(status.Problems) != 1 || len(status.Pending) > 0 || s.lastNumber() != 4 {
		t.Errorf("the moves are %v, the last number %d, and the status %+v", moves, s.lastNumber(), status)
	}
}

func TestAHostThatIsAheadStillObeysAFence(t *testing.T) {
	last := Assignment{Directives: map[string]Directive{"db": {Replicas: true, Placement: Placement{Stage: Built}, PlacementVersion: 9}}}
	v := &view{placements: map[pair]stored[Placement]{{"db", "h0"}: {Placement{Stage: Fenced}, 3}}}
	if got := v.standstill("h0", last, Revision{Number: 4}); got.Directives["db"].Placement.Stage != Fenced || got.Revision != 4 || got.Trouble == "" {
		t.Errorf("got %+v", got)
	}
}

func TestSlotsArePutBackByTheirHoldersOrFromTheirCopies(t *testing.T) {
	held := func(host string) string { return string(encode(slot{host})) }
	etcd := newStore()
	etcd.push("first")
	etcd.write(holdings{slotFolder + "web/0": held("done"), slotFolder + "web/2": held("fenced"), keptSlotFolder + "web/2": held("fenced"), slotFolder + "web/3": held("busy")})
	backup := etcd.copy()
	etcd.write(holdings{slotFolder + "web/0": held("h0"), slotFolder + "web/1": held("silent"), keptSlotFolder + "web/1": held("silent"),
		slotFolder + "web/2": "", keptSlotFolder + "web/2": "", slotFolder + "web/4": held("h0")})
	m := etcd.memoryOf("h0")
	maps.DeleteFunc(m.Live.Keys, func(key string, e entry) bool { return !concerns("h0", key, e.Value) })

	backup.receive(m)
	backup.write(holdings{slotFolder + "web/4": held("new")})
	now := backup.live.view()
	if got := now.holders("web"); !slices.Equal(got, []string{"busy", "done", "new", "silent"}) {
		t.Errorf("the holders are %v", got)
	}
	if got := m.lostSlots(now); !slices.Equal(got, []pair{{"web", "0"}}) {
		t.Errorf("the host takes %v again", got)
	}
}

func TestKeysThatAHostDoesNotFollowAreNoSignOfALoss(t *testing.T) {
	etcd := newStore()
	etcd.push("first")
	seen := etcd.live.clone()
	etcd.write(holdings{slotFolder + "web/0": `{"host":"h1"}`, drainFolder + "h1": `{}`})
	seen.Revision, seen.Orders = etcd.revision, seen.Revision
	if !seen.leadsTo(etcd.live) {
		t.Error("another's slot, or an order that is yet to be read, counts as a loss")
	}
	if seen.Orders = etcd.revision; seen.leadsTo(etcd.live) {
		t.Error("a drain that has come back counts as no loss")
	}
}
