package docker

import (
	"context"
	"errors"
	"fmt"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/versions"

	"refit/internal/dockerclient"
	"refit/runtime"
	"refit/spec"
)

// cleanupTimeout bounds work that has to outlast a cancelled call.
const cleanupTimeout = 30 * time.Second

func (d *driver) Stage(ctx context.Context, rev runtime.Revision) (runtime.Instance, error) {
	return ask(ctx, d, func(e *engine) (runtime.Instance, error) { return e.stage(ctx, rev) })
}

func (e *engine) stage(ctx context.Context, rev runtime.Revision) (runtime.Instance, error) {
	s, err := e.resolveWithImage(ctx, rev)
	if err != nil {
		return runtime.Instance{}, err
	}
	e.noteOrigin(s)
	e.noteEngine()
	name := e.realName(rev.Name, &s.Container)
	holder, err := e.holder(ctx, name)
	if err != nil {
		return runtime.Instance{}, err
	}
	if holder != nil || rev.Beside {
		name = temporaryName(name, markSpare)
	}
	if rev.Beside && e.podman != nil { // refuse now what Promote could not do
		if _, err := e.podman.dnsFiles(ctx); err != nil {
			return runtime.Instance{}, err
		}
	}
	networks, err := e.ensureNetworks(ctx, s.Networks)
	if err != nil {
		return runtime.Instance{}, err
	}
	defer e.keepAddresses(ctx, s, holder, networks)()
	if err := e.ensureVolumes(ctx, s.Mounts); err != nil {
		return runtime.Instance{}, err
	}
	release, err := e.holdBridgeNetworks(ctx, s.Interfaces)
	if err != nil {
		return runtime.Instance{}, err
	}
	id, err := e.createWhole(ctx, s, name)
	if cerrdefs.IsInvalidArgument(err) && len(s.kept) > 0 { // Docker 25.0.0 refuses an address outside the ip_range
		s.kept = nil
		id, err = e.createWhole(ctx, s, name)
	}
	if err == nil {
		if err = e.checkMountPoints(ctx, s); err != nil {
			err = errors.Join(err, e.discard(ctx, id))
		}
	}
	if err = errors.Join(err, release()); err != nil {
		if s.Interfaces != nil {
			err = errors.Join(err, e.dropBridgeNetworks(ctx))
		}
		return runtime.Instance{}, err
	}
	return runtime.Instance{
		Tag: rev.Tag, Kind: spec.KindContainer, ID: id, State: runtime.Created,
		SharesNetwork: sharesNetwork(container.NetworkMode(s.NetworkMode)),
	}, nil
}

// resolveWithImage resolves the revision, and first pulls its image again if that has been deleted.
func (e *engine) resolveWithImage(ctx context.Context, rev runtime.Revision) (*resolvedSpec, error) {
	s, err := e.resolve(ctx, rev)
	gone, ok := errors.AsType[*imageGone](err)
	if !ok {
		return s, err
	}
	if err := e.pullAgain(ctx, rev, rev.Definition.(*spec.Container).Platform, gone); err != nil {
		return nil, err
	}
	return e.resolve(ctx, rev)
}

// holder returns the container of ours that has the name, or nil if the name is free.
func (e *engine) holder(ctx context.Context, name string) (*container.InspectResponse, error) {
	c, err := e.ContainerInspect(ctx, name)
	if err != nil || c.Name != "/"+name { // the engine also takes a name for the start of an ID
		return nil, unlessGone(err)
	}
	if !e.owns(c.Name, c.Config.Labels) {
		return nil, fmt.Errorf("container %s exists and %s; remove or rename it, choose another container_name, or see `refit deploy --help` for --adopt",
			name, e.belongsTo(c.Config.Labels))
	}
	return &c, nil
}

