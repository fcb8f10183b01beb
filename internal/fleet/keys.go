package fleet

import (
	"fmt"
	"net/url"
)

// root holds the version of every key and value below it. A site's keys lie under root + "SITE/".
const (
	root        = "/refit/1/"
	sitesPrefix = root + "_sites/"
)

// The folders and single keys of a site. Agents watch live/; hosts/ sorts just before it, so
// that operators and the leader can read both at one moment.
const (
	addressFolder  = "agents/addresses/"
	electionFolder = "agents/election"
	hostFolder     = "hosts/"
	liveFolder     = "live/"
	revisionFolder = "revisions/"
	uploadFolder   = "uploads/"

	headKey     = "live/orders/head"
	repeatKey   = "live/orders/repeat"
	drainFolder = "live/orders/drains/"

	haltFolder      = "live/agents/halts/"
	healthFolder    = "live/agents/health/"
	placementFolder = "live/agents/placements/"
	scheduledKey    = "live/agents/scheduled"
	serviceFolder   = "live/agents/services/"
	slotFolder      = "live/agents/slots/"

	// Hosts write these when etcd has gone back. They may not write orders, so drains have a second folder.
	recoveryKey         = "live/agents/recovery"
	recalledKey         = "agents/recalled"
	recalledDrainFolder = "live/agents/drains/"
)

// The keys in a host's folder.
const (
	aliveKey   = "alive"
	contactKey = "contact"
	reportKey  = "report"
)

// Bridges stands for all of a host's bridges, which change together. No workload can have the name.
const Bridges = "_bridges"

// Title is how operators know a rollout.
func Title(name string) string {
	if name == Bridges {
		return "bridges"
	}
	return name
}

// pair ends a key: a workload and a host or slot number, or a host and one of its keys.
type pair struct{ first, second string }

func (p pair) in(folder string) string {
	return folder + url.PathEscape(p.first) + "/" + url.PathEscape(p.second)
}

// numbered sorts by number.
func numbered(folder string, number int) string { return fmt.Sprintf("%s%010d", folder, number) }
