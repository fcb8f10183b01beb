package renderers_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"refit/renderers"
)

// randomVars defines some of v0 to v5, each from lower ones in any way that a variable can be read.
func randomVars(random *rand.Rand, where string, percent int) string {
	uses := []string{
		"NAME | default('-')", "lookup('vars', 'NAME', default='-')", "vars['NAME'] | d('-')", "'NAME' in vars",
		"hostvars[inventory_hostname].NAME | d('-')", "hostvars.node2.NAME | d('-')", "lookup('template', 'NAME.j2') | trim",
		"lookup('template', 'NAME.j2', template_vars={'v0': 'given'}) | trim", "lookup('file', 'note')", "query('varnames', '^v[0-9]') | length",
		"role_name | d('-')", "workload.name | d('-')", "query('fileglob', 'not*') | join",
	}
	var entries []string
	for i := range 6 {
		text := where
		for range min(i, 2) {
			text += "({{ " + strings.ReplaceAll(uses[random.IntN(len(uses))], "NAME", fmt.Sprint("v", random.IntN(i))) + " }})"
		}
		if random.IntN(100) < percent {
			entries = append(entries, fmt.Sprintf("v%d: %q", i, text))
		}
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

func TestAWorkloadRendersTheSameAloneAndAmongOthers(t *testing.T) {
	roleLists := []string{"[]", "[a]", "[b]", "[a, b]", "[b, a]"}
	for seed := range uint64(15) {
		random := rand.New(rand.NewPCG(seed, 0))
		roles := func() string { return roleLists[random.IntN(len(roleLists))] }
		head := "hosts: {node1: {}, node2: {vars: " + randomVars(random, "node2", 30) + "}}\nvars: " + randomVars(random, "site", 70) + "\ncontainers:\n"
		files, all := "-- note --\ntop\n-- a/files/note --\na\n", ""
		for _, name := range []string{"a/defaults", "a/vars", "b/defaults", "b/vars"} {
			files += fmt.Sprintf("-- %s/main.yml --\n%s\n", name, randomVars(random, name, 20))
		}
		for i := range 6 {
			files += fmt.Sprintf("-- v%d.j2 --\n{{ v%[1]d | d('-') }}\n-- b/templates/v%[1]d.j2 --\nb{{ v%[1]d | d('-') }}\n", i)
			all += fmt.Sprintf("{{ v%d | d('-') }} ", i)
		}
		var workloads []string
		for i := range 8 {
			workloads = append(workloads, fmt.Sprintf("  w%d: {image: a, roles: %s, vars: %s, files: {/a: {content: %q}, /b: {content: %[4]q, roles: %s, vars: %s}}}\n",
				i, roles(), randomVars(random, fmt.Sprint("w", i), 10), all, roles(), randomVars(random, "file", 10)))
		}
		together := render(t, head+strings.Join(workloads, "")+files)
		for i, workload := range workloads {
			alone, _ := renderers.Render(directory(head+workload+files), testHost)
			name := fmt.Sprint("w", i)
			equal(t, contents(find(t, together, name)), contents(find(t, alone, name)))
		}
	}
}
