package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"
)

func (e *engine) resourceLabels(labels map[string]string, settings string) map[string]string {
	return merged(labels, map[string]string{labelSite: e.site.Name, labelFormat: format, labelSettings: settings})
}

// verifyResource accepts a network or volume that this site made with these settings. It compares
// a digest, because the engine fills in what the spec leaves out.
func (e *engine) verifyResource(kind, name string, labels map[string]string, settings string) error {
	switch {
	case labels[labelSite] != e.site.Name:
		return fmt.Errorf("%s %s exists and %s; to use it, declare it with `external: true`, or else give yours another name",
			kind, name, e.belongsTo(labels))
	case labels[labelSettings] != settings:
		return fmt.Errorf("%[1]s %[2]s was made with other settings, which %[3]s cannot change; restore them, "+
			"give the %[1]s a new name, or remove its containers and run `%[4]s %[1]s rm %[2]s`", kind, name, e.name, e.command())
	}
	return nil
}

func (e *engine) missingExternal(kind, name string) error {
	return fmt.Errorf("external %[1]s %[2]s does not exist; run `%[3]s %[1]s create %[2]s`, or drop `external: true`", kind, name, e.command())
}

func (d *driver) Purge(ctx context.Context, data bool) ([]string, error) {
	return ask(ctx, d, func(e *engine) ([]string, error) { return e.purge(ctx, data) })
}

// purge removes the site's networks, its tags on images and, with data, its volumes. It goes on past what cannot be removed, such
// as a network that a foreign container has joined.
func (e *engine) purge(ctx context.Context, data bool) ([]string, error) {
	var removed []string
	var failures []error
	note := func(what string, err error) {
		if err := unlessGone(err); err != nil {
			failures = append(failures, fmt.Errorf("remove %s: %w", what, err))
		} else {
			removed = append(removed, what)
		}
	}
	networks, err := e.NetworkList(ctx, network.ListOptions{Filters: e.siteFilter()})
	failures = append(failures, err)
	for _, n := range networks {
		note("network "+n.Name, e.NetworkRemove(ctx, n.ID))
	}
	tags, err := e.retainedTags(ctx)
	failures = append(failures, err)
	for _, tag := range tags {
		if err := e.release(ctx, tag); !cerrdefs.IsConflict(err) { // a foreign container uses the image
			note("image tag "+tag, err)
		}
	}
	listed, err := e.VolumeList(ctx, volume.ListOptions{Filters: e.siteFilter()})
	failures = append(failures, err)
	if data {
		for _, v := range listed.Volumes {
			note("volume "+v.Name, e.VolumeRemove(ctx, v.Name, false))
		}
	}
	if err == nil && (data || len(listed.Volumes) == 0) { // a site stays on the engine that has its data
		failures = append(failures, e.forgetEngine())
	}
	slices.Sort(removed)
	return removed, errors.Join(failures...)
}
