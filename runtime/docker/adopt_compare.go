package docker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/system"
	imagespec "github.com/moby/docker-image-spec/specs-go/v1"

	"refit/internal/dockerclient"
	"refit/internal/foreign"
	"refit/runtime"
	"refit/spec"
)

// comparison sets a container that refit did not make against the one that it would make in its place.
type comparison struct {
	had  container.InspectResponse
	gets *resolvedSpec
	// name is the one that the new container gets.
	name string

	// kolla is set if Kolla's unit restarts it, in place of a restart policy.
	kolla bool

	completed, otherWork  bool
	differences, dataLeft []string
}

func (c *comparison) differ(format string, args ...any) {
	c.differences = append(c.differences, fmt.Sprintf(format, args...))
}

func (c *comparison) leave(format string, args ...any) {
	c.dataLeft = append(c.dataLeft, fmt.Sprintf(format, args...))
}

func (e *engine) compare(ctx context.Context, had container.InspectResponse, rev runtime.Revision) (*comparison, error) {
	wanted, err := definition(rev)
	if err != nil {
		return nil, err
	}
	c := &comparison{had: had, name: e.realName(rev.Name, wanted), kolla: slices.ContainsFunc(foreign.Supervisors(os.DirFS("/"), had), isKollas)}
	c.completed = !c.kolla && foreign.Completed(ctx, e.plain, had)
	image, err := e.findImage(ctx, imageRef{cmp.Or(rev.Facts[runtime.FactImage], wanted.Image), wanted.Platform})
	if err != nil {
		return nil, err
	}
	if image.ID != had.Image {
		c.differ("the image %s is not the one that it runs (%s, %.19s)", wanted.Image, had.Config.Image, had.Image)
		c.otherWork = true
	}
	if image.ID == "" { // until it is pulled, the original's stands in for it
		if image, err = e.ImageInspect(ctx, had.Image); err != nil {
			return nil, err
		}
	}
	rev.Facts = merged(rev.Facts, runtime.Facts{runtime.FactImage: image.ID})
	if c.gets, err = e.resolve(ctx, rev); err != nil {
		return nil, err
	}
	host, err := c.gets.hostConfig()
	if err != nil {
		return nil, err
	}
	info, err := e.Info(ctx)
	if err != nil {
		return nil, err
	}
	config := withImageDefaults(c.gets.config(c.gets.Labels), cmp.Or(image.Config, &imagespec.DockerOCIImageConfig{}))

	c.otherWork = c.otherWork || commandOf(had.Config) != commandOf(config) || !maps.Equal(environment(had.Config.Env), environment(config.Env))
	c.compareMounts()
	c.compareValues("environment", environment(had.Config.Env), environment(config.Env))
	c.compareValues("labels", ownLabels(had.Config.Labels), ownLabels(config.Labels))
	c.compareSettings(settingsOf(had.Config, had.HostConfig, info), settingsOf(config, host, info))
	if !c.completed { // nothing reaches a container that has ended
		c.compareNetworks(info.Name)
		e.compareLinks(ctx, c)
	}
	return c, e.compareOwnFiles(ctx, c)
}

func isKollas(s foreign.Supervisor) bool { return s.Kolla }

// withImageDefaults fills in what the engine takes from the image.
func withImageDefaults(config *container.Config, image *imagespec.DockerOCIImageConfig) *container.Config {
	if len(config.Entrypoint) == 0 {
		if config.Entrypoint = image.Entrypoint; len(config.Cmd) == 0 {
			config.Cmd = image.Cmd
		}
	}
	config.Env, config.Labels = slices.Concat(image.Env, config.Env), merged(image.Labels, config.Labels)
	config.User, config.WorkingDir = cmp.Or(config.User, image.User), cmp.Or(config.WorkingDir, image.WorkingDir)
	config.StopSignal = cmp.Or(config.StopSignal, image.StopSignal)
	if image.Healthcheck != nil && (config.Healthcheck == nil || len(config.Healthcheck.Test) == 0) {
		config.Healthcheck = image.Healthcheck
	}
	return config
}

