package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"refit/internal/fleet"
	"refit/internal/lab"
	"refit/test/internal/crowd"
	"refit/test/internal/rig"
)

// BenchmarkFleet runs agents with one process each beside one etcd, first 20 and then 200.
func BenchmarkFleet(b *testing.B) {
	const samples, idle = 7, time.Minute
	f := rig.NewLocalFleet(b)
	f.Host.Run("install", rig.Binary, "/usr/local/bin/refit")
	joined := 0
	for _, hosts := range []int{20, 200} {
		spec := "rollout: {max_unavailable: 10%}\nprocesses: {p: {command: [sleep, '1000000'], files: {page: {template: page.j2}}, ready: {stable: 0s}}}\nhosts:\n"
		for i := range hosts {
			spec += fmt.Sprintf("  h%d: {}\n", i)
		}
		f.Spec(spec)
		f.Write("page.j2", "{{ inventory_hostname }}")
		f.Push(0)
		// The kernel limits inotify by user, so each agent is another.
		f.Host.Sh(fmt.Sprintf(`for i in $(seq %d %d); do
			install -d -o $((20000+i)) /var/lib/h$i
			%s REFIT_RUN=/var/lib/h$i/run setsid -f setpriv --reuid $((20000+i)) refit agent --host h$i --state /var/lib/h$i >/dev/null 2>&1
		done`, joined, hosts-1, f.Env[0]))
		joined = hosts
		lab.Eventually(b, "every agent to join", func() bool { return f.Run("fleet", "status", "--exit-code").Code == 0 })
		everywhere := fmt.Sprintf("%d of %[1]d hosts in sync", hosts)

		// A push ends when every host has stored, rendered and reported the revision.
		var pushes []time.Duration
		for i := range samples {
			f.Write("unused", fmt.Sprint(i))
			pushes = append(pushes, timed(func() { f.Push(0, everywhere) }))
		}
		report(b, fmt.Sprint("push-", hosts), pushes)

		f.Write("page.j2", "{{ inventory_hostname }} again")
		report(b, fmt.Sprint("rollout-", hosts), []time.Duration{timed(func() { f.Push(0, everywhere) })})

		before := loopbackBytes(b, f.Host)
		time.Sleep(idle) // which is what is measured
		b.ReportMetric((loopbackBytes(b, f.Host)-before)/idle.Seconds()/float64(hosts), fmt.Sprint("idle-B/s/host-", hosts))
	}
}

// BenchmarkRollout counts what etcd does for each host, which stays the same with ten times the hosts if the work is linear.
func BenchmarkRollout(b *testing.B) {
	for _, hosts := range []int{100, 1000} {
		for _, slots := range []struct {
			maxUnavailable string
			count          int
		}{{"10%", hosts / 10}, {"1", 1}} {
			b.Run(fmt.Sprintf("hosts=%d/max_unavailable=%s", hosts, slots.maxUnavailable), func(b *testing.B) {
				c := crowd.New(b, crowd.Options{Hosts: hosts, MaxUnavailable: slots.maxUnavailable, Replacement: 50 * time.Millisecond, StableAfter: fleet.StableAfter})
				c.Patience = time.Hour
				measure := func(name, file, content string, code int) {
					c.Write(file, content)
					for unit, cost := range c.CostPerHost(func() { report(b, name, []time.Duration{timed(func() { c.Push(code) })}) }) {
						b.ReportMetric(cost, name+"-"+unit+"/host")
					}
				}
				measure("push", "unused", "changes no workload", 0)
				measure("rollout", "config", "second", 0)
				time.Sleep(fleet.StableAfter) // until the hosts have no more to tell of that rollout
				measure("halt", "config", crowd.Bad, 1)
				if down := c.MostDown(); down > slots.count {
					b.Errorf("%d hosts were down at once", down)
				}
			})
		}
	}
}

func loopbackBytes(b *testing.B, host *lab.Host) float64 {
	bytes, err := strconv.ParseFloat(strings.TrimSpace(host.Run("cat", "/sys/class/net/lo/statistics/tx_bytes")), 64)
	if err != nil {
		b.Fatal(err)
	}
	return bytes
}
