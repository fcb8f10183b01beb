package download

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"refit/internal/statefile"
)

// WrongDigest is content that has another SHA-256 than it must. Its text goes after "its image has".
type WrongDigest struct{ Got, Want string }

func (w WrongDigest) Error() string {
	return fmt.Sprintf("the SHA-256 %s, not %s; check where it comes from, and its sha256", w.Got, w.Want)
}

// Copy returns the SHA-256 of what it has copied.
func Copy(to io.Writer, from io.Reader) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(io.MultiWriter(to, sum), from)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// Store writes content to path, which never holds a part, or anything with another digest. The caller keeps other
// writers of that path away. A kill may leave path.part behind, which the next call takes over.
func Store(path, digest string, content io.Reader) error {
	part, err := os.OpenFile(path+".part", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	got, err := Copy(part, content)
	if err = errors.Join(err, part.Sync(), part.Close()); err == nil && got != digest {
		err = WrongDigest{got, digest}
	}
	if err != nil {
		return errors.Join(err, os.Remove(part.Name()))
	}
	return cmp.Or(os.Rename(part.Name(), path), statefile.Sync(path))
}
