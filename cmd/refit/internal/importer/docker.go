package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"
	imagespec "github.com/moby/docker-image-spec/specs-go/v1"

	"refit/internal/dockerclient"
	"refit/internal/lazy"
)

// DockerOptions choose containers, and name their site.
type DockerOptions struct {
	// Containers are names or IDs. None means all that run and are not refit's.
	Containers []string
	// Site is empty for the name of the one Compose project that they all belong to, or else DefaultSite.
	Site, DefaultSite string
}

// survey reads containers into Compose's model.
type survey struct {
	*conversion
	engine *client.Client
	info   system.Info
	found  []container.InspectResponse
	// workloads has the name of each container's workload, by ID.
	workloads map[string]string
	podman    bool
}

func (s *survey) inspect(ctx context.Context, name string) (container.InspectResponse, error) {
	existing, err := s.engine.ContainerInspect(ctx, name)
	if err == nil {
		s.podman = dockerclient.OnPodman(existing)
		dockerclient.DropPodmanDefaults(existing)
	}
	return existing, err
}

// Docker imports existing containers.
func Docker(ctx context.Context, engine *client.Client, options DockerOptions) (*Directory, error) {
	s := &survey{conversion: newConversion(options.Site), engine: engine, workloads: map[string]string{}}
	var err error
	if s.info, err = engine.Info(ctx); err != nil {
		return nil, err
	}
	if err := s.find(ctx, options.Containers); err != nil {
		return nil, err
	}
	s.exists = true
	s.project = &types.Project{Services: types.Services{}, Networks: types.Networks{}, Name: s.commonLabel(labelProject)}
	s.project.WorkingDir = s.commonLabel(labelFolder)
	s.site = cmp.Or(s.site, s.project.Name, options.DefaultSite)
	for _, existing := range s.found {
		name := nameOf(existing)
		if s.project.Name != "" {
			name = cmp.Or(existing.Config.Labels[labelService], name)
		}
		name = unique(validName(name), "-", has(s.originals))
		s.workloads[existing.ID], s.originals[name] = name, nameOf(existing)
	}
	for _, existing := range s.found {
		service, err := s.service(ctx, existing)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", nameOf(existing), err)
		}
		s.readLife(ctx, &service, existing)
		s.project.Services[service.Name] = service
	}
	if err := s.convert(); err != nil {
		return nil, err
	}
	product := dockerclient.Docker
	if s.podman {
		product = dockerclient.Podman
	}
	return s.directory(string(product)+"'s containers on "+s.info.Name, func() {})
}

func (s *survey) find(ctx context.Context, names []string) error {
	if len(names) == 0 {
		running, err := s.engine.ContainerList(ctx, container.ListOptions{})
		if err != nil {
			return err
		}
		for _, existing := range running {
			if owner(ownName(existing), existing.Labels) == "" {
				names = append(names, existing.ID)
			}
		}
	}
	if len(names) == 0 {
		return errors.New("no container is running that is not refit's already; name a stopped one to import it")
	}
	for _, name := range names {
		existing, err := s.inspect(ctx, name)
		if err != nil {
			return err
		}
		if site := owner(nameOf(existing), existing.Config.Labels); site != "" {
			return fmt.Errorf("%s belongs to refit's site %s already; leave it out", name, site)
		}
		s.found = append(s.found, existing)
	}
	slices.SortFunc(s.found, func(a, b container.InspectResponse) int { return cmp.Compare(a.Name, b.Name) })
	s.found = slices.CompactFunc(s.found, func(a, b container.InspectResponse) bool { return a.ID == b.ID })
	return nil
}

// owner is the site that a container belongs to. Labels alone may have come from a committed image.
func owner(name string, labels map[string]string) string {
	if own := labels["refit.container"]; name != own && !strings.HasPrefix(name, own+"-refit-") {
		return ""
	}
	return labels["refit.site"]
}

func nameOf(existing container.InspectResponse) string { return strings.TrimPrefix(existing.Name, "/") }

