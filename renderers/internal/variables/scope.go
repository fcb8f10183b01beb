// Package variables evaluates a workload's variables when they are first used, renders templates
// with them, and notes what each result was made from.
package variables

import (
	"errors"
	"sync"

	"gopkg.in/yaml.v3"

	"refit/internal/budget"
	"refit/renderers/internal/jinja"
	"refit/renderers/internal/snapshot"
	"refit/spec"
)

// Directory holds what the renders of all hosts share. Its zero value is ready for use.
type Directory struct {
	templates jinja.Cache
	// groups is the built-in variable, which is the same in every scope and for every host.
	groups struct {
		once   sync.Once
		value  jinja.Value
		digest string
	}
	hosts struct {
		once  sync.Once
		index hostIndex
	}
}

// Site holds what the scopes of one render share.
type Site struct {
	directory *Directory
	engine    *jinja.Engine
	files     *snapshot.FS
	// shared maps a sharedKey to an *evaluation that other scopes may reuse.
	shared sync.Map
	// reveal gives what stands for a secret, and revealed remembers that by variable and ciphertext.
	reveal   Reveal
	revealed sync.Map
	// conversions maps labels to each conversion, and warnings is a set of spec.Problem.
	conversions, warnings sync.Map
	// paidFacts is the set of hosts whose facts have been used.
	paidFacts sync.Map
}

// NewSite returns a Site for one render of one host.
func (d *Directory) NewSite(files *snapshot.FS, reveal Reveal) *Site {
	return &Site{directory: d, engine: &jinja.Engine{Budget: files.Budget, Shared: &d.templates}, files: files, reveal: reveal}
}

// Inputs maps the path of a file, or "variable NAME", to its digest. A variable that was asked
// for and is not defined has "".
type Inputs map[string]string

// Scope implements spec.Scope.
type Scope struct {
	site    *Site
	context spec.Context
	own     *view
	// others are the hosts that hostvars has been asked for.
	others map[string]*view
	// inputs collects what is being used just now. It may be nil.
	inputs Inputs
	// pending names the variables being evaluated, outermost first.
	pending []string
	secrets map[string]string
	// isApart marks a scope that a single evaluation has made for itself, or that is another host's.
	isApart bool
	// given are the template_vars of a lookup, which win over all variables.
	given *jinja.Dict
	// hidden are definitions that hostvars passes over.
	hidden []*spec.Var

	// converting is the string being expanded. Text is not converted in keepsTextOf, or anywhere with keepsAllText.
	converting, keepsTextOf conversion
	keepsAllText            bool
	// usedSecret is whether that string has used one so far.
	usedSecret *bool
	// plain is made on first use.
	plain *Scope
}

// Scope implements spec.Expander.
func (site *Site) Scope(context spec.Context) spec.Scope {
	s := &Scope{site: site, context: context, secrets: map[string]string{}, usedSecret: new(false), isApart: context.Visiting}
	if parent, ok := context.Parent.(*Scope); ok {
		s.secrets = parent.secrets
	}
	s.own = newView(s, context.Host, "")
	return s
}

// Track returns what was used while do ran.
func (s *Scope) Track(do func()) Inputs {
	outer, inputs := s.inputs, Inputs{}
	s.inputs = inputs
	defer func() { s.inputs = outer }()
	do()
	return inputs
}

// Expand implements spec.Scope.
func (s *Scope) Expand(text string, pos spec.Pos) (*yaml.Node, error) {
	return inBothReleases(s, pos, sameNode, func(s *Scope) (*yaml.Node, error) { return s.expand(text, pos) })
}

func (s *Scope) expand(text string, pos spec.Pos) (*yaml.Node, error) {
	value, err := s.site.engine.Expand(text, s.load, s.own)
	if err != nil {
		return nil, locate(err, pos)
	}
	node, err := jinja.ToYAML(value)
	return node, locate(err, pos)
}

// Text expands a string that is to become a file.
func (s *Scope) Text(text string, pos spec.Pos) (string, error) {
	return inBothReleases(s, pos, sameText, func(s *Scope) (string, error) { return s.text(text, pos) })
}

func (s *Scope) text(text string, pos spec.Pos) (string, error) {
	value, err := s.site.engine.Expand(text, s.load, s.own)
	result, isText := value.(string)
	if err == nil && !isText {
		// One whole expression gave a number, a list or the like: print it as a template would.
		result, err = s.site.engine.Render("", func(name, from string) (string, string, error) {
			if name == "" {
				return "", text, nil
			}
			return s.load(name, from)
		}, s.own)
	}
	return result, locate(err, pos)
}

// Render renders the template at path, which the spec names at pos.
func (s *Scope) Render(path string, pos spec.Pos) (string, error) {
	return inBothReleases(s, pos, sameText, func(s *Scope) (string, error) {
		text, err := s.site.engine.Render("./"+path, s.loaderFor(path), s.own)
		return text, locate(err, pos)
	})
}

// locatedError is a problem that keeps its cause, by which the engine tells an undefined value
// from a fault.
type locatedError struct {
	problem *spec.Problem
	cause   error
}

func (e *locatedError) Error() string   { return e.problem.Error() }
func (e *locatedError) Unwrap() []error { return []error{e.problem, e.cause} }

// locate gives err the place where it arose: in a variable, in a template file, or else in the
// string at pos.
func locate(err error, pos spec.Pos) error {
	if _, located := errors.AsType[*spec.Problem](err); located || err == nil {
		return err
	}
	problem := &spec.Problem{Pos: pos, Message: err.Error()}
	if inner, ok := errors.AsType[*jinja.Error](err); ok {
		problem.Message = inner.Message
		if inner.File != "" {
			problem.Pos = spec.Pos{File: inner.File, Line: inner.Line, Column: inner.Column}
		} else if isBlock := pos.Column == 0; isBlock && inner.Line > 1 {
			problem.Line += inner.Line - 1
		}
	}
	return &locatedError{problem, err}
}

// pay charges the budget for n names. If that spends the last of the budget, the template under way stops by itself.
func (s *Scope) pay(n int) {
	const stepsPerName = 5
	_ = s.site.files.Budget.Spend(budget.TemplateStep, stepsPerName*n)
}
