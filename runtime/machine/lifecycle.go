package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"refit/runtime"
	"refit/runtime/internal/engineerr"
	"refit/runtime/machine/internal/image"
)

func (d *driver) owner(machine string) owner { return owner{d.site.Name, machine} }

// Stage makes the seed, and touches no server.
func (d *driver) Stage(ctx context.Context, rev runtime.Revision) (runtime.Instance, error) {
	all, err := d.servers()
	if err != nil {
		return runtime.Instance{}, err
	}
	if why := d.needsInstall(all, rev); why != "" {
		return runtime.Instance{}, engineerr.Refused("it needs an install, as %s; run `refit deploy --install %s`", why, rev.Name)
	}
	home := all.home(d.owner(rev.Name))
	h, err := d.lock(ctx, home, "")
	if err != nil {
		return runtime.Instance{}, home.failed(err)
	}
	defer h.release()
	if d.needsInstall(h.all, rev) != "" || h.all.home(d.owner(rev.Name)) != h.server {
		return runtime.Instance{}, home.failed(errChanged)
	}
	if other := d.otherHolder(h.server, rev.Name); other != "" {
		return runtime.Instance{}, home.failed(fmt.Errorf("an install of %s has begun on it; finish that, or remove that machine", other))
	}
	in := h.rec.Install
	inst, err := h.newInstance(in, rev)
	if err != nil {
		return runtime.Instance{}, err
	}
	if inst.Seed != in.Seed {
		if err := d.awaitNetboot(ctx, d.progress(ctx, rev.Name, h.server)); err != nil {
			return runtime.Instance{}, fmt.Errorf("this change takes a network boot: %w", err)
		}
	}
	if h.BMC.URL == h.rec.Server.BMC.URL && h.BMC.Sealed == "" {
		h.rec.Server.BMC = h.BMC // a kept install has no password stored
	}
	in.Instances = append(in.Instances, inst)
	return inst.listed(runtime.Created), h.rec.save()
}

// awaitNetboot returns once a network boot could begin, so that no machine is stopped and then has to wait for one.
func (d *driver) awaitNetboot(ctx context.Context, progress func(string)) error {
	if _, err := d.outside.check(d.netboot()); err != nil {
		return err
	}
	release, err := d.outside.reserve(ctx, d.netboot(), progress)
	if err == nil {
		release()
	}
	return err
}

// Activate boots the server from its disk. If that may have another seed, the installer is booted first.
func (d *driver) Activate(ctx context.Context, target runtime.Instance) error {
	all, err := d.servers()
	if err != nil {
		return err
	}
	o := d.owner(target.Name)
	home := all.home(o)
	if home == nil || home.rec.instance(target.ID) == nil {
		return fmt.Errorf("no server has the instance %s", target.ID)
	}
	// One on which a network boot was cut short may have come up with this machine's address.
	if err := d.switchOffOthers(ctx, all, home, target.Name, func(r *record) bool { return r.Boot != nil && r.stores(o) }); err != nil {
		return err
	}
	err = d.activate(ctx, home, all, target)
	if err != nil {
		d.log(target.Name).step(home.Name, err.Error())
	}
	return home.failed(err)
}

func (d *driver) activate(ctx context.Context, s *server, all servers, target runtime.Instance) error {
	h, err := d.take(ctx, s, all, d.progress(ctx, target.Name, s))
	if err != nil {
		return err
	}
	defer h.release()
	inst := h.rec.instance(target.ID)
	if inst == nil {
		return errChanged
	}
	if inst.Seed != h.rec.Install.Seed {
		stop := d.captureConsole(ctx, h.server, h.controller, target.Name)
		err := h.writeSeed(ctx, inst)
		if stop(); err != nil {
			return err
		}
	}
	return h.startFromDisk(ctx, inst)
}

// progress returns a function that shows a step on a server, and logs it.
func (d *driver) progress(ctx context.Context, machine string, s *server) func(string) {
	return func(text string) {
		d.log(machine).step(s.Name, text)
		runtime.Progress(ctx, s.Name+": "+text)
	}
}

