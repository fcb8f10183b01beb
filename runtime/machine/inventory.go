package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/machine/internal/bmc"
	"refit/runtime/machine/internal/installer"
)

func (d *driver) Servers(ctx context.Context) ([]runtime.Server, error) {
	all, err := d.servers()
	if err != nil {
		return nil, err
	}
	return d.describeAll(ctx, d.ours(all), all), ctx.Err()
}

// ours are the directory's servers, and those that have left it while the site may still have them on.
func (d *driver) ours(all servers) servers {
	return slices.DeleteFunc(slices.Clone(all), func(s *server) bool {
		return !s.listed && (s.rec.Site != d.site.Name || s.rec.Boot == nil && s.rec.holder() == owner{})
	})
}

// describeAll asks the BMCs side by side.
func (d *driver) describeAll(ctx context.Context, chosen, all servers) []runtime.Server {
	ctx, cancel := briefly(ctx)
	defer cancel()
	described := make([]runtime.Server, len(chosen))
	var askers sync.WaitGroup
	for i, s := range chosen {
		askers.Go(func() {
			found, power, err := d.askPower(ctx, s, all)
			if err != nil {
				described[i] = d.describe(s, bmc.Identity{})
				described[i].Error = err.Error()
				return
			}
			described[i] = d.describe(s, found)
			described[i].Power = string(power)
		})
	}
	askers.Wait()
	return described
}

func (d *driver) describe(s *server, found bmc.Identity) runtime.Server {
	described := runtime.Server{
		Name: s.Name, BMC: s.BMC.URL, MAC: s.MAC, UUID: s.identified(found).UUID, Disk: s.DiskSerial,
		Holder: d.nameOf(s.rec.holder()), Contents: d.contents(s),
	}
	if in := s.rec.Install; in != nil {
		described.Install = in.ID
	}
	return described
}

func (d *driver) nameOf(o owner) string {
	if o.Machine == "" || o.Site == d.site.Name {
		return o.Machine
	}
	return fmt.Sprintf("%s of site %s", o.Machine, o.Site)
}

// otherHolder names the machine that holds the server, unless that is the given one.
func (d *driver) otherHolder(s *server, machine string) string {
	if s.rec.holder() == d.owner(machine) {
		return ""
	}
	return d.nameOf(s.rec.holder())
}

func day(t time.Time) string { return t.Local().Format("2 January 2006") }

// contents says what the server's disk holds, and what else an operator should know before it is erased.
func (d *driver) contents(s *server) string {
	const unknown = "contents that refit does not know"
	r, text := s.rec, unknown
	if in := r.Install; in != nil {
		switch name := d.nameOf(in.Owner); {
		case in.State == writing:
			text = fmt.Sprintf("an unfinished install of %s, begun on %s", name, day(in.Began))
		case in.State == failed:
			text = fmt.Sprintf("a failed install of %s, begun on %s", name, day(in.Began))
		case in.Moved:
			text = fmt.Sprintf("the data of %s, which moved to another server on %s", name, day(in.Left))
		case len(in.Instances) == 0:
			text = fmt.Sprintf("the data of %s, which was removed on %s", name, day(in.Left))
		default:
			text = fmt.Sprintf("the data of %s, which was installed on %s", name, day(in.Began))
		}
		if in.Disk != s.DiskSerial {
			text = fmt.Sprintf("%s; its disk %s holds %s", unknown, in.Disk, text)
		}
	}
	if r.Failure != nil && (r.Install == nil || r.Install.State != failed) {
		text += fmt.Sprintf("; an install of %s failed here on %s", d.nameOf(r.Failure.Owner), day(r.Failure.Time))
	}
	if r.Boot != nil {
		text += "; a boot by refit is under way or was interrupted"
	}
	if !s.listed {
		text += "; the server has left the directory"
	}
	return text
}

func errNoSuchServer(name string) error {
	return fmt.Errorf("this host has no server named %q; `refit servers` lists them", name)
}

// Inspect boots only a server that is off, as nobody has confirmed that what it runs may be ended.
func (d *driver) Inspect(ctx context.Context, name string, progress func(string)) (runtime.Inventory, error) {
	all, err := d.servers()
	if err != nil {
		return runtime.Inventory{}, err
	}
	s := all.named(name)
	if s == nil {
		return runtime.Inventory{}, errNoSuchServer(name)
	}
	if err := d.awaitNetboot(ctx, progress); err != nil {
		return runtime.Inventory{}, err
	}
	h, err := d.take(ctx, s, all, progress)
	if err != nil {
		return runtime.Inventory{}, s.failed(err)
	}
	defer h.release()
	if err := h.checkIdle(ctx); err != nil {
		return runtime.Inventory{}, s.failed(err)
	}
	var inventory runtime.Inventory
	err = h.bootInstaller(ctx, boot{}, installer.Order{Action: installer.List}, func() {}, func(result installer.Result, err error) {
		if inventory = result.Inventory; err == nil {
			h.rec.Server.UUID = cmp.Or(h.rec.Server.UUID, inventory.UUID)
			h.rec.Verified = h.rec.Server.UUID != ""
		}
	})
	return inventory, s.failed(err)
}

func (h *held) checkIdle(ctx context.Context) error {
	o := h.rec.holder()
	if o.Machine != "" && o.Site != h.d.site.Name {
		return fmt.Errorf("it holds %s", h.d.nameOf(o))
	}
	switch power, err := h.controller.Power(ctx); {
	case err != nil || power == bmc.Off || h.rec.Boot != nil:
		return err
	case o.Machine != "":
		return fmt.Errorf("%s is running on it; run `refit stop %[1]s` first", o.Machine)
	}
	return errors.New("it is on, and refit does not know what it runs; switch it off first")
}

func (d *driver) Forget(ctx context.Context, name string) error {
	all, err := d.servers()
	if err != nil {
		return err
	}
	// New hardware may have taken over the name of the one that has left.
	s := cmp.Or(all.find(func(s *server) bool { return !s.listed && s.Name == name && s.rec.Site == d.site.Name }), all.named(name))
	if s == nil {
		return errNoSuchServer(name)
	}
	h, err := d.lock(ctx, s, "")
	if err != nil {
		return s.failed(err)
	}
	defer h.unlock()
	if o := h.rec.holder(); o.Machine != "" && o.Site != d.site.Name {
		return s.failed(fmt.Errorf("it holds %s; forget it there or, if that site is gone for good, delete %s", d.nameOf(o), h.rec.dir))
	}
	if h.rec.dir == "" {
		return nil
	}
	if err := os.RemoveAll(h.rec.dir); err != nil {
		return err
	}
	return statefile.SyncDir(filepath.Dir(h.rec.dir))
}
