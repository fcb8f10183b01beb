package importer

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/client"
)

const (
	composeLabels = "com.docker.compose."
	labelProject  = composeLabels + "project"
	labelService  = composeLabels + "service"
)

// matchContainers adds what only the project's containers know: their names and anonymous volumes.
func (c *conversion) matchContainers(ctx context.Context, engine *client.Client) {
	const timeout = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found, err := engine.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", labelProject+"="+c.project.Name))})
	c.exists = err != nil || len(found) > 0
	if err != nil {
		c.notes.add("", "Docker did not answer, so anonymous volumes of existing containers are not carried over; if the project runs, import it on its host")
	} else if len(found) == 0 {
		c.notes.add("", "Docker has no container of the project %s; if it runs under another name, give that with --project-name", c.project.Name)
	}
	slices.SortFunc(found, func(a, b container.Summary) int { return cmp.Compare(ownName(a), ownName(b)) })
	for _, existing := range found {
		name := existing.Labels[labelService]
		service, known := c.project.Services[name]
		switch {
		case existing.Labels[composeLabels+"oneoff"] == "True":
		case !known:
			c.notes.add("", "the container %s is left out: the files have no service %s", ownName(existing), name)
		case c.originals[name] != "":
			c.notes.add(name, "the container %s is not adopted: a workload is one container", ownName(existing))
		default:
			c.originals[name] = ownName(existing)
			c.keepVolumes(&service, existing.Mounts)
			c.project.Services[name] = service
		}
	}
	for name, service := range c.project.Services {
		c.originals[name] = cmp.Or(c.originals[name], service.ContainerName, c.project.Name+"-"+name+"-1")
	}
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

// keepVolumes names each volume that the container has and the service does not name.
func (c *conversion) keepVolumes(service *types.ServiceConfig, mounts []container.MountPoint) {
	slices.SortFunc(mounts, func(a, b container.MountPoint) int { return cmp.Compare(a.Destination, b.Destination) })
	for _, m := range mounts {
		if m.Type != mount.TypeVolume {
			continue
		}
		i := slices.IndexFunc(service.Volumes, func(v types.ServiceVolumeConfig) bool { return v.Target == path.Clean(m.Destination) })
		if i < 0 {
			i = len(service.Volumes)
			service.Volumes = append(service.Volumes, types.ServiceVolumeConfig{Type: types.VolumeTypeVolume, Target: m.Destination, ReadOnly: !m.RW})
		}
		switch written := &service.Volumes[i]; {
		case written.Type == types.VolumeTypeVolume && written.Source == "":
			written.Source = c.declareVolume(types.VolumeConfig{Name: m.Name, Driver: m.Driver}, service.Name, m.Destination)
		case written.Type != types.VolumeTypeVolume || c.project.Volumes[written.Source].Name != m.Name:
			c.notes.add(service.Name, "its container has the volume %s at %s, and the files say otherwise; `deploy --adopt` refuses until they agree", m.Name, m.Destination)
		}
	}
}

var anonymousName = regexp.MustCompile(`^[0-9a-f]{64}$`)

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
