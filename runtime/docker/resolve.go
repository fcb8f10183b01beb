package docker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/go-connections/nat"

	"refit/runtime"
	"refit/spec"
)

// resolvedSpec is a copy of a revision's container with everything implicit spelt out: the image to
// create from, the default network, aliases, and a source for every mount.
type resolvedSpec struct {
	spec.Container
	rev   runtime.Revision
	image imageDefaults
	// writable has the targets of the mounts that are read-only for a check alone.
	writable map[string]bool
	// kept has the address that it keeps on each network that allows it.
	kept map[string]string
	// run is set for the container of `refit run`.
	run *oneOff
}

func definition(rev runtime.Revision) (*spec.Container, error) {
	c, ok := rev.Definition.(*spec.Container)
	if !ok {
		return nil, fmt.Errorf("%s is not a container", rev.Name)
	}
	return c, nil
}

// resolve builds the revision's resolvedSpec. It changes nothing on the engine.
func (e *engine) resolve(ctx context.Context, rev runtime.Revision) (*resolvedSpec, error) {
	c, err := definition(rev)
	if err != nil {
		return nil, err
	}
	if err := requireFeatures(c, e.ClientVersion()); err != nil {
		return nil, err
	}
	s := &resolvedSpec{Container: *c, rev: rev}
	if s.Image, s.image, err = e.chooseImage(ctx, c, rev.Facts[runtime.FactImage]); err != nil {
		return nil, err
	}
	// The engine drops the image's command only when it is given an entrypoint.
	if c.Entrypoint == nil && c.Command != nil && len(c.Command) == 0 {
		s.Entrypoint = append([]string{}, s.image.entrypoint...)
	}
	s.Networks = e.attachments(rev.Name, c)
	s.Interfaces = rev.Interfaces(e.site)
	for _, link := range s.Interfaces {
		s.DNS = slices.Concat(s.DNS, link.DNS)
	}
	s.Mounts = e.resolveMounts(s, s.image.volumes)
	return s, s.checkCopies()
}

// requireFeatures refuses what an older engine would ignore.
func requireFeatures(c *spec.Container, api string) error {
	for _, feature := range []struct {
		used              bool
		name, api, docker string
	}{
		{c.Healthcheck != nil && c.Healthcheck.StartInterval != 0, "healthcheck.start_interval", "1.44", "25"},
		{slices.ContainsFunc(c.Interfaces[min(1, len(c.Interfaces)):], func(i spec.Interface) bool { return i.MAC != "" }), "a mac on any interface but the first", "1.44", "25"},
		{c.MACAddress != "" && len(c.Interfaces) > 0, "mac_address beside interfaces", "1.44", "25"},
		{slices.ContainsFunc(c.Devices, isCDI), "a CDI device", "1.44", "25"},
		{slices.ContainsFunc(c.Mounts, func(m spec.Mount) bool { return m.Subpath != "" }), "a volume's subpath", "1.45", "26"},
	} {
		if feature.used && versions.LessThan(api, feature.api) {
			return fmt.Errorf("%s needs Docker %s (API %s), and this engine speaks API %s", feature.name, feature.docker, feature.api, api)
		}
	}
	return nil
}

func (s *resolvedSpec) config(labels map[string]string) *container.Config {
	config := &container.Config{
		Image:        s.Image,
		Cmd:          s.Command,
		Entrypoint:   s.Entrypoint,
		Hostname:     s.Hostname,
		Domainname:   s.Domainname,
		User:         s.User,
		WorkingDir:   s.WorkingDir,
		Tty:          s.TTY,
		OpenStdin:    s.StdinOpen,
		Labels:       labels,
		StopSignal:   s.StopSignal,
		StopTimeout:  new(int(math.Ceil(s.GracePeriod().Seconds()))),
		ExposedPorts: nat.PortSet{},
	}
	if s.Entrypoint != nil && len(s.Entrypoint) == 0 {
		config.Entrypoint = []string{""} // the engine's way to say none
	}
	for _, name := range slices.Sorted(maps.Keys(s.Environment)) {
		config.Env = append(config.Env, name+"="+s.Environment[name])
	}
	for _, port := range s.Expose {
		config.ExposedPorts[nat.Port(port)] = struct{}{}
	}
	for _, port := range s.Ports {
		config.ExposedPorts[containerPort(port)] = struct{}{}
	}
	if h := s.Healthcheck; h != nil {
		config.Healthcheck = &container.HealthConfig{
			Test: h.Test, Interval: h.Interval, Timeout: h.Timeout,
			StartPeriod: h.StartPeriod, StartInterval: h.StartInterval, Retries: h.Retries,
		}
		if meansNone(h.Test) {
			config.Healthcheck.Test = []string{"NONE"}
		}
	}
	return config
}

