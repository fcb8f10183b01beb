package libvirt

import (
	"context"
	"os"
	"slices"

	virt "github.com/digitalocean/go-libvirt"

	"refit/runtime"
	"refit/spec"
)

func (d *driver) List(ctx context.Context, name string) ([]runtime.Instance, error) {
	return ask(ctx, d, func(e *engine) ([]runtime.Instance, error) {
		domains, err := e.domains(name)
		if err != nil {
			return nil, err
		}
		var instances []runtime.Instance
		for _, dom := range domains {
			inst := dom.label.instance()
			if err := e.observe(dom, &inst); err == nil {
				instances = append(instances, inst)
			} else if !virt.IsNotFound(err) {
				return nil, err
			}
		}
		return instances, nil
	})
}

func (l label) instance() runtime.Instance {
	return runtime.Instance{
		Tag:  runtime.Tag{Name: l.Name, Hash: l.Hash, Facts: l.Details.Facts, Claims: l.Details.Claims},
		Kind: spec.KindVM, ID: l.ID, State: runtime.Created,
	}
}

func (e *engine) observe(d domain, inst *runtime.Instance) error {
	state, reason, err := e.DomainGetState(d.Domain, 0)
	if err != nil {
		return err
	}
	// libvirt keeps no start time, but binds this socket at each start.
	if socket, err := os.Stat(socketFile(inst.ID)); err == nil {
		inst.StartedAt = socket.ModTime()
	}
	switch state := virt.DomainState(state); {
	case d.label.Format != format:
		inst.State = runtime.Unknown
	case state == virt.DomainShutoff && d.isSpare():
	case state == virt.DomainShutoff:
		return e.observeEnding(d, virt.DomainShutoffReason(reason), inst)
	case state == virt.DomainPaused || state == virt.DomainPmsuspended || state == virt.DomainCrashed:
		inst.State, inst.Addresses = runtime.Paused, e.addresses(d)
	default:
		inst.State, inst.Addresses = runtime.Running, e.addresses(d)
		persistent, err := e.DomainIsPersistent(d.Domain)
		if persistent == 0 {
			inst.Stale = "its domain was undefined, and would not outlast a reboot"
		}
		return err
	}
	return nil
}

// observeEnding fills in how a domain that is shut off ended. It tells Stop's power button from the guest's
// own by autostart, which Stop turns off.
func (e *engine) observeEnding(d domain, reason virt.DomainShutoffReason, inst *runtime.Instance) error {
	autostart, err := e.DomainGetAutostart(d.Domain)
	inst.State = runtime.Exited
	switch {
	case autostart == 0 && !d.label.Details.NoAutostart:
		inst.State = runtime.Stopped
	case reason == virt.DomainShutoffShutdown:
		inst.Ending = "the guest powered off"
	case reason == virt.DomainShutoffCrashed:
		inst.Ending, inst.ExitCode = "the guest crashed"+panicMessage(inst.ID), 1
	case reason == virt.DomainShutoffFailed:
		inst.Ending, inst.ExitCode = "QEMU failed", 1
	default:
		inst.State = runtime.Stopped
	}
	return err
}

// addresses lists the guest's addresses. One from DHCP comes from a libvirt network's lease, or else from the
// host's ARP table.
func (e *engine) addresses(d domain) []string {
	addresses := slices.Clone(d.label.Details.Addresses)
	if !d.label.Details.DHCP {
		return addresses
	}
	for _, source := range []virt.DomainInterfaceAddressesSource{virt.DomainInterfaceAddressesSrcLease, virt.DomainInterfaceAddressesSrcArp} {
		links, _ := e.DomainInterfaceAddresses(d.Domain, uint32(source), 0) // not knowing one is no fault
		for _, link := range links {
			for _, address := range link.Addrs {
				if !slices.Contains(addresses, address.Addr) {
					addresses = append(addresses, address.Addr)
				}
			}
		}
	}
	return addresses
}
