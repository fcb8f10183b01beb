//go:build linux

package bridge

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// kernel makes bridges by netlink alone.
type kernel struct{}

func (kernel) name() string { return "the kernel" }

func (kernel) runs() bool { return true }

// claim only refuses a port that a DHCP client of its own keeps, as that cannot be told of the bridge.
func (kernel) claim(name string, port *link) (*portConfig, error) {
	const fix = "which would not be renewed on the bridge; in the host's network config, give the port a fixed address, or hand it to " +
		"systemd-networkd or NetworkManager, and then reboot; or make the bridge in that config, and write `external: true`"
	leased := slices.IndexFunc(port.Addresses, func(a address) bool { return a.Valid > 0 && (a.CIDR.Addr().Is4() || a.CIDR.IsSingleIP()) })
	switch {
	case leased >= 0:
		return nil, fmt.Errorf("%s has %s from DHCP, %s", name, port.Addresses[leased].CIDR, fix)
	case slices.ContainsFunc(port.Routes, func(r route) bool { return r.Protocol == unix.RTPROT_DHCP }), running(name, "dhclient", "udhcpc", "dhcpcd"):
		return nil, fmt.Errorf("%s is configured by DHCP, %s", name, fix)
	}
	return nil, nil
}

func (kernel) apply(_ context.Context, t transition) error { return t.walk.apply(t.undo) }

// running reports whether one of the programs runs in this network namespace, with the argument unless that is "".
func running(argument string, programs ...string) bool {
	own, _ := os.Readlink("/proc/self/ns/net")
	all, _ := procfs.AllProcs() // one that cannot be read has ended
	return slices.ContainsFunc(all, func(p procfs.Proc) bool {
		if program, _ := p.Comm(); !slices.Contains(programs, program) {
			return false
		}
		namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", p.PID))
		line, _ := p.CmdLine()
		return namespace == own && (argument == "" || slices.Contains(strings.Fields(strings.Join(line, " ")), argument))
	})
}
