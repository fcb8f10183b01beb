package renderers_test

import (
	"fmt"
	"testing"

	"refit/internal/secret"
	"refit/renderers"
)

func TestRolesFilesAndExtraVarsFollowTheirPrecedence(t *testing.T) {
	w := web(t, `
vars_files: site.yml
extra_vars_files: [extra/*.yml]
hosts: {node1: {vars: {d: host, e: host}}}
containers:
  web:
    image: app
    roles: [roles/one, roles/two]
    vars: {g: workload, h: workload}
    files:
      /own: {template: all.j2, roles: roles/three, vars: {h: file, i: file}}
      /plain: {template: all.j2}
      /seen: {content: "{% for name in 'acegi' %}{{ hostvars.node1[name] | default('-') }} {% endfor %}"}
-- all.j2 --
{{ [a, b, c, d, e, f, g, h, i] | join(' ') }}
-- roles/one/defaults/main.yml --
{a: one, b: one, c: one}
-- roles/one/vars/main.yaml --
{e: one-vars, f: one-vars, g: one-vars}
-- roles/two/defaults/main/1.yml --
{b: early, e: two}
-- roles/two/defaults/main/2/more --
{b: two}
-- roles/two/defaults/main/README.md --
Not variables.
-- roles/three/vars/main.yml --
{f: three-vars}
-- site.yml --
{c: site, d: site}
-- extra/1.yml --
{i: early}
-- extra/2.yml --
{i: extra}
`)
	equal(t, contents(w), map[string]string{
		"/own":   "one two site host one-vars three-vars workload file extra\n",
		"/plain": "one two site host one-vars one-vars workload workload extra\n",
		"/seen":  "- site host - extra ",
	})
}

func TestSharedVariableSeesEachRoleAndFile(t *testing.T) {
	archive := `
vars: {url: "{{ scheme | default('http') }}:{{ port }}", link: "{{ url }}/{{ workload.name }}"}
presets:
  base:
    image: app
    files:
      /plain: {content: "{{ url }} {{ link }}"}
      /vars: {content: "{{ url }} {{ link }}", vars: {port: 9}}
      /role: {content: "{{ url }} {{ link }}", roles: tls}
containers:
`
	for i := range 30 {
		archive += fmt.Sprintf("  w%d: {extends: base, %s}\n", i, []string{"roles: a", "roles: b", "roles: a, vars: {port: 3}"}[i%3])
	}
	site := render(t, archive+"-- a/defaults/main.yml --\nport: 1\n-- b/defaults/main.yml --\nport: 2\n-- tls/vars/main.yml --\nscheme: https\n")
	for i := range 30 {
		want := func(scheme string, port int) string { return fmt.Sprintf("%s:%d %[1]s:%[2]d/w%d", scheme, port, i) }
		equal(t, contents(find(t, site, fmt.Sprint("w", i))), map[string]string{"/plain": want("http", i%3+1), "/vars": want("http", 9), "/role": want("https", i%3+1)})
	}
}

func TestOtherKeysSeeRolesAndVars(t *testing.T) {
	site := render(t, `
hosts: {node1: {groups: [db]}, node2: }
vars: {given: {v: !raw "{{ w }}"}}
containers:
  off: {image: app, roles: r, enabled: "{{ run }}"}
  other: {image: app, roles: broken, placement: {hosts: [node2]}}
  web:
    image: app
    roles: r
    placement: {groups: ["{{ group }}"]}
    files:
      /a: {merge: ["{{ name }}.ini"], mode: "{{ mode }}", vars: {name: a, mode: "0600"}}
      /b: {content: b, enabled: "{{ wanted }}", vars: {wanted: false}}
      /c: "{{ {'template': 'v.j2', 'vars': given} }}"
-- r/defaults/main.yml --
{run: no, group: db}
-- broken/defaults/main.yml --
not: [yaml
-- a.ini --
[{{ name }}]
key = 1
-- v.j2 --
{{ v }}
`)
	equal(t, len(site.Workloads), 1)
	equal(t, contents(site.Workloads[0]), map[string]string{"/a": "[a]\nkey = 1\n\n", "/c": "{{ w }}\n"})
	equal(t, site.Workloads[0].Files[0].Mode, 0o600)
}

func TestSecretsOfAFileAreItsWorkloads(t *testing.T) {
	key, public := newKey(t)
	sealed := func(text string) string {
		value, err := secret.Encrypt(text, []string{public})
		equal(t, err, nil)
		return "{content: '{{ word }}', vars: {word: !age " + value + "}}"
	}
	first, second := sealed("first"), sealed("second")
	with := func(a, b string) *renderers.Workload {
		site, err := renderers.RenderWithKey(directory(container("files: {/a: "+a+", /b: "+b+"}")), testHost, key)
		equal(t, lines(problemsOf(site, err)), "")
		return site.Workloads[0]
	}
	w := with(first, second)
	equal(t, contents(w), map[string]string{"/a": "first", "/b": "second"})
	equal(t, contents(w.Shown()), map[string]string{"/a": renderers.Placeholder, "/b": renderers.Placeholder})
	equal(t, renderers.ChangedSecrets(w, with(sealed("other"), second)), []string{"word"})
	equal(t, renderers.ChangedSecrets(w, with(first, sealed("other"))), []string{"word"})
}

func TestFaultInARoleSpoilsItsUsersAlone(t *testing.T) {
	for role, c := range map[string]struct{ place, words string }{
		"nginx":                   {"refit.yaml:5:12", "such as roles/nginx"},
		"roles/bad/vars/main.yml": {"refit.yaml:5:12", "is a file"},
		"roles/bad":               {"roles/bad/vars/main.yml:1:1", "holds a list"},
		"../roles":                {"refit.yaml:5:12", "not inside"},
	} {
		site, err := renderers.Render(directory(container("roles: "+role)+"  good: {image: app}\n-- roles/bad/vars/main.yml --\n- a\n"), testHost)
		equal(t, err, nil)
		equal(t, find(t, site, "good").Err, nil)
		oneProblem(t, problemsOf(site, err), c.place, c.words)
	}
}
