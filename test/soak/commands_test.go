package soak

import (
	"slices"
	"strings"
)

// renameHost restarts the agent under another name of the host, which the processes have in their
// environment. Nobody confirms that name, and the old one comes back.
func (s *soak) renameHost(*workload) {
	name := s.Host.Run("hostname")
	s.Host.Run("hostname", name+".example.com")
	s.restartAgent()
	s.awaitLog("--rename-host")
	s.expectRefusal("deploy")
	s.Host.Run("hostname", name)
	s.restartAgent()
}

func (s *soak) giveBadCommand(w *workload) {
	s.expectRefusal(strings.Fields(s.pick(
		"stop "+w.name+" nobody", "pause "+w.name+" nobody", "rollback nobody", "resume nobody",
		"deploy "+w.name+" nobody", "reconfigure --force "+w.name+" nobody", "destroy", "deploy --host other",
	))...)
}

// rollBackWithoutImage asks for a revision whose image has been deleted. The agent must still repair the container afterwards.
func (s *soak) rollBackWithoutImage(w *workload) {
	s.sh("docker rmi --force " + s.upgradeImage(w))
	s.expectRefusal("rollback", w.name)
	s.shOn(w, stop[w.kind])
}

// expectRefusal runs a command that must fail, and must change no record.
func (s *soak) expectRefusal(args ...string) {
	s.t.Helper()
	records := func() []string { return s.sh("cd " + s.State + "/" + s.Name + "; grep '' site.json records/*.json") }
	before := records()
	result := s.Run(args...)
	if result.Code == 0 {
		s.t.Fatalf("want a refusal, but %s", result)
	}
	if after := records(); !slices.Equal(before, after) {
		s.t.Fatalf("%sThe records lost %q and gained %q", result, without(before, after), without(after, before))
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
