package renderers_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"refit/renderers"
	"refit/spec"
)

// showing is an archive whose one file is this template.
func showing(template string) string {
	return fmt.Sprintf("containers: {web: {image: app, files: {/a: {content: %q}}}}\n", template)
}

func TestNestedGroupsWinOverTheirParents(t *testing.T) {
	w := web(t, showing("{{ [a, b, c, d] }} {{ group_names }} {{ groups.zone }}")+`
playbook_dir: play
hosts: {node2: {groups: [zone]}, node1: {groups: [rack]}}
groups:
  zone: {children: [rack], vars_files: [zone/*.yml], vars: {b: zone, c: zone}}
  rack: {vars: {c: rack}}
-- zone/1.yml --
{a: file, b: file}
-- play/group_vars/rack.yml --
{c: play, d: play}
`)
	equal(t, contents(w)["/a"], "['file', 'zone', 'rack', 'play'] ['rack', 'zone'] ['node2', 'node1']")
}

func TestGroupsAddToAnInventory(t *testing.T) {
	w := web(t, `
inventory: hosts
groups: {web: {vars: {a: groups, b: groups}}, all: {vars: {c: all}}, top: {children: web}}
containers: {web: {image: app, placement: {groups: [top]}, files: {/a: {content: "{{ [a, b, c] }} {{ groups.top }}"}}}}
-- hosts --
[web]
node1 b=host
-- group_vars/web --
{a: folder, c: folder}
`)
	equal(t, contents(w)["/a"], "['groups', 'host', 'folder'] ['node1']")
}

func TestInventoryReadsTheSameHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{"# é\n[web]\nnode[1:2]\tx='a b'  \n\n[web:vars]\ny=1", "# é\nweb:\n  hosts:\n    node[1:2]: {x: a b}\n  vars: {y: 1}"} {
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n") + "\r\n", utf16} {
			fsys := directory("inventory: hosts\n" + showing("{{ x }} {{ y + 1 }}"))
			fsys["hosts"] = &fstest.MapFile{Data: []byte(saved)}
			equal(t, spec.Hosts(fsys), []string{"node1", "node2"})
			equal(t, contents(find(t, renderFS(t, fsys), "web"))["/a"], "a b 2")
		}
	}
}

func TestFaultInAnInventoryIsNamed(t *testing.T) {
	var chain strings.Builder
	for i := range 150 {
		fmt.Fprintf(&chain, "[g%d:children]\ng%d\n", i, i+1)
	}
	for _, c := range []struct{ text, place, words string }{
		{"#!/bin/sh\necho {}", "hosts", "ansible-inventory -i hosts"},
		{"plugin: amazon.aws.aws_ec2", "hosts:1:9", "configures a plugin"},
		{`{"_meta": {}, "all": {"hosts": ["node1"]}}`, "hosts:1:11", "--yaml"},
		{"[web]", "refit.yaml:2:12", "lists no host"},
		{"node2", "refit.yaml:2:12", `not in the inventory; did you mean "node2"?`},
		{"node1\n[web ]\nx y", "hosts:2", "no valid section"},
		{"node1\n[web:var]\nx y", "hosts:2", ":children or :vars"},
		{"[web]\nnode1\n[wbe:vars]", "hosts:3", `did you mean "web"?`},
		{"node1\n[a:children]\nother", "hosts:3", "add a line [other]"},
		{"node1\n[a:children]\nb\n[b:children]\na", "hosts:2", "a -> b -> a"},
		{"node1\n[a:children]\nall", "hosts:2", "children of each other"},
		{"node1\n" + chain.String() + "[g150]", "hosts:202", "100 deep"},
		{"node1 a = 1", "hosts:1", "NAME=VALUE"},
		{"node1 a='1", "hosts:1", "quote is not closed"},
		{"node1 a={1,2}", "hosts:1", "as a set"},
		{"node1\n[all:vars]\nalone", "hosts:3", "has no ="},
		{"node1\n[all:vars]\nansible_group_priority=high", "hosts:3", "no whole number"},
		{"node1\nn[1-3]", "hosts:2", "no range"},
		{"node1\nn[01:100]", "hosts:2", "differ in length"},
		{"node1\nn[0:999][0:999]", "hosts:2", "more than 100000 hosts"},
		{"node1\nn\xe9", "hosts:2", "not UTF-8"},
		{"all:\n  hosts:\n    - node1", "hosts:3:5", "without dashes"},
		{"all:\n  hosts:\n\tnode1:", "hosts:3:1", "a tab"},
	} {
		_, err := renderers.Render(directory("inventory: hosts\n-- hosts --\n"+c.text), testHost)
		oneProblem(t, spec.Problems(err), c.place, c.words)
	}
	for keys, words := range map[string]string{
		"inventory: hosts\nhosts: {node1: }":     "cannot be combined",
		"inventory: none":                        "does not exist",
		"playbook_dir: hosts":                    "is no folder",
		"groups: {a: {children: [b]}}":           `unknown group "b"`,
		"groups: {a: {vars_files: ['{{ b }}']}}": "cannot be a template",
	} {
		_, err := renderers.Render(directory(keys+"\n-- hosts --\nnode1"), testHost)
		oneProblem(t, spec.Problems(err), "refit.yaml", words)
	}
}

func TestGroupVarsThatAnsiblePassesOverGetAWarning(t *testing.T) {
	site := render(t, "inventory: hosts\n-- hosts --\nnode1\n-- group_vars/all/a.yml --\n-- group_vars/all.yml --\n")
	oneProblem(t, site.Warnings, "group_vars/all.yml", "group_vars/all comes first")
}