// switchOffOthers confirms that each chosen server but s is off.
func (d *driver) switchOffOthers(ctx context.Context, all servers, s *server, machine string, chosen func(*record) bool) error {
	for _, other := range all {
		if other == s || !chosen(other.rec) {
			continue
		}
		h, err := d.take(ctx, other, all, d.progress(ctx, machine, other))
		if err == nil {
			if chosen(h.rec) {
				err = h.switchOff(ctx)
			}
			h.release()
		}
		if err != nil {
			return other.failed(fmt.Errorf("it may have the address of %s, and cannot be confirmed off: %w", machine, other.orForget(err)))
		}
	}
	return nil
}

// runs reports whether the server may be on for the instance.
func (r *record) runs(id string) bool {
	return r.installing(id) || r.instance(id) != nil && (r.Install.Current == id || r.Boot != nil)
}

// change runs act on the locked server of an instance, unless that is gone. If mustBeOff says so, the server is confirmed
// off first. Otherwise no BMC is asked.
func (d *driver) change(ctx context.Context, inst runtime.Instance, mustBeOff func(*record) bool, act func(*held) error) error {
	all, err := d.servers()
	s := all.having(d.site.Name, inst.ID)
	if s == nil {
		return err
	}
	var h *held
	if mustBeOff(s.rec) {
		h, err = d.take(ctx, s, all, d.progress(ctx, inst.Name, s))
	} else {
		h, err = d.lock(ctx, s, "")
	}
	if err != nil {
		return s.failed(s.orForget(err))
	}
	defer h.release()
	switch {
	case h.all.having(d.site.Name, inst.ID) == nil:
		return nil
	case !mustBeOff(h.rec):
	case h.controller.BMC == nil:
		err = errChanged
	default:
		err = h.switchOff(ctx)
	}
	if err == nil {
		err = act(h)
	}
	return s.failed(s.orForget(err))
}

func (d *driver) Stop(ctx context.Context, inst runtime.Instance) error {
	return d.change(ctx, inst, func(r *record) bool { return r.runs(inst.ID) }, func(*held) error { return nil })
}

// Remove lets go of the server with its last instance, once that is confirmed off. The disk keeps the install.
func (d *driver) Remove(ctx context.Context, inst runtime.Instance) error {
	isLast := func(r *record) bool { return r.instance(inst.ID) != nil && len(r.Install.Instances) == 1 }
	return d.change(ctx, inst, func(r *record) bool { return r.runs(inst.ID) || isLast(r) }, func(h *held) error {
		in := h.rec.Install
		switch {
		case h.rec.instance(inst.ID) == nil: // it was being installed
			return nil
		case isLast(h.rec):
			return h.vacate()
		}
		in.Instances = slices.DeleteFunc(in.Instances, func(other instance) bool { return other.ID == inst.ID })
		return h.rec.save()
	})
}

// vacate drops the instances of a server that is off, and notes since when its disk has only their data.
func (h *held) vacate() error {
	in := h.rec.Install
	in.Instances, in.Current, in.Moved = nil, "", h.all.home(in.Owner) != h.server
	if in.Left.IsZero() {
		in.Left = time.Now()
	}
	if err := h.rec.save(); err != nil {
		return err
	}
	h.d.pruneImages()
	return nil
}

// pruneImages drops the cached images but those that the site's servers run or wait for, and those in keep.
func (d *driver) pruneImages(keep ...string) {
	all, err := d.servers()
	if err != nil {
		return
	}
	for _, s := range all {
		if in := s.rec.Install; in != nil && in.Owner.Site == d.site.Name && in.Left.IsZero() && in.State != failed {
			keep = append(keep, in.Digest)
		}
	}
	_ = image.Prune(d.imagesDir(), keep...) // the next one tries again
}

// Purge removes the cached images and the logs. It writes no disk, and the records go on saying whose data each holds.
func (d *driver) Purge(context.Context, bool) ([]string, error) {
	return nil, errors.Join(os.RemoveAll(d.imagesDir()), os.RemoveAll(d.logsDir()))
}
