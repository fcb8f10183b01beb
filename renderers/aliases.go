package renderers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"refit/internal/lazy"
	"refit/spec"
)

// What stands around a word that is used as a host's name. A port has two digits, so that an image's tag is none.
var (
	beforeHost = lazy.MustCompile(`(?i)(://|\bserver[ \t]+|host(name)?["']?[ \t]*[=:][ \t]*["']?)$`)
	afterHost  = lazy.MustCompile(`^:\d\d+([^.\w-]|$)`)
)

// aliasWarnings finds containers that seem to reach a start-first container by an alias. Only the container's name
// moves from the old instance to the new; an alias resolves to both, proved or not.
func aliasWarnings(site *Site) (warnings []*spec.Problem) {
	names := map[string]string{} // an alias to its container's name
	for _, w := range site.Workloads {
		if c, ok := w.Definition.(*spec.Container); ok && w.Rules.StartFirst {
			name := cmp.Or(c.ContainerName, site.Name+"-"+w.Name)
			names[w.Name] = name
			for _, a := range c.Networks {
				for _, alias := range a.Aliases {
					names[alias] = name
				}
			}
		}
	}
	for _, w := range site.Workloads {
		c, ok := w.Definition.(*spec.Container)
		if !ok || len(names) == 0 {
			continue
		}
		texts := map[string]string{"its command": strings.Join(slices.Concat(c.Entrypoint, c.Command), " ")}
		for key, value := range c.Environment {
			texts["the variable "+key] = key + "=" + value
		}
		for _, f := range w.Files {
			texts[f.Path] = string(f.Content)
		}
		for alias, place := range aliasesUsed(texts, names) {
			warnings = append(warnings, &spec.Problem{Pos: w.Pos, Message: fmt.Sprintf(
				"%s seems to connect to %s in %s, but with start-first that name also leads to an instance that is not ready or about to stop; write %s there",
				w.Name, alias, place, names[alias])})
		}
	}
	return warnings
}

// aliasesUsed maps each alias that the texts use as a host to the first that does. Beside its container's name, an alias
// is taken for a mere label, as of an upstream in nginx.
func aliasesUsed(texts, names map[string]string) map[string]string {
	const reach = 32
	used := map[string]string{}
	for _, place := range slices.Sorted(maps.Keys(texts)) {
		text, start := texts[place], 0
		for end := range len(text) + 1 {
			if end < len(text) && inHostName(text[end]) {
				continue
			}
			if word := text[start:end]; names[word] != "" && used[word] == "" &&
				(beforeHost.MatchString(text[max(0, start-reach):start]) || afterHost.MatchString(text[end:min(len(text), end+reach)])) {
				used[word] = place
			}
			start = end + 1
		}
	}
	for _, text := range texts {
		maps.DeleteFunc(used, func(alias, _ string) bool { return strings.Contains(text, names[alias]) })
	}
	return used
}

func inHostName(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '-' || b == '_' || b == '.'
}
