package lxd

import (
	"cmp"
	"context"
	"errors"

	"refit/runtime"
	"refit/runtime/lxd/internal/api"
)

var _ runtime.Attacher = (*driver)(nil)

func (d *driver) Attach(ctx context.Context, inst runtime.Instance, command runtime.Command) (int, error) {
	if command.User != "" {
		return 0, errors.New("a command in an LXD instance runs as root; drop --user, and put `su` or `runuser` before the command")
	}
	c, err := d.containerOf(ctx, inst)
	if c == nil {
		return 0, cmp.Or(err, errGone)
	}
	return api.Attach(ctx, c.Name, command)
}
