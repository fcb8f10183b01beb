package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"

	"refit/runtime"
	"refit/spec"
)

const (
	originalPrefix = "container "
	markOriginal   = "-refit-original"
)

func (d *driver) Original(ctx context.Context, rev runtime.Revision, importedFrom string) (*runtime.Original, error) {
	return ask(ctx, d, func(e *engine) (*runtime.Original, error) {
		s, err := e.resolve(ctx, rev)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.DeleteFunc([]string{importedFrom, e.realName(rev.Name, &s.Container)}, func(name string) bool { return name == "" }) {
			c, err := e.ContainerInspect(ctx, name)
			if unlessGone(err) != nil {
				return nil, err
			}
			// The engine also takes a name for the start of an ID. Any site's own container is never an original.
			if err != nil || c.Name != "/"+name || c.Config.Labels[labelContainer] == name {
				continue
			}
			policy := string(c.HostConfig.RestartPolicy.Name)
			if retries := c.HostConfig.RestartPolicy.MaximumRetryCount; retries > 0 {
				policy += fmt.Sprint(":", retries)
			}
			original := &runtime.Original{Kind: spec.KindContainer, Name: originalPrefix + name, ID: c.ID, Running: c.State.Running, Restart: cmp.Or(policy, "no")}
			return original, cmp.Or(adoptionObstacle(c, s), e.checkUnshared(ctx, c))
		}
		return nil, nil
	})
}

func adoptionObstacle(c container.InspectResponse, s *resolvedSpec) error {
	if c.HostConfig.AutoRemove {
		return errors.New("it was started with --rm, so stopping it would delete it and its anonymous volumes; stop it yourself")
	}
	for _, had := range c.Mounts {
		if string(had.Type) == typeVolume && !slices.ContainsFunc(s.Mounts, func(m spec.Mount) bool { return m.Source == had.Name }) {
			return fmt.Errorf("it has the volume %s at %s, which %s would not get; mount it there, and declare it with that `name` and `adopt: true`",
				had.Name, had.Destination, s.rev.Name)
		}
	}
	return nil
}

// checkUnshared refuses a container on either side of a shared namespace. Docker ties them by ID, so neither
// could be put back once the other has been replaced.
func (e *engine) checkUnshared(ctx context.Context, c container.InspectResponse) error {
	refusal := errors.New("it shares a namespace with another container, so it could not be put back; " +
		"remove both yourself, as with `docker compose down`, which keeps named volumes, and deploy")
	all, err := e.ContainerList(ctx, container.ListOptions{All: true})
	for _, listed := range all {
		other, err := e.ContainerInspect(ctx, listed.ID)
		if err != nil {
			if err = unlessGone(err); err != nil {
				return err
			}
			continue
		}
		owners := namespaceOwners(string(other.HostConfig.NetworkMode), string(other.HostConfig.PidMode), string(other.HostConfig.IpcMode))
		if other.ID == c.ID && owners != nil || slices.Contains(owners, c.ID) || slices.Contains(owners, c.Name[1:]) {
			return refusal
		}
	}
	return err
}

// SetAside stops and renames the container. It also clears its restart policy, or a reboot would start it
// beside its successor.
func (d *driver) SetAside(ctx context.Context, original runtime.Original) error {
	return unlessGone(d.use(ctx, func(e *engine) error {
		if err := e.ContainerStop(ctx, original.ID, container.StopOptions{}); err != nil {
			return err
		}
		return e.setNameAndPolicy(ctx, original, markOriginal, "no")
	}))
}

func (d *driver) Restore(ctx context.Context, original runtime.Original) error {
	return d.use(ctx, func(e *engine) error {
		if err := e.setNameAndPolicy(ctx, original, "", original.Restart); err != nil || !original.Running {
			return unlessGone(err)
		}
		return e.ContainerStart(ctx, original.ID, container.StartOptions{})
	})
}

func (e *engine) setNameAndPolicy(ctx context.Context, original runtime.Original, mark, restart string) error {
	c, err := e.ContainerInspect(ctx, original.ID)
	if err != nil {
		return err
	}
	policy, err := restartPolicy(restart)
	if err == nil {
		_, err = e.ContainerUpdate(ctx, c.ID, container.UpdateConfig{RestartPolicy: policy})
	}
	if name := strings.TrimPrefix(original.Name, originalPrefix) + mark; err == nil && c.Name != "/"+name {
		err = e.ContainerRename(ctx, c.ID, name)
	}
	return err
}

func (d *driver) Discard(ctx context.Context, original runtime.Original) error {
	return d.use(ctx, func(e *engine) error { return e.remove(ctx, original.ID, container.RemoveOptions{Force: true}) })
}
