package importer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/docker/docker/api/types/container"
	"github.com/mattn/go-shellwords"

	"refit/internal/dockerclient"
)

// carrier corrects a service of the files by its container, which is what the operator relies on.
type carrier struct {
	*survey
	service *types.ServiceConfig
	// running is the container as a service, without what repeats its image, and config has that too.
	running types.ServiceConfig
	config  container.Config
	// carried names the keys in which the files gave way.
	carried []string
}

func (s *survey) carry(ctx context.Context, service *types.ServiceConfig, existing container.InspectResponse) error {
	// The reading has a conversion of its own, as its notes and networks may not apply to the files.
	reader, scratch := *s, *s.conversion
	project := *s.project
	project.Networks, scratch.notes = types.Networks{}, nil
	scratch.project, reader.conversion = &project, &scratch
	running, err := reader.service(ctx, existing)
	if err != nil {
		return err
	}
	s.project.Volumes = project.Volumes

	c := &carrier{survey: s, service: service, running: running, config: *existing.Config}
	c.carryImage(ctx, existing.Image)
	c.carryCommand()
	c.carryEnvironment()
	c.carryMounts()
	c.carryNetworks(project.Networks)
	c.carrySettings()
	if len(c.carried) > 0 {
		s.notes.add(service.Name, "the files differ from its container, which was followed for %s", strings.Join(c.carried, ", "))
	}
	return nil
}

func (c *carrier) carryImage(ctx context.Context, id string) {
	written := cmp.Or(c.vars.resolve(c.service.Image), strings.ToLower(c.project.Name+"-"+c.service.Name))
	if found, err := c.engine.ImageInspect(ctx, written); err == nil && found.ID == id {
		return
	}
	c.service.Image, c.carried = c.running.Image, append(c.carried, "image")
	if c.service.PullPolicy = ""; c.service.Build != nil {
		c.service.PullPolicy = types.PullPolicyNever
	}
	if c.running.Image != c.config.Image {
		c.notes.add(c.service.Name, "image is pinned to the one that it runs, as %s no longer names that", c.config.Image)
	}
}

// words are those of a marked command.
func (c *carrier) words(command []string) (words []string) {
	for _, word := range command {
		if line, whole := strings.CutPrefix(word, unsplit); whole {
			words, _ = shellwords.Parse(c.vars.resolve(line)) // the loader has parsed it
		} else {
			words = append(words, c.vars.resolve(word))
		}
	}
	return words
}

func (c *carrier) carryCommand() {
	agrees := func(written, beyondImage, actual []string) bool {
		if len(written) == 0 {
			return strings.Join(beyondImage, "") == ""
		}
		return slices.Equal(c.words(written), actual)
	}
	s := c.service
	if agrees(s.Entrypoint, c.running.Entrypoint, c.config.Entrypoint) && agrees(s.Command, c.running.Command, c.config.Cmd) {
		return
	}
	written := slices.Concat(s.Entrypoint, s.Command)
	s.Entrypoint, s.Command, c.carried = c.running.Entrypoint, c.running.Command, append(c.carried, "command")
	for _, command := range [][]string{s.Entrypoint, s.Command} {
		for i, word := range command {
			if j := slices.IndexFunc(written, func(marked string) bool { return c.vars.resolve(marked) == word }); j >= 0 {
				command[i] = written[j]
			} else if slices.ContainsFunc(written, c.vars.readsSecret) {
				command[i] = c.vars.hide(word, s.Name+"_command_secret")
			}
		}
	}
}

func (c *carrier) carryEnvironment() {
	written, actual := c.environment(*c.service), types.NewMapping(c.config.Env)
	var names []string
	for name := range written {
		if !has(actual)(name) {
			delete(written, name)
			names = append(names, name)
		}
	}
	for name, value := range actual {
		marked, isWritten := written[name]
		if isWritten && c.vars.resolve(marked) == value || !isWritten && c.running.Environment[name] == nil {
			continue
		}
		if written[name], names = value, append(names, name); c.vars.readsSecret(marked) {
			written[name] = c.vars.hide(value, c.service.Name+"_"+name)
		}
	}
	if slices.Sort(names); len(names) > 0 {
		c.service.Environment = types.Mapping(written).ToMappingWithEquals()
		c.carried = append(c.carried, "environment ("+strings.Join(names, ", ")+")")
	}
}

