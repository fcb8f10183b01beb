package installer

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// binaryPath is where the cpio has refit.
const binaryPath = "/refit"

const defaultSettle = 5 * time.Second

// parameters are the words of the kernel's command line, by name. The last of a name counts.
type parameters map[string]string

func parseCmdline(line string) parameters {
	p := parameters{}
	for word := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(strings.ReplaceAll(word, `"`, ""), "=")
		p[name] = value
	}
	return p
}

// asksForInstaller reports whether the kernel was booted to run the installer.
func (p parameters) asksForInstaller() bool { return p["rdinit"] == binaryPath && p["refit.url"] != "" }

// settings are what the kernel's command line tells the installer.
type settings struct {
	url     string
	host    net.IP
	mac     net.HardwareAddr
	address *net.IPNet
	// settle is how long no device may have appeared before the list of disks counts as whole.
	settle time.Duration
}

func (p parameters) settings() (settings, error) {
	s := settings{url: strings.TrimSuffix(p["refit.url"], "/"), settle: defaultSettle}
	u, err := url.Parse(s.url)
	if err == nil {
		s.host = net.ParseIP(u.Hostname()).To4()
	}
	if s.host == nil {
		return s, errors.New("refit.url on the kernel's command line has no IPv4 address")
	}
	bad := func(name, want string) error {
		return fmt.Errorf("%s=%s on the kernel's command line is not %s", name, p[name], want)
	}
	if s.mac, err = net.ParseMAC(p["refit.mac"]); err != nil {
		return s, bad("refit.mac", "a MAC")
	}
	if s.address = parseAddress(p["refit.ip"]); s.address == nil {
		return s, bad("refit.ip", "an IPv4 address and its netmask")
	}
	if text, given := p["refit.settle"]; given {
		if s.settle, err = time.ParseDuration(text); err != nil {
			return s, bad("refit.settle", "a time, such as 30s")
		}
	}
	return s, nil
}

// parseAddress takes 10.0.0.5/255.255.255.0 or 10.0.0.5/24, and returns nil for anything else.
func parseAddress(text string) *net.IPNet {
	address, mask, _ := strings.Cut(text, "/")
	if ones, bits := net.IPMask(net.ParseIP(mask).To4()).Size(); bits != 0 {
		text = fmt.Sprintf("%s/%d", address, ones)
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil || !prefix.Addr().Is4() || prefix.Addr().IsUnspecified() {
		return nil
	}
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}
