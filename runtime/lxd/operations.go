package lxd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/lxd/internal/api"
)

// Some of LXD's types of operation.
const (
	stopping     = "Stopping instance"
	creating     = "Creating instance"
	copying      = "Copying instance"
	snapshotting = "Snapshotting instance"
	scheduled    = "Creating scheduled instance snapshots"
	// makingImage is also the type of `lxc publish`.
	makingImage = "Downloading image"
)

// harmless are the types that nothing waits for: refit's own, and sessions that may last for days.
var harmless = []string{
	"Starting instance", stopping, "Updating instance", "Freezing instance", "Unfreezing instance", "Executing command", "Showing console",
}

func matters(o api.Operation) bool { return !slices.Contains(harmless, o.Type) }

var operationNames = map[string]string{
	snapshotting:              "a snapshot",
	scheduled:                 "a snapshot",
	creating:                  "a copy",
	copying:                   "a copy",
	"Backing up instance":     "an export",
	"Migrating instance":      "a move or copy",
	"Live-migrating instance": "a move or copy",
	"Renaming instance":       "a move",
	"Restoring snapshot":      "a restore",
	"Restarting instance":     "a restart",
	"Deleting snapshot":       "the deletion of a snapshot",
}

// listOperations lists the daemon's. LXD 6 names only the target of a copy, but that has the tags of its source.
func listOperations(ctx context.Context) ([]api.Operation, error) {
	operations, err := api.Operations(ctx)
	for i, o := range operations {
		if o.Type != copying || o.Ended() {
			continue
		}
		for _, name := range o.Containers() {
			if target, err := api.GetContainer(ctx, name); err != nil {
				return nil, err
			} else if target != nil && target.Config[keySite] != "" {
				owner := driver{runtime.Site{Name: target.Config[keySite]}}
				operations[i].SetSource(owner.containerName(target.Config[keyName]))
			}
		}
	}
	return operations, err
}

// operationOn names what another client is doing with the container, or returns "".
func operationOn(c *api.Container, operations []api.Operation) string {
	for _, o := range operations {
		names := o.Containers()
		// LXD does not say which containers a round of scheduled snapshots takes in.
		onSchedule := len(names) == 0 && (o.Type == snapshotting || o.Type == scheduled) && c.ExpandedConfig["snapshots.schedule"] != ""
		switch {
		case o.Ended(), !matters(o), !onSchedule && !slices.Contains(names, c.Name):
		case isBlank(c): // which Stage is making, and which holds no data
		case operationNames[o.Type] != "":
			return operationNames[o.Type]
		default:
			return fmt.Sprintf("%s's operation %q", api.Locate().Name, strings.ToLower(o.Type))
		}
	}
	return ""
}

// publishOf is operationOn for `lxc publish`, which needs the container stopped. LXD does not say which container it
// packs, so it counts for all that are. With --force it is a stop, the packing and a start, so each of the first two
// counts until LXD forgets it. A stop was another client's if the instance should run.
func publishOf(c *api.Container, operations []api.Operation, shouldRun bool) string {
	if c.Status != api.Stopped || !hasRun(c) {
		return ""
	}
	for _, o := range operations {
		forced := shouldRun && o.CreatedAt.After(c.LastUsedAt)
		if o.Type == makingImage && o.Metadata.Download == nil && (forced || !o.Ended()) {
			return "the making of an image"
		}
	}
	if shouldRun && hasStop(c, operations) {
		return "a stop"
	}
	return ""
}

// hasStop reports whether a client has stopped the container since its latest start. The stop of one that had ended fails.
func hasStop(c *api.Container, operations []api.Operation) bool {
	return c.Status == api.Stopped && slices.ContainsFunc(operations, func(o api.Operation) bool {
		return o.Type == stopping && o.Err == "" && o.CreatedAt.After(c.LastUsedAt) && slices.Contains(o.Containers(), c.Name)
	})
}

// awaitOperations returns once no other client is at work on the container, and reports whether one was.
func awaitOperations(ctx context.Context, c *api.Container) (waited bool, _ error) {
	for ; ; waited = true {
		operations, err := listOperations(ctx)
		name := operationOn(c, operations)
		if name == "" {
			return waited, err
		}
		if !wait.Sleep(ctx, 5*pollEvery) {
			return waited, fmt.Errorf("%s is left as it is, as %s is under way", describe(c), name)
		}
	}
}
