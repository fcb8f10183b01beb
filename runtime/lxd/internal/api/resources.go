package api

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"strings"

	"refit/internal/lazy"
)

// Version returns the daemon's name and version, such as "LXD 5.0.2".
func Version(ctx context.Context) (string, error) {
	server, err := get[struct {
		Environment struct {
			Server  string `json:"server"`
			Version string `json:"server_version"`
		}
	}](ctx, "/1.0")
	name := lxd.Name
	if server.Environment.Server == "incus" {
		name = incus.Name
	}
	return name + " " + server.Environment.Version, err
}

// Profile is a named set of config and devices.
type Profile struct {
	Name        string                       `json:"name"`
	Description string                       `json:"description"`
	Config      map[string]string            `json:"config"`
	Devices     map[string]map[string]string `json:"devices"`
}

const profiles = "/1.0/profiles"

// ProfileNames lists all of the default project.
func ProfileNames(ctx context.Context) ([]string, error) {
	names, err := get[[]string](ctx, profiles)
	for i, address := range names {
		address, _, _ = strings.Cut(address, "?") // LXD 5.21 and later add the project
		names[i] = path.Base(address)
	}
	return names, err
}

// GetProfile returns the profile of that name, or nil.
func GetProfile(ctx context.Context, name string) (*Profile, error) {
	p, err := get[*Profile](ctx, profiles+"/"+url.PathEscape(name))
	return p, unlessGone(err)
}

// CreateProfile stores a profile, whose config and devices the daemon checks.
func CreateProfile(ctx context.Context, p Profile) error {
	return do(ctx, http.MethodPost, profiles, p)
}

// DeleteProfile removes a profile. One that is gone is no error.
func DeleteProfile(ctx context.Context, name string) error {
	return unlessGone(do(ctx, http.MethodDelete, profiles+"/"+url.PathEscape(name), nil))
}

// Pool is a storage pool.
type Pool struct {
	Driver string            `json:"driver"`
	Status string            `json:"status"`
	Config map[string]string `json:"config"`
}

// PoolUnavailable is the status of a pool that the daemon could not mount.
const PoolUnavailable = "Unavailable"

func poolPath(name string) string { return "/1.0/storage-pools/" + url.PathEscape(name) }

// GetPool returns the storage pool of that name, or nil.
func GetPool(ctx context.Context, name string) (*Pool, error) {
	pool, err := get[*Pool](ctx, poolPath(name))
	return pool, unlessGone(err)
}

// HasVolume reports whether the pool has a custom volume of that name.
func HasVolume(ctx context.Context, pool, name string) (bool, error) {
	_, err := send(ctx, http.MethodGet, poolPath(pool)+"/volumes/custom/"+url.PathEscape(name), nil)
	return err == nil, unlessGone(err)
}

// Image is one in the host's own store.
type Image struct {
	Fingerprint string `json:"fingerprint"`
	// Type is "container" or "virtual-machine".
	Type string `json:"type"`
}

var fingerprints = lazy.MustCompile(`^[0-9a-f]{12,64}$`)

// FindImage returns the image with this alias or start of a fingerprint, or nil.
func FindImage(ctx context.Context, name string) (*Image, error) {
	alias, err := get[struct{ Target string }](ctx, "/1.0/images/aliases/"+url.PathEscape(name))
	if err == nil {
		name = alias.Target
	} else if !IsNotFound(err) || !fingerprints.MatchString(name) {
		return nil, unlessGone(err)
	}
	image, err := get[*Image](ctx, "/1.0/images/"+name)
	return image, unlessGone(err)
}
