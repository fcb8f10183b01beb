package renderers_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"refit/renderers"
	"refit/spec"
)

func everyKey(t *testing.T) *renderers.Site {
	t.Helper()
	archive, err := os.ReadFile("testdata/every-key.txtar")
	if err != nil {
		t.Fatal(err)
	}
	return render(t, string(archive))
}

// A change to one of these would replace workloads on every host that upgrades.
func TestHashesNeverChange(t *testing.T) {
	got := map[string]string{}
	for _, w := range everyKey(t).Workloads {
		got[w.Name] = w.Hash
	}
	equal(t, got, map[string]string{
		"hello":   "6b1f41e254ebeb4866417b7e80c003c345ed98b6e32a193a4c02ece2b4ec061a",
		"plain":   "d64bead26be4063051c8e1efa4a8e459469d729c4ed9798b8a73f228da8d31ab",
		"sidecar": "ff59c5a0cd95d57c68540bb8b4c321b5f080fe636f9271f295c897c1cc433a5e",
		"web":     "cc908bd4f782ce552a4521819f8ed5c812b2b1188d9ea024063d08575627aead",
	})
}

func TestHashIsOfTheDocumentedEncoding(t *testing.T) {
	const encoding = "refit-hash-1\n{10:definition{5:image12:nginx:latest}4:kind9:container}"
	equal(t, find(t, everyKey(t), "plain").Hash, fmt.Sprintf("%x", sha256.Sum256([]byte(encoding))))
}

const laterKeys = `cpuset: 0-1,3
cpu_shares: 512
mem_limit: 1g
mem_reservation: 512m
memswap_limit: -1
oom_score_adj: -500
mac_address: 02-42-AC-11-00-09
dns_opt: ndots:2
domainname: example.org`

func TestLaterKeysAreHashedUnderTheirOwnNames(t *testing.T) {
	const encoding = "refit-hash-1\n{10:definition{10:cpu_shares(512)6:cpuset5:0-1,37:dns_opt[7:ndots:2]10:domainname11:example.org" +
		"5:image5:app:111:mac_address17:02:42:ac:11:00:099:mem_limit(1073741824)15:mem_reservation(536870912)" +
		"13:memswap_limit(-1)13:oom_score_adj(-500)}4:kind9:container}"
	equal(t, web(t, container(laterKeys)).Hash, fmt.Sprintf("%x", sha256.Sum256([]byte(encoding))))
}

func TestGoldenContainerSetsEveryField(t *testing.T) {
	c := reflect.ValueOf(find(t, everyKey(t), "web").Definition).Elem()
	// These keys came after the golden hashes, which they would change. They have a test of their own.
	later := reflect.ValueOf(webContainer(t, container(laterKeys))).Elem()
	for _, field := range reflect.VisibleFields(c.Type()) {
		// network_mode excludes networks, so the sidecar has it; interfaces exclude ports, and have a test of their own.
		if c.FieldByIndex(field.Index).IsZero() && later.FieldByIndex(field.Index).IsZero() && field.Name != "NetworkMode" && field.Name != "Interfaces" {
			t.Errorf("testdata/every-key.txtar leaves %s unset", field.Name)
		}
	}
}

func TestEveryKeyReachesTheDefinition(t *testing.T) {
	want, err := os.ReadFile("testdata/every-key.json")
	if err != nil {
		t.Fatal(err)
	}
	var golden spec.Container
	if err := json.Unmarshal(want, &golden); err != nil {
		t.Fatal(err)
	}
	golden.PullPolicy = "always" // not stored
	equal(t, find(t, everyKey(t), "web").Definition.(*spec.Container), &golden)
}

func TestStoredWorkloadReadsBackTheSame(t *testing.T) {
	for _, w := range everyKey(t).Workloads {
		stored, err := json.Marshal(w)
		if err != nil {
			t.Fatal(err)
		}
		var read renderers.Workload
		if err := json.Unmarshal(stored, &read); err != nil {
			t.Fatal(err)
		}
		hash, err := renderers.Hash(&read)
		equal(t, err, nil)
		equal(t, hash, w.Hash)
		equal(t, renderers.Compare(w, &read), nil)
	}
}

