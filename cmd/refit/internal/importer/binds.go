package importer

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"refit/internal/lazy"
)

// kollaConfig is where a Kolla container finds its /etc/kolla/SERVICE.
const kollaConfig = "/var/lib/kolla/config_files"

var (
	// hostsOwn is what the host keeps up to date, so that a copy would go stale.
	hostsOwn = lazy.MustCompile(`^/(?:etc)?$|^/(?:proc|sys|dev|run|boot|lib|lib64|bin|sbin|usr/(?:lib|lib64|bin|sbin|share|src)|var/(?:run|log|lib))(?:/|$)|` +
		`^/etc/(?:localtime|timezone|hosts|hostname|resolv\.conf|machine-id|os-release|passwd|group|shadow|ssl|pki|letsencrypt)(?:/|$)`)
	configFolder = lazy.MustCompile(`/etc/|^/docker-entrypoint`)
	configName   = lazy.MustCompile(`\.(?:conf|cnf|cfg|ini|toml|ya?ml|xml|properties|template|sh|sql)$|^(?:Caddyfile|config\.json)$`)
)

// captureBind turns a bind mount of config into files, and reports whether it has. An unclear one
// counts as data: a bind that is kept works as it did, and a copy of data would lose what is written to it.
func (c *conversion) captureBind(s types.ServiceConfig, v types.ServiceVolumeConfig, e *containerEntry) bool {
	inProject := within(v.Source, c.project.WorkingDir)
	kolla := v.Target == kollaConfig
	if hostsOwn.MatchString(v.Source) && !inProject && !kolla {
		return false
	}
	stays := func(why string) bool {
		c.notes.add(s.Name, "%s stays a bind mount, so an edit there replaces nothing: %s", v.Source, why)
		return false
	}
	writable := !v.ReadOnly && !kolla
	likelyConfig := kolla || configFolder.MatchString(v.Target) || configName.MatchString(path.Base(v.Target))
	switch {
	case writable && !likelyConfig:
		return false
	case v.Source == c.project.WorkingDir:
		return stays("it is the whole project")
	case v.Bind != nil && v.Bind.SELinux != "":
		return stays("files are not relabelled for SELinux")
	case !kolla && c.writtenByAnother(s.Name, v):
		return stays("another mount can write to it")
	case slices.ContainsFunc(targets(s), func(other string) bool { return other != v.Target && within(other, v.Target) }):
		return stays("something else is mounted inside it")
	}
	tree, err := readTree(v.Source, !inProject && !likelyConfig && !strings.HasPrefix(v.Source, "/etc/"))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return stays("it does not exist")
	case err != nil:
		return stays(err.Error())
	case len(tree) == 1 && len(tree[0].data) == 0:
		return stays("it is empty")
	case writable && slices.ContainsFunc(tree, func(f hostFile) bool { return !f.mode.IsDir() && !configName.MatchString(path.Base(v.Target+f.name)) }):
		return stays("it is writable and may hold data; if it is config, mount it :ro and import again")
	}
	c.deliver(s.Name, e, v.Target, v.Source, "files/"+s.Name+"/"+path.Base(v.Source), tree, within(v.Target, secretsFolder))
	if writable {
		c.noteLostWrites(s, v.Target, e, tree[0].mode.IsDir())
	}
	return true
}

// noteLostWrites keeps a lone file writable where refit can: entrypoints often edit or chown theirs.
// A copied folder would not hide what the image has there.
func (c *conversion) noteLostWrites(s types.ServiceConfig, target string, e *containerEntry, folder bool) {
	if folder || s.ReadOnly || slices.ContainsFunc(targets(s), func(other string) bool { return other != target && within(target, other) }) {
		c.notes.add(s.Name, "%s was a writable bind mount, and is read-only now; if the container writes there, move it back to volumes", target)
		return
	}
	file := e.Files[target]
	file.Delivery = "copy"
	e.Files[target] = file
	c.notes.add(s.Name, "%s was a writable bind mount, and is a copy now; what the container writes to it lasts until it is replaced", target)
}

// writtenByAnother ignores a writable mount of the very same config file or folder, which is captured too.
func (c *conversion) writtenByAnother(service string, v types.ServiceVolumeConfig) bool {
	for name, other := range c.project.Services {
		for _, o := range other.Volumes {
			same := o.Source == v.Source && !v.ReadOnly && (o.Target == v.Target || name == service)
			if o.Type == types.VolumeTypeBind && !o.ReadOnly && !same && !hostsOwnRoot(o.Source) && (within(v.Source, o.Source) || within(o.Source, v.Source)) {
				return true
			}
		}
	}
	return false
}

// hostsOwnRoot is what tools mount to look at the host, and says nothing about one folder in it.
func hostsOwnRoot(source string) bool { return source == "/" || source == "/etc" }

// targets lists the paths in the container at which something is mounted.
func targets(s types.ServiceConfig) (all []string) {
	for _, v := range s.Volumes {
		all = append(all, v.Target)
	}
	for _, tmpfs := range s.Tmpfs {
		target, _, _ := strings.Cut(tmpfs, ":")
		all = append(all, target)
	}
	for _, config := range s.Configs {
		all = append(all, objectTarget(types.FileReferenceConfig(config), "/"))
	}
	for _, secret := range s.Secrets {
		all = append(all, objectTarget(types.FileReferenceConfig(secret), secretsFolder))
	}
	return all
}