// commonLabel is empty unless all containers agree on it.
func (s *survey) commonLabel(name string) string {
	value := s.found[0].Config.Labels[name]
	if slices.ContainsFunc(s.found, func(other container.InspectResponse) bool { return other.Config.Labels[name] != value }) {
		return ""
	}
	return value
}

func (s *survey) service(ctx context.Context, existing container.InspectResponse) (types.ServiceConfig, error) {
	service := types.ServiceConfig{Name: s.workloads[existing.ID], ContainerName: nameOf(existing)}
	labels := existing.Config.Labels
	if service.ContainerName == s.site+"-"+service.Name || service.ContainerName == s.project.Name+"-"+service.Name+"-1" {
		service.ContainerName = "" // nobody chose it
	}
	if labels[labelProject] != "" {
		s.notes.add("", "Compose writes configs and secrets that have no file into the container itself, so any such are left out; `import compose` has them")
	}
	service.DependsOn = types.DependsOnConfig{}
	for dependency := range strings.SplitSeq(labels[composeLabels+"depends_on"], ",") {
		if parts := strings.Split(dependency+"::", ":"); parts[0] != "" && s.project.Name != "" {
			service.DependsOn[parts[0]] = types.ServiceDependency{Condition: parts[1], Restart: parts[2] == "true", Required: true}
		} else if parts[0] != "" {
			s.notes.add(service.Name, "depends_on is left out: the containers are not all of one Compose project")
		}
	}
	s.readHost(&service, *existing.HostConfig)
	if err := s.readConfig(ctx, &service, existing); err != nil {
		return service, err
	}
	err := errors.Join(s.readMounts(ctx, &service, existing), s.readNetworks(ctx, &service, existing))
	for _, mode := range []*string{&service.NetworkMode, &service.Pid, &service.Ipc} {
		s.followNamespace(ctx, service.Name, mode)
	}
	return service, err
}

// followNamespace replaces the ID in container:ID, which will not outlast a replacement, by a name.
func (s *survey) followNamespace(ctx context.Context, workload string, mode *string) {
	id, shared := strings.CutPrefix(*mode, types.ContainerPrefix)
	if !shared {
		return
	}
	other, err := s.engine.ContainerInspect(ctx, id)
	switch {
	case err != nil:
		s.notes.add(workload, "it shares a namespace with a container that cannot be found: %v", err)
	case s.workloads[other.ID] != "":
		*mode = types.ServicePrefix + s.workloads[other.ID]
	default:
		*mode = types.ContainerPrefix + nameOf(other)
	}
}

