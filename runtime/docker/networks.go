package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/network"
	"github.com/gofrs/flock"

	"refit/runtime"
	"refit/spec"
)

func (e *engine) defaultNetwork() []spec.Attachment {
	return []spec.Attachment{{Network: spec.Network{Name: e.site.Name + "_default"}}}
}

// attachments lists the container's networks, with the workload's name as an alias on each. The container's own name is
// never an alias, which would stay behind when the name moves.
func (e *engine) attachments(workload string, c *spec.Container) []spec.Attachment {
	all := slices.Clone(c.Networks)
	if len(all) == 0 && c.NetworkMode == "" {
		all = e.defaultNetwork()
	}
	for i, a := range all {
		if !slices.Contains(a.Aliases, workload) && network.NetworkBridge != a.Network.Name {
			a.Aliases = append([]string{workload}, a.Aliases...)
		}
		all[i].Aliases = slices.DeleteFunc(slices.Clone(a.Aliases), func(alias string) bool { return strings.EqualFold(alias, e.realName(workload, c)) })
	}
	return all
}

// endpoints lists the container's networks. Bridges come first, as engines before 25 give only the first
// network a MAC.
func (s *resolvedSpec) endpoints() []namedEndpoint {
	var all []namedEndpoint
	for _, link := range s.Interfaces {
		all = append(all, endpoint(bridgeAttachment(link), link.MAC))
	}
	mac := s.MACAddress
	for _, a := range s.Networks {
		all, mac = append(all, endpoint(a, mac)), ""
	}
	if mac != "" && s.NetworkMode == network.NetworkBridge {
		all = append(all, endpoint(spec.Attachment{Network: spec.Network{Name: network.NetworkBridge}}, mac))
	}
	if len(s.Interfaces) > 0 {
		for i := range all { // or current Docker numbers them differently at each start
			all[i].DriverOpts = map[string]string{"com.docker.network.endpoint.ifname": fmt.Sprint("eth", i)}
		}
	}
	return all
}

type namedEndpoint struct {
	network string
	*network.EndpointSettings
}

func endpoint(a spec.Attachment, mac string) namedEndpoint {
	settings := &network.EndpointSettings{Aliases: a.Aliases, MacAddress: mac}
	if a.IPv4Address != "" || a.IPv6Address != "" {
		settings.IPAMConfig = &network.EndpointIPAMConfig{IPv4Address: a.IPv4Address, IPv6Address: a.IPv6Address}
	}
	return namedEndpoint{a.Network.Name, settings}
}

// ensureNetworks returns the network of each attachment.
func (e *engine) ensureNetworks(ctx context.Context, attachments []spec.Attachment) ([]network.Inspect, error) {
	var networks []network.Inspect
	for _, a := range attachments {
		found, err := e.verifyNetwork(ctx, a.Network)
		if cerrdefs.IsNotFound(err) {
			if err = e.createNetwork(ctx, a.Network); err == nil {
				found, _ = e.NetworkInspect(ctx, a.Network.Name, network.InspectOptions{}) // only kept addresses need it
			}
		}
		if err != nil {
			return nil, err
		}
		networks = append(networks, found)
	}
	return networks, nil
}

func (e *engine) verifyNetwork(ctx context.Context, n spec.Network) (network.Inspect, error) {
	found, err := e.NetworkInspect(ctx, n.Name, network.InspectOptions{})
	switch {
	case n.External && cerrdefs.IsNotFound(err):
		return found, e.missingExternal("network", n.Name)
	case n.External || n.Adopt || err != nil:
		return found, err
	}
	return found, e.verifyResource("network", n.Name, found.Labels, networkSettings(n))
}

// createNetwork creates a network unless it exists. It holds a lock, as engines before 25 make one network per
// concurrent request. Where it may, it takes the host's, so that no other site is given the subnet that it is about to name.
func (e *engine) createNetwork(ctx context.Context, n spec.Network) error {
	lock, err := lockIn(ctx, runtime.HostRunDir)
	if err != nil {
		lock, err = lockIn(ctx, e.site.RunDir)
	}
	if err != nil {
		return fmt.Errorf("lock the site's networks: %w", err)
	}
	defer lock.Close()
	if _, err := e.verifyNetwork(ctx, n); !cerrdefs.IsNotFound(err) {
		return err
	}
	options := network.CreateOptions{
		Driver:     n.Driver,
		Options:    n.DriverOpts,
		Labels:     e.resourceLabels(n.Labels, networkSettings(n)),
		Internal:   n.Internal,
		Attachable: n.Attachable,
		EnableIPv6: &n.EnableIPv6,
		IPAM:       &network.IPAM{Driver: cmp.Or(n.IPAMDriver, "default")},
	}
	for _, s := range n.Subnets {
		options.IPAM.Config = append(options.IPAM.Config,
			network.IPAMConfig{Subnet: s.Subnet, IPRange: s.IPRange, Gateway: s.Gateway, AuxAddress: s.AuxAddresses})
	}
	// The lock must be held until the engine is done, whatever happens to the caller.
	detached, cancel := withCleanupTimeout(ctx)
	defer cancel()
	if len(n.Subnets) == 0 && cmp.Or(n.Driver, "bridge") == "bridge" && options.IPAM.Driver == "default" && e.createSplitNetwork(detached, n.Name, options) {
		return nil
	}
	if _, err := e.NetworkCreate(detached, n.Name, options); err != nil {
		return fmt.Errorf("create network %s: %w", n.Name, err)
	}
	return nil
}

func lockIn(ctx context.Context, folder string) (*flock.Flock, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(folder, "networks.lock"))
	_, err := lock.TryLockContext(ctx, 10*time.Millisecond)
	return lock, err
}

func networkSettings(n spec.Network) string {
	n.Driver, n.IPAMDriver = cmp.Or(n.Driver, "bridge"), cmp.Or(n.IPAMDriver, "default")
	return digest(toJSON(n))
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }
