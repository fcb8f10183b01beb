package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"refit/runtime"
)

// A retained image has the tag refit.invalid/retained-DIGEST:WORKLOAD-ID, so it is not dangling.
// No registry has that domain. The digest is of the site's name, which may not be valid in an image's.
const retainedPrefix = "refit.invalid/retained-"

const shortID = 12

func (e *engine) retainedRepository() string { return retainedPrefix + digest(e.site.Name) }

func (e *engine) retainedTag(workload, id string) string {
	return fmt.Sprintf("%s:%s-%.*s", e.retainedRepository(), workload, shortID, strings.TrimPrefix(id, "sha256:"))
}

func (d *driver) Retain(ctx context.Context, name string, revisions []runtime.Tag) error {
	return d.use(ctx, func(e *engine) error { return e.retain(ctx, name, revisions) })
}

func (e *engine) retain(ctx context.Context, name string, revisions []runtime.Tag) error {
	held, err := e.retainedTags(ctx)
	if err != nil {
		return err
	}
	var wanted []string
	var failures []error
	for _, rev := range revisions {
		id := rev.Facts[runtime.FactImage]
		tag := e.retainedTag(name, id)
		if wanted = append(wanted, tag); id != "" && !slices.Contains(held, tag) {
			failures = append(failures, unlessGone(e.ImageTag(ctx, id, tag)))
		}
	}
	prefix := e.retainedTag(name, "")
	for _, tag := range held {
		if id, ok := strings.CutPrefix(tag, prefix); ok && len(id) == shortID && !slices.Contains(wanted, tag) {
			// The engine will not take the last tag from an image that a container uses. A later call tries again.
			if err := e.release(ctx, tag); !cerrdefs.IsConflict(err) {
				failures = append(failures, err)
			}
		}
	}
	if len(revisions) == 0 {
		failures = append(failures, e.forgetOrigins(name))
	}
	return errors.Join(failures...)
}

func (e *engine) retainedTags(ctx context.Context) ([]string, error) {
	images, err := e.ImageList(ctx, image.ListOptions{Filters: filters.NewArgs(filters.Arg("reference", e.retainedRepository()))})
	if err != nil {
		return nil, fmt.Errorf("list images: %w", err)
	}
	var tags []string
	for _, found := range images {
		for _, tag := range found.RepoTags {
			if strings.HasPrefix(tag, e.retainedRepository()+":") {
				tags = append(tags, tag)
			}
		}
	}
	return tags, nil
}

// release removes a tag. The engine deletes the image too if it has no other name.
func (e *engine) release(ctx context.Context, tag string) error {
	_, err := e.ImageRemove(ctx, tag, image.RemoveOptions{})
	return unlessGone(err)
}

func (d *driver) Retained(ctx context.Context, rev runtime.Revision) error {
	c, err := definition(rev)
	if err != nil {
		return err
	}
	return d.use(ctx, func(e *engine) error {
		_, _, err := e.chooseImage(ctx, c, rev.Facts[runtime.FactImage])
		if gone, ok := errors.AsType[*imageGone](err); ok {
			return e.askRegistry(ctx, rev, gone)
		}
		return err
	})
}
