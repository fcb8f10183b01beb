// Package docker runs a site's containers on Docker 20.10 or later, or on Podman 4.3 or later.
package docker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/docker/docker/client"

	"refit/internal/dockerclient"
	"refit/runtime"
)

var _ interface {
	runtime.Driver
	runtime.Resolver
	runtime.Fetcher
	runtime.Checker
	runtime.Adopter
	runtime.Executor
	runtime.Logger
	runtime.Watcher
	runtime.Purger
	runtime.StorageLister
	runtime.Retainer
} = (*driver)(nil)

type driver struct {
	site      runtime.Site
	newClient func(previous dockerclient.Engine, options ...client.Opt) (*client.Client, error)
	connected atomic.Pointer[engine]
	pulls     sync.Map // imageRef to *sharedPull
	memory    memory
}

// engine is a client whose API version is settled, and the site that it acts for.
type engine struct {
	// APIClient is plain on Docker, and podman on Podman.
	client.APIClient
	plain    *client.Client
	podman   *podman // nil on Docker
	name     dockerclient.Engine
	site     runtime.Site
	confined atomic.Pointer[confinement]
	folders  atomic.Pointer[[2]string] // what stands before and after the ID in the path of a container's folder
	noted    sync.Once
	*memory
}

// memory is what the driver has learnt. All its connections share it.
type memory struct {
	imageVolumes sync.Map    // an image's ID to the paths of its volumes
	inspected    sync.Map    // a container's ID to its runtime.Instance at the latest inspection
	watched      atomic.Bool // whether Watch has been called
}

// New returns the site's driver. It connects at first use, to the engine that the docker command would use, or else to Podman.
func New(site runtime.Site) runtime.Driver { return &driver{site: site, newClient: dockerclient.Again} }

// use calls do with a connected engine. It tells a failure to reach the engine from a refusal by it.
func (d *driver) use(ctx context.Context, do func(*engine) error) error {
	e, err := d.connect(ctx)
	if err != nil {
		return err
	}
	err = do(e)
	if client.IsErrConnectionFailed(err) {
		d.connected.CompareAndSwap(e, nil) // it may come back as another version
		return unavailable(e.DaemonHost(), err)
	}
	return err
}

// ask is use for a call with a result.
func ask[T any](ctx context.Context, d *driver, do func(*engine) (T, error)) (result T, err error) {
	err = d.use(ctx, func(e *engine) (err error) {
		result, err = do(e)
		return err
	})
	return result, err
}

// tooLate names the question that was open when the deadline passed. It is nil until then.
func (e *engine) tooLate(ctx context.Context, question string) error {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil
	}
	return fmt.Errorf("%s did not answer in time when asked %s", e.name, question)
}

// command is the engine's own program, for advice.
func (e *engine) command() string { return strings.ToLower(string(e.name)) }
