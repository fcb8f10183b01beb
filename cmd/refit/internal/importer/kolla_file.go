package importer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/secret"
)

const (
	thisHost  = "{{ inventory_hostname }}"
	ageSuffix = ".age"
)

// obstacle is a reason to keep a file as it is.
type obstacle string

func (o obstacle) Error() string { return string(o) }

const errComputedSecret obstacle = "a secret goes into it that only Kolla's tasks compute"

// recipe is a file's entry for one host.
type recipe struct {
	// origin is the key that gives the file its bytes, and from is that key's value.
	origin string
	from   *yaml.Node
	// options are the other keys, but for vars.
	options *yaml.Node
	vars    map[string]*yaml.Node
}

// describe writes a file's entry, which serves all hosts.
func (k *kollaImport) describe(c *kollaContainer, destination string) error {
	file := c.files[destination]
	entry, err := k.sharedEntry(c, destination)
	if reason, keep := errors.AsType[obstacle](err); keep {
		return k.keep(c, destination, string(reason))
	} else if err != nil {
		return err
	}
	file.entry = withHosts(c, file, entry)
	return nil
}

func (k *kollaImport) sharedEntry(c *kollaContainer, destination string) (*yaml.Node, error) {
	records := c.files[destination].records
	var first *recipe
	from, vars := map[string]*yaml.Node{}, map[string]map[string]*yaml.Node{}
	for _, host := range sortedKeys(records) {
		r, err := k.recipe(c, destination, records[host])
		if err != nil {
			return nil, err
		}
		if first = cmp.Or(first, r); r.origin != first.origin || !sameNode(r.options, first.options) {
			return nil, obstacle("Kolla makes it in another way for each host")
		}
		from[host] = r.from
		for name, value := range r.vars {
			if vars[name] == nil {
				vars[name] = map[string]*yaml.Node{}
			}
			vars[name][host] = value
		}
	}
	shared := mapping()
	for _, name := range sortedKeys(vars) {
		put(shared, name, forEachHost(name, vars[name], len(records), shared))
	}
	entry := mapping()
	put(entry, first.origin, forEachHost("kolla_"+first.origin, from, len(records), shared))
	entry.Content = append(entry.Content, first.options.Content...)
	if len(shared.Content) > 0 {
		put(entry, "vars", shared)
	}
	return entry, nil
}

// forEachHost gives the value that all hosts share, or else an expression that looks each one's up in a new variable.
func forEachHost(name string, values map[string]*yaml.Node, hosts int, vars *yaml.Node) *yaml.Node {
	table, alike := mapping(), len(values) == hosts
	for _, host := range sortedKeys(values) {
		put(table, host, values[host])
		alike = alike && sameNode(values[host], table.Content[1])
	}
	if alike {
		return table.Content[1]
	}
	put(vars, name+"_by_host", table)
	return scalar("{{ " + name + "_by_host[inventory_hostname] }}")
}

// withHosts leaves the file out on those of the container's hosts for which Kolla makes none.
func withHosts(c *kollaContainer, file *kollaFile, entry *yaml.Node) *yaml.Node {
	if len(file.records) < len(c.images) {
		hosts, _ := json.Marshal(sortedKeys(file.records)) // text always encodes, and this is Jinja's form too
		put(entry, "enabled", scalar("{{ inventory_hostname in "+string(hosts)+" }}"))
	}
	return entry
}