func environment(lines []string) map[string]string {
	values := map[string]string{}
	for _, line := range lines {
		if name, value, set := strings.Cut(line, "="); set {
			values[name] = value
		}
	}
	return values
}

// ownLabels leaves out those by which Compose and refit know their containers.
func ownLabels(labels map[string]string) map[string]string {
	own := maps.Clone(labels)
	maps.DeleteFunc(own, func(name, _ string) bool {
		return strings.HasPrefix(name, "com.docker.compose.") || strings.HasPrefix(name, "refit.")
	})
	return own
}

// compareValues gives only names, as any value may be a secret.
func (c *comparison) compareValues(what string, had, gets map[string]string) {
	var lost, changed, added []string
	for _, name := range slices.Sorted(maps.Keys(merged(had, gets))) {
		before, was := had[name]
		switch after, is := gets[name]; {
		case !is:
			lost = append(lost, name)
		case !was:
			added = append(added, name)
		case before != after:
			changed = append(changed, name)
		}
	}
	for i, names := range [][]string{lost, changed, added} {
		if len(names) > 0 {
			c.differ("%s: %s %s", what, []string{"it loses", "it gets another value for", "it gains"}[i], strings.Join(names, ", "))
		}
	}
}

// setting is one key of a container, in a form that is equal for equal effects. The engine's default is "".
type setting struct {
	key, value string
	// private is set if the value may hold a secret.
	private bool
}

func (c *comparison) compareSettings(had, gets []setting) {
	for i, before := range had {
		switch after := gets[i].value; {
		case before.value == after, before.key == "restart" && (c.completed || c.kolla && after != "no"):
		case before.private:
			c.differ("%s changes", before.key)
		default:
			c.differ("%s changes from %s to %s", before.key, cmp.Or(before.value, "the default"), cmp.Or(after, "the default"))
		}
	}
}