// readConfig takes what the container sets beyond its image.
func (s *survey) readConfig(ctx context.Context, service *types.ServiceConfig, existing container.InspectResponse) error {
	from, err := s.engine.ImageInspect(ctx, existing.Image)
	if err != nil {
		return err
	}
	config, defaults := existing.Config, cmp.Or(from.Config, &imagespec.DockerOCIImageConfig{})
	s.notes.leftovers(service.Name, "", config, `Image Cmd Entrypoint Env Labels Hostname Domainname MacAddress User WorkingDir Tty OpenStdin StopSignal StopTimeout
		Healthcheck ExposedPorts Volumes AttachStdin AttachStdout AttachStderr StdinOnce ArgsEscaped OnBuild Shell`)
	service.Image = s.imageName(ctx, service.Name, config.Image, from)
	// An entrypoint of its own clears the image's command.
	if !slices.Equal(config.Entrypoint, defaults.Entrypoint) {
		service.Entrypoint = append([]string{}, config.Entrypoint...)
		service.Command = slices.Concat([]string(config.Cmd))
	} else if !slices.Equal(config.Cmd, defaults.Cmd) {
		service.Command = append([]string{}, config.Cmd...)
	}
	service.Environment = types.NewMappingWithEquals(slices.DeleteFunc(slices.Clone(config.Env), func(line string) bool { return slices.Contains(defaults.Env, line) }))
	service.DomainName, service.MacAddress = config.Domainname, config.MacAddress //nolint:staticcheck // only this tells a chosen address from the engine's
	service.Labels = maps.Clone(config.Labels)
	maps.DeleteFunc(service.Labels, func(name, value string) bool { return has(defaults.Labels)(name) && defaults.Labels[name] == value })
	service.User, service.WorkingDir = unless(config.User, defaults.User), unless(config.WorkingDir, defaults.WorkingDir)
	service.Tty, service.StdinOpen, service.StopSignal = config.Tty, config.OpenStdin, unless(config.StopSignal, defaults.StopSignal)
	if mode := existing.HostConfig.NetworkMode; !mode.IsContainer() && !strings.HasPrefix(existing.ID, config.Hostname) && (!mode.IsHost() || config.Hostname != s.info.Name) {
		service.Hostname = config.Hostname
	}
	if config.StopTimeout != nil && *config.StopTimeout >= 0 {
		service.StopGracePeriod = new(types.Duration(time.Duration(*config.StopTimeout) * time.Second))
	} else if config.StopTimeout != nil {
		s.notes.add(service.Name, "the endless stop timeout is left out; set stop_grace_period")
	}
	for _, port := range slices.Sorted(maps.Keys(config.ExposedPorts)) {
		if _, published := existing.HostConfig.PortBindings[port]; !published && !has(defaults.ExposedPorts)(string(port)) {
			service.Expose = append(service.Expose, strings.TrimSuffix(string(port), "/tcp"))
		}
		if existing.HostConfig.PublishAllPorts && len(existing.HostConfig.PortBindings[port]) == 0 {
			service.Ports = append(service.Ports, types.ServicePortConfig{Target: uint32(port.Int()), Protocol: port.Proto()})
		}
	}
	if h := config.Healthcheck; h != nil && !reflect.DeepEqual(h, defaults.Healthcheck) {
		service.HealthCheck = &types.HealthCheckConfig{
			Test: h.Test, Interval: setDuration(h.Interval), Timeout: setDuration(h.Timeout),
			StartPeriod: setDuration(h.StartPeriod), StartInterval: setDuration(h.StartInterval),
		}
		if h.Retries > 0 {
			service.HealthCheck.Retries = new(uint64(h.Retries))
		}
	}
	return nil
}

func setDuration(d time.Duration) *types.Duration {
	if d == 0 {
		return nil
	}
	return new(types.Duration(d))
}

// imageName is the name that the container was made from, unless that means another image by now.
func (s *survey) imageName(ctx context.Context, workload, written string, from image.InspectResponse) string {
	if strings.HasPrefix(strings.TrimPrefix(from.ID, "sha256:"), strings.TrimPrefix(written, "sha256:")) {
		return from.ID
	}
	if now, err := s.engine.ImageInspect(ctx, written); err == nil && now.ID == from.ID {
		return written
	}
	s.notes.add(workload, "image is pinned to the one that it runs, as %s no longer names that", written)
	return append(from.RepoDigests, from.ID)[0]
}

const defaultShmSize = 64 << 20

