package variables

import (
	"slices"
	"strings"

	"refit/renderers/internal/jinja"
	"refit/spec"
)

// The scopes of one render differ only in their workload, roles and own variables. So one may reuse
// another's evaluation if they agree on those of them that it used.

// These labels, among Inputs, mark what depends on more than the variables that it names.
const (
	rolesLabel = "context roles"
	scopeLabel = "context scope"
)

// dependOnRoles notes that what is being evaluated used the list of roles, as a search for a file does.
func (s *Scope) dependOnRoles() { s.mark(rolesLabel) }

// dependOnScope notes that what is being evaluated holds for this scope alone, as a list of all names does.
func (s *Scope) dependOnScope() { s.mark(scopeLabel) }

func (s *Scope) mark(label string) {
	if s.inputs != nil {
		s.inputs[label] = ""
	}
}

// sharedKey has room for one evaluation for all scopes, one for each role and one for each workload.
type sharedKey struct {
	label string
	owner owner
	// plain is set for scopes that keep all text.
	plain bool
}

// owner is the narrowest thing that an evaluation depends on. It is zero if that is the host.
type owner struct {
	role     *spec.Role
	workload string
}

// origin is what an evaluation took from its scope.
type origin struct {
	// locals has each name that it used, with what local gave for it.
	locals []localVar
	// roles and workload count only if its inputs say so.
	roles    []*spec.Role
	workload string
}

type localVar struct {
	name    string
	written *spec.Var
}

// local returns the winner among the scope's own definitions of a name, or nil. Scopes that get the
// same one agree on the name, whatever the host defines.
func (s *Scope) local(name string) (*spec.Var, owner) {
	c := &s.context
	if written := c.FileVars[name]; written != nil {
		return written, owner{}
	}
	if written := c.Vars[name]; written != nil {
		return written, owner{workload: c.Workload}
	}
	for _, role := range slices.Backward(c.Roles) {
		if written := role.Vars[name]; written != nil {
			return written, owner{role: role}
		}
	}
	for _, role := range slices.Backward(c.Roles) {
		if written := role.Defaults[name]; written != nil {
			return written, owner{role: role}
		}
	}
	if name == "workload" {
		return nil, owner{workload: c.Workload}
	}
	return nil, owner{}
}

// lookUp reuses another scope's result where this one would get the same.
func (v *view) lookUp(name string) *evaluation {
	s, label := v.scope, labelPrefix+v.prefix+name
	if e := s.findShared(label); e != nil {
		return e
	}
	e := &evaluation{label: label}
	e.inputs = s.Track(func() { v.evaluate(name, e) })
	e.secrets = secretsIn(e.inputs)
	s.share(e)
	return e
}

func (s *Scope) findShared(label string) *evaluation {
	// Outside a workload, the variable files may not have been read yet.
	if s.context.Workload == "" || s.isApart {
		return nil
	}
	of := func(o owner) *evaluation {
		if e, ok := s.site.shared.Load(sharedKey{label, o, s.keepsAllText}); ok && s.agreesWith(e.(*evaluation)) {
			return e.(*evaluation)
		}
		return nil
	}
	if e := of(owner{}); e != nil {
		return e
	}
	for _, role := range s.context.Roles {
		if e := of(owner{role: role}); e != nil {
			return e
		}
	}
	return of(owner{workload: s.context.Workload})
}

func (s *Scope) agreesWith(e *evaluation) bool {
	if _, used := e.inputs[rolesLabel]; used && !slices.Equal(e.roles, s.context.Roles) {
		return false
	}
	if _, used := e.inputs[labelPrefix+"workload"]; used && e.workload != s.context.Workload {
		return false
	}
	for _, used := range e.locals {
		if written, _ := s.local(used.name); written != used.written {
			return false
		}
	}
	return true
}

func (s *Scope) share(e *evaluation) {
	c := &s.context
	if e.label == labelPrefix+"groups" || strings.HasSuffix(e.label, "].groups") { // which is made once, and is too large to search for views
		return
	}
	if _, private := e.inputs[scopeLabel]; private || s.isApart || c.Workload == "" || e.err != nil || holdsView(e.value) {
		return
	}
	e.roles, e.workload = c.Roles, c.Workload
	var narrowest owner
	if _, used := e.inputs[rolesLabel]; used && len(c.Roles) > 0 {
		narrowest.role = c.Roles[len(c.Roles)-1]
	}
	for label := range e.inputs {
		name, isVariable := strings.CutPrefix(label, labelPrefix)
		if !isVariable {
			continue
		}
		if c.FileVars[name] != nil {
			return
		}
		written, o := s.local(name)
		e.locals = append(e.locals, localVar{name, written})
		if o.workload != "" || narrowest.workload == "" && slices.Index(c.Roles, o.role) > slices.Index(c.Roles, narrowest.role) {
			narrowest = o
		}
	}
	s.site.shared.Store(sharedKey{e.label, narrowest, s.keepsAllText}, e)
}

// holdsView reports whether a value has a part that is still tied to the scope that made it.
func holdsView(value jinja.Value) bool {
	switch value := value.(type) {
	case *jinja.List:
		return slices.ContainsFunc(value.Items(), holdsView)
	case *jinja.Dict:
		for _, item := range value.All() {
			if holdsView(item) {
				return true
			}
		}
	case jinja.Mapping:
		return true
	}
	return false
}