func TestStoredWorkloadOfUnknownKindIsAnError(t *testing.T) {
	err := json.Unmarshal([]byte(`{"name": "db", "kind": "toaster", "definition": {}}`), new(renderers.Workload))
	equal(t, fmt.Sprint(err), `definition of "db": unknown kind of workload "toaster"`)
}

func TestEquivalentSpellingsHashAlike(t *testing.T) {
	const nothing = "# nothing"
	for _, spellings := range [][]string{
		{"environment: {A: 1, B: true}", "environment: [B=true, A=1]", `environment: {B: "{{ true }}", A: "{{ 1 }}"}`, `environment: "{{ ['A=1', 'B=true'] }}"`},
		{"mem_limit: 1GiB", "mem_limit: 1024MiB", "mem_limit: 1g", "mem_limit: 1073741824"},
		{"cpus: 0.5", `cpus: "0.50"`},
		{"command: a 'b c'", "command: [a, b c]"},
		{"ports: [8080:80, 443]", `ports: ["443/tcp", {target: 80, published: 8080}]`, `ports: ["0:443", "8080:80/TCP", 443]`},
		{"ports: [80-81:90-91]", "ports: [81:91, 80:90]"},
		{`ports: ["[::1]:80:80"]`, `ports: [{host_ip: "0:0::1", published: "80", target: 80, mode: ingress}]`},
		{"expose: [80, 81]", "expose: [80-81/tcp]"},
		{"volumes: [a:/a, b:/b:ro]", "volumes: [{type: volume, source: b, target: /b/, read_only: yes}, a:/a:rw]"},
		{"volumes: [/a/:/a:rprivate]", "volumes: [{type: bind, source: /a, target: /a, bind: {create_host_path: true}}]"},
		{"tmpfs: /run", "tmpfs: [/run/]"},
		{"extra_hosts: [b=::1, a:10.0.0.1]", `extra_hosts: {a: 10.0.0.1, b: ["[::1]"]}`},
		{"cap_add: [net_admin, CHOWN]", "cap_add: [CAP_CHOWN, NET_ADMIN, CHOWN]"},
		{"security_opt: [label:disable, no-new-privileges]", "security_opt: [no-new-privileges=true, label=disable]"},
		{"devices: [/dev/a]", "devices: [/dev/a:mrw]", "devices: [/dev/a:/dev/a:rwm]", "devices: [{source: /dev/a}]"},
		{"gpus: all", "gpus: [{count: all, capabilities: [gpu]}]", "gpus: [{}]"},
		{"ulimits: {nofile: 5}", "ulimits: {nofile: {hard: 5, soft: 5}}"},
		{"healthcheck: {test: a b, interval: 90s}", "healthcheck: {test: [CMD-SHELL, a b], interval: 1m30s}"},
		{"healthcheck: {disable: true, retries: 2}", "healthcheck: {test: [NONE]}", "healthcheck: {test: [None]}"},
		{"healthcheck: {test: NONE}", "healthcheck: {test: [CMD-SHELL, NONE]}"},
		{"cpuset: 0,1", `cpuset: "0, 1"`},
		{"stop_signal: SIGQUIT", "stop_signal: quit", "stop_signal: 3"},
		{"restart: no", `restart: "{{ false }}"`},
		{"restart: on-failure", "restart: on-failure:0"},
		{"networks: [a, b]", "networks: {b: {}, a: }"},
		{
			"files: {/a: {content: x}}", "files: {/a: {content: x, mode: 0644}}", `files: {//a/: {content: x, mode: "644"}}`,
			"files: {/a: {content: x, mode: 0o644, delivery: mount, syntax: ini}}", "vars: {m: 0644}\nfiles: {/a: {content: x, mode: '{{ m }}'}}",
		},
		{
			nothing, "restart: unless-stopped", "stop_grace_period: 10s", "networks: [default]", "container_name: lab-web",
			"privileged: false", "environment: {}", "labels: []", "logging: {options: {}}", "healthcheck: {}", "command:",
			"cpuset: ''", "cpu_shares: 0", "oom_score_adj: 0", "memswap_limit: 0", "dns_opt: []",
			"pull_policy: always", "ready: {port: 80}", "check: [a]", "on_failure: keep", "window: 02:00-03:00",
			"watch: [/etc/a]", "placement: {groups: [all]}", "vars: {unused: '{{ nope }}'}", "x-note: free",
			"files: {/a: {source: none, optional: true}}", "files: {/a: {enabled: false, source: '{{ nope }}'}}",
		},
	} {
		want := web(t, container(spellings[0])).Hash
		if spellings[0] != nothing && want == web(t, container(nothing)).Hash {
			t.Errorf("%q does not change the hash", spellings[0])
		}
		for _, spelling := range spellings[1:] {
			if web(t, container(spelling)).Hash != want {
				t.Errorf("%q and %q hash differently", spellings[0], spelling)
			}
		}
	}
}

