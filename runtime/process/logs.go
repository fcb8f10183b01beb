//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"time"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/process/internal/logfile"
)

func (d *driver) Logs(ctx context.Context, inst runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	rec, err := d.find(ctx, inst.ID)
	if err != nil {
		return err
	}
	var offset int64
	if opts.ThisStart {
		offset = rec.logOffsetAt(inst.StartedAt)
	}
	if opts.After != "" {
		after, err := strconv.ParseInt(opts.After, 10, 64)
		if err != nil {
			return fmt.Errorf("no place in a log: %w", err)
		}
		offset = max(offset, after)
	}
	reader := logfile.NewReader(d.store.file(store.logDir, inst.ID).Latest(), offset, opts.Since, opts.Timestamps)
	defer reader.Close()
	if opts.Tail > 0 {
		if err := reader.SkipToLast(opts.Tail); err != nil {
			return err
		}
	}
	if !opts.Follow {
		return reader.CopyTo(w)
	}
	return wait.Poll(ctx, func() (bool, error) {
		_, err := d.find(ctx, inst.ID)
		removed := errors.Is(err, fs.ErrNotExist)
		return removed, reader.CopyTo(w)
	})
}

// LogEnd returns an offset in the log.
func (d *driver) LogEnd(_ context.Context, inst runtime.Instance) (string, error) {
	end, err := logfile.End(d.store.file(store.logDir, inst.ID).Latest())
	return strconv.FormatInt(end, 10), err
}

// logOffsetAt returns where the start at that time began to write. For no time, it is the latest.
func (r record) logOffsetAt(startedAt time.Time) int64 {
	var offset int64
	for _, start := range r.Starts {
		offset = start.LogOffset
		if !startedAt.IsZero() && !start.At.Before(startedAt) {
			break
		}
	}
	return offset
}
