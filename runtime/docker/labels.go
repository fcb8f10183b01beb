package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"refit/runtime"
	"refit/runtime/internal/ownership"
	"refit/spec"
)

const (
	labelSite      = "refit.site"
	labelName      = "refit.name"
	labelHash      = "refit.hash"
	labelFormat    = "refit.format"
	labelFacts     = "refit.facts"
	labelClaims    = "refit.claims"
	labelContainer = "refit.container" // the name that it runs under
	labelRestart   = "refit.restart"   // the policy that Activate restores
	labelShares    = "refit.shares"    // whether it joins another container's namespace
	labelNetworks  = "refit.networks"  // its aliases and fixed addresses on each network
	labelReload    = "refit.reload"    // only on a container that can be reloaded
	labelAddress   = "refit.address."  // and a network's name: the address that it keeps there
	labelSettings  = "refit.settings"  // on a network or volume: a digest of how it was made
	labelRun       = "refit.run"       // on the container of `refit run`: the site and the run's id

	format = "1"
)

// A container that lacks its real name has that name, one of these marks and a random word.
const (
	markSpare    = "-refit-spare-"        // staged, or moved aside
	markCutShort = markSpare + "stopped-" // Docker would show it as having ended by itself
	markScratch  = "-refit-scratch-"      // a check, or a container that Stage has not finished
)

func temporaryName(realName, mark string) string {
	return realName + mark + strings.ToLower(rand.Text()[:8])
}

func (e *engine) realName(workload string, c *spec.Container) string {
	return cmp.Or(c.ContainerName, e.site.Name+"-"+workload)
}

// labels returns a container's labels. It sets even empty values, or an image that was committed from a
// container of ours would lend its own.
func (e *engine) labels(s *resolvedSpec) map[string]string {
	tag, c := s.rev.Tag, &s.Container
	labels := merged(c.Labels, map[string]string{
		labelSite:      e.site.Name,
		labelName:      tag.Name,
		labelHash:      tag.Hash,
		labelFormat:    format,
		labelFacts:     toJSON(tag.Facts),
		labelClaims:    toJSON(tag.Claims),
		labelContainer: e.realName(tag.Name, c),
		labelRestart:   c.Restart,
		labelNetworks:  s.networksLabel(),
		labelShares:    strconv.FormatBool(len(namespaceOwners(c.NetworkMode, c.PID, c.IPC)) > 0),
	})
	if s.rev.Reloadable {
		labels[labelReload] = toJSON(reloadLabel{Dir: s.rev.Dir, Image: tag.Facts[runtime.FactImage]})
	}
	return labels
}

// reloadLabel is left off other containers, so it names its image: one that only inherits it runs another.
type reloadLabel struct {
	Dir   string `json:"dir"`
	Image string `json:"image"`
}

// reloadDir is the folder that a reloadable container's files are mounted from. It is empty for any other.
func reloadDir(labels map[string]string) string {
	var label reloadLabel
	if text := labels[labelReload]; text == "" || json.Unmarshal([]byte(text), &label) != nil || label.Image != readTag(labels).Facts[runtime.FactImage] {
		return ""
	}
	return label.Dir
}

func readTag(labels map[string]string) runtime.Tag {
	tag := runtime.Tag{Name: labels[labelName], Hash: labels[labelHash]}
	// Facts that cannot be read differ from the wanted ones, which replaces the container.
	_ = json.Unmarshal([]byte(labels[labelFacts]), &tag.Facts)
	_ = json.Unmarshal([]byte(labels[labelClaims]), &tag.Claims)
	return tag
}

// owns reports whether the container is the site's. It checks the name too, since containers inherit labels
// from committed images. The case does not count, as Promote passes through a name in another case.
func (e *engine) owns(name string, labels map[string]string) bool {
	name, realName := strings.TrimPrefix(name, "/"), labels[labelContainer]
	return labels[labelSite] == e.site.Name && realName != "" &&
		(strings.EqualFold(name, realName) || strings.HasPrefix(name, realName+markSpare) || isScratch(name, labels))
}

func (e *engine) ownsListed(c container.Summary) bool {
	return slices.ContainsFunc(c.Names, func(name string) bool { return e.owns(name, c.Labels) })
}

// madeHere reports whether the site made a container, whatever its name is now. One that only inherits the
// labels runs another image than they name.
func (e *engine) madeHere(imageID string, labels map[string]string) bool {
	return labels[labelSite] == e.site.Name && labels[labelNetworks] != "" && readTag(labels).Facts[runtime.FactImage] == imageID
}

func isScratch(name string, labels map[string]string) bool {
	return strings.HasPrefix(strings.TrimPrefix(name, "/"), labels[labelContainer]+markScratch)
}

// inspectOurs inspects a container, and refuses one that is not the site's.
func (e *engine) inspectOurs(ctx context.Context, id string) (container.InspectResponse, error) {
	c, err := e.ContainerInspect(ctx, id)
	if err == nil && !e.owns(c.Name, c.Config.Labels) && !e.madeHere(c.Image, c.Config.Labels) {
		err = fmt.Errorf("container %s %s", c.Name[1:], e.belongsTo(c.Config.Labels))
	}
	return c, err
}

// belongsTo completes a sentence about an object that is not ours.
func (e *engine) belongsTo(labels map[string]string) string {
	site, project := labels[labelSite], labels["com.docker.compose.project"]
	if project != "" && (site == "" || site == e.site.Name) {
		return fmt.Sprintf("belongs to the Compose project %q", project)
	}
	return ownership.Foreign(e.site.Name, site)
}

func (e *engine) siteFilter() filters.Args {
	return filters.NewArgs(filters.Arg("label", labelSite+"="+e.site.Name))
}

func unlessGone(err error) error {
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}

func merged(theirs, ours map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, theirs)
	maps.Copy(all, ours)
	return all
}

// toJSON encodes plain data, which cannot fail.
func toJSON(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}
