package lxd

import (
	"fmt"
	"strings"

	"refit/internal/lazy"
	"refit/runtime/internal/ownership"
	"refit/runtime/lxd/internal/api"
)

// LXD takes only host names.
var (
	hostNames     = lazy.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,61}[A-Za-z0-9]$`)
	notInHostName = strings.NewReplacer("_", "-", ".", "-")
)

// containerName is SITE-NAME, or one made up where LXD would refuse that. It ties a disk to its workload.
func (d *driver) containerName(workload string) string {
	if name := d.site.Name + "-" + workload; hostNames.MatchString(name) {
		return name
	}
	return fmt.Sprintf("%s%.35s-%s", ownership.IDPrefix(d.site.Name, ""), notInHostName.Replace(workload), ownership.Digest(workload))
}

// describe names a container in a message, in the daemon's own words.
func describe(c *api.Container) string { return api.Locate().Name + " instance " + c.Name }
