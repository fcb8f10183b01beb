package desired

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"refit/agent/internal/source"
	"refit/renderers"
)

// unfinished is a Source with waits.
type unfinished struct {
	directory
	waits []source.Wait
}

func (u unfinished) Read() (*renderers.Site, []source.Wait, error) {
	site, err := u.Load()
	return site, u.waits, err
}

// waiting is a snapshot in which both web and db have the hash.
func waiting(hash string, waits ...source.Wait) Snapshot {
	db := web(hash)
	db.Name = "db"
	both := func() (*renderers.Site, error) { return site("lab", db, web(hash)), nil }
	return Loader{Site: "lab", Source: unfinished{both, waits}}.Load()
}

var layerGone = source.Wait{Reason: "a layer has gone", Workloads: []string{"web"}, Timed: true}

func TestAWaitKeepsWhatWasDesiredOfItsWorkloadsOnly(t *testing.T) {
	s := NewState(waiting("1"))
	for range 2 {
		s.Invalidate()
		load(t, s, waiting("2", layerGone))
		if expectHash(t, s, "1"); s.Waiting("web") != layerGone.Reason || s.Waiting("db") != "" || s.Of("db").Content.Hash != "2" {
			t.Fatalf("web waits for %q, and db is %+v", s.Waiting("web"), s.Of("db"))
		}
	}
	s.Invalidate()
	load(t, s, waiting("2"))
	expectHash(t, s, "2")
}

func TestOnlyAWaitForTimeCanBeHurried(t *testing.T) {
	for want, wait := range map[string]source.Wait{"2": layerGone, "1": {Reason: "it is open", Workloads: []string{"web"}}} {
		s := NewState(waiting("1"))
		s.Invalidate()
		load(t, s, waiting("2", layerGone, wait))
		s.Hurry("web")
		expectHash(t, s, want)
		s.Invalidate()
		load(t, s, waiting("2", layerGone, wait))
		expectHash(t, s, want)
	}
}

func TestAWaitDoesNotUndoAnotherRefitsWork(t *testing.T) {
	s := NewState(waiting("1"))
	s.Supersede("web")
	for range 2 {
		load(t, s, waiting("2", layerGone))
		if w := s.Of("web"); w.Content != nil || !strings.Contains(w.Key, layerGone.Reason) {
			t.Fatalf("web is %+v", w)
		}
		s.Invalidate()
	}
}

func TestStatusLearnsWhatTheAgentWaitsFor(t *testing.T) {
	agent, folder := NewState(waiting("1")), t.TempDir()
	for _, waits := range [][]source.Wait{{layerGone}, nil} {
		agent.Invalidate()
		load(t, agent, waiting("2", waits...))
		agent.ShareWaits(folder)
		status := NewState(waiting("2"))
		if status.LearnWaits(folder); (status.Waiting("web") != "") != (waits != nil) || status.Waiting("db") != "" {
			t.Errorf("with the waits %v, web waits for %q", waits, status.Waiting("web"))
		}
	}
}

func TestACommandDoesNotWaitForAPerson(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, conflict := time.Now(), &source.BusyError{Reason: "a conflict", Lasting: true}
		loader := Loader{Site: "lab", Source: directory(func() (*renderers.Site, error) { return site(""), conflict })}
		s := loader.LoadSettled(t.Context(), time.Hour, func(error) {})
		if s.Busy || s.Err == nil || !strings.Contains(s.Err.Error(), "a conflict") || time.Since(began) > 0 {
			t.Errorf("after %s, busy is %t, with %v", time.Since(began), s.Busy, s.Err)
		}
	})
}
