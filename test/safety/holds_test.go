package safety

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"
)

const webAndCanary = "  web: {extends: service}\n  canary: {extends: service}"

func TestARollbackHoldsUntilTheHashChangesOrItIsDeployedByName(t *testing.T) {
	s := newSite(t, webAndCanary)
	s.Exits(1, []string{"rollback", "web"}, "no earlier good revision")
	s.OK("deploy")
	s.Agent()
	s.Write("pages/web", "second")
	s.AwaitSync("web")

	s.OK("rollback", "web")
	s.roundTrip()
	s.Exits(0, []string{"deploy"}, "rolled back by the operator")
	s.expectPage("web", "first")
	s.OK("deploy", "web")
	s.expectPage("web", "second")

	s.OK("rollback", "web")
	s.Write("pages/web", "third")
	s.AwaitSync("web")
	s.expectPage("web", "third")
}

func TestStopAndPauseHoldUntilResume(t *testing.T) {
	s := newSite(t, webAndCanary)
	s.OK("deploy")
	agent := s.Agent()
	for _, hold := range []string{"stop", "pause"} {
		s.OK(hold, "web")
		if state, want := s.Status()["web"].State, map[string]string{"stop": "stopped", "pause": "ready"}[hold]; state != want {
			t.Fatalf("after %s it is %s", hold, state)
		}
		verify := s.untouched("web")
		s.Write("pages/web", "after "+hold)
		s.roundTrip()
		s.awaitReason("web", "refit resume web")
		verify()
		s.OK("resume", "web")
		s.AwaitSync("web")
	}

	s.OK("pause")
	s.docker("stop", s.container("web"))
	agent.Await("the site is paused")
	s.AwaitState("web", "stopped")
	s.OK("resume")
	s.AwaitSync("web")
}

func TestAWindowDefersAHealthyWorkloadButNotABrokenOne(t *testing.T) {
	window := time.Now().UTC().AddDate(0, 0, 3).Format("Mon") + " 02:00-04:00 Europe/Berlin"
	s := newSite(t, "  web: {extends: service, window: "+window+"}\n  canary: {extends: service}")
	s.OK("deploy")
	s.Agent()
	s.Write("pages/web", "second")
	s.roundTrip()
	s.awaitReason("web", "waiting for its window ("+window)
	s.expectPage("web", "first")

	s.docker("stop", s.container("web"))
	s.AwaitSync("web")
	s.expectPage("web", "second")
}

func TestOldRevisionsAreCollected(t *testing.T) {
	s := newSite(t, "")
	for i := range 8 {
		s.Spec(fmt.Sprintf("processes: {web: {command: sleep 100%d, ready: {stable: 0s}}}", i))
		s.OK("deploy")
	}
	if kept, _ := filepath.Glob(filepath.Join(s.State, s.Name, "revisions", "web", "*")); len(kept) != 5 {
		t.Errorf("kept %q", kept)
	}
	for range 4 {
		s.OK("rollback", "web")
	}
	s.Exits(1, []string{"rollback", "web"}, "no earlier good revision")
}
