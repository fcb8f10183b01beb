package safety

import (
	"slices"
	"strings"
	"testing"

	"refit/test/internal/rig"
)

func TestACrashIsRolledBackFromStoredFiles(t *testing.T) {
	s := newSite(t, `  web: {extends: service}`)
	s.OK("deploy")
	good := s.Status()["web"].Running

	s.Write("page", "crash")
	s.fails("read crash", "rolled back")
	s.expectPage("web", "first")
	status := s.Status()["web"]
	if status.State != "ready" || status.Running != good || status.LastGood != good || status.Desired == good || !strings.Contains(status.Reason, "crash") {
		t.Errorf("its status is %+v", status)
	}

	history := s.history("web")
	if len(history) != 3 {
		t.Fatalf("its history is %+v", history)
	}
	bad, back := history[1], history[2]
	if bad.Outcome != "failed" || bad.By != "deploy" || bad.To != status.Desired || !strings.Contains(bad.Reasons[0], "/www/index.html") ||
		back.Outcome != "ready" || back.To != good || back.Time.Before(bad.Time) {
		t.Errorf("its history is %+v", history)
	}
}

func TestTheAgentTriesAFailedRevisionAgainOnlyWhenSomethingCouldMendIt_Long(t *testing.T) {
	s := newSite(t, "  web: {extends: service, ready: {timeout: 1h}}\n  canary: {extends: service}")
	s.Agent()
	s.AwaitSync("web")
	expectTries := func(want int) {
		t.Helper()
		s.awaitRolledBack("web")
		s.roundTrip()
		failures := slices.DeleteFunc(s.history("web"), func(e historyEntry) bool { return e.Outcome != "failed" })
		if len(failures) != want {
			t.Fatalf("want %d failed tries, but the history has %+v", want, failures)
		}
	}

	s.Write("pages/web", "crash")
	expectTries(1)
	s.Edit("refit.yaml", "timeout: 1h", "timeout: 2h")
	expectTries(2)
	s.fails("crash")
	expectTries(3)
}

func TestKeepLeavesTheFailedRevision_Long(t *testing.T) {
	s := newSite(t, `  web: {extends: service, on_failure: keep}`)
	s.OK("deploy")
	s.Write("page", "crash")
	s.fails("kept, as on_failure says")
	if status := s.Status()["web"]; status.Running != status.Desired || status.LastGood == status.Desired {
		t.Errorf("its status is %+v", status)
	}
}

func TestANewImageIsRolledBackOnlyByTheOperator_Long(t *testing.T) {
	s := newSite(t, `  web: {extends: service}`)
	s.OK("deploy")
	s.docker("commit", s.container("web"), s.Name+":next")
	s.Write("page", "crash")
	s.containers(`  web: {extends: service, image: "` + s.Name + `:next"}`)
	s.fails("may have migrated data", "refit rollback web")
	s.AwaitState("web", "crash-looping")

	s.OK("rollback", "web")
	s.expectPage("web", "first")
}

func TestTheAgentKeepsAskingForAnImage_Long(t *testing.T) {
	s := newSite(t, "")
	image := "127.0.0.1:1/" + s.Name
	s.containers(`  web: {extends: service, image: "` + image + `"}`)
	s.Agent()
	s.AwaitStatus("web", "without its image", func(w rig.Workload) bool { return strings.Contains(w.Reason, image) })
	s.docker("tag", "busybox:lab", image)
	s.AwaitSync("web")
}

func TestAWrongProbeDoesNotSpoilTheLastGoodRevision_Long(t *testing.T) {
	s := newSite(t, `  web: {extends: service}`)
	s.OK("deploy")
	s.containers(`  web: {extends: service, ready: {port: 81, timeout: 1s}}`)
	s.fails("not ready after 1s")
	s.Write("page", "second")
	s.fails("rolled back to", "which is ready")
}
