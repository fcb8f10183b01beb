package image

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"refit/internal/statefile"
	"refit/runtime/internal/engineerr"
)

// checkQCOW2 refuses an image that names another file, which qemu-img would read from this host into the disk.
func checkQCOW2(c content) error {
	const version, backingFile, encryption, features, externalData = 4, 8, 32, 72, 1 << 2 // offsets, and a feature
	order := binary.BigEndian
	switch {
	case len(c.head) < features+8:
		return engineerr.Refused("its image is a qcow2 file that was cut short; fetch or copy it again")
	case order.Uint64(c.head[backingFile:]) != 0:
		return engineerr.Refused("its image lies over a backing file, which its sha256 does not cover; flatten it with `qemu-img convert`")
	case order.Uint32(c.head[version:]) >= 3 && order.Uint64(c.head[features:])&externalData != 0:
		return engineerr.Refused("its image keeps its data in another file, which its sha256 does not cover; flatten it with `qemu-img convert`")
	case order.Uint32(c.head[encryption:]) != 0:
		return engineerr.Refused("its image is an encrypted qcow2 file; decrypt it with `qemu-img convert`")
	}
	return nil
}

// convert replaces the cache's qcow2 file with a raw one.
func (e *entry) convert(ctx context.Context, from content, origin string) (content, error) {
	if err := checkQCOW2(from); err != nil {
		return content{}, err
	}
	program, err := exec.LookPath("qemu-img")
	if err != nil {
		return content{}, engineerr.Refused("its image is qcow2, and this host has no qemu-img; install that (in qemu-utils or qemu-img), or "+
			"convert the image elsewhere and give the result: `qemu-img convert -f qcow2 -O raw %s disk.raw`", origin)
	}
	e.progress("converting its image from qcow2")
	// A name of its own, as the qemu-img of a refit that was killed may still be writing.
	part := e.path(rand.Text() + ".part")
	defer func() { _ = os.Remove(part) }() // it has gone if all went well
	if err := os.WriteFile(part, nil, 0o600); err != nil {
		return content{}, err
	}
	// With ./ before it, qemu-img takes no part of a name for a protocol.
	source, target := "./"+filepath.Base(from.Path), "./"+filepath.Base(part)
	// A conversion would fill in zeros for what is missing. Leaked clusters do no harm.
	const corrupt, leaks = 2, 3
	switch code, err := e.run(ctx, program, "check", "-f", "qcow2", source); {
	case code == corrupt:
		return content{}, engineerr.Refused("its image is a qcow2 file that is damaged or was cut short, as `qemu-img check` shows; fetch or copy it again")
	case err != nil && code != leaks:
		return content{}, err
	}
	if _, err := e.run(ctx, program, "convert", "-f", "qcow2", "-O", "raw", source, target); err != nil {
		return content{}, err
	}
	raw, err := scan(ctx, part, e.progress)
	if err != nil {
		return raw, err
	}
	raw.Path = e.path(raw.SHA256 + ".raw")
	if err := os.Rename(part, raw.Path); err != nil {
		return raw, err
	}
	return raw, errors.Join(statefile.Sync(raw.Path), os.Remove(from.Path))
}

// run runs qemu-img in the cache, and returns its exit code.
func (e *entry) run(ctx context.Context, program string, args ...string) (int, error) {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = e.cache
	_, err := command.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && ctx.Err() == nil {
		said := bytes.TrimSpace(failed.Stderr[:min(len(failed.Stderr), 500)])
		return failed.ExitCode(), fmt.Errorf("converting its image in %s: qemu-img %s: %w: %q", e.cache, args[0], err, said)
	}
	return 0, cmp.Or(ctx.Err(), err)
}
