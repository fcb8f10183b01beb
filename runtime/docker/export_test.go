package docker

import (
	"github.com/docker/docker/client"

	"refit/internal/dockerclient"
	"refit/runtime"
)

// NewAt is New for tests that run in parallel, and so cannot set DOCKER_HOST.
func NewAt(host string, site runtime.Site) runtime.Driver {
	return &driver{site: site, newClient: func(dockerclient.Engine, ...client.Opt) (*client.Client, error) {
		return client.NewClientWithOpts(client.WithHost(host))
	}}
}
