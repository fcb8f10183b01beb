package docker

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"
)

// Docker's API does not tell of a commit, export, copy, checkpoint or restart until it has ended. But dockerd lists
// the functions that it is in, and each of these leaves a sign on its container. refit names an operation when it sees both.

// operation is a request that dockerd may be serving.
type operation struct{ name, handler string }

// The handlers have these names from Docker 20.10 to 29.
var (
	opCommit     = operation{"a commit", "postCommit"}
	opCheckpoint = operation{"a checkpoint", "postContainerCheckpoint"}
	opExport     = operation{"an export", "getContainersExport"}
	opRestart    = operation{"a restart", "postContainersRestart"}
	opCopyOut    = operation{"a copy", "getContainersArchive"}
	opCopyIn     = operation{"a copy", "putContainersArchive"}
)

const (
	profileTimeout = 2 * time.Second
	// copyPatience is how long an inspection waits before refit asks whether a copy holds it up.
	copyPatience = 500 * time.Millisecond
)

var errCopying = errors.New("`docker cp` is under way")

// inspectUnlessCopying inspects a container, or returns errCopying. A copy holds the container's lock to its end.
func (e *engine) inspectUnlessCopying(ctx context.Context, id string) (container.InspectResponse, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(copyPatience, func() {
		if e.serving(ctx, opCopyOut, opCopyIn) != "" {
			cancel(errCopying)
		}
	}).Stop()
	c, err := e.ContainerInspect(ctx, id)
	if err != nil && errors.Is(context.Cause(ctx), errCopying) {
		return c, errCopying
	}
	return c, err
}

// operationOn names what another program is doing with the container, or returns "".
func (e *engine) operationOn(ctx context.Context, c container.InspectResponse) string {
	switch {
	case c.State.Paused:
		return e.serving(ctx, opCommit, opCheckpoint)
	case !c.State.Running && isMounted(c):
		return e.serving(ctx, opRestart, opExport, opCommit)
	}
	return ""
}

// isMounted reports whether the container's root is mounted. The engine has a folder for it only meanwhile.
func isMounted(c container.InspectResponse) bool {
	root := c.GraphDriver.Data["MergedDir"]
	if root == "" && c.HostnamePath != "" { // the containerd image store; the path is ROOT/containers/ID/hostname
		root = filepath.Join(c.HostnamePath, "../../../rootfs", c.Driver, c.ID)
	}
	_, err := os.Lstat(root)
	return err == nil
}

// serving names the first of the operations that dockerd is serving for any container.
// It returns "" if there is none, or if the engine does not tell.
func (e *engine) serving(ctx context.Context, operations ...operation) string {
	if e.podman != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, profileTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://docker/debug/pprof/goroutine?debug=1", nil)
	if err != nil {
		return ""
	}
	response, err := plainHTTP(e.plain).Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	stacks, _ := io.ReadAll(response.Body)
	i := slices.IndexFunc(operations, func(op operation) bool { return bytes.Contains(stacks, []byte(")."+op.handler+"+")) })
	if i < 0 {
		return ""
	}
	return operations[i].name
}
