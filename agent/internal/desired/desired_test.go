package desired

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"refit/agent/internal/source"
	"refit/renderers"
	"refit/spec"
)

var errBusy = &source.BusyError{Reason: "web.yaml is being written"}

// directory is a Source that gives whatever the function does.
type directory func() (*renderers.Site, error)

func (d directory) Load() (*renderers.Site, error)    { return d() }
func (directory) Watch(context.Context, func()) error { return nil }

func site(name string, workloads ...*renderers.Workload) *renderers.Site {
	return &renderers.Site{Name: name, Workloads: workloads}
}

func web(hash string) *renderers.Workload {
	return &renderers.Workload{Name: "web", Kind: spec.KindProcess, Hash: hash, Definition: &spec.Process{}}
}

func snapshot(site *renderers.Site, err error) Snapshot {
	return Loader{Site: "lab", Source: directory(func() (*renderers.Site, error) { return site, err })}.Load()
}

func whole(hash string) Snapshot { return snapshot(site("lab", web(hash)), nil) }
func busy() Snapshot             { return snapshot(site("lab"), errBusy) }

func load(t *testing.T, s *State, next Snapshot) {
	t.Helper()
	if !s.BeginLoad() {
		t.Fatal("no load is due")
	}
	s.EndLoad(next)
}

func expectHash(t *testing.T, s *State, hash string) {
	t.Helper()
	if w := s.Of("web"); s.Awaits("web") || w.Content == nil || w.Content.Hash != hash {
		t.Fatalf("got %+v, awaited: %t; want the hash %s", w, s.Awaits("web"), hash)
	}
}

func TestChangesDuringALoadCostOneMore(t *testing.T) {
	s := NewState(whole("1"))
	if s.Invalidate(); !s.BeginLoad() || !s.Loading() {
		t.Fatal("a change began no load")
	}
	s.Invalidate()
	if s.Invalidate(); s.BeginLoad() {
		t.Fatal("two loads run at once")
	}
	s.EndLoad(whole("2"))
	load(t, s, whole("3"))
	if expectHash(t, s, "3"); s.Loading() || s.BeginLoad() {
		t.Error("it loads without a change")
	}
}

func TestOnlyALoadThatBeginsAfterwardsEndsASupersession(t *testing.T) {
	s := NewState(whole("1"))
	s.Invalidate()
	s.BeginLoad()
	s.Supersede("web")
	if s.EndLoad(whole("1")); !s.Awaits("web") || s.Awaits("db") {
		t.Fatalf("after a load that began too early, web is awaited: %t, and db: %t", s.Awaits("web"), s.Awaits("db"))
	}
	if !s.BeginLoad() || !s.Awaits("web") {
		t.Fatal("it does not wait for another load")
	}
	s.EndLoad(whole("2"))
	expectHash(t, s, "2")
}

func TestABusyLoadKeepsTheLastSnapshotAndSaysWhetherItHasBeenOvertaken(t *testing.T) {
	s := NewState(whole("1"))
	s.Invalidate()
	load(t, s, busy())
	if expectHash(t, s, "1"); s.Behind {
		t.Error("it is behind, although no other refit has been at work")
	}

	s.Supersede("web")
	for range 2 {
		load(t, s, busy())
		if s.Awaits("web") || !s.Behind || !errors.Is(s.Blocked, errBusy) {
			t.Fatalf("awaited: %t, behind: %t, blocked: %v", s.Awaits("web"), s.Behind, s.Blocked)
		}
		s.Invalidate()
	}
	load(t, s, whole("2"))
	if expectHash(t, s, "2"); s.Blocked != nil || s.Behind {
		t.Errorf("still blocked: %v", s.Blocked)
	}
}

func TestAnInvalidDirectoryNeverMakesAWorkloadAbsent(t *testing.T) {
	for why, invalid := range map[string]Snapshot{
		"no such folder": Unreadable(errors.New("no such folder")),
		"bad YAML":       snapshot(site("lab", web("2")), errors.New("bad YAML")),
		"is now shop":    snapshot(site("shop"), nil),
		"being written":  busy(),
	} {
		s := NewState(invalid)
		for _, name := range []string{"web", "undeclared"} {
			if w := s.Of(name); w.Err == nil || w.Content != nil || !strings.Contains(w.Key, why) {
				t.Errorf("%s: %s is %+v", why, name, w)
			}
		}
		s.Invalidate()
		if load(t, s, whole("1")); s.Of("undeclared").Err != nil {
			t.Errorf("%s: once mended, it says %v", why, s.Of("undeclared").Err)
		}
	}
}

func TestASettledLoadWaitsForTheWriterUntilItsTimeout(t *testing.T) {
	for _, writing := range []time.Duration{time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			began, told := time.Now(), 0
			loader := Loader{Site: "lab", Source: directory(func() (*renderers.Site, error) {
				if time.Since(began) < writing {
					return site("lab"), errBusy
				}
				return site("lab"), nil
			})}
			s := loader.LoadSettled(t.Context(), 5*time.Second, func(error) { told++ })
			if took := time.Since(began); s.Busy != (writing == time.Hour) || told != 1 || took != min(writing, 5*time.Second) {
				t.Errorf("writing for %s: busy is %t after %s, told %d times", writing, s.Busy, took, told)
			}
		})
	}
}
