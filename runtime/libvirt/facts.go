package libvirt

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"sync"

	"libvirt.org/go/libvirtxml"

	"refit/internal/lazy"
	"refit/runtime"
	"refit/runtime/internal/engineerr"
)

const kvm, qemu = "kvm", "qemu"

func (d *driver) Facts(ctx context.Context, revs []runtime.Revision) ([]runtime.Facts, error) {
	return ask(ctx, d, func(e *engine) ([]runtime.Facts, error) {
		obstacle, err := e.kvmObstacle()
		if err != nil {
			return nil, err
		}
		auto := kvm
		if obstacle != "" {
			auto = qemu
		}
		facts := make([]runtime.Facts, len(revs))
		for i, rev := range revs {
			m := newMachine(d.site, rev)
			facts[i] = runtime.Facts{runtime.FactVirtType: cmp.Or(m.VirtType, auto)}
			if digests, downloaded := e.downloads(m); downloaded && len(digests) > 0 {
				facts[i][runtime.FactImage] = strings.Join(digests, " ")
			} else if !downloaded {
				facts[i][runtime.FactImage] = ""
			}
		}
		return facts, nil
	})
}

var virtualisationFlags = lazy.MustCompile(`(?m)^flags\s*:.*\b(vmx|svm)\b`)

var cpuCanVirtualise = sync.OnceValues(func() (bool, error) {
	info, err := os.ReadFile("/proc/cpuinfo")
	return virtualisationFlags.Match(info), err
})

// kvmObstacle says why KVM cannot be used here, or "". The CPU comes first: without its help, libvirt
// may still offer a KVM whose guests count as running and never finish booting.
func (e *engine) kvmObstacle() (string, error) {
	if can, err := cpuCanVirtualise(); !can {
		return "this host's CPU has no vmx or svm flag", err
	}
	text, err := e.ConnectGetCapabilities()
	if err != nil {
		return "", err
	}
	var offered libvirtxml.Caps
	if err := offered.Unmarshal(text); err != nil {
		return "", err
	}
	for _, guest := range offered.Guests {
		if guest.Arch.Name == arch && slices.ContainsFunc(guest.Arch.Domains, func(d libvirtxml.CapsGuestDomain) bool { return d.Type == kvm }) {
			return "", nil
		}
	}
	return "libvirt cannot use /dev/kvm", nil
}

func (e *engine) checkVirtType(m machine) error {
	obstacle, err := e.kvmObstacle()
	switch {
	case err != nil || obstacle == "":
		return err
	case m.rev.Facts[runtime.FactVirtType] == kvm:
		return engineerr.Refused("virt_type kvm cannot work, as %s; write `virt_type: qemu` or `auto`, or enable (nested) virtualisation", obstacle)
	case m.CPUMode == "host-passthrough":
		return engineerr.Refused("cpu_mode host-passthrough needs KVM, and %s; remove cpu_mode", obstacle)
	}
	return nil
}

func (d *driver) Unfit(ctx context.Context, rev runtime.Revision) error {
	m := newMachine(d.site, rev)
	m.rev.Facts = runtime.Facts{runtime.FactVirtType: m.VirtType}
	return d.use(ctx, func(e *engine) error { return e.checkVirtType(m) })
}
