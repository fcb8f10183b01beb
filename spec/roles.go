package spec

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"sync"
)

// Role is the variables of one of Ansible's roles. All its users in one load share it.
type Role struct {
	// Path is its folder in the directory.
	Path string
	// Defaults lose to all other variables, and Vars win over a host's.
	Defaults, Vars Vars
}

// roleExtensions are in the order in which Ansible tries them.
var roleExtensions = []string{".yml", ".yaml", ".json", ""}

// roleCache parses each role when it is first named. It is safe for concurrent use.
type roleCache struct {
	dir    *directory
	byPath sync.Map // localPath to *parsedRole
}

type parsedRole struct {
	once sync.Once
	role *Role
	report
}

// named returns the roles that a `roles` key lists.
func (c *roleCache) named(d *decoder, layers []node) (roles []*Role) {
	var folders []at[localPath]
	d.decode(&folders, "roles", valuesOf("roles", layers...)...)
	if len(folders) > maxRoles {
		d.fail(folders[maxRoles].Pos, "roles lists more than %d; name only those whose variables or files are used", maxRoles)
		return nil
	}
	for _, folder := range folders {
		name := string(folder.Value)
		switch info, err := fs.Stat(c.dir.fsys, name); {
		case errors.Is(err, fs.ErrNotExist):
			d.fail(folder.Pos, "role %q does not exist; write the path of its folder, such as roles/%s", name, path.Base(name))
		case err != nil:
			d.failWith(folder.Pos, err)
		case !info.IsDir():
			d.fail(folder.Pos, "role %q is a file; name the role's folder, which holds defaults/ and vars/", name)
		default:
			parsed := c.parse(name)
			d.problems, d.warnings = append(d.problems, parsed.problems...), append(d.warnings, parsed.warnings...)
			roles = append(roles, parsed.role)
		}
	}
	return roles
}

func (c *roleCache) parse(folder string) *parsedRole {
	entry, _ := c.byPath.LoadOrStore(folder, &parsedRole{report: report{budget: c.dir.budget}})
	p := entry.(*parsedRole)
	p.once.Do(func() {
		read := func(part string) Vars {
			return c.dir.readNamedVars(&p.report, path.Join(folder, part, "main"), roleExtensions)
		}
		p.role = &Role{Path: folder, Defaults: read("defaults"), Vars: read("vars")}
	})
	return p
}

// enterFile returns the scope for a file's entry, or nil if it has neither vars nor roles.
func (w *draft) enterFile(layers []node) Scope {
	if valuesOf("vars", layers...) == nil && valuesOf("roles", layers...) == nil {
		return nil
	}
	context := w.context
	context.Parent = w.Scope
	w.decode(&context.FileVars, "vars", valuesOf("vars", layers...)...)
	w.scope = w.loader.expander(context)
	context.Roles = slices.Concat(context.Roles, w.loader.roles.named(&w.decoder, layers))
	w.scope = w.loader.expander(context)
	return w.scope
}
