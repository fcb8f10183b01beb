package fleet

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

const gibibyte = 1 << 30

// hostsWith has a connected host for each amount of free memory, which offers to take each workload at 1 GiB.
func hostsWith(replicas map[string]int, free ...int64) schedule {
	s := schedule{&view{
		placements: map[pair]stored[Placement]{}, drains: map[string]stored[order]{}, alive: map[string]stored[string]{},
		contacts: map[string]stored[contact]{}, reports: map[string]stored[Report]{},
	}, manifest{Workloads: map[string]outline{}}}
	offers := map[string]Offer{}
	for name, count := range replicas {
		s.manifest.Workloads[name], offers[name] = outline{Replicas: count}, Offer{Memory: gibibyte}
	}
	for i, memory := range free {
		host := fmt.Sprint("h", i)
		s.alive[host], s.contacts[host], s.reports[host] = stored[string]{"", 1}, stored[contact]{contact{FreeMemory: memory}, 1}, stored[Report]{Report{Offers: offers}, 1}
	}
	return s
}

func (s schedule) settle(t *testing.T) (moves []string) {
	for m := s.next(); m != nil; m = s.next() {
		if delete(s.placements, m.key); m.to != nil {
			s.placements[m.key] = stored[Placement]{*m.to, 1}
			moves = append(moves, fmt.Sprint(m.key.first, " ", m.to.Stage, " ", m.key.second))
		}
		if len(moves) > 100 {
			t.Fatalf("placing does not end: %v", moves)
		}
	}
	return moves
}

func TestReplicasGoWhereMostMemoryIsLeft(t *testing.T) {
	s := hostsWith(map[string]int{"a": 1, "b": 1, "c": 3}, gibibyte/2, 2.5*gibibyte, 2*gibibyte)
	want := []string{"a building h1", "b building h2", "c building h1", "c building h2"}
	if got := s.settle(t); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if _, why := s.choose("c"); why != "no other host can take it (h0: 512MiB free of the 1GiB that it needs)" {
		t.Error(why)
	}
}

func TestHostsThatQueueBehindEachOthersBuildsAreStillWaitedFor(t *testing.T) {
	s := hostsWith(map[string]int{"web": 2}, 8*gibibyte, 8*gibibyte)
	for host, report := range s.reports {
		report.value.Rows = []Row{{Name: "web", Running: "old", Progress: Queued}}
		s.reports[host] = report
	}
	s.settle(t)
	if status := s.status("site"); len(status.Pending) != 2 {
		t.Errorf("want both builds pending, and got %+v", status)
	}
}

func TestAFailedRunIsANoteAndNoProblem(t *testing.T) {
	s := hostsWith(nil, gibibyte)
	s.reports["h0"] = stored[Report]{Report{Rows: []Row{
		{Name: "backup", State: "failed", Reason: "its last run failed", Progress: Done, Manual: true},
		{Name: "vacuum", State: "completed", Progress: Done, Manual: true},
	}}, 1}
	if status := s.status("site"); len(status.Notes) != 1 || status.Notes[0].Workload != "backup" || len(status.Problems) > 0 || !status.Hosts[0].InSync {
		t.Errorf("the status is %+v", status)
	}
}

func TestNoEventAddsAReplicaOrMovesOneWithoutCause(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		wanted := 1 + random.IntN(3)
		s := hostsWith(map[string]int{"web": wanted}, slices.Repeat([]int64{8 * gibibyte}, 5)...)
		for range 40 {
			host := fmt.Sprint("h", random.IntN(5))
			key := pair{"web", host}
			switch event, stage := random.IntN(6), s.placements[key].value.Stage; {
			case event == 0:
				delete(s.alive, host)
			case event == 1:
				s.drains[host] = stored[order]{version: 1}
			case event == 2:
				s.alive[host] = stored[string]{version: 1}
				delete(s.drains, host)
			case !s.alive[host].exists():
			case stage == Building:
				s.placements[key] = stored[Placement]{Placement{Stage: Built}, 1}
			case stage == Leaving:
				delete(s.placements, key)
			}
			before := maps.Clone(s.placements)
			moves := s.settle(t)
			for key, now := range s.placements {
				was, host := before[key].value.Stage, key.second
				if was != now.value.Stage && (!s.alive[host].exists() || s.drains[host].exists() != (was != "")) {
					t.Fatalf("%v, although %s is connected: %v, drained: %v", moves, host, s.alive[host].exists(), s.drains[host].exists())
				}
			}
			if len(s.placements) > wanted || len(s.hostsAt("web", Leaving)) > 1 {
				t.Fatalf("after %v, %d replicas are %v", moves, wanted, s.placements)
			}
		}
	}
}
