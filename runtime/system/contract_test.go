//go:build linux

package system

import (
	"fmt"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/internal/contract"
	"refit/spec"
)

func unitOf(site runtime.Site, workload string) string {
	return site.Name + "-" + workload + ".service"
}

// Each instance brings its own unit file, so every start waits for a daemon-reload.
func TestContract(t *testing.T) {
	onHost(t, map[string]func(*testing.T){"systemd": func(t *testing.T) {
		contract.Run(t, contract.Harness{
			NewDriver: func(_ *testing.T, site runtime.Site) runtime.Driver { return New(site) },
			Define: func(site runtime.Site, workload string, _ contract.Behaviour) spec.Definition {
				return &spec.System{Unit: unitOf(site, workload)}
			},
			Files: func(site runtime.Site, workload string, b contract.Behaviour) []spec.File {
				script, restart := "/etc/"+site.Name+"-"+workload+".sh", "on-failure"
				if b.Lifecycle.Restart == "no" {
					restart = "no"
				}
				unit := fmt.Sprintf("[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/bin/sh %s\nRestart=%s\nTimeoutStopSec=%d\nStateDirectory=%s\n",
					script, restart, int(b.Lifecycle.GracePeriod().Seconds()), site.Name)
				return []spec.File{
					{Path: script, Content: []byte(b.Script), Mode: 0o644},
					{Path: "/etc/systemd/system/" + unitOf(site, workload), Content: []byte(unit), Mode: 0o644},
				}
			},
			FilesDir: "/etc/{site}",
			DataDir:  "/var/lib/{site}",
			Pause: func(t *testing.T, inst runtime.Instance) {
				lab.Run(t, "systemctl", "freeze", inst.Claims[0][len("unit "):])
			},
			ForgetsCrashes: true,
			NoOwnData:      true,
			Parallel:       true,
		})
	}})
}
