package image

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"refit/runtime/internal/engineerr"
)

// headSize is enough of a file's start to tell its format.
const headSize = 64 << 10

// content is what one reading of a file has found.
type content struct {
	Image
	// head is the start of what it holds, unpacked.
	head []byte
	// damage is why gzip could not unpack it all.
	damage error
}

// scan reads a file once, so that its digest, sizes and head are all of the same bytes.
func scan(ctx context.Context, path string, progress func(string)) (content, error) {
	found := content{Image: Image{Path: path}}
	info, err := os.Stat(path)
	if err != nil {
		return found, err
	} else if !info.Mode().IsRegular() {
		return found, engineerr.Refused("its image %s is no regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return found, err
	}
	defer file.Close()

	sum := sha256.New()
	counted := &meter{from: cancellable{ctx, file}, total: info.Size(), progress: seldom(progress)}
	stored := bufio.NewReaderSize(io.TeeReader(counted, sum), 1<<18)
	magic, _ := stored.Peek(2)
	found.Gzip = bytes.Equal(magic, []byte{0x1f, 0x8b})
	found.damage = found.readDisk(ctx, stored)
	_, _ = io.Copy(io.Discard, stored) // what follows the damage counts for the digest
	if err := cmp.Or(ctx.Err(), counted.failure); err != nil {
		return found, fmt.Errorf("reading its image: %w", err)
	}
	found.Size, found.SHA256 = counted.read, fmt.Sprintf("%x", sum.Sum(nil))
	return found, nil
}

func (c *content) readDisk(ctx context.Context, disk io.Reader) (err error) {
	if c.Gzip {
		if disk, err = gzip.NewReader(disk); err != nil {
			return err
		}
	}
	if c.head, err = io.ReadAll(io.LimitReader(disk, headSize)); err != nil {
		return err
	}
	rest, err := io.Copy(io.Discard, cancellable{ctx, disk})
	c.DiskSize = int64(len(c.head)) + rest
	return err
}

// cancellable is a reader that fails once its context has ended.
type cancellable struct {
	ctx  context.Context
	from io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.from.Read(p)
}

// meter reports how far a file has been read, and keeps the file's own error apart from gzip's.
type meter struct {
	from        io.Reader
	read, total int64
	failure     error
	progress    func(string)
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	if m.read += int64(n); m.read == int64(n) {
		m.progress("verifying its image")
	} else {
		m.progress(fmt.Sprintf("verifying its image: %d%%", 100*m.read/max(m.total, m.read, 1)))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		m.failure = err
	}
	return n, err
}

// seldom passes on the first line, and then one in five seconds. Each stays on the terminal and in the machine's log.
func seldom(progress func(string)) func(string) {
	var last time.Time
	return func(line string) {
		if time.Since(last) >= 5*time.Second {
			last = time.Now()
			progress(line)
		}
	}
}
