package renderers_test

import (
	"fmt"
	"strings"
	"testing"

	"refit/renderers"
	"refit/spec"
)

func changes(t *testing.T, before, after string) string {
	t.Helper()
	var lines []string
	for _, change := range renderers.Compare(web(t, before), web(t, after)) {
		lines = append(append(lines, change.Summary), change.Lines...)
	}
	return strings.Join(lines, "\n")
}

func TestChangedFileNamesItsCauseAndLines(t *testing.T) {
	const before = `
vars: {workers: 4, pool: "{{ workers * 2 }}"}
containers: {web: {image: app, files: {/nova.conf: {merge: [nova.j2, {path: config/nova.conf, optional: true}]}}}}
-- nova.j2 --
[DEFAULT]
a = 1
b = 2
pool = {{ pool }}
[libvirt]
virt_type = kvm
`
	const overridden = before + "-- config/nova.conf --\n[libvirt]\nvirt_type = qemu\n"
	equal(t, changes(t, before, overridden), "/nova.conf changed, from config/nova.conf\n  [libvirt]\n- virt_type = kvm\n+ virt_type = qemu")
	equal(t, changes(t, overridden, before), "/nova.conf changed, from config/nova.conf (no longer used)\n  [libvirt]\n- virt_type = qemu\n+ virt_type = kvm")
	equal(t, changes(t, before, strings.Replace(before, "workers: 4", "workers: 5", 1)),
		"/nova.conf changed, from variable workers\n  [DEFAULT]\n  b = 2\n- pool = 8\n+ pool = 10")
}

func TestEachDifferenceHasASummary(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{"user: a", "user: b", "user: a -> b"},
		{"environment: {A: 1, B: 1}", "environment: {B: 2, C: ''}", "environment: A removed\nenvironment: B changed\nenvironment: C added"},
		{"", "command: []", "command added"},
		{"ports: [80]", "ports: ['127.0.0.1:53:53/udp', 8080:80]", "ports: [80] -> [127.0.0.1:53:53/udp, 8080:80]"},
		{"volumes: [a:/a]", "volumes: [a:/a:ro]", "volumes: [lab_a:/a] -> [lab_a:/a:ro]"},
		{"volumes: [a:/a]", "volumes: [a:/a:nocopy]", "volumes changed"},
		{"mem_limit: 1g\ncpus: 1", "mem_limit: 512m\ncpus: 0.5", "cpus: 1 -> 0.5\nmem_limit: 1GiB -> 512MiB"},
		{"healthcheck: {interval: 5s}", "healthcheck: {interval: 1m}", "healthcheck.interval: 5s -> 1m0s"},
		{"memswap_limit: -1", "mem_limit: 1g\nmemswap_limit: 2g\ncpuset: 0-1", "cpuset: (unset) -> 0-1\nmem_limit: (unset) -> 1GiB\nmemswap_limit: -1 -> 2GiB"},
		{"", "init: false", "init: (unset) -> false"},
		{"labels: {a: 1}", "labels: {a: 2, api-token: hunter2}", "labels: a: 1 -> 2\nlabels: api-token added"},
		{"command: [a, --password, hunter1]", "command: [a, --password, hunter2]", "command changed"},
		{"files: {/a: {content: a}}", "files: {/b: {content: a}}", "/a removed\n/b added"},
		{"", "files: {/a: {source: .}}", "/a added"},
		{"files: {/a: {content: a}}", "files: {/a: {content: a, mode: 0600, owner: 1}}", "/a: mode 0644 -> 0600\n/a: owner (unset) -> 1:1"},
		{"files: {/db_password: {content: a}}", "files: {/db_password: {content: b}}", "/db_password changed\n  (not shown: its name suggests a secret)"},
		{"user: a", `user: "\e[2J"`, `user: a -> \x1b[2J`},
	} {
		equal(t, changes(t, container(c.before), container(c.after)), c.want)
	}
	equal(t, changes(t, container(""), "processes: {web: {command: a}}"), "kind: container -> process")
}

func withSyntax(t *testing.T, syntax, text string) *renderers.Workload {
	t.Helper()
	return web(t, container(fmt.Sprintf("files: {/a: {content: !raw %q, syntax: %s}}", text, syntax)))
}

func TestValidSyntaxPasses(t *testing.T) {
	for syntax, text := range map[string]string{
		"json": `{"a": [1e999]}`,
		"yaml": "a: !Ref b\n---\n- c\n",
		"toml": "[a]\nb = 1\n",
		"ini":  "!includedir /etc/mysql\n[mysqld]\nskip-name-resolve\na = 1\na = 2\n  more\n; note\n",
		"xml":  "<?xml version='1.0' encoding='ISO-8859-1'?>\n<!-- note -->\n<a><b/></a>\n",
	} {
		equal(t, withSyntax(t, syntax, text).CheckSyntax(), nil)
	}
}

func TestBrokenSyntaxNamesTheEntryAndTheLine(t *testing.T) {
	for _, c := range [][2]string{
		{"json", "{\n\"a\": 1,}"},
		{"yaml", "a: 1\nb: c: d\n"},
		{"yaml", "a: 1\na: 2\n"},
		{"toml", "a = 1\nb = \n"},
		{"ini", "a = 1\n[b\nc = 1\n"},
		{"xml", "<a>\n</b>"},
		{"xml", "<a/>\n<b/>"},
	} {
		oneProblem(t, spec.Problems(withSyntax(t, c[0], c[1]).CheckSyntax()), "refit.yaml:5:13", "/a:2 is not valid "+c[0])
	}
}
