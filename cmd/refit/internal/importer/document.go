package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/lazy"
)

// directory finishes an import. Which variables are in use is known only when the spec is spelt
// out, so lastNotes is called then.
func (c *conversion) directory(origin string, lastNotes func()) (*Directory, error) {
	containers, containersErr := spellAll(c, c.containers, "labels")
	volumes, volumesErr := spellAll(c, c.volumes, "labels")
	networks, networksErr := spellAll(c, c.networks, "labels", "driver_opts")
	if err := errors.Join(containersErr, volumesErr, networksErr); err != nil {
		return nil, err
	}
	lastNotes()
	slices.SortFunc(c.notes, func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Message, b.Message))
	})

	var spec page
	spec.comment("", "Imported from "+origin+".")
	spec.notes("", c.notes, "")
	spec.entry("", "site", scalar(c.site))
	secrets := c.vars.values(true)
	if len(secrets) > 0 {
		var file page
		file.comment("", "Encrypt these before you commit them: refit secret encrypt --file "+SecretsFile)
		file.variables("", secrets)
		c.contents[SecretsFile] = content{data: file.Bytes(), mode: 0o600, listed: true}
		spec.err = file.err
		spec.WriteString("\nvars_files: [" + SecretsFile + "]\n")
	}
	if plain := c.vars.values(false); len(plain) > 0 {
		spec.WriteString("\nvars:\n")
		spec.variables(indent, plain)
	}
	spec.WriteString("\ncontainers:")
	for _, name := range slices.Sorted(maps.Keys(containers)) {
		spec.WriteString("\n")
		spec.notes(indent, c.notes, name)
		spec.entry(indent, name, containers[name])
	}
	spec.section("volumes", volumes)
	spec.section("networks", networks)
	c.contents[specFile] = content{data: spec.Bytes(), mode: 0o644, listed: true}

	d := &Directory{
		Site: c.site, Workloads: sortedKeys(containers), Secrets: sortedKeys(secrets), PrivateFiles: []string{},
		Notes: append([]Note{}, c.notes...), Adopts: c.exists, contents: c.contents,
	}
	for _, name := range sortedKeys(c.contents) {
		if c.contents[name].listed {
			d.Files = append(d.Files, name)
		}
		if c.contents[name].private() && name != SecretsFile {
			d.PrivateFiles = append(d.PrivateFiles, name)
		}
	}
	return d, spec.err
}

// sortedKeys is never nil, so that JSON has a list.
func sortedKeys[V any](m map[string]V) []string {
	return append([]string{}, slices.Sorted(maps.Keys(m))...)
}

const indent = "  "

// page is YAML that is written entry by entry, which the encoder cannot set apart with blank lines.
type page struct {
	bytes.Buffer
	err error
}

var unprintable = lazy.MustCompile(`[\pC\p{Zl}\p{Zp}]`)

func (p *page) comment(margin, text string) {
	fmt.Fprintf(p, "%s# %s\n", margin, unprintable.ReplaceAllStringFunc(text, func(r string) string { return strings.Trim(strconv.Quote(r), `"`) }))
}

func (p *page) notes(margin string, all notes, workload string) {
	for _, note := range all {
		if note.Workload == workload {
			p.comment(margin, "NOTE: "+note.Message)
		}
	}
}

func (p *page) entry(margin, key string, value *yaml.Node) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(len(indent))
	p.err = errors.Join(p.err, encoder.Encode(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar(key), value}}), encoder.Close())
	for line := range strings.Lines(text.String()) {
		if line != "\n" {
			p.WriteString(margin)
		}
		p.WriteString(line)
	}
}

func (p *page) section(title string, entries map[string]*yaml.Node) {
	if len(entries) > 0 {
		p.WriteString("\n" + title + ":\n")
	}
	for _, key := range sortedKeys(entries) {
		p.entry(indent, key, entries[key])
	}
}

func (p *page) variables(margin string, values map[string]string) {
	for _, name := range sortedKeys(values) {
		value := scalar(values[name])
		if jinjaSyntax.MatchString(value.Value) {
			value.Tag = rawTag
		}
		p.entry(margin, name, value)
	}
}
