package docker

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
)

// libpod starts the paths of Podman's own API, which the same socket serves.
const libpod = "/v4.0.0/libpod"

// podman is a client that makes Podman answer as Docker does. Its methods, in the files podman*.go, stand in for
// those of Docker's client where the two engines differ.
type podman struct {
	*client.Client
	version string
	dns     atomic.Pointer[dnsFiles]
}

// asPodman returns nil for another engine.
func asPodman(ctx context.Context, api *client.Client) (*podman, error) {
	p := &podman{Client: api}
	response, err := p.request(ctx, http.MethodHead, "/_ping", nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if p.version, _, _ = strings.Cut(response.Header.Get("Libpod-API-Version"), "-"); p.version == "" {
		return nil, nil
	}
	return p, nil
}

func (p *podman) before(version string) bool { return versions.LessThan(p.version, version) }

// request turns a refusal into an error.
func (p *podman) request(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://podman"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := plainHTTP(p.Client).Do(request)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	defer response.Body.Close()
	refusal := &podmanError{status: response.StatusCode, Message: response.Status}
	_ = json.NewDecoder(response.Body).Decode(refusal) // else the status has to do
	return nil, refusal
}

// podmanError is a refusal. Its Cause is one of a fixed set.
type podmanError struct {
	status         int
	Cause, Message string
}

func (e *podmanError) Error() string { return e.Message }

func (e *podmanError) Is(target error) bool {
	return target == cerrdefs.ErrNotFound && (e.status == http.StatusNotFound || e.Cause == "no such container")
}

// send makes a request whose answer does not matter.
func (p *podman) send(ctx context.Context, method, path string, body []byte) error {
	response, err := p.request(ctx, method, path, body)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// call makes a request, and decodes its answer.
func call[T any](ctx context.Context, p *podman, method, path string, body []byte) (answer T, err error) {
	response, err := p.request(ctx, method, path, body)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}

// Info adds the security options that older versions leave out.
func (p *podman) Info(ctx context.Context) (system.Info, error) {
	info, err := call[struct {
		system.Info
		Rootless bool
	}](ctx, p, http.MethodGet, "/info", nil)
	if info.Rootless {
		info.SecurityOptions = append(info.SecurityOptions, optionRootless)
	}
	if !isMissing("/sys/fs/selinux/enforce") && !isMissing("/etc/selinux/config") {
		info.SecurityOptions = append(info.SecurityOptions, optionSELinux)
	}
	return info.Info, err
}

// ImagePull sends no empty login, which would take the place of those from `podman login`.
func (p *podman) ImagePull(ctx context.Context, name string, options image.PullOptions) (io.ReadCloser, error) {
	if auth, err := registry.DecodeAuthConfig(options.RegistryAuth); err == nil && auth.Username+auth.IdentityToken+auth.RegistryToken == "" {
		options.RegistryAuth = ""
	}
	return p.Client.ImagePull(ctx, name, options)
}

// DistributionInspect takes the image to be on offer, as Podman cannot ask. A pull finds out before anything stops.
func (*podman) DistributionInspect(context.Context, string, string) (registry.DistributionInspect, error) {
	return registry.DistributionInspect{}, nil
}
