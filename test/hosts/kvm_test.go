//go:build long

package hosts

import (
	"fmt"
	"strings"
	"testing"
)

const kvmSite = `site: lab
bridges:
  br0: {nat: true, pool: 10.99.0.0/24}
vms:
  db:
    virt_type: %s
    memory: 256MiB
    disk: {base: %s}
    interfaces: [{bridge: br0, address: 10.99.0.7/24}]
    files: {/www/index.html: {content: %s}}
    ready: {port: 80, timeout: 9m}
`

func TestAutoPicksKVMUnderAppArmorAndFallsBackOnceTheModuleIsGone(t *testing.T) {
	h := newHost(t, libvirt)
	guest := h.CopyTinyGuest()
	declare := func(virtType, page string) {
		h.write("/etc/refit/refit.yaml", fmt.Sprintf(kvmSite, virtType, guest.Disk, page))
	}

	// libvirt examines QEMU at the first question, which in an emulated host can outlast refit's patience.
	const warmUp = "virsh capabilities; virsh domcapabilities"
	h.Sh(warmUp)
	declare("auto", "first")
	h.prints("refit deploy; refit status", "vm/kvm", "ready")
	h.prints("curl -s 10.99.0.7; curl -sd dmesg 10.99.0.7/cgi-bin/run", "first", "Hypervisor detected: KVM")
	h.prints("ps -o user:20=,label= $(cat /run/libvirt/qemu/lab-db.pid)", "libvirt-qemu", "libvirt-"+h.Run("virsh", "domuuid", "lab-db")+" (enforce)")

	declare("kvm", "second")
	h.prints("refit deploy; curl -s 10.99.0.7; refit logs db", "second", "tiny guest: booted")
	if denied, _ := h.try(`journalctl --grep 'apparmor="DENIED".*(refit|tiny-guest)' --quiet`); strings.Contains(denied, "DENIED") {
		t.Errorf("AppArmor denied access to its files:\n%s", denied)
	}

	h.Sh("refit stop db; modprobe --remove kvm_amd; " + warmUp)
	declare("kvm", "third")
	h.prints("if refit deploy db; then false; fi", "virt_type kvm cannot work", "write `virt_type: qemu` or `auto`")
	declare("auto", "third")
	h.prints("refit plan", "virt_type auto is qemu")
	// Emulation within emulation would take many minutes to boot.
	h.prints("refit deploy --no-wait db; refit status; virsh dumpxml lab-db", "vm/qemu", "<domain type='qemu' id=")
}
