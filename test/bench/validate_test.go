package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"refit/test/internal/rig"
)

// threeTemplates returns a new folder with a.j2, b.j2 and c.j2. Each has 100 lines, 60 with an expression.
func threeTemplates(b *testing.B) string {
	dir := b.TempDir()
	for _, name := range []string{"a", "b", "c"} {
		var text strings.Builder
		for i := range 20 {
			fmt.Fprintf(&text, "[%s%d]\ntitle = {{ title }}\nurl = {{ url }}\ndebug = {{ debug | bool }}\nplain = text\n", name, i)
		}
		write(b, filepath.Join(dir, name+".j2"), text.String())
	}
	return dir
}

const templateVariables = `debug: no, url: "http://{{ inventory_hostname }}:{{ port }}"`

// validation returns the timing of `refit validate` on that many workloads.
func validation(b *testing.B, workloads int) func() time.Duration {
	dir := threeTemplates(b)
	var spec strings.Builder
	fmt.Fprintf(&spec, `site: large
vars: {title: "{{ workload.name }}", %s}
presets:
  service: {image: %q, %s, files: {/etc/a: {template: a.j2}, /etc/b: {template: b.j2}, /etc/c: {template: c.j2}}}
containers:
`, templateVariables, image, published)
	for i := range workloads {
		fmt.Fprintf(&spec, "  %s: {extends: service, vars: {port: %d}}\n", nameOf(i), 10_000+i)
	}
	write(b, filepath.Join(dir, "refit.yaml"), spec.String())
	return func() time.Duration {
		return timed(func() {
			if said := run(b, rig.Binary, "validate", "--config", dir); !strings.Contains(said, fmt.Sprint(workloads, " workloads")) {
				b.Fatal(said)
			}
		})
	}
}

// BenchmarkValidate times 1,000 and 10,000 workloads with three templates each. Ansible gets as few
// as show its rate, and like refit writes nothing.
func BenchmarkValidate(b *testing.B) {
	const workloads = 1000
	validate := validation(b, workloads)
	b.Run("tenfold", func(b *testing.B) {
		const samples = 5
		validateTenfold := validation(b, 10*workloads)
		var small, large []time.Duration
		for range samples {
			small, large = append(small, validate()), append(large, validateTenfold())
		}
		compare(b, "10000", large, "1000", small)
	})
	b.Run("ansible", func(b *testing.B) {
		const samples, few = 3, 10
		play := append(playbook(b, threeTemplates(b), fmt.Sprintf(`  vars: {title: "c{{ item.0 }}", port: "{{ 10000 + item.0 }}", %s}
  tasks:
    - template: {src: "{{ item.1 }}.j2", dest: "{{ playbook_dir }}/{{ title }}.{{ item.1 }}"}
      loop: "{{ range(%d) | product(['a', 'b', 'c']) | list }}"
`, templateVariables, few)), "--check")
		var ours, theirs []time.Duration
		for range samples {
			ours, theirs = append(ours, validate()), append(theirs, timed(func() { run(b, play...) })*workloads/few)
		}
		compare(b, "ansible", theirs, "refit", ours)
	})
}

const serviceTemplate = `# {{ ansible_managed }}
[service]
name = {{ workload.name }}
listen = {{ address }}:{{ port }}
url = {{ url }}
rack = {{ rack }}
workers = {{ cpus * workers_per_cpu }}
debug = {{ debug | bool | lower }}
{% if 'web' in group_names %}
trusted_proxies = {{ proxies | join(', ') }}
{% endif %}

[limits]
{% for name, value in limits | dictsort %}
max_{{ name }} = {{ value }}
{% endfor %}

[database]
{% for host in groups['db'] %}
server{{ loop.index }} = {{ hostvars[host].address }}:{{ db_port | default(5432) }}
{% endfor %}
`