// readHost takes the settings that differ from what this engine gives any container.
func (s *survey) readHost(service *types.ServiceConfig, host container.HostConfig) {
	service.Restart = string(host.RestartPolicy.Name)
	if retries := host.RestartPolicy.MaximumRetryCount; retries > 0 {
		service.Restart += fmt.Sprintf(":%d", retries)
	}
	service.DNS, service.DNSSearch, service.GroupAdd = host.DNS, host.DNSSearch, host.GroupAdd
	service.DNSOpts, service.OomScoreAdj = host.DNSOptions, int64(host.OomScoreAdj)
	service.Privileged, service.CapAdd, service.CapDrop = host.Privileged, host.CapAdd, host.CapDrop
	service.ReadOnly, service.Init, service.Sysctls = host.ReadonlyRootfs, host.Init, host.Sysctls
	service.Pid, service.Ipc = string(host.PidMode), unless(string(host.IpcMode), "private")
	service.Runtime, service.ShmSize = unless(host.Runtime, s.info.DefaultRuntime), types.UnitBytes(unless(host.ShmSize, defaultShmSize))
	if host.CgroupnsMode.IsHost() == (s.info.CgroupVersion == "2") {
		service.Cgroup = string(host.CgroupnsMode)
	}
	if log := host.LogConfig; log.Type != s.info.LoggingDriver || len(log.Config) > 0 {
		service.Logging = &types.LoggingConfig{Driver: log.Type, Options: log.Config}
	}
	service.SecurityOpt = slices.DeleteFunc(slices.Clone(host.SecurityOpt), func(option string) bool { // which the engine adds to these
		return option == "label=disable" && (host.Privileged || host.PidMode.IsHost() || host.IpcMode.IsHost())
	})
	if !host.Privileged && host.MaskedPaths != nil && len(host.MaskedPaths) == 0 {
		service.SecurityOpt = append(service.SecurityOpt, "systempaths=unconfined")
	}
	var err error
	if service.ExtraHosts, err = types.NewHostsList(host.ExtraHosts); err != nil {
		s.notes.add(service.Name, "extra_hosts is left out: %v", err)
	}
	for _, port := range slices.Sorted(maps.Keys(host.PortBindings)) {
		for _, b := range host.PortBindings[port] {
			service.Ports = append(service.Ports, types.ServicePortConfig{HostIP: b.HostIP, Published: b.HostPort, Target: uint32(port.Int()), Protocol: port.Proto()})
		}
	}
	if host.AutoRemove {
		s.notes.add(service.Name, "its container was started with --rm: once it is stopped, Docker deletes it and its anonymous volumes, so it cannot be put back")
	}
	if !s.info.SwapLimit { // such an engine writes -1 beside any mem_limit
		host.MemorySwap = 0
	}
	readResources(service, &host.Resources)
	s.notes.leftovers(service.Name, "", host, `RestartPolicy DNS DNSSearch GroupAdd Privileged CapAdd CapDrop ReadonlyRootfs Init Sysctls
		PidMode IpcMode Runtime ShmSize CgroupnsMode LogConfig SecurityOpt MaskedPaths ReadonlyPaths ExtraHosts PortBindings PublishAllPorts
		AutoRemove NetworkMode Binds Mounts Tmpfs VolumesFrom VolumeDriver ConsoleSize ContainerIDFile
		DNSOptions OomScoreAdj Memory MemorySwap MemoryReservation CPUShares CpusetCpus NanoCPUs PidsLimit Ulimits Devices DeviceRequests`)
}

// readResources also clears what the engine has filled in, so that it is not reported as lost.
func readResources(service *types.ServiceConfig, r *container.Resources) {
	service.MemLimit, service.CPUS = types.UnitBytes(r.Memory), float32(float64(r.NanoCPUs)/1e9)
	service.MemSwapLimit, service.MemReservation = types.UnitBytes(unless(r.MemorySwap, 2*r.Memory)), types.UnitBytes(r.MemoryReservation)
	service.CPUShares, service.CPUSet = r.CPUShares, r.CpusetCpus
	if r.PidsLimit != nil {
		service.PidsLimit = *r.PidsLimit
	}
	service.Ulimits = map[string]*types.UlimitsConfig{}
	for _, limit := range r.Ulimits {
		service.Ulimits[limit.Name] = &types.UlimitsConfig{Soft: int(limit.Soft), Hard: int(limit.Hard)}
	}
	for _, d := range r.Devices {
		service.Devices = append(service.Devices, types.DeviceMapping{Source: d.PathOnHost, Target: d.PathInContainer, Permissions: d.CgroupPermissions})
	}
	requests := &types.Resource{}
	for _, d := range r.DeviceRequests {
		requests.Devices = append(requests.Devices, types.DeviceRequest{
			Driver: d.Driver, Count: types.DeviceCount(d.Count), IDs: d.DeviceIDs, Capabilities: slices.Concat(d.Capabilities...), Options: d.Options,
		})
	}
	service.Deploy = &types.DeployConfig{Resources: types.Resources{Reservations: requests}}
	if r.OomKillDisable != nil && !*r.OomKillDisable {
		r.OomKillDisable = nil
	}
	if r.MemorySwappiness != nil && *r.MemorySwappiness < 0 {
		r.MemorySwappiness = nil
	}
}

