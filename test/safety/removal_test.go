package safety

import (
	"net/http"
	"testing"

	"refit/internal/lab"
)

func TestTheAgentDelaysARemovalAndHoldsAMassOne_Long(t *testing.T) {
	const rest = "\n  a: {extends: service}\n  b: {extends: service}\n  c: {extends: service}"
	s := newSite(t, "  canary: {extends: service}\n  gone: {extends: service}"+rest)
	s.OK("deploy")
	agent := s.Agent()

	s.containers("  canary: {extends: service}" + rest)
	agent.Await("out of the directory for 10s")
	lab.Eventually(t, "its removal", func() bool { return len(s.all()) == 4 })

	s.containers("  canary: {extends: service}")
	s.awaitReason("a", "3 of 4 workloads would go at once")
	s.Exits(0, []string{"deploy"}, "refit deploy --prune")
	if all := s.all(); len(all) != 4 {
		t.Fatalf("only %q are left", all)
	}
	s.OK("deploy", "--prune")
	if all := s.all(); len(all) != 1 {
		t.Fatalf("%q are left", all)
	}
}

func TestARemovalThatTheEngineOnlyClaimsIsNotBelieved_Long(t *testing.T) {
	s := newSite(t, "  web: {extends: service}\n  old: {extends: service}")
	s.OK("deploy")
	proxy := s.proxy()
	s.containers("  web: {extends: service}")

	proxy.intercept(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	s.fails()
	if old := s.Status()["old"]; old.State != "unknown" {
		t.Errorf("with the engine unreachable, it is %+v", old)
	}

	proxy.intercept(func(w http.ResponseWriter, r *http.Request, docker http.Handler) {
		if verb(r) == "remove" {
			w.WriteHeader(http.StatusNoContent)
		} else {
			docker.ServeHTTP(w, r)
		}
	})
	s.fails("still lists it")
	s.Agent().Await("still lists it")
	proxy.clear()
	lab.Eventually(t, "another try", func() bool { return len(s.all()) == 1 })
}
