package renderers_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"refit/renderers"
	"refit/spec"
)

func TestFaultInAWorkloadNamesItsPlaceAndTheNextStep(t *testing.T) {
	for _, c := range []struct{ keys, place, words string }{
		{"enviroment: {}", "5:5", `did you mean "environment"?`},
		{"ready: {prot: 80}", "5:13", `did you mean "port"?`},
		{"build: .", "5:5", "build it first"},
		{"rollout: {max_unavailable: 0}", "5:32", "a number of hosts from 1"},
		{"rollout: {max_unavailable: 101%}", "5:32", "from 1% to 100%"},
		{"placement: {replicas: 0}", "5:27", "write at least 1"},
		{"placement: {groups: [al1]}", "5:26", `did you mean "all"?`},
		{"extends: nope", "5:14", `unknown preset "nope"`},
		{"enabled: maybe", "5:14", "write true or false"},
		{"enabled:", "5:13", "write true or false"},
		{"enabled: '{{ nope }}'", "5:14", `"nope" is undefined`},
		{"ports: ['${PORT}:80']", "5:13", `write "{{ PORT }}"`},
		{"volumes: ['${DATA:-x}:/a']", "5:15", `write "{{ DATA }}"`},
		{"ports: [80:99999]", "5:13", "cannot read"},
		{"ports: [1-65535, 1-9/udp, 80]", "5:22", "narrow the ranges"},
		{"ports: [{published: 80}]", "5:13", "has no target"},
		{"volumes: [a:/a:r0]", "5:15", `did you mean "ro"?`},
		{"volumes: [a:b]", "5:15", "not an absolute path"},
		{"volumes: [data/x:/b]", "5:15", "cannot name a volume"},
		{"volumes: [~/a:/b]", "5:15", "write the absolute path"},
		{"volumes: [a:/a, b:/a]", "5:21", "mounted twice"},
		{"volumes: [a:/a:rshared]", "5:15", "another type of mount"},
		{"command: a && b", "5:14", "[sh, -c,"},
		{"command: a 'b", "5:14", "unmatched quote"},
		{"environment: [A]", "5:19", "has no value"},
		{"environment: [A: 1]", "5:19", "mixes the list and map forms"},
		{"environment: {A: [1]}", "5:22", "single value"},
		{"env_file: none.env", "5:15", "required: false"},
		{"mem_limit: lots", "5:16", "512m"},
		{"cpus: -1", "5:11", "number of CPUs"},
		{"restart: allways", "5:14", `did you mean "always"?`},
		{"stop_signal: SIGNOPE", "5:18", "unknown signal"},
		{"labels: {refit.hash: x}", "5:14", "refit's own"},
		{"ulimits: {nofiles: 1}", "5:15", `did you mean "nofile"?`},
		{"ulimits: {nofile: {soft: 2, hard: 1}}", "5:15", "above the hard"},
		{"healthcheck: {test: [curl]}", "5:25", "CMD-SHELL"},
		{"gpus: [{count: 1, device_ids: [a]}]", "5:12", "keep one"},
		{"devices: [fuse]", "5:15", "cannot read this device"},
		{"dns: example.org", "5:10", "no IP address"},
		{"network_mode: hots", "5:19", "service:NAME"},
		{"network_mode: host\nnetworks: [a]", "5:19", "keep one"},
		{"ready: {path: /}", "5:12", "no port"},
		{"ready: {log: '('}", "5:18", "backslash"},
		{"ready: {timeout: 0}", "5:22", "deadline"},
		{"ready: {stable: 2m}", "5:21", "raise timeout"},
		{"job: onchange", "5:10", `did you mean "on_change"?`},
		{"window: Sat", "5:13", "02:00-04:00"},
		{"watch: [certs]", "5:13", "absolute"},
		{"depends_on: [othr]", "5:18", `did you mean "other"?`},
		{"depends_on: [web]", "5:18", "web -> web"},
		{"depends_on: {other: {condition: completed}}", "5:18", "is no job"},
		{"files: {/a: {}}", "5:13", "needs one of source, template, content, merge"},
		{"files: {/a: }", "5:13", "needs one of source, template, content, merge"},
		{"files: {/a: {source: a, content: b}}", "5:38", "keep one"},
		{"files: {a: {content: b}}", "5:13", "absolute path"},
		{"files: {/a/../../b: {content: b}}", "5:13", `".."`},
		{"files: {/a: {source: ../b}}", "5:26", "not inside the directory"},
		{"files: {/a: {source: refit.yml}}", "5:26", `did you mean "refit.yaml"?`},
		{"files: {/a: {template: [a, b]}}", "5:29", "none of the 2"},
		{"files: {/a: {merge: [a]}}", "5:26", "optional: true"},
		{"files: {/a: {content: a, mode: 0999}}", "5:36", "octal"},
		{"files: {/a: {content: a, mode: 4755}}", "5:36", "permission bits"},
		{"files: {/a: {content: a, owner: nova}}", "5:37", "numeric"},
		{"files: {/a: {content: a, format: ini}}", "5:38", "belongs to a merge"},
		{"files: {/a: {content: a}, /a/b: {content: b}}", "5:31", "both a file and a folder"},
		{"files: {/a/b: {content: a, delivery: copy}}\nvolumes: [a:/a]", "5:13", "inside the volume"},
		{"files: {/a: {content: a, delivery: copy}}\nread_only: true", "5:13", "read_only"},
		{"files:\n  /a:\n    content: |\n      one\n      {{ nope }}", "9", `"nope" is undefined`},
		{`files: {/a: {content: "{% include '../../x' %}"}}`, "5:27", "not inside the directory"},
	} {
		t.Run(c.keys, func(t *testing.T) {
			site, err := renderers.Render(directory(container(c.keys)+"  other: {image: app}\n"), testHost)
			equal(t, err, nil)
			equal(t, find(t, site, "other").Err, nil)
			equal(t, find(t, site, "web").Hash, "")
			oneProblem(t, problemsOf(site, err), "refit.yaml:"+c.place, c.words)
		})
	}
}