func settingsOf(config *container.Config, host *container.HostConfig, info system.Info) []setting {
	const defaultShmSize = 64 << 20
	var ports, devices, ulimits, sysctls, healthcheck []string
	for port, bindings := range host.PortBindings {
		for _, b := range bindings {
			ports = append(ports, strings.TrimLeft(unlessDefault(b.HostIP, "0.0.0.0")+":"+unlessDefault(b.HostPort, "0")+":"+port.Port()+"/"+port.Proto(), ":"))
		}
	}
	for port := range config.ExposedPorts {
		if host.PublishAllPorts && len(host.PortBindings[port]) == 0 {
			ports = append(ports, string(port))
		}
	}
	for _, d := range host.Devices {
		devices = append(devices, d.PathOnHost+":"+cmp.Or(d.PathInContainer, d.PathOnHost)+":"+cmp.Or(d.CgroupPermissions, "rwm"))
	}
	for _, r := range host.DeviceRequests {
		devices = append(devices, cmp.Or(sortedText(r.DeviceIDs), cmp.Or(unlessDefault(r.Count, -1), "all")+" GPUs"))
	}
	for _, limit := range host.Ulimits {
		ulimits = append(ulimits, limit.String())
	}
	for name, value := range host.Sysctls {
		sysctls = append(sysctls, name+"="+value)
	}
	if h := config.Healthcheck; h != nil && !slices.Equal(h.Test, []string{"NONE"}) {
		healthcheck = h.Test
	}
	security := slices.DeleteFunc(slices.Clone(host.SecurityOpt), func(option string) bool { // which the engine adds to these
		return option == "label=disable" && (host.Privileged || host.PidMode.IsHost() || host.IpcMode.IsHost())
	})
	if !host.Privileged && host.MaskedPaths != nil && len(host.MaskedPaths) == 0 {
		security = append(security, "systempaths=unconfined")
	}
	defaultCgroup := container.CgroupnsModeHost
	if info.CgroupVersion == "2" {
		defaultCgroup = container.CgroupnsModePrivate
	}
	return []setting{
		{"the command", commandOf(config), true},
		{"the health check", strings.Join(healthcheck, "\x00"), true},
		{"user", config.User, false},
		{"group_add", sortedText(host.GroupAdd), false},
		{"working_dir", unlessDefault(path.Clean("/"+config.WorkingDir), "/"), false},
		{"ports", sortedText(ports), false},
		{"domainname", config.Domainname, false},
		{"extra_hosts", sortedText(host.ExtraHosts), false},
		{"dns", strings.Join(host.DNS, ", "), false},
		{"dns_search", strings.Join(host.DNSSearch, ", "), false},
		{"dns_opt", sortedText(host.DNSOptions), false},
		{"restart", policyText(host.RestartPolicy), false},
		{"stop_signal", unlessDefault(strings.TrimPrefix(config.StopSignal, "SIG"), "TERM", "15"), false},
		{"init", unlessDefault(pointee(host.Init)), false},
		{"tty", unlessDefault(config.Tty), false},
		{"read_only", unlessDefault(host.ReadonlyRootfs), false},
		{"privileged", unlessDefault(host.Privileged), false},
		{"cap_add", sortedText(dockerclient.Capabilities(host.CapAdd)), false},
		{"cap_drop", sortedText(dockerclient.Capabilities(host.CapDrop)), false},
		{"security_opt", securitySpelling.Replace(sortedText(security)), true},
		{"devices", sortedText(devices), false},
		{"device_cgroup_rules", sortedText(host.DeviceCgroupRules), false},
		{"runtime", unlessDefault(host.Runtime, info.DefaultRuntime), false},
		{"pid", string(host.PidMode), false},
		{"ipc", unlessDefault(host.IpcMode, container.IPCModePrivate), false},
		{"uts", string(host.UTSMode), false},
		{"userns_mode", string(host.UsernsMode), false},
		{"cgroup", unlessDefault(host.CgroupnsMode, defaultCgroup), false},
		{"cgroup_parent", host.CgroupParent, false},
		{"sysctls", sortedText(sysctls), false},
		{"ulimits", sortedText(ulimits), false},
		{"shm_size", unlessDefault(host.ShmSize, defaultShmSize), false},
		{"mem_limit", unlessDefault(host.Memory), false},
		{"memswap_limit", unlessDefault(host.MemorySwap, 2*host.Memory, unlimitedSwap(info)), false},
		{"mem_reservation", unlessDefault(host.MemoryReservation), false},
		{"cpus", unlessDefault(float64(host.NanoCPUs) / 1e9), false},
		{"cpu_quota", unlessDefault(host.CPUQuota), false},
		{"cpu_shares", unlessDefault(host.CPUShares), false},
		{"cpuset", host.CpusetCpus, false},
		{"pids_limit", unlessDefault(pointee(host.PidsLimit), -1), false},
		{"oom_score_adj", unlessDefault(host.OomScoreAdj), false},
		{"logging.driver", unlessDefault(host.LogConfig.Type, info.LoggingDriver), false},
	}
}

func commandOf(config *container.Config) string {
	// An empty first word is the engine's way to say no entrypoint.
	return strings.TrimPrefix(strings.Join(slices.Concat(config.Entrypoint, config.Cmd), "\x00"), "\x00")
}

// securitySpelling evens out the ways to write an option, and the layout of a seccomp profile.
var securitySpelling = strings.NewReplacer(":true", "", "=true", "", ":", "=", " ", "", "\n", "", "\r", "", "\t", "")

// unlimitedSwap is what an engine that cannot limit swap writes in place of any limit.
func unlimitedSwap(info system.Info) int64 {
	if info.SwapLimit {
		return 0
	}
	return -1
}

// unlessDefault is empty for the zero value and for the defaults.
func unlessDefault[T comparable](value T, defaults ...T) string {
	var zero T
	if value == zero || slices.Contains(defaults, value) {
		return ""
	}
	return fmt.Sprint(value)
}

func pointee[T any](pointer *T) T { return *cmp.Or(pointer, new(T)) }

// sortedText is for items whose order has no effect.
func sortedText(items []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(items))), ", ")
}

