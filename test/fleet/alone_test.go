package fleet

import (
	"strings"
	"testing"

	"refit/test/internal/rig"
)

const noEffect = "max_unavailable in rollout has no effect without a fleet"

func TestRolloutIsWarnedOfOnlyOutsideAFleet(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewLocalFleet(t).StartNodes(1))
	const body = "rollout: {max_unavailable: 1}\nprocesses:\n  web: {command: [sleep, '1000'], ready: {stable: 0s}, rollout: {max_unavailable: 50%}}"
	alone := rig.New(t)
	alone.Spec(body)
	for _, command := range []string{"validate", "plan", "deploy", "status"} {
		alone.Exits(0, []string{command}, "refit.yaml:2:28: warning: "+noEffect, "refit.yaml:4:83: warning: "+noEffect)
	}
	alone.Agent().Await(noEffect)

	s.Spec(body)
	outputs := []string{s.OK("validate").Output(), s.Push(0).Output()}
	s.AwaitInSync()
	for _, command := range []string{"plan", "status"} {
		outputs = append(outputs, s.Nodes[0].OK(command, "--host", "node1").Output())
	}
	for _, output := range append(outputs, s.Nodes[0].Running.Output()) {
		if strings.Contains(output, noEffect) {
			t.Errorf("a fleet is warned:\n%s", output)
		}
	}
}
