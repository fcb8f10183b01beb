package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/docker/docker/api/types/volume"

	"refit/runtime"
	"refit/spec"
)

// retryOnLayers gives a check that failed on read-only volumes a second run, in which it may write to them.
// That is not the first choice, as an overlay hides the sockets and mounts below it.
func (e *engine) retryOnLayers(ctx context.Context, s *resolvedSpec, limit time.Duration, first runtime.Result) (runtime.Result, error) {
	second, err := e.runOnLayers(ctx, s, limit)
	note := func(text string) string { return strings.TrimSuffix(first.Output, "\n") + "\n(" + text + ")\n" }
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return first, ctx.Err()
	case err != nil:
		first.Output = note("volumes and bind mounts were read-only for this check; if it has to write, have it use another path, such as /tmp")
		return first, nil
	case second.ExitCode != 0 && second.Output != first.Output:
		second.Output = note("it was run again, with a throw-away layer over its read-only volumes") + second.Output
	}
	return second, nil
}

// runOnLayers runs a check with an overlay in place of each mount that the workload may write to.
// What it writes goes to a volume with the container's name, which is removed with the container.
func (e *engine) runOnLayers(ctx context.Context, s *resolvedSpec, limit time.Duration) (runtime.Result, error) {
	name := e.scratchName(s)
	defer e.dropLayers(ctx, name)
	layers, err := e.VolumeCreate(ctx, volume.CreateOptions{Name: name, Labels: e.resourceLabels(nil, "")})
	if err != nil {
		return runtime.Result{}, err
	}
	layered := false
	for i, m := range s.Mounts {
		if !s.writable[m.Target] {
			continue
		}
		lower := e.hostFolder(ctx, m)
		if info, err := os.Stat(lower); err == nil && info.IsDir() && !strings.ContainsAny(lower, `,:\`) {
			options, err := prepareOverlay(lower, info, filepath.Join(layers.Mountpoint, fmt.Sprint(i)))
			if err != nil {
				return runtime.Result{}, err
			}
			overlay := spec.Resource{DriverOpts: map[string]string{"type": "overlay", "device": "overlay", "o": options}}
			s.Mounts[i], layered = spec.Mount{Type: typeVolume, Target: m.Target, NoCopy: true, Volume: overlay}, true
		}
	}
	if !layered {
		return runtime.Result{}, errors.New("no mount can take a layer")
	}
	return e.runOnce(ctx, s, name, limit)
}

// prepareOverlay makes the folders that an overlay writes to, and returns its mount options.
func prepareOverlay(lower string, info os.FileInfo, folder string) (string, error) {
	upper, work, owner := filepath.Join(folder, "upper"), filepath.Join(folder, "work"), info.Sys().(*syscall.Stat_t)
	if err := os.Mkdir(folder, 0o700); err != nil {
		return "", err
	}
	// The top of an overlay has the owner and mode of the upper folder.
	err := errors.Join(os.Mkdir(work, 0o700), os.Mkdir(upper, 0o700), os.Chown(upper, int(owner.Uid), int(owner.Gid)), os.Chmod(upper, info.Mode()))
	return fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", lower, upper, work), err
}

// dropLayers removes what a check wrote. If that fails, `refit doctor` lists the volume as unused.
func (e *engine) dropLayers(ctx context.Context, scratchName string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = e.VolumeRemove(ctx, scratchName, false)
}
