package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// probedConfig is an nginx of one process. It serves HTTP on the workload's port, and HTTPS on the next.
const probedConfig = `daemon off; master_process off; pid %[1]s/{{ workload.name }}.pid; events {}
http {
  access_log %[1]s/requests;
  ssl_certificate %[1]s/cert; ssl_certificate_key %[1]s/key; ssl_protocols TLSv1.3;
  server { listen 127.0.0.1:{{ port }}; listen 127.0.0.1:{{ port + 1 }} ssl; return 200; }
}`

// BenchmarkProbes measures the whole agent beside 500 processes, with each sort of port probe at its default interval, and with none.
func BenchmarkProbes(b *testing.B) {
	const workloads, firstPort, interval = 500, 20000, 30 * time.Second
	lab.Docker(b) // for the lab's nginx, and a network of its own
	dir := b.TempDir()
	run(b, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=bench", "-keyout", dir+"/key", "-out", dir+"/cert")
	site := &refitSite{Site: rig.New(b)}
	site.Quiet = true
	site.Write("nginx.conf", fmt.Sprintf(probedConfig, dir))
	declare := func(ready string) {
		var spec strings.Builder
		fmt.Fprintf(&spec, `rollout: {monitor: 0s}
presets:
  nginx: {command: [nginx, -p, ., -c, nginx.conf, -e, stderr], files: {nginx.conf: {template: nginx.conf}}, ready: {%s}}
processes:
`, ready)
		for i := range workloads {
			fmt.Fprintf(&spec, "  %s: {extends: nginx, vars: {port: %d}}\n", nameOf(i), firstPort+2*i)
		}
		site.Spec(spec.String())
	}
	requests := func() int {
		log, _ := os.ReadFile(filepath.Join(dir, "requests")) // there is none before the first
		return strings.Count(string(log), "\n")
	}
	var idle float64
	for _, probe := range []struct {
		name, ready string
		requests    bool
	}{
		{"none", "stable: 0s", false},
		{"tcp", `port: "{{ port }}"`, false},
		{"http", `port: "{{ port }}", path: /`, true},
		{"https", `port: "{{ port + 1 }}", scheme: https`, true},
	} {
		b.Run(probe.name, func(b *testing.B) {
			declare(probe.ready)
			run(b, site.command(b, "deploy")...)
			status := timed(func() { run(b, site.command(b, "status", "--exit-code")...) })
			agent := site.Agent()
			defer agent.Wait()
			defer agent.Signal(syscall.SIGTERM)
			process, err := procfs.NewProc(agent.PID())
			must(b, err)
			time.Sleep(interval + 5*time.Second) // a workload's first probe finds out where it listens

			before, _ := usage(b, process)
			asked := requests()
			time.Sleep(2 * interval)
			after, _ := usage(b, process)
			if asked = requests() - asked; probe.requests && asked < 2*workloads*9/10 || strings.Contains(agent.Output(), "probe failed") {
				b.Errorf("%d requests in two intervals:\n%s", asked, agent.Output())
			}
			share := 100 * (after - before) / (2 * interval).Seconds()
			if b.ReportMetric(share, "%core"); probe.name == "none" {
				idle = share
			} else if idle > 0 {
				b.ReportMetric(share-idle, "of-which-probes-%core")
			}
			report(b, "status-without-agent", []time.Duration{status})
		})
	}
}
