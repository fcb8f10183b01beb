//go:build linux

package process

import (
	"syscall"
	"testing"

	"refit/runtime"
	"refit/runtime/internal/contract"
	"refit/runtime/process/internal/ps"
	"refit/spec"
)

func TestContract(t *testing.T) {
	contract.Run(t, contract.Harness{
		NewDriver: func(_ *testing.T, site runtime.Site) runtime.Driver { return New(site) },
		Define: func(_ runtime.Site, _ string, b contract.Behaviour) spec.Definition {
			return &spec.Process{Command: []string{"sh", "-c", b.Script}, Lifecycle: b.Lifecycle}
		},
		FilesDir: "conf",
		DataDir:  "$REFIT_DATA",
		Pause: func(t *testing.T, inst runtime.Instance) {
			for _, stat := range ps.Descendants() {
				if stat.PPID == inst.PID {
					ps.IdentityOf(stat).Signal(syscall.SIGSTOP)
				}
			}
		},
	})
}