// chosenHostname is empty for the one that the engine gave.
func (c *comparison) chosenHostname(hostsName string) string {
	name := c.had.Config.Hostname
	if strings.HasPrefix(c.had.ID, name) || c.had.HostConfig.NetworkMode.IsHost() && name == hostsName {
		return ""
	}
	return name
}

// compareNetworks covers the networks that it is on, and the names and fixed addresses that it has there.
func (c *comparison) compareNetworks(hostsName string) {
	gets := map[string]*network.EndpointSettings{}
	for _, e := range c.gets.endpoints() {
		gets[e.network] = e.EndpointSettings
	}
	if mode := c.gets.NetworkMode; mode != "" {
		gets[mode] = &network.EndpointSettings{}
	}
	had, hostname := c.had.NetworkSettings.Networks, c.chosenHostname(hostsName)
	if mode := c.had.HostConfig.NetworkMode; len(had) == 0 && (mode.IsHost() || mode.IsNone()) { // Podman lists neither as a network
		had = map[string]*network.EndpointSettings{string(mode): {}}
	}
	c.compareSettings(
		[]setting{{key: "hostname", value: hostname}, {key: "networks", value: sortedText(slices.Collect(maps.Keys(had)))}},
		[]setting{{value: unlessDefault(c.gets.Hostname, hostsName)}, {value: sortedText(slices.Collect(maps.Keys(gets)))}})
	if mac := c.had.Config.MacAddress; mac != "" && !strings.EqualFold(mac, c.gets.MACAddress) { //nolint:staticcheck // only this tells a chosen address from the engine's
		c.differ("it loses the mac_address %s", mac)
	}
	for _, name := range slices.Sorted(maps.Keys(had)) {
		before, after := had[name], gets[name]
		if after == nil || !container.NetworkMode(name).IsUserDefined() {
			continue
		}
		kept := append([]string{"", c.had.ID[:12], c.name, c.gets.Hostname}, after.Aliases...)
		lost := slices.DeleteFunc(append([]string{c.had.Name[1:], hostname}, before.Aliases...), func(alias string) bool { return slices.Contains(kept, alias) })
		if len(lost) > 0 {
			c.differ("on the network %s, it no longer answers to %s; `aliases` keeps a name", name, sortedText(lost))
		}
		fixed, stays := pointee(before.IPAMConfig), pointee(after.IPAMConfig)
		for _, address := range []string{fixed.IPv4Address, fixed.IPv6Address} {
			if address != "" && address != stays.IPv4Address && address != stays.IPv6Address {
				c.differ("on the network %s, it loses the fixed address %s", name, address)
			}
		}
	}
}

// compareLinks finds the names that the container can resolve only by a link.
func (e *engine) compareLinks(ctx context.Context, c *comparison) {
	links := slices.Clone(c.had.HostConfig.Links)
	for _, joined := range c.had.NetworkSettings.Networks {
		links = append(links, joined.Links...)
	}
	if len(links) == 0 {
		return
	}
	var lost []string
	known := e.namesOn(ctx, c.gets.Networks)
	for _, link := range links {
		if alias := path.Base(link[strings.LastIndex(link, ":")+1:]); !slices.Contains(known, alias) {
			lost = append(lost, alias)
		}
	}
	if len(lost) > 0 {
		c.differ("its links are not kept, so it finds %s only if those are `aliases` of the workloads that it linked to", sortedText(lost))
	}
}

// namesOn lists the names that resolve on these networks now.
func (e *engine) namesOn(ctx context.Context, attachments []spec.Attachment) (names []string) {
	for _, a := range attachments {
		found, _ := e.NetworkInspect(ctx, a.Network.Name, network.InspectOptions{}) // it may not exist yet
		for id := range found.Containers {
			if member, err := e.ContainerInspect(ctx, id); err == nil {
				names = append(append(names, member.Name[1:]), pointee(member.NetworkSettings.Networks[a.Network.Name]).Aliases...)
			}
		}
	}
	return names
}