// hostsSite returns a directory with an inventory of that many hosts in four groups. Each host has a file
// of variables, and runs 20 containers: 5 that all hosts run, and 15 of its group's.
func hostsSite(b *testing.B, hosts int) string {
	dir, groups := b.TempDir(), []string{"web", "app", "cache", "queue"}
	var inventory, spec strings.Builder
	inventory.WriteString("[db]\nnode0\nnode1\nnode2\n")
	spec.WriteString(`site: large
inventory: inventory.ini
presets:
  service:
    image: "registry.example.com/{{ workload.name }}:{{ release }}"
    environment: {TIER: "{{ tier }}", TZ: UTC}
    ports: ["{{ address }}:{{ port }}:80"]
    volumes: ["/srv/{{ workload.name }}:/data"]
    files: {/etc/service.conf: {template: templates/service.conf.j2}}
containers:
`)
	for i := range 5 {
		fmt.Fprintf(&spec, "  common%d: {extends: service, vars: {port: %d}}\n", i, 9000+i)
	}
	for g, group := range groups {
		fmt.Fprintf(&inventory, "[%s]\n", group)
		for i := g; i < hosts; i += len(groups) {
			fmt.Fprintf(&inventory, "node%d\n", i)
			write(b, filepath.Join(dir, "host_vars", fmt.Sprintf("node%d.yml", i)),
				fmt.Sprintf("address: 10.1.%d.%d\nrack: r%d\ncpus: %d\n", i/250, 1+i%250, i/40, 4<<(i%3)))
		}
		write(b, filepath.Join(dir, "group_vars", group+".yml"), fmt.Sprintf("tier: %s\nworkers_per_cpu: %d\n", group, g+1))
		for i := range 15 {
			fmt.Fprintf(&spec, "  %s%d: {extends: service, placement: {groups: [%[1]s]}, vars: {port: %[3]d}}\n", group, i, 8000+i)
		}
	}
	write(b, filepath.Join(dir, "group_vars", "all.yml"), `release: "2.4"
domain: example.com
url: "https://{{ inventory_hostname }}.{{ domain }}:{{ port }}"
debug: no
proxies: [10.0.0.1, 10.0.0.2]
limits: {connections: 1024, files: 4096, memory: 512m}
`)
	write(b, filepath.Join(dir, "templates", "service.conf.j2"), serviceTemplate)
	write(b, filepath.Join(dir, "inventory.ini"), inventory.String())
	write(b, filepath.Join(dir, "refit.yaml"), spec.String())
	return dir
}

// BenchmarkValidateHosts times `validate --all-hosts` with 20 workloads on each host, and how soon a signal ends it.
// one-host is the render that each agent of a fleet does for itself.
func BenchmarkValidateHosts(b *testing.B) {
	sites := map[int]string{}
	command := func(hosts int, flags ...string) []string {
		if sites[hosts] == "" {
			sites[hosts] = hostsSite(b, hosts)
		}
		return append([]string{rig.Binary, "validate", "--config", sites[hosts]}, flags...)
	}
	validate := func(b *testing.B, hosts int) time.Duration {
		all := command(hosts, "--all-hosts")
		return timed(func() {
			if said := run(b, all...); said != fmt.Sprintf("site large is valid: %d workloads on %d hosts\n", 20*hosts, hosts) {
				b.Fatal(said)
			}
		})
	}
	b.Run("tenfold", func(b *testing.B) {
		const samples = 3
		var small, large []time.Duration
		for range samples {
			small, large = append(small, validate(b, 1000)), append(large, validate(b, 10_000))
		}
		compare(b, "10000", large, "1000", small)
	})
	b.Run("twentyfold", func(b *testing.B) {
		for _, hosts := range []int{1000, 20_000} {
			all := command(hosts, "--all-hosts")
			took := timed(func() { b.ReportMetric(peakMegabytes(b, all...), fmt.Sprint(hosts, "-MB")) })
			report(b, fmt.Sprint(hosts), []time.Duration{took})
		}
	})
	b.Run("one-host", func(b *testing.B) {
		const samples = 11
		one := command(1000, "--host", "node7")
		var took []time.Duration
		for range samples {
			took = append(took, timed(func() { run(b, one...) }))
		}
		report(b, "validate", took)
	})
	b.Run("signal", func(b *testing.B) {
		all := command(20_000, "--all-hosts")
		for name, signal := range map[string]os.Signal{"sigterm": syscall.SIGTERM, "sigint": os.Interrupt} {
			var took []time.Duration
			for _, after := range []time.Duration{300 * time.Millisecond, time.Second, 5 * time.Second} { // while it reads, and while it renders
				took = append(took, timeToEnd(b, all, after, signal))
			}
			report(b, name+"-worst", []time.Duration{slices.Max(took)})
		}
	})
}

func timeToEnd(b *testing.B, command []string, after time.Duration, signal os.Signal) time.Duration {
	const interrupted = 130
	process := exec.Command(command[0], command[1:]...)
	must(b, process.Start())
	time.Sleep(after)
	return timed(func() {
		must(b, process.Process.Signal(signal))
		if err := process.Wait(); process.ProcessState.ExitCode() != interrupted {
			b.Fatalf("it ended with %v", err)
		}
	})
}
