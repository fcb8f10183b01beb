//go:build linux

package system

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/internal/contract"
	"refit/spec"
)

// The units are the host's own, and run a script that is among the files.
func TestContract(t *testing.T) {
	t.Parallel()
	if !lab.BesideSystemd(t) {
		return
	}
	for template, restart := range map[string]string{"service": "on-failure", "job": "no"} {
		unit := "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/bin/sh /etc/%i.sh\nTimeoutStopSec=1\nRestart=" + restart
		check(t, os.WriteFile("/etc/systemd/system/"+template+"@.service", []byte(unit), 0o644))
	}
	lab.Run(t, "systemctl", "start", "dbus") // which a freeze needs
	contract.Run(t, contract.Harness{
		NewDriver: func(_ *testing.T, site runtime.Site) runtime.Driver { return New(site) },
		Define: func(site runtime.Site, workload string, b contract.Behaviour) spec.Definition {
			template := "service"
			if b.Lifecycle.Restart == "no" {
				template = "job"
			}
			return &spec.System{Unit: fmt.Sprintf("%s@%s-%s.service", template, site.Name, workload)}
		},
		Files: func(site runtime.Site, workload string, b contract.Behaviour) []spec.File {
			script := "mkdir -p /var/lib/" + site.Name + "\n" + b.Script
			return []spec.File{{Path: "/etc/" + site.Name + "-" + workload + ".sh", Content: []byte(script), Mode: 0o644}}
		},
		FilesDir: "/etc/{site}",
		DataDir:  "/var/lib/{site}",
		Pause: func(t *testing.T, inst runtime.Instance) {
			lab.Run(t, "systemctl", "freeze", strings.TrimPrefix(inst.Claims[0], "unit "))
		},
		ForgetsCrashes: true,
		NoOwnData:      true,
		Parallel:       true,
	})
}
