// Package image fetches and verifies the disk images that are written to servers.
package image

import (
	"context"
	"errors"

	"refit/spec"
)

// Image is a verified file that holds a whole disk with a GPT, raw or in gzip.
type Image struct {
	// Path, Size and SHA256 are those of the file, which the installer digests again as it writes.
	Path   string
	Size   int64
	SHA256 string
	Gzip   bool
	// DiskSize is how many bytes it fills on a disk.
	DiskSize int64
	// Source is the SHA-256 of what the directory names. It differs from SHA256 for a converted image.
	Source string
}

// Close lets Prune drop the image.
func (*Image) Close() error { return nil }

// Prepare fetches base into the folder cache unless it is there or is a path, verifies it, and converts it if need be.
// It reads the whole image at each call. Any number of processes may call it at once. The caller closes the image.
// An error wraps runtime.ErrRefused if trying again will not help.
func Prepare(ctx context.Context, base spec.Base, cache string, progress func(string)) (*Image, error) {
	return nil, errors.ErrUnsupported
}

// Prune drops from the cache every image that is not open and whose Source is not in keep, and what a kill left behind.
func Prune(cache string, keep ...string) error { return errors.ErrUnsupported }
