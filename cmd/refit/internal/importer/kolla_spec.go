package importer

import (
	_ "embed"
	"errors"
	"slices"

	"gopkg.in/yaml.v3"
)

//go:embed kolla_preset.yaml
var sharedPreset string

// presetPrefix starts the name of each service's preset.
const presetPrefix = "kolla-"

var (
	// foundations are what OpenStack's services talk to.
	foundations = []string{"haproxy", "proxysql", "mariadb", "memcached", "rabbitmq", "keystone"}
	// needs has what a service cannot start without, within its own role.
	needs = map[string][]string{"nova-compute": {"nova-libvirt", "nova-conductor"}, "openvswitch-vswitchd": {"openvswitch-db-server"}}
)

// mainSpec is the first refit.yaml, which is the operator's from then on.
func (k *kollaImport) mainSpec(containers []*kollaContainer) (content, error) {
	var spec page
	spec.comment("", "This file is yours: another `refit import kolla` leaves it as it is.")
	spec.entry("", "site", scalar(k.Site))
	spec.entry("", "recipients", list(k.Recipients))
	spec.WriteString("\n")
	spec.comment("", "The presets are in "+kollaSpec+". Keys that you add here, such as `window` or `check`, win over theirs.")
	spec.containers(containers)
	return content{data: spec.Bytes(), mode: 0o644}, spec.err
}

func (p *page) containers(containers []*kollaContainer) {
	entries := map[string]*yaml.Node{}
	for _, c := range containers {
		entries[c.name] = mapping(scalar("extends"), scalar(presetPrefix+c.name))
		entries[c.name].Style = yaml.FlowStyle
	}
	p.WriteString("containers:\n")
	for _, name := range sortedKeys(entries) {
		p.entry(indent, name, entries[name])
	}
}

// generatedSpec has a preset for each container. It declares those that are unlisted in the operator's
// files, and turns off the presets that are gone, which those files may still name.
func (k *kollaImport) generatedSpec(containers, unlisted []*kollaContainer, gone []string) (content, error) {
	var spec page
	spec.comment("", "Written by `refit import kolla`, which replaces this file, "+kollaFolder+"/ and "+factsFolder+"/ each time.")
	spec.comment("", "Edit "+globalsFile+", "+overridesFolder+"/ or "+specFile+" instead.")
	inventories := []string{k.inventory}
	if has(k.generated)(groupsFile) {
		inventories = append(inventories, groupsFile)
	}
	spec.entry("", "inventory", list(inventories))
	spec.entry("", "playbook_dir", scalar(kollaFolder))
	spec.entry("", "facts", scalar(factsFolder))
	spec.entry("", "extra_vars_files", list([]string{globalsFile, passwordsFile, globalsFolder + "/*.y*ml", globalsFolder + "/*.json"}))
	vars := mapping(scalar("CONFIG_DIR"), scalar("."), scalar("kolla_action"), scalar("config"))
	if k.ansibleVersion != nil {
		version, err := variableNode(k.ansibleVersion, k.literal)
		if err != nil {
			return content{}, err
		}
		put(vars, "ansible_version", version)
	}
	spec.entry("", "vars", vars)
	if len(unlisted) > 0 {
		spec.WriteString("\n")
		spec.comment("", "To add keys to one of these, move its line to "+specFile+".")
		spec.containers(unlisted)
	}
	spec.WriteString("\npresets:\n" + sharedPreset)
	for _, c := range containers {
		preset, err := k.preset(c, containers)
		spec.err = errors.Join(spec.err, err)
		spec.WriteString("\n")
		spec.entry(indent, presetPrefix+c.name, preset)
	}
	for _, name := range gone {
		spec.WriteString("\n")
		spec.entry(indent, presetPrefix+name, mapping(scalar("enabled"), boolean(false)))
	}
	volumes := map[string]*yaml.Node{}
	for name, volume := range k.volumes {
		volumes[name] = &yaml.Node{}
		spec.err = errors.Join(spec.err, volumes[name].Encode(volume))
		volumes[name].Style = yaml.FlowStyle
	}
	spec.section("volumes", volumes)
	return content{data: spec.Bytes(), mode: 0o644}, spec.err
}

func (k *kollaImport) preset(c *kollaContainer, all []*kollaContainer) (*yaml.Node, error) {
	vars := mapping(scalar("kolla_service"), scalar(c.definition()))
	for _, name := range sortedKeys(c.role.Written) {
		value, err := variableNode(c.role.Written[name], k.template)
		if err != nil {
			return nil, err
		}
		put(vars, name, value)
	}
	preset := mapping(scalar("extends"), scalar("kolla"), scalar("roles"), list(k.rolePaths([]string{c.role.Path})), scalar("vars"), vars)
	if c.name != c.key {
		put(preset, "container_name", scalar(c.name))
	}
	if c.hosts != nil {
		put(preset, "placement", mapping(scalar("hosts"), list(c.hosts)))
	}
	if dependencies := c.dependencies(all); len(dependencies.Content) > 0 {
		put(preset, "depends_on", dependencies)
	}
	files := mapping()
	for _, destination := range sortedKeys(c.files) {
		key := scalar(destination)
		if jinjaSyntax.MatchString(destination) {
			key.Tag = rawTag
		}
		files.Content = append(files.Content, key, c.files[destination].entry)
	}
	if len(files.Content) > 0 {
		put(preset, "files", files)
	}
	return preset, nil
}

// dependencies keep Kolla's order on one host, as far as a start depends on it. The containers are in the
// order of their roles, in which OpenStack's own services begin with Keystone.
func (c *kollaContainer) dependencies(all []*kollaContainer) *yaml.Node {
	keystone := slices.IndexFunc(all, func(other *kollaContainer) bool { return other.name == "keystone" })
	dependencies, isOpenStack := mapping(), keystone >= 0 && slices.Index(all, c) >= keystone
	for _, other := range all {
		if isOpenStack && other.role.Path != c.role.Path && slices.Contains(foundations, other.name) || slices.Contains(needs[c.name], other.name) {
			optional := mapping(scalar("required"), boolean(false))
			optional.Style = yaml.FlowStyle
			put(dependencies, other.name, optional)
		}
	}
	return dependencies
}
