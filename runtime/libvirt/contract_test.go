package libvirt_test

import (
	"encoding/base64"
	"sync"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/internal/contract"
	"refit/runtime/libvirt"
	"refit/spec"
)

// noTracing skips the kernel's set-up of tracing, which is a tenth of an emulated boot.
const noTracing = " initcall_blacklist=trace_eval_init,tracer_init_tracefs"

func TestContract(t *testing.T) {
	guest := lab.Libvirt(t)
	var sites sync.Map // each test's site name
	contract.Run(t, contract.Harness{
		NoLogTimes: true,
		NewDriver: func(t *testing.T, site runtime.Site) runtime.Driver {
			sites.Store(t, site.Name)
			return libvirt.New(site)
		},
		Define: func(_ runtime.Site, _ string, b contract.Behaviour) spec.Definition {
			// The guest's file system has no journal, so only a whole sync outlasts a forced stop.
			job := "sync() { command sync; }; " + b.Script
			return &spec.VM{
				VirtType: "qemu", Memory: 128 << 20, Machine: "pc", Disk: &spec.Disk{Size: 8 << 20},
				Kernel: guest.Kernel, Initrd: guest.Initrd,
				Cmdline: guest.Cmdline + noTracing + " power=ignore job=" + base64.StdEncoding.EncodeToString([]byte(job)),
				// Most tests stop a guest that is still booting, and could not hear the power button.
				StopGracePeriod: new(50 * time.Millisecond),
			}
		},
		FilesDir: "/etc/contract",
		DataDir:  "/root",
		Pause: func(t *testing.T, inst runtime.Instance) {
			site, _ := sites.Load(t)
			lab.Run(t, "virsh", "suspend", site.(string)+"-"+inst.Name)
		},
		NeverRestarts: true,
		NoExitCodes:   true,
		Parallel:      true,
	})
}