// readMounts goes by what is mounted, which includes the image's volumes and those of --volumes-from.
func (s *survey) readMounts(ctx context.Context, service *types.ServiceConfig, existing container.InspectResponse) error {
	host := existing.HostConfig
	for _, target := range sortedKeys(host.Tmpfs) {
		service.Tmpfs = append(service.Tmpfs, strings.TrimSuffix(target+":"+host.Tmpfs[target], ":"))
	}
	slices.SortFunc(existing.Mounts, func(a, b container.MountPoint) int { return cmp.Compare(a.Destination, b.Destination) })
	for _, m := range existing.Mounts {
		if has(host.Tmpfs)(m.Destination) {
			continue
		}
		v := types.ServiceVolumeConfig{Type: string(m.Type), Target: path.Clean(m.Destination), ReadOnly: !m.RW}
		options := strings.Split(m.Mode, ",")
		switch m.Type {
		case mount.TypeBind:
			v.Source, v.Bind = path.Clean(m.Source), &types.ServiceVolumeBind{Propagation: string(m.Propagation), CreateHostPath: true}
			if i := slices.IndexFunc(options, func(option string) bool { return option == "z" || option == "Z" }); i >= 0 {
				v.Bind.SELinux = options[i]
			}
		case mount.TypeVolume:
			found, err := s.engine.VolumeInspect(ctx, m.Name)
			if err != nil {
				return err
			}
			v.Source = s.declareVolume(types.VolumeConfig{Name: found.Name, Driver: found.Driver, DriverOpts: found.Options, Labels: found.Labels}, service.Name, v.Target)
			v.Volume = &types.ServiceVolumeVolume{NoCopy: slices.Contains(options, "nocopy")}
		}
		for _, asked := range host.Mounts {
			if path.Clean(asked.Target) == v.Target {
				s.readMountOptions(service.Name, &v, asked)
			}
		}
		service.Volumes = append(service.Volumes, v)
	}
	return nil
}

// readMountOptions adds what only --mount can say.
func (s *survey) readMountOptions(workload string, v *types.ServiceVolumeConfig, asked mount.Mount) {
	s.notes.leftovers(workload, v.Target+": ", asked.BindOptions, "Propagation CreateMountpoint")
	s.notes.leftovers(workload, v.Target+": ", asked.TmpfsOptions, "SizeBytes Mode")
	switch {
	case v.Bind != nil:
		v.Bind.CreateHostPath = types.OptOut(asked.BindOptions != nil && asked.BindOptions.CreateMountpoint)
	case asked.VolumeOptions != nil:
		v.Volume = &types.ServiceVolumeVolume{NoCopy: asked.VolumeOptions.NoCopy, Subpath: asked.VolumeOptions.Subpath}
	case asked.TmpfsOptions != nil:
		v.Tmpfs = &types.ServiceVolumeTmpfs{Size: types.UnitBytes(asked.TmpfsOptions.SizeBytes), Mode: uint32(asked.TmpfsOptions.Mode)}
	}
}

// podmansNetwork is the one that Podman gives a container by default.
const podmansNetwork = "podman"

