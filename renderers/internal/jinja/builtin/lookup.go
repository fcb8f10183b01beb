package builtin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/pyre"
)

// Directory is what lookups need beside the values of variables. Env.Vars may implement it.
// Paths are relative to the directory, and from is that of the template under way, or "".
type Directory interface {
	// Find returns where name is, looking in folder first. A missing one gives fs.ErrNotExist.
	Find(name, folder, from string) (path string, err error)
	// Glob lists the files whose names match, in the first place for dir that has any.
	Glob(dir, from string, matches func(name string) bool) (paths []string, err error)
	// Read returns the bytes of a file that Find gave.
	Read(path string) (string, error)
	// Names lists the variables in the order that they are first defined.
	Names() []string
	// With returns the variables with these on top.
	With(vars *py.Dict) py.Mapping
}

// Renderer is the render that calls a lookup.
type Renderer interface {
	// TemplatePath is that of the file being rendered, or "".
	TemplatePath() string
	// RenderFile renders another file with these variables. Delimiters are by their names in Ansible.
	// With convert, the result goes through Env.Convert.
	RenderFile(path string, vars py.Mapping, delimiters map[string]string, convert bool) py.Value
}

var lookupGlobals = table{
	"lookup(*, wantlist?, errors?, allow_unsafe?, **)":  func(c *call) value { return runLookup(c, c.flag("wantlist")) },
	"query|q(*, wantlist?, errors?, allow_unsafe?, **)": func(c *call) value { return runLookup(c, true) },
}

// IsLookup reports whether the global function called name runs a lookup.
func IsLookup(name string) bool { return name == "lookup" || name == "query" || name == "q" }

var variableLookups = table{
	"vars(*, default?)":      lookupVars,
	"varnames(*)":            lookupVarNames,
	"inventory_hostnames(*)": lookupHostnames,
}

var refusedLookups = table{
	"env(*, **)":           refuse("the environment differs between CI and the host; put the value in a variable, or in a secret"),
	"pipe|lines(*, **)":    refuse("a command's output differs between CI and the host; save it to a file in the directory, and use lookup('file', ...)"),
	"url|dig(*, **)":       refuse("refit renders without the network, so that CI and the host agree; put the answer in a variable, or in a file in the directory"),
	"password(*, **)":      refuse("it makes up a password and saves it, so each host would have its own; make one, and keep it with `refit secret encrypt`"),
	"random_choice(*, **)": refuse("its result changes from run to run, which would restart the workload every time; write `| random(seed=inventory_hostname)`"),
	"random_string(*, **)": refuse("its result changes from run to run, which would restart the workload every time; make one, and keep it with `refit secret encrypt`"),
	"unvault(*, **)":       refuse("refit has no Vault password; turn the file into a secret, as docs/secrets.md shows"),
	"config(*, **)":        refuse("refit does not read Ansible's settings; put the value in a variable"),
}

// compileLookups names each so that its messages tell it from a filter.
func compileLookups() functions {
	all := compile(variableLookups, listLookups, fileLookups, tableLookups, refusedLookups)
	for name, f := range all {
		f.name = "lookup('" + name + "')"
	}
	return all
}

func findLookup(name string) *Function {
	short := name
	for _, prefix := range []string{"ansible.builtin.", "ansible.legacy.", "community.general."} {
		short = strings.TrimPrefix(short, prefix)
	}
	if f := lookups[short]; f != nil {
		return f
	}
	hint := py.Suggest(short, lookups.names())
	if hint == "" {
		hint = "; refit has those that read only variables or the directory, so put the value in a variable or a secret"
	}
	panic(py.Errorf("unknown lookup %.60q%s", name, hint))
}

// nothingFound is the cause of the errors that errors='ignore' covers. What refit refuses is
// never ignored, as Ansible would have had a result.
type nothingFound struct{ error }

func (c *call) notFound(format string, args ...any) *py.Error {
	return py.Errorf("%w", nothingFound{c.errorf(format, args...)})
}

func runLookup(c *call, wantList bool) value {
	if len(c.rest) == 0 {
		panic(c.errorf("name the lookup first, as in %s('file', 'motd')", c.function.name))
	}
	const stepsPerLookup = 10
	c.Spend(stepsPerLookup)
	f, strict := findLookup(py.AsString(c.rest[0])), c.choice("errors", "strict", "warn", "ignore") == "strict"
	var items []value
	err := py.Try(func() {
		items = py.Iterate(f.Apply(c.Env, nil, py.Args{Positional: c.rest[1:], Named: c.named}))
	})
	if err != nil {
		if _, ignorable := errors.AsType[nothingFound](err); !ignorable {
			panic(err)
		}
		if strict {
			panic(py.Errorf("%s", err.Message)) // without its cause, so that no lookup further out ignores it
		}
		c.Leave()
		if !wantList {
			return nil
		}
	}
	switch {
	case wantList || len(items) == 0:
	case len(items) == 1:
		return items[0]
	case !slices.ContainsFunc(items, func(item value) bool { return !isText(item) }):
		return py.Join(mapItems(items, py.AsString), ",")
	}
	return py.NewList(slices.Clone(items)...)
}

func isText(v value) bool {
	_, ok := py.Plain(v).(string)
	return ok
}

func (c *call) directory() Directory {
	d, ok := c.Vars.(Directory)
	if !ok {
		panic(c.errorf("this lookup cannot be used here"))
	}
	return d
}

func lookupVars(c *call) value {
	return py.NewList(mapItems(c.rest, func(term value) value {
		found, ok := py.Lookup(c.Vars, py.AsString(term))
		switch {
		case (!ok || py.IsMissing(found)) && c.get("default") != nil:
			return c.get("default")
		case !ok:
			return c.missingVariable(py.AsString(term))
		}
		if c.Isolated {
			return c.Rebuild(found, false, py.Plain) // a copy, which the template is free to change
		}
		return found
	})...)
}

// missingVariable looks for a similar name only if the error is needed, which under default it is not.
func (c *call) missingVariable(name string) *py.Undefined {
	vars := c.Vars
	return &py.Undefined{Explain: func() string {
		return fmt.Sprintf("the variable %.60q is undefined%s", name, c.Suggest(name, vars.Keys()))
	}}
}

func lookupVarNames(c *call) value {
	var found []string
	names := c.directory().Names()
	for _, term := range c.rest {
		c.Spend(len(names))
		pattern := pyre.Compile(&c.Meter, py.AsString(term), pyre.Flags{})
		for _, name := range names {
			if c.finds(pattern, name) {
				found = append(found, name)
			}
		}
	}
	return py.Strings(found)
}

func (c *call) finds(pattern *pyre.Regexp, text string) bool {
	for range pattern.Matches(&c.Meter, text) {
		return true
	}
	return false
}
