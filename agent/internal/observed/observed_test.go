package observed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"refit/internal/memengine"
	"refit/runtime"
	"refit/spec"
)

const kind = spec.KindContainer

// driver is an engine whose listings can fail or hang.
type driver struct {
	*memengine.Driver
	engine *memengine.Engine
	err    error
	hangs  bool
}

func (d *driver) List(ctx context.Context, name string) ([]runtime.Instance, error) {
	if d.hangs {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if d.err != nil {
		return nil, d.err
	}
	return d.Driver.List(ctx, name)
}

func newDriver(kind spec.Kind) *driver {
	engine := memengine.New(kind, nil)
	return &driver{Driver: engine.Driver(runtime.Site{Name: "lab"}), engine: engine}
}

func (d *driver) add(t *testing.T, name string) runtime.Instance {
	t.Helper()
	inst, err := d.Stage(t.Context(), runtime.Revision{Tag: runtime.Tag{Name: name}})
	if err != nil {
		t.Fatal(err)
	}
	return inst
}

// listed returns a state that has had its first listing.
func listed(t *testing.T) (*State, *driver) {
	d := newDriver(kind)
	s := NewState(map[spec.Kind]runtime.Driver{kind: d})
	settle(t, s)
	return s, d
}

// ask runs the queries that are due, without accepting their answers.
func ask(t *testing.T, s *State) []*Query {
	queries := s.Queries(func(spec.Kind) time.Duration { return time.Minute })
	for _, q := range queries {
		q.Run(t.Context())
	}
	return queries
}

// settle runs and accepts the queries that are due, and names the workloads that they were news of.
func settle(t *testing.T, s *State) (names []string) {
	for _, q := range ask(t, s) {
		names = append(names, s.Accept(q)...)
	}
	return names
}

func expect(t *testing.T, got Observation, freshness Freshness, instances int, err error) {
	t.Helper()
	if got.Freshness != freshness || len(got.Instances) != instances || !errors.Is(got.Err, err) {
		t.Fatalf("got %+v, want freshness %d, %d instances and the error %v", got, freshness, instances, err)
	}
}

func TestAnAnswerAskedForBeforeAChangeIsNeverFresh(t *testing.T) {
	for _, listing := range []bool{false, true} {
		t.Run(fmt.Sprint("listing=", listing), func(t *testing.T) {
			s, d := listed(t)
			if s.Invalidate("web", nil, kind); listing {
				s.InvalidateEngine(kind)
			}
			early := ask(t, s)[0]
			expect(t, s.Of("web"), Querying, 0, nil)

			d.add(t, "web")
			s.Invalidate("web", nil, kind)
			expect(t, s.Of("web"), Stale, 0, nil)
			late := ask(t, s)[0]
			s.Accept(early)
			expect(t, s.Of("web"), Querying, 0, nil)
			s.Accept(late)
			expect(t, s.Of("web"), Fresh, 1, nil)
		})
	}
}

func TestASlowListingDoesNotUndoANewerAnswer(t *testing.T) {
	s, d := listed(t)
	s.Invalidate("web", nil, kind)
	s.InvalidateEngine(kind)
	slow := ask(t, s)[0]
	d.add(t, "web")
	s.Invalidate("web", nil, kind)
	settle(t, s)
	if !s.Querying() || len(s.Accept(slow)) > 0 || s.Querying() {
		t.Error("the listing was not counted as under way, or was taken for news")
	}
	expect(t, s.Of("web"), Fresh, 1, nil)
}

func TestAnErrorNeverStandsForNone(t *testing.T) {
	s, d := listed(t)
	d.add(t, "web")
	for _, err := range []error{nil, runtime.ErrUnavailable, nil} {
		d.err = err
		s.InvalidateEngine(kind)
		settle(t, s)
		expect(t, s.Of("web"), Fresh, 1, err)
		s.Invalidate("web", nil)
		settle(t, s)
		expect(t, s.Of("web"), Fresh, 1, err)
		if s.Reachable(kind) != (err == nil) {
			t.Errorf("with the error %v, reachable is %t", err, s.Reachable(kind))
		}
	}
}

func TestAnEngineThatHangsAnswersWithItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDriver(kind)
		d.hangs = true
		s, began := NewState(map[spec.Kind]runtime.Driver{kind: d}), time.Now()
		if s.Invalidate("web", nil, kind); s.AllAnswered() {
			t.Error("it has answered before it was asked")
		}
		if settle(t, s); !s.AllAnswered() || time.Since(began) != time.Minute {
			t.Errorf("answered is %t after %s", s.AllAnswered(), time.Since(began))
		}
		expect(t, s.Of("web"), Fresh, 0, context.DeadlineExceeded)
	})
}

func TestManyChangesCostOneListing(t *testing.T) {
	for changes, want := range map[int]int{0: 0, 1: 1, singleQueries: singleQueries, singleQueries + 1: 1} {
		s, _ := listed(t)
		for i := range changes {
			s.Invalidate(fmt.Sprint("web", i), nil, kind)
		}
		queries, news := ask(t, s), 0
		if again := ask(t, s); len(queries) != want || len(again) > 0 {
			t.Errorf("%d changes cost %d queries and then %d, want %d and none", changes, len(queries), len(again), want)
		}
		for _, q := range queries {
			news += len(s.Accept(q))
		}
		if news != changes {
			t.Errorf("%d changes gave news of %d workloads", changes, news)
		}
	}
}

func TestAListingAskedForDuringAnotherFollowsIt(t *testing.T) {
	s, d := listed(t)
	s.InvalidateEngine(kind)
	first := ask(t, s)[0]
	d.add(t, "web")
	if s.InvalidateEngine(kind); len(ask(t, s)) > 0 {
		t.Fatal("two listings run at once")
	}
	s.Accept(first)
	settle(t, s)
	expect(t, s.Of("web"), Fresh, 1, nil)
}

func TestAnOrphanIsKnownForAsLongAsItExists(t *testing.T) {
	s, d := listed(t)
	orphan := d.add(t, "old")
	s.InvalidateEngine(kind)
	if news := settle(t, s); !slices.Equal(news, []string{"old"}) || !s.Uses(kind) {
		t.Fatalf("the listing was news of %q", news)
	}
	if err := d.Remove(t.Context(), orphan); err != nil {
		t.Fatal(err)
	}
	s.Invalidate("old", nil)
	if news := settle(t, s); !slices.Equal(news, []string{"old"}) || s.Uses(kind) {
		t.Errorf("its removal was news of %q, and left %+v", news, s.Of("old"))
	}
}

func TestAWorkloadOnTwoEnginesIsAsFreshAsItsStalestPart(t *testing.T) {
	containers, processes := newDriver(kind), newDriver(spec.KindProcess)
	processes.add(t, "web")
	desired := &runtime.Revision{Tag: runtime.Tag{Name: "web"}, Definition: &spec.Container{Image: "web:1"}}
	containers.engine.Publish("web:1", "sha256:1")
	if err := containers.Fetch(t.Context(), *desired, false, func(string) {}); err != nil {
		t.Fatal(err)
	}
	s := NewState(map[spec.Kind]runtime.Driver{kind: containers, spec.KindProcess: processes})
	settle(t, s)

	s.Invalidate("web", desired, kind)
	queries := ask(t, s)
	s.Accept(queries[1])
	expect(t, s.Of("web"), Querying, 1, nil)
	s.Accept(queries[0])
	expect(t, s.Of("web"), Fresh, 1, nil)
	if facts := s.Of("web").Facts; facts[runtime.FactImage] != "sha256:1" {
		t.Errorf("the facts are %v, not those of the desired engine", facts)
	}
}
