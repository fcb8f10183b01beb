package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"

	"refit/internal/dockerclient"
	"refit/internal/statefile"
	"refit/runtime"
)

const oldestAPI = "1.41" // Docker 20.10 and Podman 4.3

// connect returns the shared client, and makes it at first use.
func (d *driver) connect(ctx context.Context) (*engine, error) {
	if e := d.connected.Load(); e != nil {
		return e, nil
	}
	previous := notedEngine(d.site)
	api, err := d.newClient(previous)
	if err != nil {
		return nil, fmt.Errorf("%w: cannot use Docker: %w", runtime.ErrUnavailable, err)
	}
	e := &engine{APIClient: api, plain: api, name: dockerclient.Docker, site: d.site, memory: &d.memory}
	err = e.greet(ctx)
	if err == nil && previous == dockerclient.Docker && e.podman != nil && !dockerclient.Named() {
		err = fmt.Errorf("%w: this site has run on Docker, and now Podman answers at %s; bring Docker back, or set DOCKER_HOST=%s to start the site anew on Podman",
			runtime.ErrUnavailable, api.DaemonHost(), dockerclient.PodmanHost)
	}
	if err != nil {
		api.Close()
		return nil, err
	}
	d.connected.Store(e)
	return e, nil
}

// greet finds out which engine answers. It negotiates the API version up front: the client's own
// negotiation races with its other calls, and holds a lock that ignores their deadlines.
func (e *engine) greet(ctx context.Context) error {
	ping, err := e.Ping(ctx)
	if err == nil && ping.Experimental { // as Podman always says
		e.podman, err = asPodman(ctx, e.plain)
	}
	if err != nil {
		return unavailable(e.DaemonHost(), err)
	}
	if e.podman != nil {
		e.APIClient, e.name = e.podman, dockerclient.Podman
	}
	if e.NegotiateAPIVersionPing(ping); versions.LessThan(e.ClientVersion(), oldestAPI) {
		return fmt.Errorf("this %s speaks API %s; refit needs %s (Docker 20.10 or Podman 4.3) or later", e.name, e.ClientVersion(), oldestAPI)
	}
	return nil
}

// engineNote says where the site's containers are, so that it stays there when the other engine is installed.
type engineNote struct {
	Engine dockerclient.Engine `json:"engine"`
}

func notePath(site runtime.Site) string { return filepath.Join(site.StateDir, "engine.json") }

// notedEngine is empty if the note is lost or damaged.
func notedEngine(site runtime.Site) dockerclient.Engine {
	if site.StateDir == "" {
		return ""
	}
	note, _ := statefile.Read[engineNote](notePath(site))
	return note.Engine
}

// noteEngine ignores a failure, as a start must not depend on the state folder.
func (e *engine) noteEngine() {
	if e.site.StateDir != "" && notedEngine(e.site) != e.name {
		_ = statefile.Write(notePath(e.site), engineNote{Engine: e.name})
	}
}

func (e *engine) forgetEngine() error {
	if notedEngine(e.site) != e.name {
		return nil
	}
	return os.Remove(notePath(e.site))
}

const remoteAdvice = "if that is another machine, run refit there, as containers mount their files from the machine that refit runs on"

func unavailable(host string, cause error) error {
	name, howToGetIn, howToStart := dockerclient.Expected(host), "run as root or join the docker group", "start it, or set DOCKER_HOST"
	if name == dockerclient.Podman {
		howToGetIn, howToStart = "run as root", "run `systemctl enable --now podman.socket`"
	}
	switch {
	case errors.Is(cause, context.Canceled):
		return cause
	case errors.Is(cause, fs.ErrPermission):
		return fmt.Errorf("%w: no permission to use %s at %s; %s", runtime.ErrUnavailable, name, host, howToGetIn)
	case dockerclient.MayBeRemote(host) && client.IsErrConnectionFailed(cause):
		return fmt.Errorf("%w: %s at %s cannot be reached; %s", runtime.ErrUnavailable, name, host, remoteAdvice)
	case client.IsErrConnectionFailed(cause) && !hasCause(cause):
		return fmt.Errorf("%w: %s is not running at %s; %s", runtime.ErrUnavailable, name, host, howToStart)
	}
	return fmt.Errorf("%w: %s at %s does not answer: %w", runtime.ErrUnavailable, name, host, cause)
}

// hasCause reports whether err wraps the network's error. The client drops that when nothing listens.
func hasCause(err error) bool {
	var network interface{ Timeout() bool }
	return errors.As(err, &network)
}

// plainHTTP reaches the engine for a request that the client has no method for.
func plainHTTP(api *client.Client) *http.Client {
	dial := api.Dialer()
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}}
}
