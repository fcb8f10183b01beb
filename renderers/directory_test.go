package renderers_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"refit/renderers"
	"refit/spec"
)

// manyHosts gives each host a folder that earns a warning, facts, and a workload and a volume of its own. The keys are added to refit.yaml.
func manyHosts(hosts int, keys string) fstest.MapFS {
	var own, volumes, inventory, files strings.Builder
	for i := range hosts {
		fmt.Fprintf(&inventory, "node%d address=10.0.%d.%d\n", i, i/250, i%250)
		fmt.Fprintf(&own, "  own%d: {image: app, placement: {hosts: [node%[1]d]}, volumes: ['data%[1]d:/d'], depends_on: [web]}\n", i)
		fmt.Fprintf(&volumes, "  data%d: {}\n", i)
		fmt.Fprintf(&files, "-- host_vars/node%d/main.yml --\nrack: 0\nrack: %[1]d\n-- facts/node%[1]d --\n{\"hostname\": \"n%[1]d\"}\n", i)
		if i%2 == 0 {
			fmt.Fprintf(&files, "-- extra/node%d.yml --\nport: %[1]d\n", i)
		}
	}
	return directory(`inventory: hosts
facts: facts
vars_files: ["extra/{{ inventory_hostname }}.y*ml"]
volumes:
` + volumes.String() + `containers:
  web: {image: app, placement: {groups: [web]}, roles: role, files: {/a: {template: a.j2}}}
` + own.String() + keys + `
-- role/defaults/main.yml --
motd: "rack {{ rack }} port {{ port | default(80) }}"
-- a.j2 --
{{ motd }} {{ ansible_facts.hostname }} {{ groups.web | length }} {{ groups.web[0] }} {{ hostvars.nowhere is defined }}
{% for host in groups.db %}{{ hostvars[host].address }} {{ hostvars[host].ansible_facts.hostname }} {% endfor %}
-- hosts --
[db]
node0
node1
[web]
` + inventory.String() + files.String())
}

func TestWorkGrowsNoFasterThanTheHosts(t *testing.T) {
	const few, many, marginPercent = 20, 1000, 4
	for name, keys := range map[string]string{
		"valid":           "",
		"the same errors": "  odd: {image: app, placement: {hosts: [nod1]}}\n  odder: {image: app, depends_on: [onw1]}\n  oddest: {image: '{{ hostvars.nod1.a }}'}",
	} {
		bytesPerHost := func(hosts int) uint64 {
			fsys := manyHosts(hosts, keys)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			d := renderers.Open(fsys)
			for _, host := range d.Hosts("") {
				if problems := problemsOf(d.Render(host)); len(problems) != strings.Count(keys, "odd") {
					t.Fatal(lines(problems))
				}
			}
			runtime.ReadMemStats(&after)
			return (after.TotalAlloc - before.TotalAlloc) / uint64(hosts)
		}
		bytesPerHost(2) // what is set up on first use is not counted
		// Under the race detector, one sample of few hosts varies by more than the margin.
		var sum uint64
		for range many / few {
			sum += bytesPerHost(few)
		}
		if small, large := sum/(many/few), bytesPerHost(many); large > small+small*marginPercent/100 {
			t.Errorf("%s: each of %d hosts allocates %d bytes, and each of %d allocates %d", name, few, small, many, large)
		}
	}
}

func TestAHostRendersAmongOthersAsItDoesAlone(t *testing.T) {
	keyFile, vars := sealed(t, "hunter2")
	secretUser := "  db: {image: app, environment: {A: '{{ hook }} {{ groups.all }} {{ hostvars | list }}'}}\n"
	describe := func(site *renderers.Site, err error) string {
		text, _ := json.Marshal(site)
		return string(text) + lines(problemsOf(site, err))
	}
	for _, fsys := range []fstest.MapFS{
		manyHosts(4, secretUser+"  odd: {image: app, placement: {hosts: [node1]}, imgae: x}\n"+vars),
		directory("containers:\n" + secretUser + vars),
	} {
		shared := renderers.NewKeys(keyFile, false).Open(fsys)
		var all sync.WaitGroup
		for _, host := range []string{"node0", "node1", "node2", "node3", "stranger"} {
			all.Go(func() {
				site, err := shared.Render(host)
				site.Warnings = spec.Sorted(slices.Concat(site.Warnings, shared.Warnings()))
				if got, want := describe(site, err), describe(renderers.RenderWithKey(fsys, host, keyFile)); got != want {
					t.Errorf("%s: got\n%s\nwant\n%s", host, got, want)
				}
			})
		}
		all.Wait()
	}
}

func TestAnotherHostsWorkloadIsKnownAndItsKeysAreChecked(t *testing.T) {
	d := renderers.Open(directory(`hosts: {a: , b: }
rollout: {drain: 5s}
containers:
  db: {image: app, placement: {hosts: [a]}, usr: x}
  web: {image: app, placement: {hosts: [b]}, depends_on: [db]}`))
	oneProblem(t, problemsOf(d.Render("a")), "refit.yaml:5:45", `unknown key "usr"`)
	site, err := d.Render("b")
	equal(t, lines(problemsOf(site, err)), "")
	equal(t, names(site), []string{"web"})
	equal(t, site.Declared, 2)
	equal(t, len(site.Warnings), 2)
	oneProblem(t, site.Warnings[:1], "refit.yaml:5:45", `unknown key "usr"`)
	oneProblem(t, site.Warnings[1:], "refit.yaml:6:59", "placed on other hosts")
}

// A host that passed only because another had paid would fail on its own agent.
func TestEachHostPaysForWhatHostsShare(t *testing.T) {
	comment := "# " + strings.Repeat("x", 2_000_000) + "\n"
	for what, c := range map[string]struct{ keys, file, text string }{
		"roles":     {"roles: r%d", "r%d/vars/main.yml", comment},
		"templates": {"files: {/a: {template: t%d}}", "t%d", "{" + comment + "#}"},
	} {
		fsys := directory("hosts: {a: , b: }\ncontainers:\n")
		for i := range 9 {
			fsys["refit.yaml"].Data = fmt.Appendf(fsys["refit.yaml"].Data, "  c%d: {image: app, "+c.keys+"}\n", i, i)
			fsys[fmt.Sprintf(c.file, i)] = &fstest.MapFile{Data: []byte(c.text)}
		}
		d := renderers.Open(fsys)
		for _, host := range []string{"a", "b"} {
			if _, err := d.Render(host); err == nil || !strings.Contains(err.Error(), "steps in all") {
				t.Errorf("%s on %s: %v", what, host, err)
			}
		}
	}
}