func TestFaultInTheDirectoryIsTheErrorOfRender(t *testing.T) {
	for _, c := range []struct{ archive, place, words string }{
		{"contianers: {}", "refit.yaml:2:1", `did you mean "containers"?`},
		{"services: {}", "refit.yaml:2:1", `"containers"`},
		{"recipients: [AGE-SECRET-KEY-1X]", "refit.yaml:2:14", "this is no public key"},
		{"version: 2", "refit.yaml:2:10", "upgrade"},
		{"vars: {a: !age abc}", "refit.yaml:2:11", "this is no encrypted value"},
		{"containers: [a]", "refit.yaml:2:13", "takes a map"},
		{"containers: {../a: {image: a}}", "refit.yaml:2:14", "cannot name a workload"},
		{"containers:\n  a:\n\timage: a", "refit.yaml:4:1", "a tab in the indentation"},
		{"containers:\n  a:\n    image: a\n  \tuser: b", "refit.yaml:5:3", "a tab in the indentation"},
		{"vars:\n  a: 1\n  b: 2\n  c: {{ a }}:80", "refit.yaml:5:6", "put quotes around"},
		{"vars:\n  c: {{ a }}", "refit.yaml:3:6", "put quotes around"},
		{"vars:\n  a: 1\n  b: 2\n c: 3\n  d: 4", "refit.yaml:5:2", "invalid YAML"},
		{"vars:\n  a:\u00a01\n  b: 2", "refit.yaml:3:5", "no-break space"},
		{"vars: &a {b: *a}", "refit.yaml:2:14", "inside its own anchor"},
		{"vars: {a: 1, a: 2}", "refit.yaml:2:14", "first at refit.yaml:2:8"},
		{"---\nvars: {}", "refit.yaml:2:1", "second YAML document"},
		{"containers: {a: {image: a}}\n-- refit.d/b.yml --\nprocesses: {a: {command: a}}", "refit.d/b.yml:1:13", "first at refit.yaml:2:14"},
		{"-- refit.d/a.yaml --\nsite: other", "refit.d/a.yaml:1:7", "defined twice"},
		{"hosts: {node2: }", "refit.yaml:2:9", `host "node1" is not among hosts; did you mean "node2"?`},
		{"vars_files: [none.yml]", "refit.yaml:2:14", "does not exist"},
		{"vars_files: [a.yml]\n-- a.yml --\n- a", "a.yml:1:1", "holds a list"},
		{"-- refit.yaml --\n", "refit.yaml:1:1", "site: lab"},
		{"-- refit.yaml --\nsite: ../a", "refit.yaml:1:7", "site cannot be"},
		{"-- refit.yaml --\nsite: '{{ a }}'", "refit.yaml:1:7", "site cannot be"},
	} {
		t.Run(c.archive, func(t *testing.T) {
			_, err := renderers.Render(directory(c.archive), testHost)
			oneProblem(t, spec.Problems(err), c.place, c.words)
		})
	}
}

