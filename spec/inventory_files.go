package spec

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/budget"
	"refit/internal/suggest"
)

// What Ansible passes over in an inventory folder.
var (
	notInventoryNames      = []string{"group_vars", "host_vars", "vars_plugins"}
	notInventoryExtensions = []string{".pyc", ".pyo", ".bak", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry"}
)

// readInventory adds a file or folder of Ansible's to h, and returns the folder in which its group_vars/ would be.
func (dir *directory) readInventory(h *hierarchy, name string, pos Pos, depth int) (folder string) {
	switch info, err := fs.Stat(dir.fsys, name); {
	case errors.Is(err, fs.ErrNotExist):
		dir.fail(pos, "%q does not exist; name an inventory file or folder inside the directory", name)
	case err != nil:
		dir.failWith(pos, err)
	case !info.IsDir():
		dir.readInventoryFile(h, name, pos)
	case depth > maxFolderDepth:
		dir.fail(pos, "%q is more than %d folders deep; flatten it, or remove the link that loops", name, maxFolderDepth)
	default:
		for _, entry := range sortedKeys(dir.namesIn(name, pos)) {
			if !isIgnored(entry) && !slices.Contains(notInventoryNames, entry) && !slices.Contains(notInventoryExtensions, path.Ext(entry)) {
				dir.readInventory(h, path.Join(name, entry), pos, depth+1)
			}
		}
		return name
	}
	return path.Dir(name)
}

func (dir *directory) readInventoryFile(h *hierarchy, name string, pos Pos) {
	data, err := fs.ReadFile(dir.fsys, name)
	if err != nil {
		dir.failWith(pos, err)
		return
	}
	switch ext := path.Ext(name); {
	case bytes.HasPrefix(data, []byte("#!")), bytes.HasPrefix(data, []byte("\x7fELF")):
		h.refuseSource(Pos{File: name}, "is a program, and refit runs none to render")
	case ext == ".toml":
		h.refuseSource(Pos{File: name}, "is TOML, and refit reads INI and YAML")
	case len(data) > maxYAMLBytes:
		dir.fail(Pos{File: name}, "the file is larger than %d MiB; split it", maxYAMLBytes>>20)
	case ext == "" && isYAMLInventory(data), ext != "" && slices.Contains(inventoryExtensions, ext):
		h.readYAML((&parser{report: &dir.report, file: name, lastKeyWins: true}).parse(data))
	case dir.afford(budget.ParsedByte, len(data)):
		h.readINI(name, data)
	}
}

func (h *hierarchy) refuseSource(pos Pos, reason string) {
	h.fail(pos, "this inventory %s; save its result with `ansible-inventory -i %s --list --export --yaml --output hosts.yml`, and name that file", reason, pos.File)
}

// isYAMLInventory judges a file without an extension by its first line that counts, so that a slip further down is reported as one in YAML.
func isYAMLInventory(data []byte) bool {
	for line := range strings.Lines(decodedText(data)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			var first yaml.Node
			return line[0] == '{' || strings.HasPrefix(line, "---") || line[0] != ';' && !strings.Contains(strings.Split(line, ":")[0], "=") &&
				yaml.Unmarshal([]byte(line), &first) == nil && len(first.Content) > 0 && first.Content[0].Kind == yaml.MappingNode
		}
	}
	return false
}

func (h *hierarchy) readYAML(top node) {
	if plugin := valuesOf("plugin", top); plugin != nil && plugin[0].isScalar() && !plugin[0].isNull() {
		h.refuseSource(plugin[0].pos(), "configures a plugin, and refit runs none to render")
	} else if meta := valuesOf("_meta", top); meta != nil {
		h.fail(meta[0].pos(), "this is a program's output, not an inventory; run `ansible-inventory` with --list --export --yaml")
	} else {
		for _, p := range top.pairs() {
			h.readYAMLGroup(p)
		}
	}
}

var yamlGroupKeys = []string{"hosts", "children", "vars"}

func (h *hierarchy) readYAMLGroup(written pair) *group {
	g := h.group(written.name(), written.key.pos())
	for _, section := range h.yamlEntries(written, false) {
		if !slices.Contains(yamlGroupKeys, section.name()) {
			h.warn(section.key.pos(), "%q is skipped, in Ansible too; %s", section.name(),
				suggest.Hint(section.name(), yamlGroupKeys, "put it under the group's hosts, children or vars"))
			continue
		}
		for _, p := range h.yamlEntries(section, true) {
			switch section.name() {
			case "vars":
				h.setGroupVar(g, p.variable())
			case "children":
				h.addChild(g, h.readYAMLGroup(p))
			default:
				var vars []*Var
				for _, v := range h.yamlEntries(p, false) {
					vars = append(vars, v.variable())
				}
				h.addHosts(g, p.name(), p.key.pos(), vars)
			}
		}
	}
	return g
}

// yamlEntries returns those of p's value, in which a lone name may stand for a map with that key.
func (h *hierarchy) yamlEntries(p pair, takesName bool) []pair {
	switch value := p.value; {
	case value.isNull() || value.isMap():
	case value.isScalar() && takesName:
		return []pair{{value, value.null()}}
	default:
		h.fail(value.pos(), "%s takes a map, not %s; write `NAME:` lines under it, without dashes", p.name(), value.shape())
	}
	return p.value.pairs()
}

func (h *hierarchy) setGroupVar(g *group, v *Var) {
	if v.Name != "ansible_group_priority" {
		g.inline[v.Name] = v
	} else if priority, err := strconv.Atoi(v.Value.Value); err == nil {
		g.priority = priority
	} else {
		h.fail(v.Pos, "ansible_group_priority is no whole number; write one such as 10")
	}
}

// addHosts adds those that a pattern such as web[01:03]:2222 stands for.
func (h *hierarchy) addHosts(g *group, pattern string, pos Pos, vars []*Var) {
	const valuesPerHost = 10
	if h.budget.Err() != nil {
		return
	}
	names, port, err := expandHostPattern(pattern)
	if err != nil {
		h.fail(pos, "%v", err)
	}
	if !h.afford(budget.Value, len(names)*(valuesPerHost+len(vars))) {
		return
	}
	for _, name := range names {
		host := h.host(name, pos)
		if host.file == "" && port != 0 { // only its first mention counts
			host.inline["ansible_port"] = &Var{Name: "ansible_port", Pos: pos, Value: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: strconv.Itoa(port)}}
		}
		host.file = host.pos.File
		h.addHost(g, host)
		for _, v := range vars {
			if namesake := h.groupByName[name]; namesake != nil {
				h.warn(v.Pos, "%q names a group too, which gets these variables, in Ansible too; rename one of them", name)
				h.setGroupVar(namesake, v)
			} else {
				host.inline[v.Name] = v
			}
		}
	}
}