func TestImageSpellingsAndWorkloadNameAreOutsideTheHash(t *testing.T) {
	site := render(t, "containers: {a: {image: nginx}, b: {image: 'nginx:latest'}, c: {image: docker.io/library/nginx}}")
	for _, w := range site.Workloads {
		equal(t, w.Hash, find(t, everyKey(t), "plain").Hash)
	}
}

func TestDifferentMeaningsHashDifferently(t *testing.T) {
	seen := map[string]string{}
	for _, keys := range []string{
		"", "command: []", "command: [a b]", "command: [a, b]", "command: [b, a]", "entrypoint: ''", "init: false",
		"dns: [1.1.1.1, 9.9.9.9]", "dns: [9.9.9.9, 1.1.1.1]", "environment: {A: ''}", "environment: {A: 1.10}", "environment: {A: 1.1}",
		"files: {/a: {content: ''}}", "files: {/b: {content: ''}}", "files: {/a: {content: '', mode: 0600}}",
		"files: {/a: {content: '', owner: 0}}", "files: {/a: {content: '', delivery: copy}}",
	} {
		hash := web(t, container(keys)).Hash
		if other, repeated := seen[hash]; repeated {
			t.Errorf("%q and %q hash alike", other, keys)
		}
		seen[hash] = keys
	}
}

const layered = `
vars_files: [globals.yml]
containers:
  other: {image: app:1, environment: {A: "{{ untouched }}"}}
  web:
    image: app:1
    env_file: web.env
    files:
      /etc/a.conf: {merge: [templates/a.conf.j2, override.conf]}
      /etc/site: {source: site}
-- globals.yml --
workers: 4
untouched: 1
-- templates/a.conf.j2 --
[main]
workers = {{ workers }}
mode = template
{% include "part.j2" %}
-- templates/part.j2 --
part = included
-- override.conf --
[main]
level = layer
-- web.env --
A=envfile
-- site/deep/down/file --
deep-content
`

func TestAnEditChangesOnlyTheHashOfItsUser(t *testing.T) {
	before := render(t, layered)
	for _, word := range []string{"workers: 4", "= template", "= included", "= layer", "=envfile", "deep-content"} {
		after := render(t, strings.Replace(layered, word, word+"0", 1))
		if find(t, after, "web").Hash == find(t, before, "web").Hash {
			t.Errorf("editing %q leaves the hash as it was", word)
		}
		equal(t, find(t, after, "other").Hash, find(t, before, "other").Hash)
	}
}

func TestOverrideToTheSameValueKeepsTheHash(t *testing.T) {
	same := strings.Replace(layered, "level = layer", "# a comment\nworkers=4\nlevel = layer", 1)
	equal(t, web(t, same).Hash, web(t, layered).Hash)
}

func TestLoopOverAMapAlwaysGivesOneHash(t *testing.T) {
	archive := container(`vars: {m: {z: 1, a: 2, k: 3, b: 4}}
files: {/a: {content: "{% for k in m %}{{ k }}{% endfor %} {{ hostvars }}"}}`)
	want := web(t, archive).Hash
	for range 100 {
		equal(t, web(t, archive).Hash, want)
	}
}

func TestWindowsLineEndingsAndByteOrderMarksChangeNothing(t *testing.T) {
	fsys := directory(layered)
	for name, file := range fsys {
		if !strings.HasPrefix(name, "site/") {
			file.Data = []byte("\uFEFF" + strings.ReplaceAll(string(file.Data), "\n", "\r\n"))
		}
	}
	equal(t, find(t, renderFS(t, fsys), "web").Hash, web(t, layered).Hash)
}