func (c *carrier) carryMounts() {
	s := c.service
	var changed []string
	mounts := slices.Clone(c.running.Volumes)
	for i, actual := range mounts {
		j := slices.IndexFunc(s.Volumes, func(v types.ServiceVolumeConfig) bool { return path.Clean(v.Target) == actual.Target })
		switch {
		case j >= 0 && c.sameMount(s.Volumes[j], actual):
			mounts[i] = s.Volumes[j]
			mounts[i].Source = cmp.Or(mounts[i].Source, actual.Source) // an anonymous volume has a name by now
		case c.keepsObject(actual):
			mounts[i].Type = ""
		// The image's own volumes and those of volumes_from are in no file.
		case j >= 0, !anonymousName.MatchString(c.project.Volumes[actual.Source].Name) && s.VolumesFrom == nil:
			changed = append(changed, actual.Target)
		}
	}
	for _, v := range s.Volumes {
		if !slices.Contains(targets(c.running), path.Clean(v.Target)) {
			changed = append(changed, v.Target)
		}
	}
	// The files' order is kept.
	position := func(m types.ServiceVolumeConfig) uint {
		return uint(slices.IndexFunc(s.Volumes, func(v types.ServiceVolumeConfig) bool { return path.Clean(v.Target) == path.Clean(m.Target) }))
	}
	slices.SortStableFunc(mounts, func(a, b types.ServiceVolumeConfig) int { return cmp.Compare(position(a), position(b)) })
	s.Volumes, s.VolumesFrom = slices.DeleteFunc(mounts, func(v types.ServiceVolumeConfig) bool { return v.Type == "" }), nil
	if slices.Sort(changed); len(changed) > 0 {
		c.carried = append(c.carried, "volumes ("+strings.Join(changed, ", ")+")")
	}
	carrySet(c, "tmpfs", &s.Tmpfs, c.running.Tmpfs)
}

func (c *carrier) sameMount(written, actual types.ServiceVolumeConfig) bool {
	subpath := func(v types.ServiceVolumeConfig) string {
		return cmp.Or(v.Volume, &types.ServiceVolumeVolume{}).Subpath
	}
	switch {
	case written.Type != actual.Type || written.ReadOnly != actual.ReadOnly || subpath(written) != subpath(actual):
		return false
	case written.Type == types.VolumeTypeVolume:
		return written.Source == "" || c.project.Volumes[written.Source].Name == c.project.Volumes[actual.Source].Name
	}
	return path.Clean(written.Source) == path.Clean(actual.Source) || sameFile(written.Source, actual.Source)
}

// keepsObject reports whether a mount is one of the service's configs or secrets. One that the files take from elsewhere gives way to it.
func (c *carrier) keepsObject(actual types.ServiceVolumeConfig) (kept bool) {
	givesWay := func(use types.FileReferenceConfig, folder, file string) bool {
		here := objectTarget(use, folder) == actual.Target
		kept = kept || here && sameFile(file, actual.Source)
		return here && !kept
	}
	c.service.Configs = slices.DeleteFunc(c.service.Configs, func(use types.ServiceConfigObjConfig) bool {
		return givesWay(types.FileReferenceConfig(use), "/", c.project.Configs[use.Source].File)
	})
	c.service.Secrets = slices.DeleteFunc(c.service.Secrets, func(use types.ServiceSecretConfig) bool {
		return givesWay(types.FileReferenceConfig(use), secretsFolder, c.project.Secrets[use.Source].File)
	})
	return kept
}

// carryNetworks takes the networks that the running service has under the given keys.
func (c *carrier) carryNetworks(declared types.Networks) {
	s := c.service
	if strings.Contains(s.NetworkMode+c.running.NetworkMode, ":") || s.NetworkMode != "" && c.running.NetworkMode == "" && has(declared)(s.NetworkMode) {
		return // a shared namespace is refused, and a network that is named as the mode stays as it is
	}
	changed := unless(s.NetworkMode, "default", "bridge") != unless(c.running.NetworkMode, "bridge") || len(s.Networks) != len(c.running.Networks)
	joined := map[string]*types.ServiceNetworkConfig{}
	for _, name := range sortedKeys(c.running.Networks) {
		actual, key := c.running.Networks[name], c.networkKey(name, declared[name])
		written := cmp.Or(s.Networks[key], &types.ServiceNetworkConfig{})
		if c.podman { // which does not tell a fixed address from another
			actual.Ipv4Address, actual.Ipv6Address = written.Ipv4Address, written.Ipv6Address
		}
		changed = changed || !has(s.Networks)(key) || written.Ipv4Address != actual.Ipv4Address || written.Ipv6Address != actual.Ipv6Address
		written.Ipv4Address, written.Ipv6Address = actual.Ipv4Address, actual.Ipv6Address
		for _, alias := range actual.Aliases {
			if !slices.Contains(written.Aliases, alias) {
				written.Aliases, changed = append(written.Aliases, alias), true
			}
		}
		joined[key] = written
	}
	s.Links = append(s.Links, c.running.Links...) // Compose gives a link more names than are written
	if changed {
		s.NetworkMode, s.Networks, c.carried = c.running.NetworkMode, joined, append(c.carried, "networks")
	}
}

