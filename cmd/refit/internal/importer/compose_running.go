package importer

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"

	"refit/internal/lazy"
)

const (
	composeLabels = "com.docker.compose."
	labelProject  = composeLabels + "project"
	labelService  = composeLabels + "service"
)

// composeContainers lists those of all Compose projects.
func composeContainers(ctx context.Context, engine *client.Client) ([]container.Summary, error) {
	const timeout = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found, err := engine.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", labelProject))})
	// An image that Compose has built lends its labels to refit's containers.
	found = slices.DeleteFunc(found, func(existing container.Summary) bool { return owner(ownName(existing), existing.Labels) != "" })
	slices.SortFunc(found, func(a, b container.Summary) int { return cmp.Compare(ownName(a), ownName(b)) })
	return found, err
}

func (c *conversion) noteNoContainers(engineErr error) {
	if engineErr != nil {
		c.notes.add("", "Docker did not answer, so the files were not compared with any containers; if the project runs, import it on its host")
	} else {
		c.notes.add("", "Docker has no container of the project %s; if it runs under another name, give that with --project-name", c.project.Name)
	}
}

// matchContainers finds each service's container, and makes the service what that is.
func (c *conversion) matchContainers(ctx context.Context, engine *client.Client, containers []container.Summary) (err error) {
	s := &survey{conversion: c, engine: engine, workloads: map[string]string{}}
	if s.info, err = engine.Info(ctx); err != nil {
		return err
	}
	for _, listed := range containers {
		switch name := listed.Labels[labelService]; {
		case !has(c.project.Services)(name):
			c.notes.add("", "the container %s is left out: the files have no service %s", ownName(listed), name)
		case c.originals[name] != "":
			c.notes.add(name, "the container %s is not adopted: a workload is one container", ownName(listed))
		default:
			existing, err := s.inspect(ctx, listed.ID)
			if err != nil {
				return err
			}
			s.found, s.workloads[existing.ID], c.originals[name] = append(s.found, existing), name, ownName(listed)
		}
	}
	for _, existing := range s.found {
		service := c.project.Services[s.workloads[existing.ID]]
		if err := s.carry(ctx, &service, existing); err != nil {
			return fmt.Errorf("%s: %w", nameOf(existing), err)
		}
		s.readLife(ctx, &service, existing)
		c.project.Services[service.Name] = service
	}
	for name, service := range c.project.Services {
		if c.originals[name] == "" && !c.disabled[name] && service.GetScale() > 0 && service.Provider == nil {
			c.notes.add(name, "it has no container yet, and refit will start one")
		}
	}
	return nil
}

// ownName leaves out the names that links give a container.
func ownName(existing container.Summary) string {
	for _, name := range existing.Names {
		if strings.Count(name, "/") == 1 {
			return name[1:]
		}
	}
	return existing.ID
}

var anonymousName = lazy.MustCompile(`^[0-9a-f]{64}$`)

// declareVolume returns the project's key for an existing volume.
func (c *conversion) declareVolume(volume types.VolumeConfig, workload, target string) string {
	for key, declared := range c.project.Volumes {
		if declared.Name == volume.Name {
			return key
		}
	}
	key := strings.TrimPrefix(volume.Name, c.site+"_")
	if anonymousName.MatchString(key) {
		key = workload + "-" + path.Base(target)
	}
	key = unique(validName(key), "-", has(c.project.Volumes))
	if c.project.Volumes == nil {
		c.project.Volumes = types.Volumes{}
	}
	c.project.Volumes[key] = volume
	return key
}
