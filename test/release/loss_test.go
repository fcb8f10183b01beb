package release

import (
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestAReleasesPushAndAgentOutlastAWipeOfEtcdBesideTodaysAgent_Long(t *testing.T) {
	lab.Docker(t)
	eachRelease(t, func(t *testing.T, r release) {
		fleet := rig.NewLocalFleet(t)
		fleet.Binary = r.binary
		journal := newJournal(t, fleet.Site, fleetSite)
		released := fleet.AddNode()
		released.Binary = r.binary
		released.StartAgent()
		fleet.StartNodes(1)
		fleet.OK("fleet", "push", "--no-wait")
		placed := fleet.AwaitInSync().Of("replica")
		journal.read()

		released.StopAgent()
		fleet.Etcd.Wipe().Start()
		fleet.Nodes[1].Running.Await("etcd has lost every revision")
		fleet.Write("pages/everywhere", "second")
		fleet.OK("fleet", "push", "--no-wait")
		released.StartAgent()
		expectEqual(t, "the replica", fleet.AwaitInSync().Of("replica"), placed)
		journal.expect("a push", "everywhere down", "everywhere down", "everywhere up second", "everywhere up second")
	})
}
