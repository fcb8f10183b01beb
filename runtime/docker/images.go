package docker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"refit/runtime"
	"refit/spec"
)

type imageRef struct{ name, platform string }

// imageDefaults is what a resolvedSpec needs to know of its image.
type imageDefaults struct {
	entrypoint, volumes []string
	digest              string // empty unless it came from a registry
}

func (d *driver) Facts(ctx context.Context, revs []runtime.Revision) ([]runtime.Facts, error) {
	if len(revs) == 0 {
		return nil, nil
	}
	return ask(ctx, d, func(e *engine) ([]runtime.Facts, error) { return e.facts(ctx, revs) })
}

func (e *engine) facts(ctx context.Context, revs []runtime.Revision) ([]runtime.Facts, error) {
	all := make([]runtime.Facts, len(revs))
	ids := map[imageRef]string{}
	for i, rev := range revs {
		c, err := definition(rev)
		if err != nil {
			return nil, err
		}
		ref := imageRef{c.Image, c.Platform}
		if _, known := ids[ref]; !known {
			found, err := e.findImage(ctx, ref)
			// One malformed name must not stop the other workloads; Fetch reports it.
			if err != nil && !cerrdefs.IsInvalidArgument(err) {
				return nil, cmp.Or(e.tooLate(ctx, "about the image "+ref.name), err)
			}
			ids[ref] = found.ID
		}
		all[i] = runtime.Facts{runtime.FactImage: ids[ref]}
		for _, m := range c.Mounts {
			if isRelativeBind(m) {
				all[i]["bind "+m.Target] = filepath.Join(e.site.ConfigDir, m.Source)
			}
		}
	}
	return all, nil
}

// findImage inspects an image. The ID is empty if the image is missing, or is there for another platform.
func (e *engine) findImage(ctx context.Context, ref imageRef) (image.InspectResponse, error) {
	platform := parsePlatform(ref.platform)
	found, err := e.ImageInspect(ctx, ref.name)
	// One ID may hold several platforms. Asked for one, the engine gives an ID that it cannot observe up.
	if err == nil && platform != nil && platform.Architecture != "" && versions.GreaterThanOrEqualTo(e.ClientVersion(), "1.49") {
		id := found.ID
		found, err = e.ImageInspect(ctx, id, client.ImageInspectWithPlatform(platform))
		found.ID = id
		if found.Os == "" { // a platform that is listed but was not pulled has no details
			found = image.InspectResponse{}
		}
	}
	if err := unlessGone(err); err != nil {
		return image.InspectResponse{}, fmt.Errorf("image %s: %w", ref.name, err)
	}
	if platform != nil && !runsOn(found, platform) {
		return image.InspectResponse{}, nil
	}
	if found.ID != "" {
		e.imageVolumes.Store(found.ID, declaredVolumes(found))
	}
	return found, nil
}

func declaredVolumes(found image.InspectResponse) []string {
	if found.Config == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(found.Config.Volumes))
}

// chooseImage returns the image to create from. It prefers the tag, which is what `docker ps` then shows. If
// the tag has moved since the revision was resolved, as it has in a rollback, it gives the revision's image
// ID.
func (e *engine) chooseImage(ctx context.Context, c *spec.Container, id string) (string, imageDefaults, error) {
	name := c.Image
	found, err := e.findImage(ctx, imageRef{name, c.Platform})
	if err == nil && id != "" && found.ID != id {
		name = id
		found, err = e.findImage(ctx, imageRef{id, c.Platform})
	}
	switch {
	case err != nil:
		return "", imageDefaults{}, err
	case found.ID == "" && id != "":
		return "", imageDefaults{}, &imageGone{c.Image, id}
	case found.ID == "":
		return "", imageDefaults{}, fmt.Errorf("image %s is not on this host", c.Image)
	case found.Config == nil:
		return name, imageDefaults{}, nil
	}
	return name, imageDefaults{found.Config.Entrypoint, declaredVolumes(found), digestFor(c.Image, found.RepoDigests)}, nil
}

var architectureAliases = map[string]string{"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "i386": "386"}

// parsePlatform reads os[/arch[/variant]], or an architecture alone. It gives nil for "".
func parsePlatform(text string) *ocispec.Platform {
	if text == "" {
		return nil
	}
	if text = strings.ToLower(text); text != "linux" && !strings.Contains(text, "/") {
		text = "linux/" + text
	}
	system, rest, _ := strings.Cut(text, "/")
	arch, variant, _ := strings.Cut(rest, "/")
	return &ocispec.Platform{OS: system, Architecture: cmp.Or(architectureAliases[arch], arch), Variant: variant}
}

// runsOn reports whether the image suits the platform. It compares only what both sides state: many images
// name no variant.
func runsOn(found image.InspectResponse, p *ocispec.Platform) bool {
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	return agree(found.Os, p.OS) && agree(found.Architecture, p.Architecture) && agree(found.Variant, p.Variant)
}
