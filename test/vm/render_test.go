package vm

import (
	"path/filepath"
	"testing"
)

func TestRenderedXMLIsValidAndKeepsTextAsText(t *testing.T) {
	s := newSite(t, `firmware: uefi
cpus: 2
vars: {flags: "</cmdline> & 'x'"}
disk: {base: /srv/base.qcow2, pool: fast}
disks: [{name: a, path: /dev/sdb}, {name: b, size: 1GiB}]
xml: <watchdog model='i6300esb'/>`)
	out := t.TempDir()
	s.OK("render", "--out", out)
	domain := filepath.Join(out, "db", "domain.xml")
	s.onHost("virt-xml-validate", domain, "domain")
	expect(t, "cmdline", s.onHost("xmllint", "--xpath", "string(//cmdline)", domain), s.guest.Cmdline+" </cmdline> & 'x'")
	expect(t, "watchdogs", s.onHost("xmllint", "--xpath", "count(/domain/devices/watchdog)", domain), "1")
	s.onHost("grep", "-q", s.bridge.CIDR(guestNumber), filepath.Join(out, "db", "cloud-init", "network-config"))
}

func TestWhatCannotStartIsFoundBeforeAnythingStops(t *testing.T) {
	s := newSite(t, "stop_grace_period: 0s\nxml: <watchdog model='i6300esb'/>")
	s.OK("deploy", "--no-wait")
	start := s.virsh("domid")
	for keys, words := range map[string]string{
		"xml: <wachdog/>":                      "libvirt rejects its domain",
		"machine: toaster":                     "libvirt rejects its domain",
		"kernel: /no/kernel":                   "/no/kernel does not exist",
		"disk: {base: /no/base}":               "/no/base does not exist",
		"disk: {size: 8MiB}\nmachine: toaster": "libvirt rejects its domain",
		"user_data: cloud.yaml":                "cloud-init would ignore user_data",
	} {
		s.declare(keys)
		s.Prints(1, "deploy --no-wait", words)
		expect(t, "the domain's start after "+keys, s.virsh("domid"), start)
		expect(t, "domains", s.domains(), s.domain)
	}
	expect(t, "disks left", len(s.data()), 0)
}
