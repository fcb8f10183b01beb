package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/docker/docker/api/types/network"
	"github.com/google/renameio/v2"

	"refit/internal/statefile"
)

// bridgeMetric puts the default route through a bridge before those of Podman's other networks, which have 100.
const bridgeMetric = "50"

// libpodNetwork is a network as Podman's own API takes it.
type libpodNetwork struct {
	Name     string            `json:"name"`
	Driver   string            `json:"driver"`
	Parent   string            `json:"network_interface"`
	Internal bool              `json:"internal"`
	Subnets  []libpodSubnet    `json:"subnets"`
	Labels   map[string]string `json:"labels"`
	Options  map[string]string `json:"options"`
}

type libpodSubnet struct {
	Subnet  string `json:"subnet"`
	Gateway string `json:"gateway,omitempty"`
}

// NetworkCreate makes a bridge's network as macvlans on its side bridge. Podman's bridge driver refuses a subnet that
// the host is in, and would masquerade it.
func (p *podman) NetworkCreate(ctx context.Context, name string, options network.CreateOptions) (network.CreateResponse, error) {
	if options.Labels[labelBridge] == "" {
		return p.Client.NetworkCreate(ctx, name, options)
	}
	ipam := options.IPAM.Config[0]
	wanted := libpodNetwork{
		Name: name, Driver: "macvlan", Parent: options.Options[optionBridgeName], Internal: options.Internal,
		Subnets: []libpodSubnet{{ipam.Subnet, ipam.Gateway}}, Labels: options.Labels, Options: map[string]string{},
	}
	takesMetric := !p.before("4.5")
	if takesMetric {
		wanted.Options["metric"] = bridgeMetric
	}
	err := p.send(ctx, http.MethodPost, libpod+"/networks/create", []byte(toJSON(wanted)))
	if err == nil && !takesMetric {
		err = addMetric(name)
	}
	return network.CreateResponse{}, err
}

// addMetric writes the option into the network's file, from where netavark takes it although Podman's API does not.
// There is no such file where Podman uses CNI.
func addMetric(name string) error {
	path := filepath.Join("/etc/containers/networks", name+".json")
	content, err := os.ReadFile(path)
	if err != nil {
		return statefile.IgnoreMissing(err)
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(content, &fields); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	fields["options"] = json.RawMessage(toJSON(map[string]string{"metric": bridgeMetric}))
	return renameio.WriteFile(path, []byte(toJSON(fields)), 0o644, renameio.WithTempDir(filepath.Dir(path)))
}
