package libvirt

import (
	"context"
	"slices"
	"time"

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
	ownStart := isLocked(e.startLock(inst.Name))
	s, err := e.status(d.Domain)
	if err != nil {
		return err
	}
	ownStart = s.job != "" && (ownStart || isLocked(e.startLock(inst.Name)))
	// libvirt keeps no start time, but binds this socket at each start.
	inst.StartedAt = modified(socketFile(inst.ID))
	if !ownStart {
		inst.Operation = s.job
	}
	switch {
	case d.label.Format != format:
		inst.State = runtime.Unknown
	case s.state == virt.DomainShutoff && d.isSpare():
	case s.state == virt.DomainShutoff:
		return e.observeEnding(d, virt.DomainShutoffReason(s.reason), inst)
	case s.state == virt.DomainCrashed || s.pausedFor(virt.DomainPausedCrashed):
		inst.State, inst.Ending, inst.ExitCode = runtime.Exited, "the guest crashed"+panicMessage(inst.ID), 1
	case s.state != virt.DomainPaused && s.state != virt.DomainPmsuspended, ownStart, s.pausedFor(virt.DomainPausedShuttingDown):
		inst.State, inst.Addresses = runtime.Running, e.addresses(d)
	default:
		inst.State, inst.Addresses = runtime.Paused, e.addresses(d)
		if s.job == "" {
			inst.PauseReason = pauseReason(d.Domain, s)
		}
	}
	return nil
}

// revertPause is how long a revert to a snapshot may leave a domain shut off, before it starts it again.
const revertPause = 2 * time.Second

// observeEnding fills in how a domain that is shut off ended. It tells Stop's power button from the guest's
// own by autostart, which Stop turns off, or for a domain without that by Stop's mark.
func (e *engine) observeEnding(d domain, reason virt.DomainShutoffReason, inst *runtime.Instance) error {
	end := lastEnding(d.Name)
	switch used, err := e.usedElsewhere(d.Domain); {
	case err != nil:
		return err
	case end.reason == endedMigrated: // whoever has its disk now will keep it
	case used:
		inst.Operation = diskInUse
	case end.reason == endedReverted && time.Since(end.at).Abs() < revertPause:
		inst.Operation = revert
	}
	autostart, err := e.DomainGetAutostart(d.Domain)
	inst.State, inst.EndedAt = runtime.Exited, end.at
	switch {
	case e.awaitsRestore(inst.Name, end):
		inst.State, inst.Addresses = runtime.Paused, d.label.Details.Addresses
		inst.PauseReason = "its memory was saved to a file; `virsh restore FILE` lets it run on"
		if managed, _ := e.DomainHasManagedSaveImage(d.Domain, 0); managed == 1 { // only the advice depends on it
			inst.PauseReason = "its memory was saved; `virsh start " + d.Name + "` lets it run on"
		}
	case autostart == 0 && !d.label.Details.NoAutostart,
		d.label.Details.NoAutostart && !end.at.IsZero() && modified(e.stopMark(inst.Name)).After(end.at):
		inst.State = runtime.Stopped
	case reason == virt.DomainShutoffShutdown:
		inst.Ending = "the guest powered off"
	case reason == virt.DomainShutoffCrashed:
		inst.Ending, inst.ExitCode = "the guest crashed"+panicMessage(inst.ID), 1
	default: // also after a start that failed, such as libvirt's at boot before a bridge or a mount is there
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
