package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"refit/internal/lazy"
)

// conversion is one import under way.
type conversion struct {
	site    string
	project *types.Project
	// originals has the container that each service replaces, and exists is false if Docker has none of them.
	originals map[string]string
	exists    bool
	disabled  map[string]bool
	// completed has how long each container ran that has ended as a job does.
	completed map[string]time.Duration
	// formerNames has the names of the containers whose successors get another, and so need them as aliases.
	formerNames map[string]string
	// spellings has the marked form of ports and of the paths of mounts that were written with variables.
	spellings map[string]string
	vars      *variables
	notes     notes

	containers        map[string]*containerEntry
	volumes, networks map[string]resourceEntry
	contents          map[string]content
	// copies has the place in the directory of each host path that was copied.
	copies map[string]string
}

func newConversion(site string) *conversion {
	return &conversion{
		site: site, originals: map[string]string{}, disabled: map[string]bool{}, spellings: map[string]string{},
		completed: map[string]time.Duration{}, formerNames: map[string]string{},
		vars:       &variables{byName: map[string]*variable{}},
		containers: map[string]*containerEntry{}, volumes: map[string]resourceEntry{}, networks: map[string]resourceEntry{},
		contents: map[string]content{}, copies: map[string]string{},
	}
}

var siteName = lazy.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

func (c *conversion) convert() error {
	if !siteName.MatchString(c.site) {
		return fmt.Errorf("%q cannot name a site; give --site up to 63 of a-z, 0-9, - and _, starting with a letter or digit", c.site)
	}
	for _, name := range slices.Sorted(maps.Keys(c.project.Services)) {
		service := c.project.Services[name]
		if service.Provider != nil {
			c.notes.add("", "the service %s is left out: a provider runs it, not a container", name)
			continue
		}
		if strings.HasPrefix(name, "x-") {
			return fmt.Errorf("refit would take the service %s for an extension, and ignore it; rename it", name)
		}
		entry, err := c.container(service)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		c.containers[name] = entry
	}
	for _, section := range []struct {
		what     string
		declared []string
		used     map[string]resourceEntry
	}{{"volume", c.project.VolumeNames(), c.volumes}, {"network", c.project.NetworkNames(), c.networks}} {
		for _, key := range section.declared {
			if !has(section.used)(key) {
				c.notes.add("", "%s %s is left out: no container uses it", section.what, key)
			}
		}
	}
	return nil
}