func TestEmptyDirectoryIsAnError(t *testing.T) {
	site, err := renderers.Render(fstest.MapFS{}, testHost)
	oneProblem(t, problemsOf(site, err), "refit.yaml", "refit init")
}

func TestAliasBombIsRefused(t *testing.T) {
	bomb := "x-0: &a0 [a, a]\n"
	for i := range 80 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d !raw [*a%d, *a%[2]d]\n", i+1, i)
	}
	_, err := renderers.Render(directory(bomb+"vars: {a: *a80}"), testHost)
	if got := lines(spec.Problems(err)); !strings.Contains(got, "aliases expand to more than") {
		t.Errorf("got %q", got)
	}
}

func TestAllProblemsAreReportedAtOnceAndSharedOnesOnce(t *testing.T) {
	site, err := renderers.Render(directory(`
bogus: 1
presets: {base: {image: app, usr: a, files: {/a: {template: a.j2}}}}
containers:
  a: {extends: base}
  b: {extends: base, cpus: x}
  c: {imag: app}
-- a.j2 --
fine
{{ nope }}
`), testHost)
	var places []string
	for _, problem := range problemsOf(site, err) {
		places = append(places, fmt.Sprint(problem.File, ":", problem.Line))
	}
	equal(t, site.Name, "lab")
	equal(t, places, []string{"a.j2:2", "refit.yaml:2", "refit.yaml:3", "refit.yaml:6", "refit.yaml:7"})
}

func TestSuspectButValidSpecsGetAWarning(t *testing.T) {
	for _, c := range []struct{ archive, place, words string }{
		{container("volumes: [./conf:/etc/a]"), "refit.yaml:5:15", "under files"},
		{container("network_mode: host\nports: [80]"), "refit.yaml:6:13", "do nothing"},
		{container("job: once\nrestart: always"), "refit.yaml:6:14", "never restarted"},
		{container("enabled: false\nusr: a"), "refit.yaml:6:5", `did you mean "user"?`},
		{container("volumes: [dta:/a]") + "volumes: {data: }", "refit.yaml:5:15", `did you mean "data"?`},
		{"volumes: {data: {drivr: a}}", "refit.yaml:2:18", `did you mean "driver"?`},
		{container("env_file: a.env") + "-- a.env --\nA=1\nB=ab$cd", "a.env:2", "single quotes"},
		{"vars_files: [a.yml]\n-- a.yml --\na: 1\na: 2", "a.yml:2:1", "this value wins"},
	} {
		oneProblem(t, render(t, c.archive).Warnings, c.place, c.words)
	}
}
