package libvirt

import (
	"bytes"
	"context"
	"io"
	"os"

	"refit/internal/lazy"
	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/internal/tail"
)

// libvirt begins a new console file at each start, and virtlogd rotates it: by default at 2 MiB.
const earlierStart, rotated = ".earlier", ".0"

// setConsoleAside renames the console file, to keep one start's output through the next.
func setConsoleAside(id string) error {
	return statefile.IgnoreMissing(os.Rename(consoleFile(id), consoleFile(id)+earlierStart))
}

// lastBoot is a second name of the console file. libvirt deletes the first when it restores a guest's memory, and the
// guest does not print again what a log probe looks for.
const lastBoot = ".boot"

// keepBootConsole gives the file that name, if the domain has just booted.
func keepBootConsole(d domain) {
	if path := consoleFile(d.label.ID); !wasRestored(d.Name) {
		// Without it, only a log probe after a restore fails.
		_ = os.Remove(path + lastBoot)
		_ = os.Link(path, path+lastBoot)
	}
}

var panics = lazy.MustCompile(`Kernel panic - [[:print:]]{1,200}`)

// panicMessage is ": " and Linux's reason, if any, which a register dump keeps out of the last lines.
func panicMessage(id string) string {
	console, _ := os.ReadFile(consoleFile(id)) // without it, less is said
	if message := panics.Find(console); message != nil {
		return ": " + string(message)
	}
	return ""
}

func (d *driver) Logs(ctx context.Context, inst runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	if opts.Timestamps || !opts.Since.IsZero() {
		return runtime.ErrNoTimes
	}
	path := consoleFile(inst.ID)
	parts := []string{path + earlierStart, path + rotated}
	if wasRestored(domainName(d.site, inst.Name)) {
		parts = []string{path + earlierStart, path + lastBoot, path + rotated}
	}
	if opts.ThisStart {
		parts = parts[1:]
	}
	var past bytes.Buffer
	for _, part := range parts {
		content, err := os.ReadFile(part)
		if statefile.IgnoreMissing(err) != nil {
			return err
		}
		past.Write(content)
	}
	current := &follower{path: path}
	defer current.close()
	if err := current.copyTo(&past); err != nil {
		return err
	}

	out := plainLines{w}
	if _, err := out.Write(tail.Lines(past.Bytes(), opts.Tail)); err != nil || !opts.Follow {
		return err
	}
	return tail.Follow(ctx, 2*pollEvery, func() (bool, error) {
		// A snapshot or a clone keeps the seed of an instance that is gone, but not its console.
		removed := !exists(seedFile(inst.ID)) || current.file != nil && !exists(path) && !exists(path+earlierStart) && !exists(path+rotated)
		return removed, current.copyTo(out)
	})
}

// follower reads a growing file, and moves on once another at its path is written to. After a rename
// by logrotate, virtlogd goes on with the old one.
type follower struct {
	path string
	file *os.File
}

func (f *follower) copyTo(w io.Writer) error {
	next, err := os.Open(f.path)
	if statefile.IgnoreMissing(err) != nil {
		return err
	}
	if f.file != nil {
		f.rewindIfCut()
		if _, err := io.Copy(w, f.file); err != nil || next == nil || tail.SameFile(f.file, next) || sizeOf(next) == 0 {
			_ = next.Close()
			return err
		}
	}
	if f.close(); next != nil {
		f.file = next
		_, err = io.Copy(w, next)
	}
	return statefile.IgnoreMissing(err)
}

// rewindIfCut goes back to the start of a file that has been emptied, as by logrotate's copytruncate.
func (f *follower) rewindIfCut() {
	if position, err := f.file.Seek(0, io.SeekCurrent); err == nil && sizeOf(f.file) < position {
		_, _ = f.file.Seek(0, io.SeekStart) // the read that follows reports a bad file
	}
}

func sizeOf(file *os.File) int64 {
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

func (f *follower) close() { _ = f.file.Close() }

// screenControls are the carriage returns that a serial line adds, and the escape sequences other than colours,
// by which firmware and GRUB would clear the reader's screen.
var screenControls = lazy.MustCompile(`\r|\x1bc|\x1b\[[0-9;=?]*[A-Za-ln-z]`)

// plainLines drops them.
type plainLines struct{ io.Writer }

func (w plainLines) Write(p []byte) (int, error) {
	_, err := w.Writer.Write(screenControls.ReplaceAll(p, nil))
	return len(p), err
}
