package importer

import (
	"encoding/json"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/lazy"
)

// kollaContainer is one of Kolla's services, on all hosts that run it.
type kollaContainer struct {
	// name is the workload's, and key its key in the role's dict.
	name, key string
	// role is its first record, and service its entry there.
	role    *roleRecord
	service serviceRecord
	// images and folders have, for each host, its image and the folder with its config.
	images, folders map[string]string
	// files are by their paths in the container.
	files map[string]*kollaFile
	// hosts is set if its groups alone would put it on other hosts too.
	hosts []string
}

// kollaFile is one file of a container.
type kollaFile struct {
	// records are by host.
	records map[string]*fileRecord
	entry   *yaml.Node
	// keptFor says why it is delivered as it is. It is empty for one that is rendered.
	keptFor string
}

const importWhole = "import without --limit, --tags and --skip-tags"

// convert turns the recording into containers, and copies what their files are made from.
func (k *kollaImport) convert(run *recording) error {
	if k.partial = run.partial; k.partial {
		k.notes.add("", "genconfig ran only in part, so containers may be missing, and files that one role makes for another, such as HAProxy's; "+importWhole+" before you adopt")
	}
	for _, role := range run.roles {
		for _, name := range sortedKeys(role.Services) {
			k.addService(name, role)
		}
	}
	for _, record := range run.files {
		k.addFile(record)
	}
	k.containers = slices.DeleteFunc(k.containers, k.staysKollas)
	if len(k.containers) == 0 {
		return errors.New("genconfig configured no container; check the inventory, and any --tags or --limit")
	}
	roles := map[string]bool{}
	for _, c := range k.containers {
		roles[c.role.Path] = true
		for _, destination := range sortedKeys(c.files) {
			file := c.files[destination]
			for _, record := range file.records {
				for _, role := range record.Roles {
					roles[role] = true
				}
			}
			if err := k.describe(c, destination); err != nil {
				return err
			}
		}
	}
	if err := k.copyKolla(sortedKeys(roles)); err != nil {
		return err
	}
	return errors.Join(k.addFacts(run), k.addGroups(run.groups))
}

func (k *kollaImport) addService(name string, role *roleRecord) {
	service := role.Services[name]
	if service.ContainerName == "" { // it is only an entry for the load balancer
		return
	}
	i := slices.IndexFunc(k.containers, func(c *kollaContainer) bool { return c.name == name })
	if i < 0 {
		i = len(k.containers)
		k.containers = append(k.containers, &kollaContainer{
			name: name, key: name, role: role, service: service, images: map[string]string{}, folders: map[string]string{}, files: map[string]*kollaFile{},
		})
	}
	c := k.containers[i]
	c.images[role.Host] = service.Image
	for _, volume := range service.Volumes {
		switch parts := strings.Split(volume, ":"); {
		case len(parts) < 2:
		case path.Clean(parts[1]) == path.Clean(role.ContainerFolder):
			c.folders[role.Host] = path.Clean(parts[0])
		case !path.IsAbs(parts[0]):
			k.volumes[parts[0]] = resourceEntry{Name: parts[0], Adopt: true}
		}
	}
	for _, limit := range sortedKeys(service.Dimensions) {
		if !slices.Contains(carriedDimensions, limit) {
			k.notes.add(name, "its dimension %s is left out: refit has no such setting", limit)
		}
	}
}

// carriedDimensions are those that kolla_preset.yaml reads.
var carriedDimensions = []string{"ulimits", "mem_limit", "mem_reservation", "memswap_limit", "cpu_shares", "cpuset_cpus"}

// addFile lets a later task's file replace an earlier one's.
func (k *kollaImport) addFile(record *fileRecord) {
	used := false
	for _, c := range k.containers {
		folder := c.folders[record.Host]
		if !within(record.Destination, folder) {
			continue
		}
		destination := path.Join(c.role.ContainerFolder, strings.TrimPrefix(record.Destination, folder))
		if used = true; c.files[destination] == nil {
			c.files[destination] = &kollaFile{records: map[string]*fileRecord{}}
		}
		c.files[destination].records[record.Host] = record
	}
	if !used {
		k.notes.add("", "%s is left to Kolla: it is in no imported container's config folder", record.Destination)
	}
}

