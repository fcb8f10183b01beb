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

// The folders and single keys of a site. hosts/ sorts just before live/, so that operators,
// the leader and the coordinator can read both at one moment.
const (
	addressFolder     = "agents/addresses/"
	coordinatorFolder = "agents/coordinator"
	electionFolder    = "agents/election"
	hostFolder        = "hosts/"
	liveFolder        = "live/"
	revisionFolder    = "revisions/"
	uploadFolder      = "uploads/"

	orderFolder = "live/orders/"
	headKey     = "live/orders/head"
	repeatKey   = "live/orders/repeat"
	drainFolder = "live/orders/drains/"

	// Every host watches the keys that sort before serviceFolder.
	dependencyFolder = "live/agents/dependencies/"
	haltFolder       = "live/agents/halts/"
	keptSlotFolder   = "live/agents/kept/"
	placementFolder  = "live/agents/placements/"
	scheduledKey     = "live/agents/scheduled"

	// Every host writes to these in a rollout, so none watches those of the others.
	serviceFolder = "live/agents/services/"
	slotFolder    = "live/agents/slots/"
	healthFolder  = "live/agents/unshared/health/"
	requestFolder = "live/agents/unshared/requests/"
	troubleFolder = "live/agents/unshared/trouble/"

	// Hosts write these when etcd has gone back. They may not write orders, so drains have a second folder.
	recoveryKey         = "live/agents/recovery"
	recalledKey         = "agents/recalled"
	recalledDrainFolder = "live/agents/drains/"
)

// shared reports whether a key of live/ is in the range that every host watches.
func shared(key string) bool { return liveFolder <= key && key < serviceFolder }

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

// pair ends a key: a workload and a host or slot number, or a host and one of its keys or workloads.
type pair struct{ first, second string }

func (p pair) in(folder string) string {
	return folder + url.PathEscape(p.first) + "/" + url.PathEscape(p.second)
}

// named is the key of a workload or host in a folder.
func named(folder, name string) string { return folder + url.PathEscape(name) }

// numbered sorts by number.
func numbered(folder string, number int) string { return fmt.Sprintf("%s%010d", folder, number) }
