package importer

import (
	"slices"

	"github.com/compose-spec/compose-go/v2/types"
)

type rolloutEntry struct {
	Order   string `yaml:"order,omitempty"`
	Monitor string `yaml:"monitor,omitempty"`
}

// setRollout needs the rest of the entry.
func (c *conversion) setRollout(s types.ServiceConfig, e *containerEntry) {
	if s.Deploy == nil || s.Deploy.UpdateConfig == nil {
		return
	}
	update := s.Deploy.UpdateConfig
	c.notes.leftovers(s.Name, "deploy.update_config.", update, "order monitor")
	if update.Monitor != 0 {
		e.Rollout.Monitor = duration(&update.Monitor)
	}
	switch obstacle := c.obstacleToOverlap(s, e); {
	case c.vars.resolve(update.Order) != "start-first":
	case obstacle != "":
		c.notes.add(s.Name, "deploy.update_config.order is left out: two of it cannot safely run at once, as it %s", obstacle)
	default:
		e.Rollout.Order = update.Order
	}
}

// obstacleToOverlap errs on the safe side, as Compose itself ignores the order, and so has never tried it.
func (c *conversion) obstacleToOverlap(s types.ServiceConfig, e *containerEntry) string {
	fixed, shared := s.MacAddress != "", s.NetworkMode != ""
	for _, n := range s.Networks {
		fixed = fixed || n != nil && n.Ipv4Address+n.Ipv6Address+n.MacAddress != ""
	}
	for _, other := range c.project.Services {
		shared = shared || slices.Contains([]string{other.NetworkMode, other.Pid, other.Ipc}, types.ServicePrefix+s.Name)
	}
	switch {
	case e.Job != "":
		return "is a job"
	case slices.ContainsFunc(s.Ports, func(p types.ServicePortConfig) bool { return p.Published != "" }):
		return "publishes a port"
	case shared:
		return "shares a namespace"
	case fixed:
		return "has a fixed address"
	case len(s.VolumesFrom) > 0 || slices.ContainsFunc(s.Volumes, func(v types.ServiceVolumeConfig) bool { return v.Type != types.VolumeTypeTmpfs && !v.ReadOnly }):
		return "has a writable volume"
	}
	return ""
}
