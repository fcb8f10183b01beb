package spec

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"sync"

	"refit/internal/budget"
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

// roleCache parses each role when one host first names it. It is safe for concurrent use.
type roleCache struct {
	dir *directory
	// own maps a folder to a function that returns its *parsedRole.
	own sync.Map
	// shared maps a folder to the *parsedRole that any host has read without a problem.
	// A problem may come from that host's budget, and so says nothing about another.
	shared *sync.Map
}

type parsedRole struct {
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
		case d.afford(budget.Value, 1): // a role is parsed before it is paid for
			parsed := c.parse(name)
			d.problems, d.warnings = append(d.problems, parsed.problems...), append(d.warnings, parsed.warnings...)
			roles = append(roles, parsed.role)
		}
	}
	return roles
}

// parse pays for each role once, whether or not another host has read it.
func (c *roleCache) parse(folder string) *parsedRole {
	once, _ := c.own.LoadOrStore(folder, sync.OnceValue(func() *parsedRole {
		p := c.read(folder)
		_ = c.dir.budget.Add(p.budget) // which fails the whole directory later
		return p
	}))
	return once.(func() *parsedRole)()
}

func (c *roleCache) read(folder string) *parsedRole {
	if p, known := c.shared.Load(folder); known {
		return p.(*parsedRole)
	}
	p := &parsedRole{report: report{budget: new(budget.Budget)}}
	read := func(part string) Vars {
		return c.dir.readNamedVars(&p.report, path.Join(folder, part, "main"), roleExtensions)
	}
	if p.role = (&Role{Path: folder, Defaults: read("defaults"), Vars: read("vars")}); p.problems == nil {
		c.shared.Store(folder, p)
	}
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
