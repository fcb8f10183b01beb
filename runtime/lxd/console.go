package lxd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/internal/tail"
	"refit/runtime/lxd/internal/api"
)

const earlierStart = ".earlier"

// setConsoleAside gives the next start a file of its own, and keeps the last one's if it was the same instance.
func setConsoleAside(container string, keep bool) error {
	file := api.ConsoleFile(container)
	err := statefile.IgnoreMissing(os.Rename(file, file+earlierStart))
	if err == nil && !keep {
		err = statefile.IgnoreMissing(os.Remove(file + earlierStart))
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil // who cannot move it is not misled by it either
	}
	return err
}

func readConsole(file string) ([]byte, fs.FileInfo, error) {
	f, err := os.Open(file)
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil, fmt.Errorf("only root can read its console, %s", file)
	} else if err != nil {
		return nil, nil, statefile.IgnoreMissing(err)
	}
	defer f.Close()
	info, statErr := f.Stat()
	text, err := io.ReadAll(f) // LXD keeps it small
	return bytes.ReplaceAll(text, []byte("\r"), nil), info, errors.Join(statErr, err)
}

func (d *driver) Logs(ctx context.Context, inst runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	if opts.Timestamps || !opts.Since.IsZero() {
		return runtime.ErrNoTimes
	}
	c, err := d.containerOf(ctx, inst)
	if c == nil {
		return err
	}
	f := follower{file: api.ConsoleFile(c.Name)}
	var earlier []byte
	if !opts.ThisStart && opts.After == "" {
		if earlier, _, err = readConsole(f.file + earlierStart); err != nil {
			return err
		}
	}
	text, err := f.next()
	if err != nil {
		return err
	}
	if _, err := w.Write(tail.Lines(append(earlier, afterEnd(text, opts.After)...), opts.Tail)); err != nil || !opts.Follow {
		return err
	}
	return tail.Follow(ctx, 3*pollEvery, func() (bool, error) {
		text, err := f.next()
		if err != nil {
			return false, err
		}
		// What was read is this instance's only if the container holds it afterwards.
		if c, err := d.containerOf(ctx, inst); c == nil {
			return true, err
		}
		// A reader at the other end of a pipe gives up after many empty writes.
		if len(text) > 0 {
			_, err = w.Write(text)
		}
		return false, err
	})
}

// LogEnd returns the console's length and a checksum, which tells whether it has been emptied since.
func (d *driver) LogEnd(_ context.Context, inst runtime.Instance) (string, error) {
	text, _, err := readConsole(api.ConsoleFile(d.containerName(inst.Name)))
	return endOf(text), err
}

func endOf(text []byte) string { return fmt.Sprint(len(text), crc32.ChecksumIEEE(text)) }

// afterEnd drops from a console's text what it had at a LogEnd, if that is still there.
func afterEnd(text []byte, end string) []byte {
	var length uint
	if _, err := fmt.Sscan(end, &length); err == nil && length <= uint(len(text)) && endOf(text[:length]) == end {
		return text[length:]
	}
	return text
}

// follower reads what a console gains. LXC does not only append to it: it writes the file again at a stop, and
// empties it when it is full.
type follower struct {
	file string
	info fs.FileInfo
	seen []byte
}

func (f *follower) next() ([]byte, error) {
	text, info, err := readConsole(f.file)
	if info == nil || err != nil {
		return nil, err
	}
	var rest []byte
	if f.info != nil && !os.SameFile(f.info, info) {
		if earlier, moved, _ := readConsole(f.file + earlierStart); os.SameFile(f.info, moved) {
			rest = f.after(earlier)
		}
		f.seen = nil
	}
	f.info = info
	return append(rest, f.after(text)...), nil
}

// after returns the part of text that has not been seen.
func (f *follower) after(text []byte) []byte {
	const overlap = 512
	seen := f.seen
	if bytes.HasPrefix(seen, text) {
		return nil
	}
	f.seen = text
	if rest, grown := bytes.CutPrefix(text, seen); grown {
		return rest
	}
	if _, rest, found := bytes.Cut(text, seen[max(0, len(seen)-overlap):]); found {
		return rest
	}
	return text
}
