package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
)

// joined is how a container was put on one network.
type joined struct {
	Aliases []string `json:"aliases,omitempty"`
	IPv4    string   `json:"ipv4,omitempty"`
	IPv6    string   `json:"ipv6,omitempty"`
}

func joinedAs(settings *network.EndpointSettings) joined {
	j := joined{Aliases: settings.Aliases}
	if fixed := settings.IPAMConfig; fixed != nil {
		j.IPv4, j.IPv6 = fixed.IPv4Address, fixed.IPv6Address
	}
	return j
}

// networksLabel is empty for a job, as a repair would run it again.
func (s *resolvedSpec) networksLabel() string {
	if s.rev.Job {
		return ""
	}
	networks := map[string]joined{}
	for _, e := range s.endpoints() {
		networks[e.network] = joinedAs(e.EndpointSettings)
	}
	return toJSON(networks)
}

// wantedNetworks reads that label. Of a container from before it, only the first network is known.
func wantedNetworks(labels map[string]string, mode container.NetworkMode) (networks map[string]joined) {
	text, labelled := labels[labelNetworks]
	if !labelled && mode.IsUserDefined() && labels[labelRestart] != "no" {
		return map[string]joined{string(mode): {}}
	}
	_ = json.Unmarshal([]byte(text), &networks) // what cannot be read asks for nothing
	return networks
}

// endpointOn finds a container's endpoint. An external network may be named by its ID.
func endpointOn(name string, endpoints map[string]*network.EndpointSettings) *network.EndpointSettings {
	for key, settings := range endpoints {
		if key == name || len(name) >= shortID && strings.HasPrefix(settings.NetworkID, name) {
			return settings
		}
	}
	return nil
}

// drift says what has been changed by hand since refit made the container, or "". A network that was added is no
// drift, as proxies add theirs.
func (e *engine) drift(c container.InspectResponse) string {
	labels, mode := c.Config.Labels, c.HostConfig.NetworkMode
	if !e.owns(c.Name, labels) {
		return "it was renamed to " + c.Name[1:]
	}
	wanted := wantedNetworks(labels, mode)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		settings := endpointOn(name, c.NetworkSettings.Networks)
		if settings == nil {
			return "it was disconnected from network " + name
		}
		want, got := wanted[name], joinedAs(settings)
		if e.podman != nil { // which tells only the addresses that a running container has
			got.IPv4, got.IPv6 = cmp.Or(settings.IPAddress, want.IPv4), cmp.Or(settings.GlobalIPv6Address, want.IPv6)
		}
		for _, alias := range want.Aliases {
			if !slices.Contains(got.Aliases, alias) {
				return fmt.Sprintf("it has lost the name %s on network %s", alias, name)
			}
		}
		if want.IPv4 != "" && want.IPv4 != got.IPv4 || want.IPv6 != "" && want.IPv6 != got.IPv6 {
			return "it has lost its fixed address on network " + name
		}
	}
	if labels[labelNetworks] == "" {
		return ""
	}
	if mode.IsBridge() && len(c.NetworkSettings.Networks) == 0 && !c.Config.NetworkDisabled {
		return "it was disconnected from network bridge"
	}
	// Activate restores the policy of one that is not running, and a Stop that failed leaves unless-stopped.
	want, _ := restartPolicy(labels[labelRestart])
	got := c.HostConfig.RestartPolicy
	if kept := got == want || got.IsNone() && want.IsNone() || got.IsUnlessStopped() && !want.IsNone(); c.State.Running && !kept {
		return fmt.Sprintf("its restart policy was changed to %s", got.Name)
	}
	return ""
}

// mayHaveDrifted tells from a list entry, which has no aliases, whether an inspection is worth its cost.
func (e *engine) mayHaveDrifted(c container.Summary) bool {
	if !e.ownsListed(c) {
		return true
	}
	if c.NetworkSettings == nil {
		return false
	}
	mode := container.NetworkMode(c.HostConfig.NetworkMode)
	for name, want := range wantedNetworks(c.Labels, mode) {
		want.IPv4 = cmp.Or(want.IPv4, c.Labels[labelAddress+name])
		// `docker network connect` leaves an IPAMConfig even where it is given no address.
		settings := endpointOn(name, c.NetworkSettings.Networks)
		if settings == nil || (settings.IPAMConfig == nil) != (want.IPv4+want.IPv6 == "") ||
			settings.IPAMConfig != nil && settings.IPAMConfig.IPv4Address != want.IPv4 {
			return true
		}
	}
	return mode.IsBridge() && len(c.NetworkSettings.Networks) == 0
}

// lostNetwork names a network of a container that is not running and that has been removed, as by a prune.
func (e *engine) lostNetwork(ctx context.Context, c container.InspectResponse) string {
	for _, name := range slices.Sorted(maps.Keys(c.NetworkSettings.Networks)) {
		if !container.NetworkMode(name).IsUserDefined() {
			continue
		}
		if _, err := e.NetworkInspect(ctx, name, network.InspectOptions{}); cerrdefs.IsNotFound(err) {
			return name
		}
	}
	return ""
}
