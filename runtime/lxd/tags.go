package lxd

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"refit/runtime"
	"refit/runtime/internal/ownership"
	"refit/runtime/lxd/internal/api"
)

const format = "1"

// The tags in a container's config. A staged profile has all but the last.
const (
	keyFormat = "user.refit.format"
	keySite   = "user.refit.site"
	keyName   = "user.refit.name"
	// keyHash and keyInstance are absent from a container that only keeps the disk.
	keyHash     = "user.refit.hash"
	keyInstance = "user.refit.instance"
	// keyImage has the names that the root disk's image has had in the spec, one on each line.
	keyImage = "user.refit.image"
	// keyBlank marks a root disk that no revision has been put on.
	keyBlank = "user.refit.blank"
)

// label is the JSON under keyInstance.
type label struct {
	ID     string        `json:"id"`
	Facts  runtime.Facts `json:"facts,omitempty"`
	Claims []string      `json:"claims,omitempty"`
	Grace  time.Duration `json:"grace"`
	// Addresses are those that refit gave it. Learns is set if there may be others to ask LXD for.
	Addresses []string `json:"addresses,omitempty"`
	Learns    bool     `json:"learns,omitempty"`
	// Profiles are those that the container is to have. A staged profile has no other place for them.
	Profiles   []string `json:"profiles"`
	Reloadable bool     `json:"reloadable,omitempty"`
}

func (l label) String() string {
	text, _ := json.Marshal(l) // plain values, which always encode
	return string(text)
}

// labelIn reads the label from a config. It reports false for one that this release cannot read, which then
// has only an ID.
func labelIn(config map[string]string) (l label, readable bool) {
	if config[keyFormat] != format || json.Unmarshal([]byte(config[keyInstance]), &l) != nil || !hostNames.MatchString(l.ID) {
		return label{ID: "unreadable"}, false
	}
	return l, true
}

func imageNames(c *api.Container) []string { return strings.Split(c.Config[keyImage], "\n") }

func (d *driver) ownerTags(workload string) map[string]string {
	return map[string]string{keyFormat: format, keySite: d.site.Name, keyName: workload}
}

func (d *driver) tags(m machine, id string) map[string]string {
	tags := d.ownerTags(m.rev.Name)
	tags[keyHash], tags[keyInstance] = m.rev.Hash, m.label(id).String()
	return tags
}

// owns reports whether the container is the site's. It checks the name too, since a copy inherits the tags.
func (d *driver) owns(c *api.Container) bool {
	return c.Config[keySite] == d.site.Name && c.Name == d.containerName(c.Config[keyName])
}

// container returns the workload's, or nil. One of another owner that has its name is an error.
func (d *driver) container(ctx context.Context, workload string) (*api.Container, error) {
	c, err := api.GetContainer(ctx, d.containerName(workload))
	if c == nil || d.owns(c) {
		return c, err
	}
	owner := ownership.Foreign(d.site.Name, c.Config[keySite])
	return nil, fmt.Errorf("%s exists and %s; remove or rename it, or rename this workload", describe(c), owner)
}

// containerOf returns the site's container if it holds this very instance, and otherwise nil.
func (d *driver) containerOf(ctx context.Context, inst runtime.Instance) (*api.Container, error) {
	c, err := api.GetContainer(ctx, d.containerName(inst.Name))
	if c == nil || !d.owns(c) {
		return nil, err
	}
	if l, readable := labelIn(c.Config); !readable || l.ID != inst.ID {
		return nil, nil
	}
	return c, nil
}
