package renderers_test

import (
	"testing"
	"time"

	"refit/renderers"
	"refit/spec"
)

func names(site *renderers.Site) []string {
	var names []string
	for _, w := range site.Workloads {
		names = append(names, w.Name)
	}
	return names
}

func TestPresetsMergeUnderTheEntry(t *testing.T) {
	w := web(t, `
presets:
  root:
    image: "{{ overridden_and_undefined }}"
    environment: [A=root, B=root, GONE=root]
    vars: {v: root, w: root}
    logging: {driver: local, options: {a: 1}}
    cap_add: [CHOWN]
    user: root
    files: {/a: {source: none, mode: 0600}, /gone: {content: x}}
  base: {extends: root, environment: {B: base, C: base}, extra_hosts: [a=10.0.0.1]}
  more: {extends: root, environment: "{{ {'D': v ~ w} }}"}
containers:
  web:
    extends: [base, more]
    image: app:1
    vars: {w: own}
    environment: [C=own, GONE]
    logging: {options: {b: 2}}
    extra_hosts: {b: 10.0.0.2}
    cap_add: [KILL]
    user:
    files: {/a: {content: own}, /gone: {enabled: false}}
`)
	c := w.Definition.(*spec.Container)
	equal(t, c.Environment, map[string]string{"A": "root", "B": "base", "C": "own", "D": "rootown"})
	equal(t, c.Logging, spec.Logging{Driver: "local", Options: map[string]string{"a": "1", "b": "2"}})
	equal(t, c.ExtraHosts, []string{"a:10.0.0.1", "b:10.0.0.2"})
	equal(t, c.CapAdd, []string{"KILL"})
	equal(t, c.User, "")
	equal(t, w.Files, []spec.File{{Path: "/a", Content: []byte("own"), Mode: 0o600}})
}

func TestPresetsThatExtendEachOtherAreAnError(t *testing.T) {
	site, err := renderers.Render(directory(container("extends: a")+"presets: {a: {extends: b}, b: {extends: a}}"), testHost)
	oneProblem(t, problemsOf(site, err), "refit.yaml:6:41", "a -> b -> a")
}

func TestAnchorsAndMergeKeysWork(t *testing.T) {
	c := webContainer(t, `
x-first: &first {image: app:1, user: first, hostname: first}
containers:
  x-second: &second {user: second, runtime: second}
  web: {hostname: own, <<: [*first, *second]}
`)
	equal(t, []string{c.Image, c.User, c.Runtime, c.Hostname}, []string{"app:1", "first", "second", "own"})
}

func TestOnlyEnabledWorkloadsOfThisHostAreRendered(t *testing.T) {
	site := render(t, `
vars: {off: "no"}
hosts: {node1: {groups: [web]}, node2: {groups: [db]}}
containers:
  everywhere: {image: app}
  by-host: {image: app, placement: {hosts: [node1], groups: [db]}}
  by-group: {image: app, placement: {groups: [web]}}
  elsewhere: {image: "{{ only_there }}", enabled: "{{ only_there }}", placement: {groups: [db]}}
  nowhere: {image: app, placement: {hosts: []}}
  disabled: {image: app, enabled: "{{ off }}"}
-- refit.d/more.yml --
processes: {dropped-in: {command: a}}
-- refit.d/empty.yaml --
# nothing
-- refit.d/more.yml~ --
processes: {dropped-in: {command: a}}
-- refit.d/.#more.yml --
not: [yaml
`)
	equal(t, names(site), []string{"by-group", "by-host", "dropped-in", "everywhere"})
	equal(t, site.Declared, 7)
	equal(t, site.Files, []string{"refit.yaml", "refit.d/more.yml"})
}

