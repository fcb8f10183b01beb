// Package tail keeps the end of an instance's output, and follows a log as it grows.
package tail

import (
	"bytes"
	"context"
	"os"
	"slices"
	"time"

	"refit/internal/wait"
)

// Limit is the most output that a runtime.Result holds.
const Limit = 64 << 10

// Buffer keeps the last Limit bytes written to it.
type Buffer []byte

// Write never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	all := append(*b, p...)
	*b = all[max(0, len(all)-Limit):]
	return len(p), nil
}

// Lines returns the last n lines of text, or all of it for 0. An unfinished line counts.
func Lines(text []byte, n int) []byte {
	if n <= 0 {
		return text
	}
	lines := slices.Collect(bytes.Lines(text))
	return bytes.Join(lines[max(0, len(lines)-n):], nil)
}

// Follow calls copyNew after each interval, until it fails, it reports the instance removed, or the context ends.
func Follow(ctx context.Context, interval time.Duration, copyNew func() (removed bool, err error)) error {
	for wait.Sleep(ctx, interval) {
		if removed, err := copyNew(); removed || err != nil {
			return err
		}
	}
	return ctx.Err()
}

// SameFile reports whether both are open on one file, which tells a log that has grown from one that was replaced.
func SameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
