package installer

import (
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"strings"
)

// CheckImage reads the image's partition table, and wraps ErrBadImage if no seed can be added to it.
func CheckImage(image Image) error {
	file, err := os.Open(image.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = openImage(file, image.Gzip, image.Size)
	return err
}

// imageStream is an image whose first MiB has been read. Its Read gives the rest, unpacked.
type imageStream struct {
	imageTable
	io.Reader
	digest hash.Hash
}

func openImage(file io.Reader, packed bool, size int64) (*imageStream, error) {
	if size < headSize {
		return nil, fmt.Errorf("%w: it has only %d bytes", ErrBadImage, size)
	}
	s := &imageStream{digest: sha256.New()}
	s.Reader = io.TeeReader(file, s.digest)
	var err error
	if packed {
		if s.Reader, err = gzip.NewReader(bufio.NewReaderSize(s.Reader, mib/4)); err != nil {
			return nil, unreadable(err)
		}
	}
	head := make([]byte, headSize)
	if _, err := io.ReadFull(s, head); err != nil {
		return nil, unreadable(err)
	}
	s.imageTable, err = parseImage(head, size)
	return s, err
}

// verify checks, once the whole image has been read, that it ends there and has that digest.
func (s *imageStream) verify(want string) error {
	switch n, err := io.CopyN(io.Discard, s, 1); {
	case n > 0:
		return fmt.Errorf("%w: it is longer than the expected %d bytes", ErrBadImage, s.imageSize)
	case !errors.Is(err, io.EOF):
		return unreadable(err)
	}
	if got := hex.EncodeToString(s.digest.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("%w: it arrived with the SHA-256 %s, and should have %s", ErrBadImage, got, want)
	}
	return nil
}

// unreadable blames the image for an error in reading it, unless the host stopped sending.
func unreadable(err error) error {
	switch {
	case errors.Is(err, errNoHost), errors.Is(err, errRefused):
		return fmt.Errorf("fetching the image: %w", err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: it is shorter than expected", ErrBadImage)
	}
	return fmt.Errorf("%w: %w", ErrBadImage, err)
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