func (k *kollaImport) staysKollas(c *kollaContainer) bool {
	if c.service.Iterate {
		k.notes.add(c.name, "it is left to Kolla, which runs several numbered containers for it")
		return true
	}
	for _, destination := range sortedKeys(c.files) {
		for _, record := range c.files[destination].records {
			if record.TooLarge {
				k.notes.add(c.name, "it is left to Kolla, as %s is over %d MiB, the most that a directory's file may hold", path.Base(destination), maxFileBytes>>20)
				return true
			}
		}
	}
	return false
}

// copyKolla copies what templates can read: the playbooks' variables, and all of each role but its tasks.
func (k *kollaImport) copyKolla(roles []string) error {
	sources := []string{filepath.Join(k.kolla.playbooks, "group_vars"), filepath.Join(k.kolla.playbooks, "host_vars")}
	for _, role := range roles {
		for _, part := range []string{"defaults", "vars", "templates", "files"} {
			sources = append(sources, filepath.Join(role, part))
		}
	}
	for _, source := range sources {
		if name, inside := k.inDirectory(source); inside {
			if err := k.generated.read(source, name); err != nil {
				return err
			}
		}
	}
	err := k.generated.read(filepath.Join(k.kolla.playbooks, "../LICENSE"), kollaFolder+"/LICENSE")
	for name, file := range k.generated {
		file.mode |= 0o044 // Kolla's templates name passwords, and hold none
		k.generated[name] = file
	}
	return err
}

// inDirectory gives the path in the directory for one that genconfig used.
func (k *kollaImport) inDirectory(source string) (name string, inside bool) {
	source = filepath.Clean(source)
	if within(source, k.kolla.playbooks) {
		return path.Join(kollaFolder, strings.TrimPrefix(source, k.kolla.playbooks)), true
	}
	for _, top := range []string{k.stage, k.ConfigDir} {
		if name, inside = strings.CutPrefix(source, top+"/"); inside {
			return name, within(name, overridesFolder) || within(name, certificatesFolder) || within(name, inventoryFolder)
		}
	}
	return "", false
}

// changingFacts would make each import differ from the last, or may hold secrets.
var changingFacts = []string{
	"date_time", "uptime_seconds", "loadavg", "memfree_mb", "memory_mb", "swapfree_mb", "mounts", "lvm", "devices", "device_links",
	"env", "cmdline", "proc_cmdline", "python", "discovered_interpreter_python", "gather_subset", "module_setup",
}

func (k *kollaImport) addFacts(run *recording) error {
	for _, host := range run.hosts {
		k.ansibleVersion = host.Ansible
		maps.DeleteFunc(host.Facts, func(name string, _ json.RawMessage) bool {
			return slices.Contains(changingFacts, name) || strings.HasPrefix(name, "_")
		})
		if zone := run.timezones[host.Name]; zone != "" {
			host.Facts["kolla_timezone"], _ = json.Marshal(zone) // text always encodes
		}
		data, err := json.MarshalIndent(host.Facts, "", indent)
		if err != nil {
			return err
		}
		if strings.Contains(host.Name, "/") {
			return errors.New("the host " + host.Name + " has a slash in its name, so no file can hold its facts; rename it")
		}
		k.generated[path.Join(factsFolder, host.Name+".json")] = content{data: append(data, '\n'), mode: 0o644}
	}
	return nil
}

// playGroups only choose the plays that a host takes part in.
var playGroups = lazy.MustCompile(`^(?:enable_|kolla_action_|all_using_limit_)`)

// addGroups writes an inventory of the groups that Kolla's tasks make, such as the shards of MariaDB.
func (k *kollaImport) addGroups(groups map[string][]string) error {
	var inventory page
	for _, name := range sortedKeys(groups) {
		hosts := mapping()
		for _, host := range groups[name] {
			put(hosts, host, mapping())
		}
		if !playGroups.MatchString(name) {
			inventory.entry("", name, mapping(scalar("hosts"), hosts))
		}
	}
	if inventory.Len() > 0 {
		k.generated[groupsFile] = content{data: inventory.Bytes(), mode: 0o644}
	}
	return inventory.err
}
