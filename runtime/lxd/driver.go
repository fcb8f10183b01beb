// Package lxd runs a site's system containers on the host's LXD or Incus.
//
// A workload has one container, whose root disk lasts; an instance is one revision's life in it.
// A staged instance is a profile that nothing uses, so LXD has accepted its config before anything stops.
package lxd

import (
	"context"
	"errors"
	"strings"

	"refit/runtime"
	"refit/runtime/internal/ownership"
	"refit/runtime/lxd/internal/api"
)

var _ interface {
	runtime.Driver
	runtime.Advisor
	runtime.Previewer
	runtime.Fitter
	runtime.StorageLister
	runtime.Retainer
	runtime.Examiner
	runtime.Executor
	runtime.Logger
	runtime.Watcher
	runtime.Purger
	runtime.Reloader
	runtime.FileReader
} = (*driver)(nil)

type driver struct{ site runtime.Site }

// New returns the site's driver, for the daemon that LXD_DIR or INCUS_DIR names, or else the one that is installed.
func New(site runtime.Site) runtime.Driver { return &driver{site} }

var errGone = errors.New("its container no longer exists")

func (d *driver) Exec(ctx context.Context, inst runtime.Instance, command []string) (runtime.Result, error) {
	c, err := d.containerOf(ctx, inst)
	if err != nil {
		return runtime.Result{}, err
	} else if c == nil {
		return runtime.Result{}, errGone
	}
	return api.Exec(ctx, c.Name, command)
}

func (d *driver) Watch(ctx context.Context, changed func(name string)) error {
	return api.Watch(ctx, matters, func(container string) {
		if container == "" || strings.HasPrefix(container, ownership.IDPrefix(d.site.Name, "")) {
			changed("")
		} else if workload, ours := strings.CutPrefix(container, d.site.Name+"-"); ours {
			changed(workload)
		}
	})
}
