package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/network"

	"refit/runtime"
	"refit/spec"
)

// A bridge has one network for all sites, as Docker lets no two have one subnet. It lasts while it has containers.
const (
	labelBridge = "refit.bridge"
	// Docker routes through the network whose name sorts first, and no site's sorts before this.
	bridgeNetworkPrefix = "0-refit-"
	optionBridgeName    = "com.docker.network.bridge.name"
)

func bridgeAttachment(link spec.Interface) spec.Attachment {
	address, _, _ := strings.Cut(link.Address, "/")
	return spec.Attachment{Network: spec.Network{Name: bridgeNetworkPrefix + link.Bridge}, IPv4Address: address}
}

// holdBridgeNetworks creates the links' networks that are missing, and keeps all from being removed until
// release is called.
func (e *engine) holdBridgeNetworks(ctx context.Context, links []spec.Interface) (release func() error, err error) {
	if len(links) == 0 {
		return func() error { return nil }, nil
	}
	if e.confinement(ctx).rootless {
		return nil, fmt.Errorf("rootless %[1]s cannot reach the host's bridges; drop `interfaces`, or use a %[1]s that runs as root", e.name)
	}
	lock, err := lockIn(ctx, runtime.HostRunDir)
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		if err := e.ensureBridgeNetwork(ctx, link); err != nil {
			return nil, errors.Join(err, lock.Close())
		}
	}
	return lock.Close, nil
}

func (e *engine) ensureBridgeNetwork(ctx context.Context, link spec.Interface) error {
	address, err := netip.ParsePrefix(link.Address)
	if err != nil {
		return fmt.Errorf("it has no address on %s", link.Bridge)
	}
	name, ipam := bridgeNetworkPrefix+link.Bridge, network.IPAMConfig{Subnet: address.Masked().String(), Gateway: link.Gateway}
	settings := ipam.Subnet + " without a gateway"
	if link.Gateway != "" {
		settings = ipam.Subnet + " with the gateway " + link.Gateway
	}
	switch found, err := e.NetworkInspect(ctx, name, network.InspectOptions{}); {
	case cerrdefs.IsNotFound(err):
	case err != nil:
		return err
	case found.Labels[labelBridge] != link.Bridge:
		return fmt.Errorf("network %s exists and was not made by refit; remove it", name)
	case found.Labels[labelSettings] == settings:
		return nil
	default:
		if users, err := e.dropIfUnused(ctx, found); err != nil {
			return err
		} else if users != nil {
			return fmt.Errorf("the containers on %s are in %s, and %s cannot put this one in %s; give all the same, "+
				"and to change it for all, run `%s rm --force %s` and deploy", link.Bridge, found.Labels[labelSettings], e.name, settings, e.command(), strings.Join(users, " "))
		}
	}

	bridge, err := net.InterfaceByName(link.Bridge)
	if err != nil {
		return fmt.Errorf("this host has no bridge %s", link.Bridge)
	}
	detached, cancel := withCleanupTimeout(ctx)
	defer cancel()
	_, err = e.NetworkCreate(detached, name, network.CreateOptions{
		Driver: "bridge", Internal: link.Gateway == "", // or its made-up gateway would be the default route
		IPAM:   &network.IPAM{Driver: "default", Config: []network.IPAMConfig{ipam}},
		Labels: map[string]string{labelBridge: link.Bridge, labelFormat: format, labelSettings: settings},
		Options: map[string]string{
			optionBridgeName:                                 runtime.SideBridge(link.Bridge),
			"com.docker.network.bridge.inhibit_ipv4":         "true",   // or the host takes the gateway's address
			"com.docker.network.bridge.gateway_mode_ipv4":    "routed", // or Docker 28.2 drops what the bridge sends it
			"com.docker.network.bridge.enable_ip_masquerade": "false",
			"com.docker.network.driver.mtu":                  strconv.Itoa(bridge.MTU),
		},
	})
	if err != nil {
		return fmt.Errorf("create network %s for %s: %w", name, ipam.Subnet, err)
	}
	return nil
}

// dropIfUnused removes the network, or else returns the containers that keep it, stopped ones too. The caller
// holds the lock.
func (e *engine) dropIfUnused(ctx context.Context, n network.Summary) ([]string, error) {
	attached, err := e.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("network", n.Name))})
	var users []string
	for _, c := range attached {
		users = append(users, strings.TrimPrefix(strings.Join(c.Names[:min(1, len(c.Names))], ""), "/"))
	}
	if err != nil || users != nil {
		return users, err
	}
	return nil, unlessGone(e.NetworkRemove(ctx, n.ID))
}

// dropBridgeNetworks removes the bridges' networks that have no container left.
func (e *engine) dropBridgeNetworks(ctx context.Context) error {
	networks, err := e.NetworkList(ctx, network.ListOptions{Filters: filters.NewArgs(filters.Arg("label", labelBridge))})
	if err != nil || len(networks) == 0 {
		return err
	}
	lock, err := lockIn(ctx, runtime.HostRunDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	for _, n := range networks {
		if _, err := e.dropIfUnused(ctx, n); err != nil {
			return fmt.Errorf("remove network %s: %w", n.Name, err)
		}
	}
	return nil
}

func onBridge(c container.InspectResponse) bool {
	networks := slices.AppendSeq([]string{string(c.HostConfig.NetworkMode)}, maps.Keys(c.NetworkSettings.Networks))
	return slices.ContainsFunc(networks, func(name string) bool { return strings.HasPrefix(name, bridgeNetworkPrefix) })
}
