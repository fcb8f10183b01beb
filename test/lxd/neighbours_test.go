package lxd

import (
	"strings"
	"testing"

	"refit/test/internal/rig"
)

func TestAFrozenInstanceIsLeftAloneAndADeletedOneIsNotMadeAnewUnasked(t *testing.T) {
	s := newSite(t)
	s.OK("deploy")
	s.sh("lxc pause $web")
	untouched := s.untouched()
	s.Run("deploy")
	s.Prints(0, "status", "paused, as it was frozen")
	untouched()

	s.sh("lxc delete --force $web")
	s.Prints(1, "deploy", "root disk "+s.Name+"-web is missing", "refit resume --empty-storage web")
	expect(t, "what LXD has", s.containers(), "")
	s.OK("resume", "--empty-storage", "web")
	s.OK("deploy")
}

func TestTheCommandsInARefusalChangeTheImageUnderAnAgent_Long(t *testing.T) {
	s := newSite(t)
	s.Agent()
	s.AwaitSync("web")
	s.sh("lxc snapshot $web one; lxc publish -q $web/one --alias $web")
	t.Cleanup(func() { s.sh("lxc image delete $web") })
	s.declare("image: " + s.Name + "-web")
	refused := s.AwaitStatus("web", "refused", func(w rig.Workload) bool { return strings.Contains(w.Reason, "would lose that disk") })

	for command := range strings.SplitSeq(strings.Split(refused.Reason, "`")[1], "; ") {
		if args, ours := strings.CutPrefix(command, "refit "); ours {
			s.Prints(0, args)
		} else {
			s.sh(command)
		}
	}
	s.AwaitSync("web")
}
