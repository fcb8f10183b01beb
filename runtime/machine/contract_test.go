package machine

import (
	"context"
	"errors"
	"sync"
	"testing"

	"refit/runtime"
	"refit/runtime/internal/contract"
	"refit/spec"
)

// installing gives each machine a server with its install, as the suite begins with Stage.
type installing struct {
	*driver
	rack     *rack
	mu       *sync.Mutex
	hardware *spec.Hardware
}

func (d installing) Stage(ctx context.Context, rev runtime.Revision) (runtime.Instance, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	rev.Servers = []string{d.site.Name + rev.Name}
	if why, _ := d.NeedsInstall(rev); why != "" {
		d.hardware.Servers = append(d.hardware.Servers, d.rack.add().entry(rev.Servers[0]))
		d.UseHardware(*d.hardware)
		first := revision(rev.Name, "v1", "", rev.Servers...)
		first.Facts[runtime.FactAddress+"br0"] = "10.0.1.1/24"
		confirmed, candidatesErr := d.Candidates(ctx, first)
		inst, err := d.Install(ctx, first, confirmed, func(runtime.InstallReport) {})
		if err := errors.Join(candidatesErr, err, d.Remove(ctx, inst)); err != nil {
			return runtime.Instance{}, err
		}
	}
	return d.driver.Stage(ctx, rev)
}

func TestContract(t *testing.T) {
	dir, r, mu, hardware := t.TempDir(), &rack{}, &sync.Mutex{}, &spec.Hardware{}
	contract.Run(t, contract.Harness{
		NewDriver: func(_ *testing.T, site runtime.Site) runtime.Driver {
			d := newDriver(site, dir+"/records", dir+"/locks", r)
			d.UseHardware(*hardware)
			return installing{d, r, mu, hardware}
		},
		Define: func(runtime.Site, string, contract.Behaviour) spec.Definition {
			return &spec.Machine{Image: spec.Base{SHA256: "v1"}, Interfaces: []spec.Interface{{Bridge: "br0", Address: "10.0.0.7/24"}}}
		},
		NoScripts: true,
	})
}
