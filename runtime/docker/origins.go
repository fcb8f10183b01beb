package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"

	"refit/internal/statefile"
	"refit/runtime"
)

// origin says where an image can be pulled again, as its ID is not a name that a registry knows.
type origin struct {
	ID string `json:"id"`
	// Digest is such as nginx@sha256:3fa9...
	Digest  string   `json:"digest"`
	Volumes []string `json:"volumes,omitempty"`
}

const (
	keptOrigins     = 10 // for each workload
	registryTimeout = 20 * time.Second
)

// imageGone is the error for a revision whose image has been deleted.
type imageGone struct{ name, id string }

func (g *imageGone) Error() string {
	return fmt.Sprintf("the image that %s stood for (%.19s) is no longer on this host, as after `docker image prune`", g.name, g.id)
}

// because completes the error with the reason that the image cannot be pulled again.
func (g *imageGone) because(cause error) error {
	return fmt.Errorf("%w, and %w; load or build it again, or name the image that you want in the directory", g, cause)
}

var errNoOrigin = errors.New("refit knows of no registry to pull it from")

func (e *engine) originsPath(workload string) string {
	return filepath.Join(e.site.StateDir, "images", workload+".json")
}

// origins lists the workload's, newest first. A file that is lost or damaged has none.
func (e *engine) origins(workload string) []origin {
	all, _ := statefile.Read[[]origin](e.originsPath(workload))
	return all
}

func (e *engine) originOf(rev runtime.Revision) origin {
	for _, o := range e.origins(rev.Name) {
		if o.ID == rev.Facts[runtime.FactImage] {
			return o
		}
	}
	return origin{}
}

// noteOrigin remembers a pulled image. A start must not depend on the state folder, so it ignores a failure.
func (e *engine) noteOrigin(s *resolvedSpec) {
	// A stored revision has lost its pull_policy.
	if s.rev.Restoring || s.PullPolicy == "never" || s.image.digest == "" || e.site.StateDir == "" || e.originOf(s.rev).ID != "" {
		return
	}
	all := slices.Insert(e.origins(s.rev.Name), 0, origin{s.rev.Facts[runtime.FactImage], s.image.digest, s.image.volumes})
	_ = statefile.Write(e.originsPath(s.rev.Name), all[:min(len(all), keptOrigins)])
}

func (e *engine) forgetOrigins(workload string) error {
	if path := e.originsPath(workload); !isMissing(path) {
		return os.Remove(path)
	}
	return nil
}

// digestFor picks, from an image's digests, the one in the repository that the workload names.
func digestFor(name string, digests []string) string {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return ""
	}
	for _, digest := range digests {
		if strings.HasPrefix(digest, reference.FamiliarName(named)+"@") || strings.HasPrefix(digest, named.Name()+"@") { // Docker's form, or Podman's
			return digest
		}
	}
	return ""
}

// askRegistry returns nil if pullAgain can be expected to work.
func (e *engine) askRegistry(ctx context.Context, rev runtime.Revision, gone *imageGone) error {
	name, err := reference.ParseNormalizedNamed(e.originOf(rev).Digest)
	if err != nil {
		return gone.because(errNoOrigin)
	}
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	auth, _ := credentials(reference.Domain(name)) // a public image needs none
	if _, err := e.DistributionInspect(ctx, name.String(), auth); err != nil {
		return gone.because(fmt.Errorf("%s does not offer it (%w)", reference.Domain(name), err))
	}
	return nil
}

// pullAgain pulls a revision's image by its digest, which moves no tag.
func (e *engine) pullAgain(ctx context.Context, rev runtime.Revision, platform string, gone *imageGone) error {
	digest := e.originOf(rev).Digest
	if digest == "" {
		return gone.because(errNoOrigin)
	}
	if err := e.pull(ctx, imageRef{digest, platform}, func(string) {}); err != nil {
		return gone.because(fmt.Errorf("it cannot be pulled again (%w)", err))
	}
	return nil
}