// createWhole creates a container that has its name only once it is complete. One that takes several calls has
// a scratch name until the last, so that one left half-made by a killed refit is never taken for the workload.
func (e *engine) createWhole(ctx context.Context, s *resolvedSpec, name string) (string, error) {
	if len(s.endpoints()) <= 1 && len(s.copies()) == 0 {
		return e.create(ctx, s, name)
	}
	id, err := e.create(ctx, s, e.scratchName(s))
	if err != nil {
		return "", err
	}
	if err := e.ContainerRename(ctx, id, name); err != nil {
		return "", errors.Join(fmt.Errorf("name the container: %w", err), e.discard(ctx, id))
	}
	return id, nil
}

func (e *engine) scratchName(s *resolvedSpec) string {
	return temporaryName(e.realName(s.rev.Name, &s.Container), markScratch)
}

// create creates a container, with its networks and copied files. It leaves nothing behind when it fails.
func (e *engine) create(ctx context.Context, s *resolvedSpec, name string) (string, error) {
	host, err := s.hostConfig()
	if err != nil {
		return "", err
	}
	var confined confinement
	if len(s.mountedFiles()) > 0 {
		confined = e.confinement(ctx)
	}
	if err := confined.checkOwners(s); err != nil {
		return "", err
	}
	e.addMounts(host, s, confined.selinux)
	// Before API 1.44 a container is created with one network only.
	config, networking, endpoints := s.config(e.labels(s)), &network.NetworkingConfig{}, s.endpoints()
	if s.run != nil {
		s.run.configure(e.site.Name, config, host)
	}
	for _, on := range endpoints {
		if address := s.kept[on.network]; address != "" {
			config.Labels[labelAddress+on.network] = address
			e.askFor(address, on.EndpointSettings)
		}
	}
	if len(endpoints) > 0 {
		first := endpoints[0]
		host.NetworkMode = container.NetworkMode(first.network)
		networking.EndpointsConfig = map[string]*network.EndpointSettings{first.network: first.EndpointSettings}
		if versions.LessThan(e.ClientVersion(), "1.44") {
			config.MacAddress, first.MacAddress = first.MacAddress, "" //nolint:staticcheck // such an engine knows no other way
		}
	}
	// The engine goes on creating when its caller hangs up, so stay to learn the ID.
	detached, cancel := withCleanupTimeout(ctx)
	defer cancel()
	created, err := e.ContainerCreate(detached, config, host, networking, parsePlatform(s.Platform), name)
	if cerrdefs.IsInvalidArgument(err) && len(s.mountedFiles()) > 0 && dockerclient.MayBeRemote(e.DaemonHost()) {
		return "", fmt.Errorf("create container: %w; Docker is at %s, and %s", err, e.DaemonHost(), remoteAdvice)
	} else if cause, fix := confined.hides(string(e.name), s.rev.Dir); err != nil && cause != "" {
		return "", fmt.Errorf("create container: %w; %s; %s", err, cause, fix)
	} else if err != nil {
		return "", fmt.Errorf("create container: %w", err)
	}
	if err := e.finishCreate(ctx, s, created.ID, endpoints); err != nil {
		return "", errors.Join(err, e.discard(ctx, created.ID))
	}
	return created.ID, nil
}

func (e *engine) finishCreate(ctx context.Context, s *resolvedSpec, id string, endpoints []namedEndpoint) error {
	for _, further := range endpoints[min(1, len(endpoints)):] {
		if err := e.NetworkConnect(ctx, further.network, id, further.EndpointSettings); err != nil {
			return fmt.Errorf("join network %s: %w", further.network, err)
		}
	}
	if err := e.copyIn(ctx, id, s.copies()); err != nil {
		return fmt.Errorf("copy files in: %w", err)
	}
	return ctx.Err()
}

// discard removes a container that this call made, even if the call has been cancelled.
// RemoveVolumes takes only nameless volumes, which only a check has.
func (e *engine) discard(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	return e.remove(ctx, id, container.RemoveOptions{Force: true, RemoveVolumes: true})
}

// withCleanupTimeout returns a context that ends a while after its parent.
func withCleanupTimeout(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(cleanupTimeout, cancel) })
	return ctx, func() { stop(); cancel() }
}
