package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"refit/test/internal/rig"
)

// sixHosts run a web that is ready within milliseconds, and exits after as many seconds as its config says.
func sixHosts(t *testing.T) *site {
	t.Parallel()
	s := newSite(t, rig.NewLocalFleet(t).StartNodes(6))
	s.Spec(fmt.Sprintf(`hosts: {node1: {}, node2: {}, node3: {}, node4: {}, node5: {}, node6: {}}
processes:
  web:
    command: [sh, -c, 'echo "up web {{ inventory_hostname }}" >>%s; echo serving; trap exit TERM; sleep $(cat config) & wait; exit 2']
    files: {config: {template: web}}
    ready: {log: serving}
`, s.journal))
	s.Write("web", "1000")
	s.join()
	return s
}

func TestARevisionThatDiesAfterThreeSecondsReachesAtMostThreeOfSixHosts_Long(t *testing.T) {
	s := sixHosts(t)
	good := s.Overview().Of("web")

	s.Write("web", "3")
	t.Log(s.Push(1, "the rollout is halted", "after it became ready").Output())
	reached := s.news().hosts("up", "web")
	if len(reached) > 3 {
		t.Errorf("it reached %v", reached)
	}
	s.fleet(1, "resume", "the rollout is halted")
	expect(t, "the hosts that tried again first", s.news()[:len(reached)].hosts("up", "web"), reached)
	for host, web := range s.Overview().Of("web") {
		expect(t, host, web.State+" on "+web.Running, "ready on "+good[host].Running)
	}

	s.Write("web", "2000")
	t.Log(s.Push(0, "6 of 6 hosts in sync").Output())
}

func TestAHostThatTurnsUnreadyOnTheNewRevisionHoldsUpTheRest(t *testing.T) {
	s, gates := local(t), t.TempDir()
	s.Write("web", "1")
	s.spec(threeHosts + "processes: {web: {extends: process}}")
	s.join()
	open := func(host string) { must(t, os.WriteFile(filepath.Join(gates, host), nil, 0o644)) }
	nextHolder := func(last string) string {
		return s.AwaitFleet("a slot to be taken", func(st rig.FleetStatus) bool { return len(st.Slots["web"]) == 1 && st.Slots["web"][0] != last }).Slots["web"][0]
	}

	s.Write("web", "2")
	s.spec(threeHosts + "processes: {web: {extends: process, ready: {exec: [test, -e, '" + gates + "/{{ inventory_hostname }}'], interval: 1s, failures: 1}}}")
	s.fleet(0, "push --no-wait")
	first := nextHolder("")
	open(first)
	second := nextHolder(first)
	must(t, os.Remove(filepath.Join(gates, first)))
	s.AwaitFleet(first+" to be unready", func(st rig.FleetStatus) bool { return st.Of("web")[first].State == "unready" })
	open(second)
	s.Push(1, "web on "+first+": the rollout waits, as it is down on the new revision")
	last := only(t, "hosts that wait", except(first, second))
	expect(t, "hosts that took it", s.news().hosts("down", "web"), except(last))

	open(first)
	open(last)
	s.AwaitInSync()
}