func (s *resolvedSpec) hostConfig() (*container.HostConfig, error) {
	restart, err := restartPolicy(s.Restart)
	if err != nil {
		return nil, err
	}
	host := &container.HostConfig{
		NetworkMode:    container.NetworkMode(s.NetworkMode),
		PortBindings:   nat.PortMap{},
		RestartPolicy:  restart,
		Tmpfs:          s.Tmpfs,
		ExtraHosts:     s.ExtraHosts,
		DNS:            s.DNS,
		DNSSearch:      s.DNSSearch,
		DNSOptions:     s.DNSOpt,
		OomScoreAdj:    s.OOMScoreAdj,
		GroupAdd:       s.GroupAdd,
		Privileged:     s.Privileged,
		CapAdd:         s.CapAdd,
		CapDrop:        s.CapDrop,
		SecurityOpt:    s.SecurityOpt,
		Runtime:        s.Runtime,
		PidMode:        container.PidMode(s.PID),
		IpcMode:        container.IpcMode(s.IPC),
		CgroupnsMode:   container.CgroupnsMode(s.Cgroup),
		Sysctls:        s.Sysctls,
		ReadonlyRootfs: s.ReadOnly,
		Init:           s.Init,
		ShmSize:        s.ShmSize,
		LogConfig:      container.LogConfig{Type: s.Logging.Driver, Config: s.Logging.Options},
		Resources:      s.resources(),
	}
	for _, p := range s.Ports {
		port := containerPort(p)
		host.PortBindings[port] = append(host.PortBindings[port], nat.PortBinding{HostIP: p.HostIP, HostPort: p.Published})
	}
	// This option is the docker command's; the engine wants the lists emptied.
	if i := slices.IndexFunc(s.SecurityOpt, unmasksSystemPaths); i >= 0 {
		host.SecurityOpt = slices.Delete(slices.Clone(s.SecurityOpt), i, i+1)
		host.MaskedPaths, host.ReadonlyPaths = []string{}, []string{}
	}
	return host, nil
}

func unmasksSystemPaths(option string) bool {
	return option == "systempaths=unconfined" || option == "systempaths:unconfined"
}

func (s *resolvedSpec) resources() container.Resources {
	r := container.Resources{
		Memory: s.MemLimit, MemoryReservation: s.MemReservation, MemorySwap: s.MemswapLimit,
		NanoCPUs: s.NanoCPUs, CPUShares: s.CPUShares, CpusetCpus: s.CPUSet,
	}
	if s.PidsLimit != 0 {
		r.PidsLimit = &s.PidsLimit
	}
	for _, name := range slices.Sorted(maps.Keys(s.Ulimits)) {
		r.Ulimits = append(r.Ulimits, &container.Ulimit{Name: name, Soft: s.Ulimits[name].Soft, Hard: s.Ulimits[name].Hard})
	}
	for _, d := range s.Devices {
		if isCDI(d) {
			r.DeviceRequests = append(r.DeviceRequests, container.DeviceRequest{Driver: "cdi", DeviceIDs: []string{d.Source}})
			continue
		}
		r.Devices = append(r.Devices, container.DeviceMapping{
			PathOnHost: d.Source, PathInContainer: cmp.Or(d.Target, d.Source), CgroupPermissions: cmp.Or(d.Permissions, "rwm"),
		})
	}
	for _, gpu := range s.GPUs {
		r.DeviceRequests = append(r.DeviceRequests, container.DeviceRequest{
			Driver: gpu.Driver, Count: gpu.Count, DeviceIDs: gpu.DeviceIDs, Options: gpu.Options,
			Capabilities: [][]string{append([]string{"gpu"}, gpu.Capabilities...)},
		})
	}
	return r
}

func isCDI(d spec.Device) bool { return !strings.HasPrefix(d.Source, "/") }

func containerPort(p spec.Port) nat.Port {
	return nat.Port(fmt.Sprintf("%d/%s", p.Target, cmp.Or(p.Protocol, "tcp")))
}

func restartPolicy(text string) (policy container.RestartPolicy, err error) {
	name, limit, limited := strings.Cut(cmp.Or(text, "unless-stopped"), ":")
	policy.Name = container.RestartPolicyMode(name)
	if limited {
		if policy.MaximumRetryCount, err = strconv.Atoi(limit); err != nil {
			return policy, fmt.Errorf("restart %q: %w", text, err)
		}
	}
	return policy, nil
}
