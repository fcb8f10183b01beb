package importer

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/interpolation"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/tree"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/mattn/go-shellwords"
)

// unsplit starts a command whose words depend on a variable's value, so that it must stay a string.
const unsplit = "\x01"

// marker keeps variables through compose-go's loader. The loader interpolates a string and then
// casts it by its place in the file; where that place takes any text, the cast gives the marked string.
type marker struct {
	*conversion
	// marked is the string that was interpolated last.
	marked string
	// asked has the names that the files refer to, and whether one was empty for want of a value.
	asked map[string]bool
	// inMounts has those that mounts refer to.
	inMounts map[string]bool
	// folder is where relative paths start.
	folder string
}

func (m *marker) install(options *loader.Options) {
	if options.Interpolate == nil { // the pass that only finds the files
		return
	}
	casts := maps.Clone(options.Interpolate.TypeCastMapping)
	for paths, cast := range map[string]interpolation.Cast{
		"image platform hostname user working_dir restart stop_signal group_add.[] dns dns.[] dns_search dns_search.[] " +
			"environment.* labels.* sysctls.* logging.driver logging.options.* command.[] entrypoint.[] " +
			"healthcheck.test healthcheck.test.[] ports.[].published": m.text,
		"command entrypoint": m.command,
		"ports.[]":           m.port,
		"volumes.[]":         m.mount,
		"volumes.[].source":  m.source,
		"volumes.[].target":  m.target,
	} {
		for _, path := range strings.Fields(paths) {
			casts[tree.Path("services.*."+path)] = cast
		}
	}
	for _, path := range []tree.Path{"configs.*.content", "volumes.*.driver_opts.*", "networks.*.driver_opts.*"} {
		casts[path] = m.text
	}
	options.Interpolate.TypeCastMapping, options.Interpolate.Substitute = casts, m.substitute
}

func (m *marker) substitute(text string, lookup template.Mapping) (string, error) {
	value, err := substitute(text, lookup)
	if err != nil {
		return "", err
	}
	for name := range template.ExtractVariables(map[string]any{"": text}, template.DefaultPattern) {
		_, set := lookup(name)
		bare := !strings.Contains(text, "{"+name+":") && !strings.Contains(text, "{"+name+"-") && !strings.Contains(text, "{"+name+"+")
		m.asked[name] = m.asked[name] || !set && bare
	}
	// Should the two readings ever differ, Compose's is right.
	if m.marked = m.vars.translate(text, lookup); m.vars.resolve(m.marked) != value {
		m.marked = value
	}
	return value, nil
}

func (m *marker) text(string) (any, error) { return m.marked, nil }

func (m *marker) command(value string) (any, error) {
	want, err := shellwords.Parse(value)
	words, markedErr := shellwords.Parse(m.marked)
	if err != nil || markedErr != nil {
		return value, nil // the loader reports it, with its place
	}
	if slices.EqualFunc(words, want, func(word, wanted string) bool { return m.vars.resolve(word) == wanted }) {
		return m.marked, nil
	}
	return []any{unsplit + m.marked}, nil
}

// port remembers how a port was spelt, since the loader must be able to parse it.
func (m *marker) port(value string) (any, error) {
	if ports, err := types.ParsePortConfig(value); err == nil && m.marked != value {
		for _, port := range ports {
			m.spellings[portText(port)] = m.marked
		}
	}
	return value, nil
}

// mount does the same for the paths of a mount in the short syntax.
func (m *marker) mount(value string) (any, error) {
	parts := strings.Split(m.marked, ":")
	if len(parts) > 1 {
		m.spellSource(parts[0])
	}
	m.spellTarget(parts[min(1, len(parts)-1)])
	return value, nil
}

func (m *marker) source(value string) (any, error) {
	m.spellSource(m.marked)
	return value, nil
}

func (m *marker) target(value string) (any, error) {
	m.spellTarget(m.marked)
	return value, nil
}

func (m *marker) spellSource(marked string) {
	switch source := m.noteMount(marked); {
	case source == marked || strings.Contains(source, ":"):
	case filepath.IsAbs(source):
		m.spellings[filepath.Clean(source)] = marked
	case strings.HasPrefix(source, "~"):
	default: // refit would start from its own directory; path_join also lets the variable become absolute
		e := m.vars.operand(marked, "path")
		folder := m.vars.operand(m.folder, "project_folder")
		e.code, e.value = "["+folder.code+", "+e.code+"] | path_join", filepath.Join(m.folder, source)
		e.reads = append(e.reads, folder.reads...)
		m.spellings[e.value] = m.vars.mark(e)
	}
}

func (m *marker) spellTarget(marked string) {
	if target := m.noteMount(marked); target != marked && filepath.IsAbs(target) && !strings.Contains(target, ":") {
		m.spellings[targetKey(target)] = marked
	}
}

// targetKey keeps a path in a container apart from the same one on the host.
func targetKey(target string) string { return ":" + filepath.Clean(target) }

// noteMount returns what a part of a mount stands for, and remembers its variables.
func (m *marker) noteMount(marked string) string {
	for _, name := range m.vars.reads(marked) {
		m.inMounts[name] = true
	}
	return m.vars.resolve(marked)
}

// mountReads reports whether any mount that is written refers to the variable.
func (m *marker) mountReads(name string) bool {
	for _, e := range m.containers {
		if slices.ContainsFunc(e.Volumes, func(v mountEntry) bool { return slices.Contains(m.vars.reads(v.Source+v.Target), name) }) {
			return true
		}
	}
	return false
}
