package renderers_test

import (
	"slices"
	"strings"
	"testing"

	"refit/renderers"
)

// Workloads reuse each other's evaluations of a variable, which must not carry one's answer to another.
func TestLookupsAndSpecialVariablesAreEachWorkloadsOwn(t *testing.T) {
	site := render(t, `
hosts: {node1: {}, node2: {}}
vars:
  note: "{{ lookup('file', 'note') }}"
  role: "{{ role_name }}"
  names: "{{ lookup('varnames', '^own_') }}"
  peers: "{{ ansible_play_hosts | join('+') }}"
  word: plain
  loud: "{{ word | upper }}"
x-files: &files
  /f: {content: "{{ note }} {{ role }} {{ names }} {{ peers }} {{ lookup('template', 't.j2', template_vars={'word': workload.name}) | trim }} {{ loud }}"}
containers:
  a: {image: x, files: *files, roles: [r1], vars: {own_a: 1}}
  b: {image: x, files: *files, roles: [r1, r2], vars: {own_b: 1}, placement: {hosts: [node1]}}
-- t.j2 --
{{ loud }}
-- r1/files/note --
one
-- r2/files/note --
two
`)
	equal(t, contents(find(t, site, "a"))["/f"], "one r1 own_a node1+node2 A PLAIN")
	equal(t, contents(find(t, site, "b"))["/f"], "two r2 own_b node1 B PLAIN")
	var inputs []string
	for _, input := range find(t, site, "b").Inputs["/f"] {
		inputs = append(inputs, input.Name)
	}
	if !slices.Contains(inputs, "r2/files/note") || !slices.Contains(inputs, "t.j2") {
		t.Errorf("the inputs lack a file that a lookup read: %q", inputs)
	}
}

func TestATemplateInARoleFindsItsFilesWithoutRoles(t *testing.T) {
	w := web(t, container(`files:
  /f: {template: roles/r/templates/sub/f.j2}
  /g: {source: "{{ lookup('first_found', ['config/a', 'config/b']) }}"}`)+`
-- roles/r/templates/sub/f.j2 --
{% include 'part.j2' %} {{ lookup('file', 'note') }}
-- roles/r/templates/part.j2 --
part
-- roles/r/files/note --
note
-- config/b --
b
`)
	equal(t, contents(w), map[string]string{"/f": "part note\n", "/g": "b\n"})
}

func TestAnOwnVariableWinsOverASpecialOne(t *testing.T) {
	w := web(t, "vars: {omit: a, vars: b, ansible_version: c, template_path: d, role_name: e, q: f}\n"+container("files: {/f: {template: f.j2}}")+
		"-- f.j2 --\n{{ omit }}{{ vars }}{{ ansible_version }}{{ template_path }}{{ role_name }}{{ q }}\n")
	equal(t, contents(w)["/f"], "abcdef\n")
}

func TestASecretInATemplateLookupIsStillOne(t *testing.T) {
	keyFile, vars := sealed(t, "sesame")
	site, err := renderers.RenderWithKey(directory(vars+container(`environment: {A: "{{ lookup('template', 't.j2', template_vars={'n': 1}) }}"}
files: {/f: {content: "{{ lookup('template', 't.j2', template_vars={'n': 2}) }}"}}`)+"-- t.j2 --\n{{ hook }}{{ n }}\n"), testHost, keyFile)
	equal(t, lines(problemsOf(site, err)), "")
	equal(t, contents(find(t, site, "web"))["/f"], "sesame2\n")
	equal(t, contents(find(t, site, "web").Shown())["/f"], renderers.Placeholder+"2\n")
}

// Ansible gives these results, and so did the release before refit knew any of the names.
func TestASpecialVariableThatAnsibleLacksOrDoesNotUseIsNoError(t *testing.T) {
	const anywhere = "{{ role_name | default('a') }}{{ role_path is defined }}{{ role_uuid | d('b') }}{{ ansible_collection_name | d('c') }}" +
		"{{ word | default(inventory_dir) }}{{ word | default(connection) }}{{ true | ternary('e', ansible_version.full) }}{{ word | d(template_host) }}{{ own }}"
	w := web(t, `vars: {word: w, connection: "{{ ansible_connection }}", own: "{{ template_path | default('/p') }}"}`+"\n"+container(`files:
  /f: {template: f.j2}
  /g: {content: "`+anywhere+`{{ template_host | d('h') }}{{ ansible_shell_type | d('s') }}"}`)+"-- f.j2 --\n"+anywhere+"\n")
	equal(t, contents(w), map[string]string{"/f": "aFalsebcwwew/p\n", "/g": "aFalsebcwwew/phs"})
}

func TestSlowWorkIsPricedByItsTime(t *testing.T) {
	for archive, want := range map[string]string{
		"inventory: i\n" + container("") + "-- i --\nnode1\n" + strings.Repeat("h[1:90000]\n", 3):                                                   "steps in all",
		container("roles: ["+strings.Repeat("r, ", 101)+"]") + "-- r/a --\n":                                                                        "more than 100",
		container(`user: "{% for i in range(90) %}{{ 'a' | bcrypt_hash('a') }}{% endfor %}"`):                                                       "steps in all",
		container(`user: "{% for i in range(900) %}{{ lookup('csvfile', 'z', file='a') }}{% endfor %}"`) + "-- a --\n" + strings.Repeat("a\n", 900): "runaway loop",
	} {
		if got := lines(problemsOf(renderers.Render(directory(archive), testHost))); !strings.Contains(got, want) {
			t.Errorf("%.100s: got %.200q, want %q", archive, got, want)
		}
	}
}