func TestRulesAreRead(t *testing.T) {
	w := web(t, container(`ready: {port: 80, host: localhost, path: /up, exec: test -e /ok, log: ^up, stable: 0}
check: nginx -t
on_failure: keep
watch: [/b/, /a]
job: on_change`))
	equal(t, w.Rules, spec.Rules{
		Ready: spec.Ready{
			Port: 80, Host: "localhost", Path: "/up", Exec: []string{"test", "-e", "/ok"}, Log: "^up",
			Stable: new(time.Duration(0)), Timeout: time.Minute,
		},
		Check: []string{"nginx", "-t"}, OnFailure: spec.OnFailureKeep, Job: spec.JobOnChange,
	})
	equal(t, w.Watch, []string{"/a", "/b"})
	equal(t, w.Definition.(*spec.Container).Restart, "no")
}

func TestDependenciesAreResolvedForThisHost(t *testing.T) {
	site := render(t, container(`pid: service:vpn
depends_on:
  db: {condition: service_started, restart: true}
  migrate: {condition: service_completed_successfully}
  remote:
  extra: {required: false}`)+`
  vpn: {image: app, container_name: tunnel}
  db: {image: app}
  migrate: {image: app, job: once}
  remote: {image: app, placement: {hosts: [node2]}}
  extra: {image: app, enabled: false}
`)
	w := find(t, site, "web")
	equal(t, w.Rules.DependsOn, []spec.Dependency{
		{Name: "db", Condition: spec.ConditionStarted, Restart: true},
		{Name: "migrate"},
		{Name: "remote"},
		{Name: "vpn", Condition: spec.ConditionStarted, Restart: true},
	})
	equal(t, w.Definition.(*spec.Container).PID, "container:tunnel")
	oneProblem(t, site.Warnings, "refit.yaml:9:7", "placed on other hosts")
}

func TestFaultsBetweenWorkloadsSpoilThoseInvolved(t *testing.T) {
	for _, c := range []struct {
		workloads, words string
		invalid          []string
	}{
		{"a: {extends: x, depends_on: [b]}, b: {extends: x, depends_on: [a]}, c: {extends: x, depends_on: [a]}", "a -> b -> a", []string{"a", "b"}},
		{"a: {extends: x, depends_on: [b]}, b: {extends: x, enabled: false}", "required: false", []string{"a"}},
		{"a: {extends: x, container_name: lab-b}, b: {extends: x}", "both be the container", []string{"a", "b"}},
		{"a: {extends: x, ipc: 'service:b'}, b: {extends: x, container_name: '{{ nope }}'}", "nope", []string{"a", "b"}},
		{"a: {extends: x, volumes: [broken:/a]}, b: {extends: x}", "true or false", []string{"a"}},
	} {
		site, err := renderers.Render(directory(
			"presets: {x: {image: app}}\nvolumes: {broken: {external: maybe}}\ncontainers: {"+c.workloads+"}"), testHost)
		var invalid []string
		for _, w := range site.Workloads {
			if w.Err != nil {
				invalid = append(invalid, w.Name)
			}
		}
		equal(t, invalid, c.invalid)
		problems := problemsOf(site, err)
		oneProblem(t, problems, problems[0].String(), c.words)
	}
}

func TestProcessRefusesWhatOnlyAContainerCanHave(t *testing.T) {
	for _, c := range []struct{ keys, place, words string }{
		{"command: []", "2:26", "name a program"},
		{"command: [a], job: on_image_change", "2:13", "a process has no image"},
		{"command: a, image: b", "2:29", "unknown key"},
		{"command: a, files: {/etc/a: {content: a}}", "2:37", "relative path"},
		{"command: a, files: {../a: {content: a}}", "2:37", `".."`},
		{"command: a, files: {a: {content: a, delivery: copy}}", "2:37", "REFIT_DATA"},
	} {
		site, err := renderers.Render(directory("processes: {a: {"+c.keys+"}}"), testHost)
		oneProblem(t, problemsOf(site, err), "refit.yaml:"+c.place, c.words)
	}
}

func TestDeclaredDefaultNetworkIsJoined(t *testing.T) {
	c := webContainer(t, container("")+"networks: {default: {external: {name: shared}}}")
	equal(t, c.Networks, []spec.Attachment{{Network: spec.Network{Name: "shared", Resource: spec.Resource{External: true}}}})
}
