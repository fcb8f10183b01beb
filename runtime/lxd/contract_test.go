package lxd_test

import (
	"sync"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/internal/contract"
	"refit/runtime/lxd"
	"refit/spec"
)

func TestContract(t *testing.T) {
	image := lab.LXD(t)
	var sites sync.Map // each test's site name
	contract.Run(t, contract.Harness{
		NewDriver: func(t *testing.T, site runtime.Site) runtime.Driver {
			sites.Store(t, site.Name)
			return lxd.New(site)
		},
		Define: func(_ runtime.Site, _ string, b contract.Behaviour) spec.Definition {
			// The script is the container's init, and takes LXD's signal as it would Docker's.
			config := map[string]string{"environment.JOB": b.Script, "raw.lxc": "lxc.init.cmd = /bin/job\nlxc.signal.halt = SIGTERM"}
			return &spec.LXD{Image: image, Config: config, StopGracePeriod: new(time.Second)}
		},
		FilesDir: "/etc/contract",
		DataDir:  "/root",
		Pause: func(t *testing.T, inst runtime.Instance) {
			site, _ := sites.Load(t)
			lab.Run(t, "lxc", "pause", site.(string)+"-"+inst.Name)
		},
		NeverRestarts: true,
		NoExitCodes:   true,
		Parallel:      true,
	})
}
