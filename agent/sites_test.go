package agent

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"refit/agent/internal/lock"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
)

func TestSitesAreListedFromTheStateFolderAndTheLocks(t *testing.T) {
	t.Setenv("REFIT_RUN", t.TempDir())
	state := t.TempDir()
	git, fleet := filepath.Join(state, "_git/0123"), filepath.Join(state, "_fleet/cloud/site")
	locks, err := lock.For("shop", lock.Holder{})
	if err = errors.Join(err,
		store.Open(state, "blog").Bind("/srv/blog"), store.Open(state, "blog").SaveRecord("web", plan.Record{Kind: "container"}),
		store.Open(state, "cloud").Bind(fleet), store.Open(state, "sent").Bind(state+"/_ssh/sent/site"),
		store.Open(state, "shop").Bind(git+"/site"), store.Open(state, "shop").SetPaused(true),
		os.MkdirAll(git, 0o700), os.WriteFile(git+"/url.json", []byte(`{"format": 1, "data": "https://git.example/shop.git"}`), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	unlock, err := locks.Agent(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	want := []SiteSummary{
		{Name: "blog", Directory: "/srv/blog", Source: "directory", Workloads: []string{"web"}},
		{Name: "cloud", Directory: fleet, Source: "fleet", Workloads: []string{}},
		{Name: "sent", Directory: state + "/_ssh/sent/site", Source: "ssh", Workloads: []string{}},
		{Name: "shop", Directory: git + "/site", Source: "repository", Repository: "https://git.example/shop.git", Workloads: []string{}, AgentPID: os.Getpid(), Paused: true},
	}
	if got, err := Sites(state); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
