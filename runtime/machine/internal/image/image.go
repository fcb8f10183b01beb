// Package image fetches and verifies the disk images that are written to servers.
package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"refit/runtime/internal/download"
	"refit/runtime/internal/engineerr"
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

	inUse io.Closer
}

// Close lets Prune drop the image.
func (i *Image) Close() error {
	if i.inUse == nil {
		return nil
	}
	return i.inUse.Close()
}

// Prepare fetches base into the folder cache unless it is there or is a path, verifies it, and converts it if need be.
// It reads the whole image at each call. Any number of processes may call it at once. The caller closes the image.
// An error wraps runtime.ErrRefused if trying again will not help.
func Prepare(ctx context.Context, base spec.Base, cache string, progress func(string)) (*Image, error) {
	if progress == nil {
		progress = func(string) {}
	}
	if (base.Path == "" || base.SHA256 != "") && !isDigest(base.SHA256) {
		return nil, engineerr.Refused("its image needs a sha256 of 64 hex digits in lower case")
	}
	inUse, err := useCache(ctx, cache)
	if err != nil {
		return nil, err
	}
	e := entry{cache: cache, source: base.SHA256, progress: progress}
	var found content
	if base.Path != "" {
		found, err = e.fromPath(ctx, base.Path)
	} else {
		found, err = e.fromURL(ctx, base.URL)
	}
	if err == nil {
		err = found.check()
	}
	if err != nil {
		return nil, errors.Join(err, inUse.Close())
	}
	found.Source, found.inUse = e.source, inUse
	return &found.Image, nil
}

// fromPath leaves the operator's file where it is, unless it has to be converted.
func (e *entry) fromPath(ctx context.Context, path string) (content, error) {
	found, err := scan(ctx, path, e.progress)
	if errors.Is(err, fs.ErrNotExist) {
		return found, fmt.Errorf("its image %s does not exist on this host", path)
	} else if err != nil {
		return found, err
	}
	if e.source != "" && e.source != found.SHA256 {
		return found, wrongDigest(download.WrongDigest{Got: found.SHA256, Want: e.source}, found.head)
	}
	if e.source = found.SHA256; !found.isQCOW2() {
		return found, nil
	}
	if err := checkQCOW2(found); err != nil {
		return found, err
	}
	// qemu-img gets a private copy, which cannot change once it is verified.
	return e.obtain(ctx, path, func() (io.ReadCloser, error) { return os.Open(path) })
}

func (e *entry) fromURL(ctx context.Context, address string) (content, error) {
	return e.obtain(ctx, e.copyPath(), func() (io.ReadCloser, error) { return download.Open(ctx, address, seldom(e.progress)) })
}

// obtain returns the cache's file for the image, and makes it if there is no sound one. origin is where the operator
// finds the unconverted image.
func (e *entry) obtain(ctx context.Context, origin string, open func() (io.ReadCloser, error)) (content, error) {
	lock, err := e.lock(ctx)
	if err != nil {
		return content{}, err
	}
	defer lock.Close()
	found, cached, err := e.cached(ctx)
	if err == nil && !cached {
		if err = e.store(ctx, open); err == nil {
			found, err = scan(ctx, e.copyPath(), e.progress)
		}
	}
	if err != nil || found.Path != e.copyPath() {
		return found, err
	}
	if found.SHA256 != e.source {
		return found, fmt.Errorf("%s does not read back as it was written; check that disk", found.Path)
	}
	if found.isQCOW2() {
		return e.convert(ctx, found, origin)
	}
	return found, nil
}

func (e *entry) store(ctx context.Context, open func() (io.ReadCloser, error)) error {
	from, err := open()
	if err != nil {
		return err
	}
	defer from.Close()
	source := cancellable{ctx, from}
	head, err := io.ReadAll(io.LimitReader(source, headSize))
	if err != nil {
		return err
	}
	err = download.Store(e.copyPath(), e.source, io.MultiReader(bytes.NewReader(head), source))
	if wrong, ok := errors.AsType[download.WrongDigest](err); ok {
		return wrongDigest(wrong, head)
	}
	return err
}

// wrongDigest names the commonest cause, a page in place of the file.
func wrongDigest(wrong download.WrongDigest, head []byte) error {
	if isWebPage(head) {
		return engineerr.Refused("its image is %s", webPage)
	}
	return engineerr.Refused("its image has %s", wrong)
}
