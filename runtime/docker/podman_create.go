package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// ContainerCreate rewrites what Podman would read in another way than Docker.
func (p *podman) ContainerCreate(ctx context.Context, config *container.Config, host *container.HostConfig,
	networking *network.NetworkingConfig, platform *ocispec.Platform, name string,
) (container.CreateResponse, error) {
	if err := refuseIgnored(host); err != nil {
		return container.CreateResponse{}, err
	}
	if host.MaskedPaths != nil {
		host.SecurityOpt = append(slices.Clip(host.SecurityOpt), "unmask=ALL")
	}
	// At a boot, podman-restart.service starts all that have `always`, even those that were only staged.
	// Activate sets the policy where it can be taken back.
	if host.RestartPolicy.IsAlways() {
		host.RestartPolicy.Name = container.RestartPolicyUnlessStopped
	}
	if err := p.rewriteHealthcheck(ctx, config); err != nil {
		return container.CreateResponse{}, err
	}
	for _, settings := range networking.EndpointsConfig {
		if config.MacAddress != "" { //nolint:staticcheck // where Docker's API 1.41 has it
			settings.MacAddress, config.MacAddress = config.MacAddress, "" //nolint:staticcheck // as above
		}
	}
	if err := rewriteMounts(host); err != nil {
		return container.CreateResponse{}, err
	}
	// Docker's client would refuse the MAC, by the API version that Podman states.
	query := url.Values{"name": {name}}
	if platform != nil {
		query.Set("platform", path.Join(platform.OS, platform.Architecture, platform.Variant))
	}
	request := container.CreateRequest{Config: config, HostConfig: host, NetworkingConfig: networking}
	return call[container.CreateResponse](ctx, p, http.MethodPost, "/v"+p.ClientVersion()+"/containers/create?"+query.Encode(), []byte(toJSON(request)))
}

// ContainerAttach first has the container initialized, as an attach would do that and not say why it failed.
func (p *podman) ContainerAttach(ctx context.Context, id string, options container.AttachOptions) (types.HijackedResponse, error) {
	if err := p.initialize(ctx, id); err != nil {
		return types.HijackedResponse{}, err
	}
	return p.Client.ContainerAttach(ctx, id, options)
}

// initialize makes the container's process, which runs nothing until the start.
func (p *podman) initialize(ctx context.Context, id string) error {
	return p.send(ctx, http.MethodPost, libpod+"/containers/"+id+"/init", nil)
}

// noSuchCommand reports whether Podman has refused a container because its command cannot be run.
func noSuchCommand(err error) bool {
	refusal, ok := errors.AsType[*podmanError](err)
	return ok && slices.Contains([]string{"OCI runtime attempted to invoke a command that was not found", "OCI permission denied"}, refusal.Cause)
}

// refuseIgnored refuses the settings that Podman would drop without a word, and that a container cannot do without.
func refuseIgnored(host *container.HostConfig) error {
	switch {
	case host.Runtime != "":
		return errors.New("`runtime` has no effect on Podman; drop it, and choose the runtime in containers.conf")
	case slices.ContainsFunc(host.DeviceRequests, func(r container.DeviceRequest) bool { return r.Driver != "cdi" }):
		return errors.New("`gpus` has no effect on Podman; name a CDI device under `devices`, such as nvidia.com/gpu=all")
	}
	return nil
}

// rewriteHealthcheck adds what the image's check says and the container's does not, as Docker does.
func (p *podman) rewriteHealthcheck(ctx context.Context, config *container.Config) error {
	h := config.Healthcheck
	if h == nil {
		return nil
	}
	found, err := p.ImageInspect(ctx, config.Image)
	if err != nil {
		return err
	}
	image, err := call[struct{ Healthcheck container.HealthConfig }](ctx, p, http.MethodGet, libpod+"/images/"+found.ID+"/json", nil)
	if err != nil {
		return err
	}
	inherited := image.Healthcheck
	h.Interval, h.Timeout = cmp.Or(h.Interval, inherited.Interval), cmp.Or(h.Timeout, inherited.Timeout)
	h.StartPeriod, h.Retries = cmp.Or(h.StartPeriod, inherited.StartPeriod), cmp.Or(h.Retries, inherited.Retries)
	if len(h.Test) == 0 {
		h.Test = inherited.Test
	}
	switch {
	case len(h.Test) == 0:
		config.Healthcheck = nil
	case len(h.Test) > 2 && h.Test[0] == "CMD" && p.before("5.8"):
		h.Test = []string{toJSON(h.Test[1:])} // or the arguments would be split at their spaces
	}
	return nil
}

// rewriteMounts moves to Binds what Podman understands only there.
func rewriteMounts(host *container.HostConfig) error {
	var kept []mount.Mount
	for _, m := range host.Mounts {
		access := "rw"
		if m.ReadOnly {
			access = "ro"
		}
		switch {
		case m.Type == mount.TypeBind && isMissing(m.Source): // Podman would make a folder there
			return cerrdefs.ErrInvalidArgument.WithMessage("bind source path does not exist: " + m.Source)
		case m.Type == mount.TypeVolume && m.Source == "" && m.VolumeOptions.DriverConfig.Options["type"] == "overlay": // a check's layer
			lower, folders, _ := strings.Cut(strings.TrimPrefix(m.VolumeOptions.DriverConfig.Options["o"], "lowerdir="), ",")
			host.Binds = append(host.Binds, fmt.Sprintf("%s:%s:O,%s", lower, m.Target, folders))
		case m.Type == mount.TypeVolume && m.Source != "" && m.VolumeOptions.NoCopy:
			host.Binds = append(host.Binds, fmt.Sprintf("%s:%s:%s,nocopy", m.Source, m.Target, access))
		case m.Type == mount.TypeBind && m.BindOptions == nil && strings.ContainsAny(m.Source+m.Target, `,"`):
			host.Binds = append(host.Binds, fmt.Sprintf("%s:%s:%s", m.Source, m.Target, access))
		default:
			kept = append(kept, m)
		}
	}
	host.Mounts = kept
	return nil
}
