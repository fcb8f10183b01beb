package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	cerrdefs "github.com/containerd/errdefs"

	"refit/internal/statefile"
	"refit/runtime"
)

// reloadedTagFile overrides a container's labels, which are fixed. It lies in the engine's folder of that container,
// so it lasts exactly as long as the container does, whatever becomes of the state folder.
const reloadedTagFile = "refit-tag.json"

func (e *engine) writeReloadedTag(ctx context.Context, id string, tag runtime.Tag) error {
	folder, err := e.containerFolder(ctx, id)
	if err != nil && !cerrdefs.IsPermissionDenied(err) {
		return err
	}
	if err == nil {
		_, err = os.Stat(folder) // the write would make one that is missing
	}
	if err == nil {
		err = statefile.Write(filepath.Join(folder, reloadedTagFile), tag)
	}
	if err != nil {
		return fmt.Errorf("%w: cannot note the new revision in %s's folder of the container: %w", runtime.ErrRefused, e.name, err)
	}
	return nil
}

// addReloadedTag gives a reloadable instance the tag of its latest reload, if it has had one.
func (e *engine) addReloadedTag(ctx context.Context, inst *runtime.Instance) {
	folder, err := e.containerFolder(ctx, inst.ID)
	if err != nil {
		if !cerrdefs.IsPermissionDenied(err) { // behind a proxy that forbids the question, nothing has been reloaded
			inst.State = runtime.Unknown
		}
		return
	}
	switch tag, err := statefile.Read[runtime.Tag](filepath.Join(folder, reloadedTagFile)); {
	case errors.Is(err, fs.ErrPermission): // this user cannot have reloaded it either
	case err != nil:
		inst.Stale = "the note of its latest reload cannot be read"
	case tag.Name != "":
		inst.Tag = tag
	}
}

// containerFolder is the folder that the engine keeps for a container, and deletes with it. It asks once for each connection.
func (e *engine) containerFolder(ctx context.Context, id string) (string, error) {
	around := e.folders.Load()
	if around == nil {
		folder, err := e.askForFolder(ctx, id)
		if err != nil {
			return "", fmt.Errorf("ask where %s keeps its containers: %w", e.name, err)
		}
		before, after, _ := strings.Cut(folder, id)
		around = &[2]string{before, after}
		e.folders.Store(around)
	}
	return around[0] + id + around[1], nil
}

func (e *engine) askForFolder(ctx context.Context, id string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	if e.podman != nil {
		c, err := e.podman.inspectLibpod(ctx, id)
		return c.StaticDir, err
	}
	info, err := e.Info(ctx)
	return filepath.Join(info.DockerRootDir, "containers", id), err
}