func TestFactsAreReadInEachForm(t *testing.T) {
	const facts = `{"ansible_hostname": "{{ n }}", "eth0": {"mtu": 1500, "load": 1e1, "up": true, "id": "010"}, "ansible_host": "theirs"}`
	for name, text := range map[string]string{
		"node2.json": "\ufeff" + facts,
		"node2":      `{"ansible_facts": ` + facts + `, "changed": false}`,
		"s1_node2":   fmt.Sprintf(`{"__payload__": %q}`, strings.Replace(facts, `"010"`, `{"value": "010", "tags": [], "__ansible_type": "_AnsibleTaggedStr"}`, 1)),
	} {
		w := web(t, showing("{% set h = hostvars.node2 %}{{ h.name }} {{ h.ansible_facts.hostname }} {{ h.ansible_eth0 }} {{ h.ansible_host }} {{ ansible_port | default(22) }}")+`
facts: facts/
hosts: {node1: , node2: {vars: {name: "{{ ansible_hostname }}", ansible_hostname: loses, ansible_host: ours}}}
-- facts/`+name+" --\n"+text)
		equal(t, contents(w)["/a"], "{{ n }} {{ n }} {'mtu': 1500, 'load': 10.0, 'up': True, 'id': '010'} ours 22")
	}
}

func TestMissingOrBrokenFactsSpoilOnlyWhatUsesThem(t *testing.T) {
	for _, c := range []struct{ files, place, words string }{
		{"", "refit.yaml:3", "run `refit facts` on it, and save what that prints as facts/node1.json"},
		{"-- facts/node1 --\n{\n\"a\": 1,,\n}", "facts/node1:2", "invalid JSON"},
		{"-- facts/node1 --\n[]", "facts/node1", "holds a list"},
		{"-- facts/node1 --\n" + `{"changed": false, "msg": "no route", "unreachable": true}`, "facts/node1", "failed run"},
		{"-- facts/node1 --\n{}\n-- facts/s1_node1 --\n{}", "facts/node1", "remove the older file"},
	} {
		for _, use := range []string{"ansible_facts.hostname", "ansible_hostname | default('x')", "hostvars.node1 | to_json"} {
			site, err := renderers.Render(directory("facts: facts\n"+showing("{{ "+use+" }}")+"processes: {other: {command: '{{ ansible_managed }}'}}\n"+c.files), testHost)
			equal(t, find(t, site, "other").Err, nil)
			oneProblem(t, problemsOf(site, err), c.place, c.words)
		}
	}
}

// cloud has 175 nested groups, and for each host 40 containers of 8 files with a role and variables of their own.
func cloud(hosts int) fstest.MapFS {
	var refit, files strings.Builder
	fmt.Fprintf(&files, "-- hosts --\n[control]\nnode[1:3]\n[compute]\nnode[4:%d]\n[g0:children]\ncontrol\ncompute\n", hosts)
	for i := 1; i < 175; i++ {
		fmt.Fprintf(&files, "[g%d:children]\n%s\n", i, []string{"control", "control", fmt.Sprint("g", i/4)}[i%3])
	}
	refit.WriteString("inventory: hosts\nfacts: facts\ncontainers:\n")
	for i := range 40 {
		fmt.Fprintf(&refit, "  c%d:\n    image: app\n    roles: r%d\n    vars: {action: config}\n    files:\n", i, i/4)
		for j := range 8 {
			fmt.Fprintf(&refit, "      /%d: {template: t.j2, vars: {item: s%[1]d}}\n", j)
		}
	}
	for i := range 10 {
		fmt.Fprintf(&files, "-- r%d/defaults/main.yml --\nport: %[1]d\nservices:\n", i)
		for j := range 100 {
			fmt.Fprintf(&files, "  s%d: {url: '{{ address }}:{{ port + %[1]d }}', action: '{{ action }}'}\n", j)
		}
	}
	files.WriteString("-- group_vars/all --\naddress: '{{ ansible_facts.hostname }}'\n-- t.j2 --\n")
	files.WriteString("{{ services[item].url }}{% for h in groups.control %} {{ hostvars[h].address }}{% endfor %} {{ groups.g2 | length }}\n")
	for i := range hosts {
		fmt.Fprintf(&files, "-- facts/node%d --\n{\"hostname\": \"n%[1]d\"}\n", i+1)
	}
	return directory(refit.String() + files.String())
}

func TestLargeCloudIsWithinTheBudget(t *testing.T) {
	equal(t, contents(find(t, renderFS(t, cloud(1000)), "c39"))["/7"], "n1:16 n1 n2 n3 1000\n")
}

func BenchmarkRenderCloud(b *testing.B) {
	for _, hosts := range []int{10, 100, 1000, 5000} {
		fsys := cloud(hosts)
		b.Run(fmt.Sprint(hosts), func(b *testing.B) {
			for b.Loop() {
				renderFS(b, fsys)
			}
		})
	}
}

func FuzzInventoryAndFacts(f *testing.F) {
	f.Add("[a]\nnode[1:2]:22 x=\"[1, {'k': 2.5}]\"\n[b:children]\na\n[b:vars]\ny=r'\\x41'", `{"__payload__": "{\"a\": [1]}"}`)
	f.Add("a:\n  hosts: {node1: {x: 1}}\n  children: {b: {vars: {y: 2}}}", `{"ansible_facts": {"local": {}}}`)
	f.Add("\ufeff\ufeff\n...", "")
	f.Fuzz(func(_ *testing.T, inventory, facts string) {
		fsys := directory("inventory: hosts\nfacts: facts\n" + showing("{{ groups }} {{ hostvars.node1 | to_json }}"))
		fsys["hosts"], fsys["facts/node1"] = &fstest.MapFile{Data: []byte(inventory)}, &fstest.MapFile{Data: []byte(facts)}
		_, _ = renderers.Render(fsys, testHost) // it must only not panic
	})
}
