package libvirt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"refit/runtime/internal/download"
	"refit/runtime/internal/engineerr"
	"refit/runtime/internal/ownership"
	"refit/spec"
)

// baseName names the private copy of a base, by its content and its origin. A disk lies over a copy,
// as nothing would notice the original being overwritten under it.
func (e *engine) baseName(digest string, base spec.Base) string {
	return dataPrefix(e.site) + "base-" + digest + originSuffix(base)
}

func originSuffix(base spec.Base) string {
	if base.Path == "" {
		return "-url.img"
	}
	return "-" + ownership.Digest(base.Path) + ".img"
}

// isCopyOf reports whether the copy came from the base's path, whatever that holds now, or has its content.
func isCopyOf(ctx context.Context, copyPath string, base spec.Base) (bool, error) {
	switch {
	case copyPath == "" || base == spec.Base{}:
		return copyPath == "" && base == spec.Base{}, nil
	case base.Path != "" && strings.HasSuffix(copyPath, originSuffix(base)):
		return true, nil
	}
	digest, err := digestOf(ctx, base)
	return strings.Contains(filepath.Base(copyPath), ".base-"+digest+"-"), err
}

func digestOf(ctx context.Context, base spec.Base) (string, error) {
	if base.Path == "" {
		return base.SHA256, nil
	}
	image, err := openImage(ctx, base.Path)
	if err != nil {
		return "", err
	}
	defer image.Close()
	return download.Copy(io.Discard, image)
}

// openImage gives a file that stops being readable when the context ends.
func openImage(ctx context.Context, path string) (io.ReadCloser, error) {
	image, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading its base: %w", err)
	}
	context.AfterFunc(ctx, func() { _ = image.Close() })
	return image, nil
}

// base returns the pool's copy of a base, making it if need be.
func (e *engine) base(ctx context.Context, p pool, base spec.Base) (volume, error) {
	digest, err := digestOf(ctx, base)
	if err != nil {
		return volume{}, err
	}
	name := e.baseName(digest, base)
	err = e.storeImage(ctx, p.path(name), digest, func() (io.ReadCloser, error) {
		if base.Path == "" {
			return download.Open(ctx, base.URL, func(string) {})
		}
		return openImage(ctx, base.Path)
	})
	if err != nil {
		return volume{}, err
	}
	vol, err := e.volume(ctx, p, name)
	if err == nil && vol.backing != "" {
		err = errors.Join(engineerr.Refused("its base lies over another image, %s; flatten it with `qemu-img convert`", vol.backing), os.Remove(vol.path))
	}
	return vol, err
}

// storeImage writes an image to path unless it is there. The path never holds a part, or other content.
func (e *engine) storeImage(ctx context.Context, path, digest string, open func() (io.ReadCloser, error)) error {
	if err := os.MkdirAll(e.site.RunDir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(e.site.RunDir, digest+".lock"))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, pollEvery); err != nil || exists(path) {
		return err
	}

	image, err := open()
	if err != nil {
		return err
	}
	defer image.Close()
	err = download.Store(path, digest, image)
	if wrong, ok := errors.AsType[download.WrongDigest](err); ok {
		return fmt.Errorf("its base image has %w", wrong)
	}
	return err
}
