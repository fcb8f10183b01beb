// Package vm tests the whole program on real libvirt and QEMU, with the lab's guests.
package vm

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// presets boot the tiny guest with the file /www/index.html, from "page". A VM named db has the bridge's second address.
const presets = `bridges:
  %[1]s: {external: true}
vars: {flags: "", link: {bridge: %[1]s, address: %[2]s}}
presets:
  tiny:
    memory: 128MiB
    machine: pc
    kernel: %[3]s
    initrd: %[4]s
    cmdline: %[5]s {{ flags }}
    interfaces: ["{{ link }}"]
    files:
      /www/index.html: {source: page}
    ready: {timeout: 2m}
`

const guestNumber = 2

// site has one VM, db.
type site struct {
	*rig.Site
	t      *testing.T
	guest  lab.Guest
	bridge *lab.Bridge
	domain string
}

func newSite(t *testing.T, keys string) *site {
	t.Helper()
	guest := lab.Libvirt(t)
	t.Parallel()
	return siteOn(t, nil, guest, lab.NewBridge(t), keys)
}

func newSiteOnOwnHost(t *testing.T, keys string) *site {
	t.Helper()
	lab.Libvirt(t)
	t.Parallel()
	host := lab.NewHost(t)
	return siteOn(t, host, host.StartLibvirt(), host.NewBridge(), keys)
}

func siteOn(t *testing.T, host *lab.Host, guest lab.Guest, bridge *lab.Bridge, keys string) *site {
	s := &site{Site: rig.NewOn(t, host), t: t, guest: guest, bridge: bridge}
	s.domain = s.Name + "-db"
	s.Write("page", "first")
	s.Write("refit.d/keep.yaml", "processes: {keep: {command: [sleep, 3600], ready: {stable: 0s}}}")
	t.Cleanup(func() { s.Remove("refit.d") })
	s.declare(keys)
	return s
}

func (s *site) spec(body string) {
	s.Spec(fmt.Sprintf(presets, s.bridge.Name, s.bridge.CIDR(guestNumber), s.guest.Kernel, s.guest.Initrd, s.guest.Cmdline) + body)
}

// declare gives db these keys, one on each line.
func (s *site) declare(keys string) {
	s.spec("vms:\n  db:\n    extends: tiny\n    " + strings.ReplaceAll(keys, "\n", "\n    ") + "\n")
}

func (s *site) onHost(command ...string) string {
	s.t.Helper()
	if s.Host != nil {
		return s.Host.Run(command...)
	}
	return lab.Run(s.t, command...)
}

func (s *site) virsh(verb string, args ...string) string {
	s.t.Helper()
	return s.onHost(append([]string{"virsh", verb, s.domain}, args...)...)
}

// domains lists all that libvirt has of the site, spares included.
func (s *site) domains() string {
	s.t.Helper()
	all := strings.Fields(s.onHost("virsh", "list", "--all", "--name"))
	return strings.Join(slices.DeleteFunc(all, func(name string) bool { return !strings.HasPrefix(name, s.Name) }), " ")
}

// data lists the site's disks, bases and NVRAM.
func (s *site) data() []string {
	s.t.Helper()
	return strings.Fields(s.onHost("find", "/var/lib/libvirt/images", "/var/lib/libvirt/qemu/nvram", "-name", "refit."+s.Name+".*"))
}

func (s *site) inGuest(script string) string {
	s.t.Helper()
	return s.bridge.Run(guestNumber, script)
}

func (s *site) expectInGuest(script, want string) {
	s.t.Helper()
	expect(s.t, script, s.inGuest(script), want)
}

// untouched returns a check that the guest is still in the boot that it is in now.
func (s *site) untouched() func() {
	s.t.Helper()
	const script = "cat /proc/sys/kernel/random/boot_id"
	before := s.inGuest(script)
	return func() { s.t.Helper(); s.expectInGuest(script, before) }
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func (s *site) awaitConsole(text string) {
	s.t.Helper()
	lab.Eventually(s.t, "the console to show "+text, func() bool { return strings.Contains(s.OK("logs", "db").Stdout, text) })
}
