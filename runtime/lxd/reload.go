package lxd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/pkg/sftp"
	"github.com/prometheus/procfs"

	"refit/runtime"
	"refit/runtime/internal/engineerr"
	"refit/runtime/internal/signals"
	"refit/runtime/lxd/internal/api"
	"refit/spec"
)

// Rewrite changes the payload, then the guest's files, and last the tag. Between the first and the last, the
// payload's hash is not the tag's, so Activate does not start the instance on files that its tag does not name.
func (d *driver) Rewrite(ctx context.Context, inst runtime.Instance, rev runtime.Revision) error {
	c, err := d.running(ctx, inst)
	if err != nil {
		return err
	}
	l, _ := labelIn(c.Config)
	if !l.Reloadable {
		return engineerr.Refused("it was started without reload")
	}
	files := slices.DeleteFunc(d.machine(rev).guest(nil).Files, func(file spec.File) bool { return file.Folder || !path.IsAbs(file.Path) })
	// Without a payload, each file is compared with the guest's, and the next start stages the instance anew.
	if p, _ := d.readPayload(inst.ID); len(p.Files) > 0 {
		files = p.reload(rev.Hash, files)
		if err := d.writePayload(inst.ID, p); err != nil {
			return err
		}
	}
	if len(files) > 0 {
		err := api.WithDisk(ctx, c.Name, func(client *sftp.Client) error { return disk{client}.rewrite(files) })
		if err != nil && !errors.Is(err, runtime.ErrUnavailable) && ctx.Err() == nil {
			return engineerr.Refused("%v", err)
		} else if err != nil {
			return err
		}
	}
	if c, err = d.running(ctx, inst); err != nil { // an update must not undo one that came meanwhile
		return err
	}
	l.Facts, l.Claims = rev.Facts, rev.Claims
	c.Config[keyHash], c.Config[keyInstance] = rev.Hash, l.String()
	return api.Update(ctx, c)
}

// reload gives the payload's files new bytes. It keeps the seed, so that cloud-init does not run again. It returns the
// files that this reload or an earlier one has changed, as that may have been cut short.
func (p *payload) reload(hash string, files []spec.File) []spec.File {
	p.Hash = hash
	for _, file := range files {
		i, found := slices.BinarySearchFunc(p.Files, file.Path, func(f spec.File, path string) int { return strings.Compare(f.Path, path) })
		if found && !bytes.Equal(p.Files[i].Content, file.Content) {
			if p.Files[i] = file; !slices.Contains(p.Reloaded, file.Path) {
				p.Reloaded = append(p.Reloaded, file.Path)
			}
		}
	}
	return slices.DeleteFunc(files, func(file spec.File) bool { return !slices.Contains(p.Reloaded, file.Path) })
}

// Signal goes from this host to the guest's init, as LXD has no call for that.
func (d *driver) Signal(ctx context.Context, inst runtime.Instance, name string) error {
	signal, err := signals.Parse(name)
	if err != nil {
		return err
	}
	c, err := d.running(ctx, inst)
	if err != nil {
		return err
	}
	pid, err := api.InitPID(ctx, c.Name)
	if err != nil {
		return err
	}
	// The handle holds a pidfd, so the pid cannot change hands between the check and the signal.
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	if !isGuestInit(pid) {
		return fmt.Errorf("the init of %s is not among the processes that refit sees; reload it with `exec`", describe(c))
	}
	if err := process.Signal(signal); err != nil {
		return fmt.Errorf("sending %s to the init of %s: %w", name, describe(c), err)
	}
	return nil
}

// isGuestInit reports whether a process is the first of another pid namespace. Where refit runs in a container of its
// own, the pid that LXD gives is that of some other process.
func isGuestInit(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	status, err := process.NewStatus()
	return err == nil && len(status.NSpids) > 1 && status.NSpids[len(status.NSpids)-1] == 1
}

// running is containerOf for an instance that must be running.
func (d *driver) running(ctx context.Context, inst runtime.Instance) (*api.Container, error) {
	c, err := d.containerOf(ctx, inst)
	if c == nil {
		return nil, cmp.Or(err, errGone)
	} else if c.Status == api.Stopped {
		return nil, fmt.Errorf("%s is not running", describe(c))
	}
	return c, nil
}