// networkKey returns the project's key for an existing network. One that the files do not know is somebody else's.
func (c *carrier) networkKey(wanted string, existing types.NetworkConfig) string {
	for _, key := range sortedKeys(c.project.Networks) {
		if c.project.Networks[key].Name == existing.Name {
			return key
		}
	}
	if existing.Labels[labelProject] != c.project.Name {
		existing = types.NetworkConfig{Name: existing.Name, External: true}
	}
	key := unique(wanted, "-", has(c.project.Networks))
	c.project.Networks = maps.Collect(maps.All(c.project.Networks)) // it may be nil
	c.project.Networks[key] = existing
	return key
}

func (c *carrier) carrySettings() {
	s, r := c.service, c.running
	for key, setting := range map[string]struct {
		written             *string
		beyondImage, actual string
	}{
		"user": {&s.User, r.User, c.config.User}, "working_dir": {&s.WorkingDir, r.WorkingDir, c.config.WorkingDir},
		"hostname": {&s.Hostname, r.Hostname, c.config.Hostname}, "domainname": {&s.DomainName, r.DomainName, r.DomainName},
	} {
		if written := c.vars.resolve(*setting.written); written != setting.beyondImage && (written == "" || written != setting.actual) {
			*setting.written, c.carried = setting.beyondImage, append(c.carried, key)
		}
	}
	if cmp.Or(c.vars.resolve(s.Restart), restartOf(s.Deploy)) != cmp.Or(r.Restart, types.RestartPolicyNo) {
		s.Restart, c.carried = cmp.Or(r.Restart, types.RestartPolicyNo), append(c.carried, "restart")
	}
	if !c.sameSet(s.ExtraHosts.AsList("="), r.ExtraHosts.AsList("=")) {
		s.ExtraHosts, c.carried = r.ExtraHosts, append(c.carried, "extra_hosts")
	}
	if !c.sameSet(portTexts(s.Ports), portTexts(r.Ports)) {
		s.Ports, c.carried = r.Ports, append(c.carried, "ports")
	}
	carrySet(c, "dns", &s.DNS, r.DNS)
	carrySet(c, "dns_search", &s.DNSSearch, r.DNSSearch)
	carrySet(c, "dns_opt", &s.DNSOpts, r.DNSOpts)
	carrySet(c, "group_add", &s.GroupAdd, r.GroupAdd)
	if !c.sameSet(dockerclient.Capabilities(s.CapAdd), dockerclient.Capabilities(r.CapAdd)) || !c.sameSet(dockerclient.Capabilities(s.CapDrop), dockerclient.Capabilities(r.CapDrop)) {
		s.CapAdd, s.CapDrop, c.carried = r.CapAdd, r.CapDrop, append(c.carried, "capabilities")
	}
	carryValue(c, "privileged", &s.Privileged, r.Privileged)
	carryValue(c, "read_only", &s.ReadOnly, r.ReadOnly)
	carryValue(c, "oom_score_adj", &s.OomScoreAdj, r.OomScoreAdj)

	// These can also be changed by `docker update`. An engine drops a limit that its kernel lacks.
	foldDeployLimits(s)
	if c.info.MemoryLimit {
		carryValue(c, "mem_limit", &s.MemLimit, r.MemLimit)
		carryValue(c, "mem_reservation", &s.MemReservation, r.MemReservation)
	}
	if c.info.SwapLimit && unless(s.MemSwapLimit, 2*s.MemLimit) != r.MemSwapLimit {
		carryValue(c, "memswap_limit", &s.MemSwapLimit, r.MemSwapLimit)
	}
	if c.info.CPUShares {
		carryValue(c, "cpu_shares", &s.CPUShares, r.CPUShares)
	}
	if c.info.CPUSet {
		carryValue(c, "cpuset", &s.CPUSet, r.CPUSet)
	}
	if c.info.PidsLimit && max(s.PidsLimit, 0) != max(r.PidsLimit, 0) {
		carryValue(c, "pids_limit", &s.PidsLimit, r.PidsLimit)
	}
	if fmt.Sprintf("%.3f", s.CPUS) != fmt.Sprintf("%.3f", r.CPUS) {
		carryValue(c, "cpus", &s.CPUS, r.CPUS)
	}
	slices.Sort(c.carried)
}

func carryValue[T comparable](c *carrier, key string, written *T, actual T) {
	if *written != actual {
		*written, c.carried = actual, append(c.carried, key)
	}
}

func carrySet[S ~[]string](c *carrier, key string, written *S, actual S) {
	if !c.sameSet(*written, actual) {
		*written, c.carried = actual, append(c.carried, key)
	}
}

// sameSet compares marked strings with plain ones, in any order.
func (c *carrier) sameSet(written, actual []string) bool {
	set := func(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
	return slices.Equal(set(c.words(written)), set(actual))
}

func portTexts(ports []types.ServicePortConfig) (texts []string) {
	for _, port := range ports {
		port.HostIP, port.Published = unless(port.HostIP, "0.0.0.0"), unless(port.Published, "0")
		texts = append(texts, portText(port))
	}
	return texts
}
