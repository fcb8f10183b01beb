// Package docker runs a site's containers on a Docker engine, version 20.10 or later.
package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"

	"refit/internal/dockerclient"
	"refit/runtime"
)

const oldestAPI = "1.41" // Docker 20.10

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
	connected atomic.Pointer[engine]
	pulls     sync.Map // imageRef to *sharedPull
	memory    memory
}

// engine is a client whose API version is settled, and the site that it acts for.
type engine struct {
	*client.Client
	site runtime.Site
	*memory
}

// memory is what the driver has learnt. All its connections share it.
type memory struct {
	imageVolumes sync.Map    // an image's ID to the paths of its volumes
	inspected    sync.Map    // a container's ID to its runtime.Instance at the latest inspection
	watched      atomic.Bool // whether Watch has been called
}

// New returns the site's driver. It connects at first use, to the engine that the docker command would use.
func New(site runtime.Site) runtime.Driver { return &driver{site: site} }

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

// connect returns the shared client, and makes it at first use. It negotiates the API version up front: the
// client's own negotiation races with its other calls, and holds a lock that ignores their deadlines.
func (d *driver) connect(ctx context.Context) (*engine, error) {
	if e := d.connected.Load(); e != nil {
		return e, nil
	}
	api, err := dockerclient.New()
	if err != nil {
		return nil, fmt.Errorf("%w: cannot use Docker: %w", runtime.ErrUnavailable, err)
	}
	ping, err := api.Ping(ctx)
	if err != nil {
		api.Close()
		return nil, unavailable(api.DaemonHost(), err)
	}
	api.NegotiateAPIVersionPing(ping)
	if versions.LessThan(api.ClientVersion(), oldestAPI) {
		api.Close()
		return nil, fmt.Errorf("this Docker speaks API %s; refit needs %s (Docker 20.10) or later", api.ClientVersion(), oldestAPI)
	}
	e := &engine{Client: api, site: d.site, memory: &d.memory}
	d.connected.Store(e)
	return e, nil
}

const remoteAdvice = "if that is another machine, run refit there, as containers mount their files from the machine that refit runs on"

func unavailable(host string, cause error) error {
	switch {
	case errors.Is(cause, context.Canceled):
		return cause
	case errors.Is(cause, fs.ErrPermission):
		return fmt.Errorf("%w: no permission to use Docker at %s; run as root or join the docker group", runtime.ErrUnavailable, host)
	case dockerclient.MayBeRemote(host) && client.IsErrConnectionFailed(cause):
		return fmt.Errorf("%w: Docker at %s cannot be reached; %s", runtime.ErrUnavailable, host, remoteAdvice)
	case client.IsErrConnectionFailed(cause) && !hasCause(cause):
		return fmt.Errorf("%w: Docker is not running at %s; start it, or set DOCKER_HOST", runtime.ErrUnavailable, host)
	}
	return fmt.Errorf("%w: Docker at %s does not answer: %w", runtime.ErrUnavailable, host, cause)
}

// hasCause reports whether err wraps the network's error. The client drops that when nothing listens.
func hasCause(err error) bool {
	var network interface{ Timeout() bool }
	return errors.As(err, &network)
}
