package renderers_test

import (
	"strings"
	"testing"

	"refit/renderers"
)

// vm is an archive with one VM, web, that has these keys. They start on line 5.
func vm(keys string) string {
	return "bridges: {br0: {external: true}}\nvms:\n  web:\n    " + strings.ReplaceAll(keys, "\n", "\n    ") + "\n"
}

const everyVMKey = `virt_type: kvm
cpus: 2
memory: 2GiB
cpu_mode: host-model
machine: pc
uuid: 6BA7B810-9DAD-11D1-80B4-00C04FD430C8
firmware: uefi
disk: {base: /srv/a.qcow2, size: 20GiB, pool: fast}
disks:
  - {name: a, base: {url: "https://example.org/a.img", sha256: 2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae}}
  - {name: b, path: /dev/sdb}
kernel: /srv/vmlinuz
initrd: /srv/initrd
cmdline: quiet
interfaces:
  - {bridge: br0, address: 10.0.0.7/24, gateway: 10.0.0.1, dns: 10.0.0.2, mac: 52:54:00:AB:12:34}
  - {network: default}
user_data: "#cloud-config\n"
network_config: {content: "version: 2"}
files: {/etc/motd: {content: hello}}
xml: <watchdog model='i6300esb'/>
stop_grace_period: 5m`

// A change to this would reboot VMs on every host that upgrades.
func TestAVMsHashNeverChanges(t *testing.T) {
	equal(t, web(t, vm(everyVMKey)).Hash, "3750af2ecaf12ade14ced95c654f36965a3b8851ecd47f4b85518f6ab90e912a")
}

func TestAVMsDefaultsAddNothing(t *testing.T) {
	spelt := web(t, vm(`virt_type: auto
cpus: 1
memory: 1024m
machine: q35
firmware: bios
stop_grace_period: 60
disk: {size: 1g, pool: default}
interfaces: [{bridge: br0, address: dhcp}]
ready: {proof: false}`))
	equal(t, spelt.Hash, web(t, vm("disk: {size: 1GiB}\ninterfaces: {bridge: br0}")).Hash)
	equal(t, spelt.Rules.Ready.NoProof, true)
}

func TestFaultInAVMNamesItsPlaceAndTheNextStep(t *testing.T) {
	for _, c := range []struct{ keys, place, words string }{
		{"virt_type: qeum", "5:16", `did you mean "qemu"?`},
		{"memory: 2048", "5:13", "with its unit"},
		{"cpus: 0", "5:11", "from 1 to"},
		{"cpu_mode: host-passthrough\nvirt_type: qemu", "5:15", "needs KVM"},
		{"uuid: 12", "5:11", "uuidgen"},
		{"check: [x]", "5:5", "unknown key"},
		{"ready: {exec: [x]}", "5:12", "use port or log"},
		{"disk: {size: 20}", "5:18", "with its unit"},
		{"disk: {}", "5:11", "no base, size or path"},
		{"disk: {base: a.qcow2}", "5:18", "absolute"},
		{"disk: {base: {url: 'https://example.org/a'}}", "5:18", "has no sha256"},
		{"disk: {path: /a.img}", "5:11", "add `format: qcow2`"},
		{"disk: {path: /a.raw, size: 1g}", "5:11", "used as it is"},
		{"disk: {path: /p/refit.lab.db.disk.qcow2}", "5:11", "use a copy"},
		{"disks: [{size: 1g}]", "5:13", "has no name"},
		{"disks: [{name: a, size: 1g}, {name: a, size: 1g}]", "5:41", "defined twice"},
		{"disks: [{name: ../a, size: 1g}]", "5:20", "cannot name a disk"},
		{"interfaces: [{bridge: br1}]", "5:27", `"br1" is not declared`},
		{"interfaces: [{bridge: br0, network: a}]", "5:41", "keep one"},
		{"interfaces: [{bridge: br0, address: 10.0.0.7}]", "5:41", "10.0.0.7/24"},
		{"interfaces: [{bridge: br0, address: auto}]", "5:41", "has no pool"},
		{"interfaces: [{bridge: br0, address: 10.0.0.7/24, gateway: 10.1.0.1}]", "5:63", "outside 10.0.0.0/24"},
		{"interfaces: [{bridge: br0, address: 10.0.0.7/32, gateway: 224.0.0.1}]", "5:63", "cannot be a gateway"},
		{"interfaces: [{bridge: br0, address: 10.0.0.7/24, gateway: 'fd00::1'}]", "5:63", "needs an IPv6 address"},
		{"interfaces: [{bridge: br0, address: 10.0.0.7/24, gateway: [10.0.0.1, 10.0.0.2]}]", "5:74", "one gateway for IPv4"},
		{"interfaces: [{bridge: br0, address: [dhcp, 'fd00::7/64'], gateway: 10.0.0.1}]", "5:72", "the lease names the gateway"},
		{"interfaces: [{bridge: br0, address: [dhcp, auto]}]", "5:48", "only once"},
		{"interfaces: [{bridge: br0, mac: 01:00:5e:00:00:01}]", "5:37", "unicast"},
		{"xml: </devices><name>x</name><devices>", "5:10", "whole children"},
		{"xml: <devices/>", "5:10", "<devices> around it"},
		{"files: {motd: {content: a}}", "5:13", "start it with /"},
		{"files: {/cloud-init/user-data: {content: a}}", "5:13", "write user_data"},
		{"user_data: {merge: [refit.yaml]}", "5:16", "write a template"},
	} {
		t.Run(c.keys, func(t *testing.T) {
			oneProblem(t, problemsOf(renderers.Render(directory(vm(c.keys+"\nkernel: /k")), testHost)), "refit.yaml:"+c.place, c.words)
		})
	}
	oneProblem(t, problemsOf(renderers.Render(directory(vm("cpus: 2")), testHost)), "refit.yaml:4:3", "nothing to boot")
}
