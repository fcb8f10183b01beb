package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"refit/internal/statefile"
)

// The cache can be deleted whenever no install runs. With SOURCE for the digest of what the directory names, it holds:
//
//	lock               shared by all who have an image open, and taken alone by Prune
//	SOURCE.lock        taken while that image is checked, fetched or converted
//	SOURCE.img         its copy
//	SOURCE.DIGEST.raw  what that was converted to, in its place
//	SOURCE.*.part      one of those two in the making
const (
	cacheLock = "lock"
	lockEvery = 50 * time.Millisecond
)

func isDigest(text string) bool {
	return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == ""
}

func useCache(ctx context.Context, cache string) (*flock.Flock, error) {
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(cache, cacheLock))
	_, err := lock.TryRLockContext(ctx, lockEvery)
	return lock, err
}

// Prune drops from the cache every image whose Source is not in keep, and what a kill left behind.
// While any image is open or being prepared, it does nothing.
func Prune(cache string, keep ...string) error {
	lock := flock.New(filepath.Join(cache, cacheLock))
	defer lock.Close()
	if alone, err := lock.TryLock(); !alone {
		return statefile.IgnoreMissing(err)
	}
	files, err := os.ReadDir(cache)
	for _, file := range files {
		source, _, _ := strings.Cut(file.Name(), ".")
		if isDigest(source) && (!slices.Contains(keep, source) || strings.HasSuffix(file.Name(), ".part")) {
			err = errors.Join(err, os.Remove(filepath.Join(cache, file.Name())))
		}
	}
	return err
}

// entry is one image's place in the cache.
type entry struct {
	cache, source string
	progress      func(string)
}

func (e *entry) path(suffix string) string { return filepath.Join(e.cache, e.source+"."+suffix) }

func (e *entry) copyPath() string { return e.path("img") }

func (e *entry) lock(ctx context.Context) (*flock.Flock, error) {
	lock := flock.New(e.path("lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		e.progress("waiting for another install that prepares the same image")
		_, err = lock.TryLockContext(ctx, lockEvery)
	}
	return lock, err
}

// cached returns the entry's file if it still has the digest that its name gives. It deletes what is damaged or
// unfinished. The caller holds the entry's lock.
func (e *entry) cached(ctx context.Context) (found content, ok bool, err error) {
	files, err := os.ReadDir(e.cache) // a conversion sorts before the copy that it was made from
	if err != nil {
		return found, false, err
	}
	for _, file := range files {
		suffix, mine := strings.CutPrefix(file.Name(), e.source+".")
		if !mine || suffix == "lock" {
			continue
		}
		digest, sound := strings.CutSuffix(suffix, ".raw")
		if suffix == "img" {
			digest, sound = e.source, true
		}
		if sound && !ok {
			if found, err = scan(ctx, e.path(suffix), e.progress); err != nil {
				return found, false, err
			}
			if ok = found.SHA256 == digest; ok {
				continue
			}
		}
		if err := os.Remove(e.path(suffix)); err != nil {
			return found, false, err
		}
	}
	return found, ok, nil
}
