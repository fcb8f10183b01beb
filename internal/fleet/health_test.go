package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// rollingOut has web changed by revision 2. The first hosts tell that health, and the others wait for a slot.
func rollingOut(hosts, slots int, told ...Health) schedule {
	s := hostsWith(nil, make([]int64, hosts)...)
	s.head, s.health = stored[Revision]{Revision{Number: 2}, 1}, map[pair]stored[Health]{}
	s.manifest.Workloads["web"] = outline{Digest: "d", Since: 2, Hosts: hosts, Slots: slots}
	for i := range hosts {
		host, row := fmt.Sprint("h", i), Row{Name: "web", Desired: "new", Running: "old", Progress: Queued}
		if i < len(told) {
			s.health[pair{"web", host}], row.Running, row.Progress = stored[Health]{told[i], int64(i + 1)}, "new", Done
		}
		s.reports[host] = stored[Report]{Report{Revision: 2, Rows: []Row{row}}, 1}
	}
	return s
}

var fresh, stable, crashed, down = Health{New, 2}, Health{Stable, 2}, Health{Crashed, 2}, Health{Down, 2}

func TestUntilARevisionIsStableHalfOfTheHostsAreSpared(t *testing.T) {
	for _, c := range []struct{ hosts, slots, reach int }{{6, 1, 3}, {6, 2, 3}, {7, 1, 3}, {3, 1, 1}, {2, 1, 1}, {6, 5, 5}} {
		var told []Health
		for free := 1; free > 0 && len(told) < c.hosts; told = append(told, slices.Repeat([]Health{fresh}, free)...) {
			free = len(rollingOut(c.hosts, c.slots, told...).freeSlots("web", "h9", true))
		}
		status := rollingOut(c.hosts, c.slots, told...).status("site")
		if len(told) != c.reach || len(status.Pending) != 1 || len(status.Problems) != 0 {
			t.Errorf("%+v: it reached %d hosts, with %v pending and %v wrong", c, len(told), status.Pending, status.Problems)
		}
		told[0] = stable
		if free := rollingOut(c.hosts, c.slots, told...).freeSlots("web", "h9", true); len(free) != c.slots {
			t.Errorf("%+v: once it is stable, %v are free", c, free)
		}
	}
}

func TestAHostThatIsDownOnTheNewRevisionCountsAsATakenSlot(t *testing.T) {
	for name, c := range map[string]struct {
		told   Health
		pushed bool
		free   int
	}{
		"crashed":                               {crashed, true, 1},
		"crashed, and a certificate is renewed": {crashed, false, 1},
		"down":                                  {down, true, 1},
		"down, and a certificate is renewed":    {down, false, 2},
		"down since before the push":            {Health{Down, 1}, true, 2},
	} {
		if free := rollingOut(6, 2, c.told).freeSlots("web", "h5", c.pushed); len(free) != c.free {
			t.Errorf("%s: %v are free", name, free)
		}
	}
	s := rollingOut(6, 2, down)
	s.slots = map[pair]stored[slot]{{"web", "0"}: {slot{"h0"}, 1}}
	if free := s.freeSlots("web", "h5", true); len(free) != 1 {
		t.Errorf("down with a slot: %v are free", free)
	}
	if problems := rollingOut(6, 1, down).status("site").Problems; len(problems) != 1 || problems[0].Host != "h0" || !strings.Contains(problems[0].Text, "refit pause web") {
		t.Errorf("the problems are %v", problems)
	}
}
