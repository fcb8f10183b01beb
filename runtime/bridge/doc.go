// Package bridge keeps a site's Linux bridges, through netlink and the host's network manager.
//
// A pass reads the kernel, drafts how the links should be, and has a watchdog process go from the
// one to the other. The undo is the same walk with the two exchanged. Where a network manager has
// a port, the walk starts by asking it for the bridge; see maker.
package bridge