func (k *kollaImport) recipe(c *kollaContainer, destination string, record *fileRecord) (r *recipe, err error) {
	r = &recipe{options: mapping(), vars: map[string]*yaml.Node{}}
	if record.NoLog && len(record.Values) > 0 { // such as a Ceph key, cut from its keyring
		return nil, errComputedSecret
	}
	switch record.Action {
	case actionMergeINI, actionMergeYAML:
		err = k.setMerge(r, destination, record)
	case actionTemplate, actionCopy:
		err = k.setFirstFound(r, record)
	case actionContent:
		r.origin, r.from = "content", scalar(record.Text)
		if len(record.Values) > 0 { // such as the answer of a running service, of which only this much is needed
			r.from, err = k.literal(string(record.Content))
			record = &fileRecord{Mode: record.Mode}
		}
	default:
		err = obstacle("Kolla makes it on the host, from where it was read")
	}
	if err != nil {
		return nil, err
	}
	putMode(r.options, record)
	if r.origin == "source" || r.origin == "secret" {
		return r, nil
	}
	if roles := k.rolePaths(record.Roles); len(roles) > 0 && !slices.Equal(roles, k.rolePaths([]string{c.role.Path})) {
		put(r.options, "roles", list(roles))
	}
	for name, written := range record.Written {
		if !bytes.Equal(written, c.role.Written[name]) {
			if r.vars[name], err = variableNode(written, k.template); err != nil {
				return nil, err
			}
		}
	}
	for name, value := range record.Values {
		if r.vars[name], err = variableNode(value, k.literal); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func putMode(entry *yaml.Node, record *fileRecord) {
	if isOctal := record.Mode != "" && strings.Trim(record.Mode, "01234567") == ""; isOctal {
		put(entry, "mode", scalar(record.Mode))
	}
}

func (k *kollaImport) rolePaths(roles []string) (names []string) {
	for _, role := range roles {
		if name, inside := k.inDirectory(role); inside {
			names = append(names, name)
		}
	}
	return names
}

func (k *kollaImport) setMerge(r *recipe, destination string, record *fileRecord) error {
	names, err := k.sourceNames(record)
	r.origin, r.from = "merge", list(nil)
	r.from.Style = 0
	for _, name := range names {
		layer := scalar(forAnyHost(name, record.Host))
		if _, shipped := k.generated[name]; !shipped {
			layer = mapping(scalar("path"), layer, scalar("optional"), boolean(true))
			layer.Style = yaml.FlowStyle
		}
		r.from.Content = append(r.from.Content, layer)
	}
	if isYAML := record.Action == actionMergeYAML; isYAML != slices.Contains([]string{".yml", ".yaml"}, path.Ext(destination)) {
		put(r.options, "format", scalar(map[bool]string{true: "yaml", false: "ini"}[isYAML]))
	}
	if record.Compact {
		put(r.options, "whitespace", boolean(false))
	}
	if record.ExtendLists {
		put(r.options, "extend_lists", boolean(true))
	}
	return err
}

func (k *kollaImport) setFirstFound(r *recipe, record *fileRecord) error {
	names, err := k.sourceNames(record)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(record.Sources, isFile); i >= 0 {
		if name, _ := k.inDirectory(record.Sources[i]); within(name, certificatesFolder) || has(k.own)(name+ageSuffix) {
			return k.setCertificate(r, name, record.Sources[i], record)
		}
	}
	for i, name := range names {
		names[i] = forAnyHost(name, record.Host)
	}
	switch {
	case len(names) == 1 && record.Action == actionCopy:
		r.origin, r.from = "source", scalar(names[0])
	case record.Action == actionCopy:
		for i, name := range names {
			quoted, _ := json.Marshal(name) // text always encodes
			names[i] = strings.ReplaceAll(string(quoted), thisHost, `" ~ inventory_hostname ~ "`)
		}
		r.origin, r.from = "source", scalar("{{ lookup('first_found', ["+strings.Join(names, ", ")+"]) }}")
	case len(names) == 1:
		r.origin, r.from = "template", scalar(names[0])
	default:
		r.origin, r.from = "template", list(names)
	}
	return nil
}

// setCertificate takes a certificate into the directory, encrypted if it comes with its key. It also serves a file that was under Vault.
func (k *kollaImport) setCertificate(r *recipe, name, source string, record *fileRecord) (err error) {
	if r.origin = "source"; has(k.own)(name+ageSuffix) || !has(k.own)(name) && privateKey.Match(record.Content) {
		r.origin, name = "secret", name+ageSuffix
	}
	r.from = scalar(forAnyHost(name, record.Host))
	if own, found := k.own[name]; found {
		if !within(source, k.stage) { // the globals name Kolla's copy by its whole path, but the operator's counts
			_, record.Content, err = k.plainText(name, own.data)
		}
		return err
	}
	file := content{data: record.Content, mode: 0o644}
	if r.origin == "secret" {
		file.data, err = secret.EncryptFile(file.data, k.Recipients)
	}
	if k.add(name, file); k.again {
		k.notes.add("", "%s is added from Kolla's copy", name)
	}
	return err
}

// sourceNames gives the paths in the directory, also of sources that do not exist yet.
func (k *kollaImport) sourceNames(record *fileRecord) (names []string, err error) {
	for _, source := range record.Sources {
		name, inside := k.inDirectory(source)
		switch {
		case jinjaSyntax.MatchString(name):
			return nil, obstacle("the name of its source looks like a template")
		case inside && within(name, kollaFolder):
			names, err = append(names, name), errors.Join(err, k.generated.read(source, name))
		case inside:
			names = append(names, name)
		case isFile(source):
			return nil, obstacle(fmt.Sprintf("it is made from %s, which lies outside %s", strings.Replace(source, k.stage, k.ConfigDir, 1), path.Join(k.ConfigDir, overridesFolder)))
		default:
			k.notes.add("", "overrides outside %s are not read; give node_custom_config as a plain path, or leave it out", path.Join(k.ConfigDir, overridesFolder))
		}
	}
	return names, err
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && !info.IsDir()
}

// forAnyHost puts a template in place of the last folder that has the host's name.
func forAnyHost(name, host string) string {
	if i := strings.LastIndex(name, "/"+host+"/"); i >= 0 && !within(name, kollaFolder) {
		return name[:i+1] + thisHost + name[i+1+len(host):]
	}
	return name
}

// keep delivers each host's file as genconfig made it. It is encrypted, as a filter may have hidden a password in it.
func (k *kollaImport) keep(c *kollaContainer, destination, reason string) error {
	file := c.files[destination]
	name := func(host string) string {
		return path.Join(kollaFolder, "kept", host, c.name, strings.TrimPrefix(destination, path.Clean(c.role.ContainerFolder))) + ageSuffix
	}
	for host, record := range file.records {
		record.Content = k.relative(record.Content)
		data, err := secret.EncryptFile(record.Content, k.Recipients)
		if err != nil {
			return err
		}
		k.generated[name(host)] = content{data: data, mode: 0o644}
	}
	entry := mapping(scalar("secret"), scalar(name(thisHost)))
	putMode(entry, file.records[slices.Min(slices.Collect(maps.Keys(file.records)))])
	entry.Content[0].HeadComment = "NOTE: kept as it is: " + strings.Join(strings.Fields(reason), " ")
	file.keptFor, file.entry = reason, withHosts(c, file, entry)
	return nil
}
