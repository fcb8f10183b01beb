//go:build linux

package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/vishvananda/netlink"

	"refit/internal/statefile"
)

const (
	networkdState = "/run/systemd/netif"
	networkdRun   = "/run/systemd/network"
	// networkdPrefix sorts refit's files before the host's. networkd uses the first that matches a link.
	networkdPrefix = networkdRun + "/0-refit-"
)

// networkd has systemd-networkd make bridges, by files in /run.
type networkd struct{}

func (networkd) name() string { return "systemd-networkd" }

func (networkd) runs() bool {
	_, err := os.Stat(networkdState + "/state")
	return err == nil && running("", "systemd-network")
}

// networkdSays reads one of networkd's state files about a link. A link that it does not know has none.
func networkdSays(folder string, index int) map[string]string {
	content, _ := os.ReadFile(filepath.Join(networkdState, folder, strconv.Itoa(index)))
	said := map[string]string{}
	for line := range strings.Lines(string(content)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		said[key] = strings.Trim(value, `"`)
	}
	return said
}

func (networkd) claim(name string, port *link) (*portConfig, error) {
	state := networkdSays("links", port.index)
	if state["NETWORK_FILE"] == "" {
		return nil, nil
	}
	config, err := readNetworkConfig(state["NETWORK_FILE"], networkdFolders)
	if err != nil {
		return nil, fmt.Errorf("reading the config of %s: %w", name, err)
	}
	config.Identity = identity{ClientID: networkdSays("leases", port.index)["CLIENTID"], IAID: state["DHCP6_CLIENT_IAID"]}
	return config, nil
}

func (n networkd) apply(ctx context.Context, t transition) error {
	before, after := t.of(n)
	if len(before)+len(after) == 0 {
		return nil
	}
	awaited := plugged(before, after)
	paths, err := writeNetworkdFiles(before, after)
	if err != nil {
		return err
	}
	dropLeases(t.from)
	reload := exec.CommandContext(ctx, "networkctl", "reload")
	// Some versions pass over a link that has failed, as a port does whose bridge is deleted by hand.
	if slices.ContainsFunc(awaited, failedInNetworkd) {
		reload = exec.CommandContext(ctx, "systemctl", "try-restart", "systemd-networkd.service")
	}
	if said, err := reload.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", reload, err, bytes.TrimSpace(said))
	}
	return t.await(ctx, awaited, func(name string, index int) bool {
		state := networkdSays("links", index)
		// Some versions put no port in a bridge that they did not make until the kernel next tells of that bridge.
		if bridge := t.to[name].Master; state["ADMIN_STATE"] != "configured" && after[bridge] != nil && before[bridge] == nil && t.from[bridge] != nil {
			_ = netlink.LinkSetAlias(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: bridge}}, t.to[bridge].Alias) // the wait finds out if it failed
		}
		file := state["NETWORK_FILE"]
		current := file == paths[name] || paths[name] == "" && !strings.HasPrefix(file, networkdPrefix)
		return current && slices.Contains([]string{"configured", "unmanaged", "failed"}, state["ADMIN_STATE"])
	})
}

func failedInNetworkd(name string) bool {
	handle, err := netlink.LinkByName(name)
	return err == nil && networkdSays("links", handle.Attrs().Index)["ADMIN_STATE"] == "failed"
}

// writeNetworkdFiles replaces the files of the bridges, and returns each link's. Their names are new each time, so
// networkd configures those links again, and its state tells when it has.
func writeNetworkdFiles(before, after map[string]*delegation) (paths map[string]string, err error) {
	var outdated []string
	for _, bridge := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		found, _ := filepath.Glob(networkdPrefix + bridge + "@*.network") // a bridge's name is no pattern
		outdated = append(append(outdated, found...), networkdPrefix+bridge+".netdev")
	}
	paths, files := map[string]string{}, map[string][]section{}
	for bridge, d := range after {
		files[networkdPrefix+bridge+".netdev"] = netdevFile(bridge, d)
		for name, sections := range networkFiles(bridge, d) {
			paths[name] = fmt.Sprintf("%s%s@%d-%s.network", networkdPrefix, bridge, time.Now().UnixMilli(), name)
			files[paths[name]] = sections
		}
	}
	// networkd reads these as a user of its own, whatever root's umask is.
	if os.Mkdir(networkdRun, 0o755) == nil {
		err = os.Chmod(networkdRun, 0o755)
	}
	for path, sections := range files {
		err = cmp.Or(err, renameio.WriteFile(path, formatNetworkdFile(sections), 0o644, renameio.IgnoreUmask(), renameio.WithTempDir(networkdRun)))
	}
	for _, path := range outdated {
		if files[path] == nil {
			err = errors.Join(err, statefile.IgnoreMissing(os.Remove(path)))
		}
	}
	return paths, err
}

// dropLeases takes the leased addresses off the links. networkd would otherwise hand them back to the
// DHCP server, which may then give the host another. It does no more than that, so errors are ignored.
func dropLeases(all links) {
	for name, l := range all {
		if handle, err := netlink.LinkByName(name); err == nil && l.Managed {
			for _, lease := range l.leases() {
				_ = netlink.AddrDel(handle, lease.netlink())
			}
		}
	}
}
