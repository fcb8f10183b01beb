package importer

import (
	"testing"
	"time"
)

func TestAnUpdateConfigBecomesARolloutWhereTwoInstancesCanRun(t *testing.T) {
	p := newProject(t, `
-- compose.yaml --
x-deploy: &deploy {update_config: {order: start-first, monitor: 90s, delay: 5s}}
services:
  app: {image: app, deploy: *deploy}
  proxy: {image: app, deploy: *deploy, ports: ["80:80"]}
  db: {image: app, deploy: *deploy, volumes: ["data:/data"]}
  vpn: {image: app, deploy: *deploy}
  client: {image: app, network_mode: "service:vpn"}
volumes: {data: {}}
`)
	p.wantNotes(p.write(), "deploy.update_config.delay", "publishes a port", "has a writable volume", "shares a namespace")
	for name, startFirst := range map[string]bool{"app": true, "proxy": false, "db": false, "vpn": false} {
		if w, _ := p.workload(name); w.Rules.StartFirst != startFirst || w.Rules.MonitorPeriod() != 90*time.Second {
			t.Errorf("%s has %+v", name, w.Rules)
		}
	}
}