func (s *survey) readNetworks(ctx context.Context, service *types.ServiceConfig, existing container.InspectResponse) error {
	mode, joined := existing.HostConfig.NetworkMode, existing.NetworkSettings.Networks
	switch {
	case mode.IsHost() || mode.IsContainer():
		service.NetworkMode = string(mode)
		return nil
	case len(joined) == 0 || has(joined)(network.NetworkNone):
		service.NetworkMode = network.NetworkNone
		return nil
	case len(joined) == 1 && has(joined)(network.NetworkBridge):
		service.NetworkMode = network.NetworkBridge
		return nil
	}
	service.Networks = map[string]*types.ServiceNetworkConfig{}
	for _, name := range sortedKeys(joined) {
		endpoint := joined[name]
		attachment := &types.ServiceNetworkConfig{DriverOpts: endpoint.DriverOpts, GatewayPriority: endpoint.GwPriority}
		for _, alias := range endpoint.Aliases {
			if !slices.Contains(append([]string{service.Name, nameOf(existing), existing.ID[:12], service.Hostname}, attachment.Aliases...), alias) {
				attachment.Aliases = append(attachment.Aliases, alias)
			}
		}
		if fixed := endpoint.IPAMConfig; fixed != nil {
			attachment.Ipv4Address, attachment.Ipv6Address, attachment.LinkLocalIPs = fixed.IPv4Address, fixed.IPv6Address, fixed.LinkLocalIPs
		} else if s.podman && name != podmansNetwork && endpoint.IPAddress != "" {
			s.notes.add(service.Name, "Podman does not tell whether its address %s on %s is fixed; if it is, add it as ipv4_address", endpoint.IPAddress, name)
		}
		s.readLinks(service, endpoint.Links)
		key, err := s.declareNetwork(ctx, name, attachment.Ipv4Address+attachment.Ipv6Address != "")
		if err != nil {
			return err
		}
		service.Networks[key] = attachment
	}
	return nil
}

// readLinks keeps the names under which the container reaches others that are imported with it.
func (s *survey) readLinks(service *types.ServiceConfig, links []string) {
	for _, link := range links {
		name, alias, _ := strings.Cut(link, ":")
		i := slices.IndexFunc(s.found, func(other container.InspectResponse) bool { return nameOf(other) == path.Base(name) })
		if i < 0 {
			s.notes.add(service.Name, "the link %s is left out: that container is not imported", link)
		} else if alias != "" {
			service.Links = append(service.Links, s.workloads[s.found[i].ID]+":"+path.Base(alias))
		}
	}
}

// dockersPools are the subnets that the engine hands out by itself. On another host they may be taken.
var dockersPools = lazy.MustCompile(`^172\.(?:1[7-9]|2\d|3[01])\.0\.0/16$|^192\.168\.\d+\.0/20$`)

// declareNetwork returns the project's key for an existing network.
func (s *survey) declareNetwork(ctx context.Context, name string, fixedAddress bool) (string, error) {
	found, err := s.engine.NetworkInspect(ctx, name, network.InspectOptions{})
	if err != nil {
		return "", err
	}
	key := unique(validName(strings.TrimPrefix(name, s.site+"_")), "-", func(key string) bool {
		return has(s.project.Networks)(key) && s.project.Networks[key].Name != name
	})
	if s.podman && found.IPAM.Options["driver"] == "host-local" { // its default
		delete(found.IPAM.Options, "driver")
	}
	declared := types.NetworkConfig{
		Name: name, External: name == network.NetworkBridge || found.Scope == "swarm", Driver: found.Driver, DriverOpts: found.Options,
		Labels: found.Labels, Internal: found.Internal, Attachable: found.Attachable, EnableIPv6: &found.EnableIPv6,
		Ipam: types.IPAMConfig{Driver: found.IPAM.Driver, Options: found.IPAM.Options},
	}
	for _, pool := range found.IPAM.Config {
		needed := fixedAddress || len(s.project.Networks[key].Ipam.Config) > 0 || found.Driver != network.NetworkBridge
		if needed || pool.IPRange != "" || !dockersPools.MatchString(pool.Subnet) {
			declared.Ipam.Config = append(declared.Ipam.Config, &types.IPAMPool{Subnet: pool.Subnet, IPRange: pool.IPRange, Gateway: pool.Gateway, AuxiliaryAddresses: pool.AuxAddress})
		}
	}
	s.project.Networks[key] = declared
	return key, nil
}
