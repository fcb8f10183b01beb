// Package builtin holds the filters, tests, global functions and Python
// methods that templates can call.
package builtin

import (
	"maps"
	"slices"
	"strings"

	"refit/renderers/internal/jinja/py"
)

type value = py.Value

// Env is what the functions of one render share.
type Env struct {
	py.Meter
	// Vars are the variables that the render was given.
	Vars py.Mapping
	// Renderer is the render itself, for lookups.
	Renderer Renderer
	// Isolated says that the render works on copies of its variables. Without it,
	// a method that would change one of them sets NeedsIsolation and fails.
	Isolated, NeedsIsolation bool
}

// table maps signatures to code. In "name|alias(a, b?, *, c?, **)", b and c are
// optional, * takes further positional arguments and ** further named ones.
// A parameter after * or after ; can only be given by name.
type table map[string]func(*call) value

// Function is a filter, a test, a global or a method.
type Function struct {
	name       string
	params     []string
	required   int
	positional int // how many of params can be given by position
	takesRest  bool
	takesNamed bool
	run        func(*call) value

	seesUndefined, skipsContainers, keepsMarkup, makesText bool
}

type functions map[string]*Function

func compile(tables ...table) functions {
	all := functions{}
	for _, t := range tables {
		for signature, run := range t {
			names, params, _ := strings.Cut(strings.TrimSuffix(signature, ")"), "(")
			for name := range strings.SplitSeq(names, "|") {
				all[name] = newFunction(name, params, run)
			}
		}
	}
	return all
}

var separators = strings.NewReplacer(",", " ", ";", " ; ")

func newFunction(name, params string, run func(*call) value) *Function {
	f := &Function{
		name: name, run: run,
		seesUndefined: seesUndefined[name], skipsContainers: skipsContainers[name], keepsMarkup: keepsMarkup[name],
		makesText: makesText[name],
	}
	byPosition := true
	for param := range strings.FieldsSeq(separators.Replace(params)) {
		switch param {
		case "*", ";":
			f.takesRest, byPosition = param == "*", false
		case "**":
			f.takesNamed = true
		default:
			f.params = append(f.params, strings.TrimSuffix(param, "?"))
			if !strings.HasSuffix(param, "?") {
				f.required++
			}
			if byPosition {
				f.positional++
			}
		}
	}
	return f
}

// addCollection adds functions under their bare names and with each prefix.
func (all functions) addCollection(t table, prefixes ...string) {
	for name, f := range compile(t) {
		all[name] = f
		for _, prefix := range prefixes {
			all[prefix+name] = f
		}
	}
}

func (all functions) names() []string { return slices.Sorted(maps.Keys(all)) }

func (all functions) find(kind, name string) *Function {
	if f := all[name]; f != nil {
		return f
	}
	short := strings.TrimPrefix(strings.TrimPrefix(name, "ansible.builtin."), "ansible.legacy.")
	if f := all[short]; f != nil {
		return f
	}
	panic(py.Errorf("unknown %s %.60q%s", kind, name, py.Suggest(short, all.names())))
}

// call is one use of a Function.
type call struct {
	*Env
	function *Function
	in       value // what is filtered or tested, or whose method this is
	values   []value
	rest     []value
	named    *py.Dict
}

type notGiven struct{}

// Apply runs f on input.
func (f *Function) Apply(env *Env, input value, args py.Args) value {
	c := &call{Env: env, function: f, in: input}
	c.charge(input)
	c.bind(args)
	if !f.seesUndefined {
		c.needDefined()
	}
	env.Visit(0)
	result := f.run(c)
	c.charge(result)
	env.Leave()
	if f.makesText {
		env.KeepText(result)
	}
	if text, ok := result.(string); ok && f.keepsMarkup {
		if _, wasMarkup := input.(py.Markup); wasMarkup {
			return py.Markup(text)
		}
	}
	return result
}

// charge counts the work of handling an operand or a result.
func (c *call) charge(v value) {
	if !c.function.skipsContainers || py.IsScalar(v) {
		c.Weigh(v)
	}
}

// bound returns f as a value that a template can call.
func (f *Function) bound(env *Env, receiver value) py.Func {
	return func(args py.Args) value { return f.Apply(env, receiver, args) }
}

func (c *call) bind(args py.Args) {
	f := c.function
	c.values = slices.Repeat([]value{notGiven{}}, len(f.params))
	c.rest = args.Positional[copy(c.values[:f.positional], args.Positional):]
	if len(c.rest) > 0 && !f.takesRest {
		panic(c.errorf("too many arguments; it takes %d by position", f.positional))
	}
	for key, v := range args.Named.All() {
		c.bindNamed(py.AsString(key), v)
	}
	for _, param := range f.params[:f.required] {
		if !c.has(param) {
			panic(c.errorf("the argument %q is missing", param))
		}
	}
}

func (c *call) bindNamed(name string, v value) {
	switch i := slices.Index(c.function.params, name); {
	case i >= 0 && c.has(name):
		panic(c.errorf("the argument %q is given twice", name))
	case i >= 0:
		c.values[i] = v
	case !c.function.takesNamed:
		panic(c.errorf("the argument %.40q is not supported%s", name, py.Suggest(name, c.function.params)))
	default:
		if c.named == nil {
			c.named = py.NewDict()
		}
		c.named.Set(name, v)
	}
}

func (c *call) needDefined() {
	if u, ok := c.in.(*py.Undefined); ok && !u.Blank {
		panic(u.Err())
	}
	for _, v := range c.values {
		c.charge(py.Defined(v))
	}
	for _, v := range c.rest {
		c.charge(py.Defined(v))
	}
}

func (c *call) errorf(format string, args ...any) *py.Error {
	return py.Errorf(c.function.name+": "+format, args...)
}

// arg returns an argument, or otherwise if it was not given.
func (c *call) arg(name string, otherwise value) value {
	v := c.values[slices.Index(c.function.params, name)]
	if _, missing := v.(notGiven); missing {
		return otherwise
	}
	return v
}

func (c *call) has(name string) bool {
	_, missing := c.arg(name, notGiven{}).(notGiven)
	return !missing
}

// get returns an argument, which is null if it was not given.
func (c *call) get(name string) value { return c.arg(name, nil) }

func (c *call) flag(name string) bool { return py.Truth(c.get(name)) }

func (c *call) text(name, otherwise string) string { return py.AsString(c.arg(name, otherwise)) }

// size returns an integer argument; null means otherwise too.
func (c *call) size(name string, otherwise int) int {
	if c.get(name) == nil {
		return otherwise
	}
	return py.AsSize(c.get(name))
}

// choice returns an argument that must be one of options; the first is the default.
func (c *call) choice(name string, options ...string) string {
	chosen := c.text(name, options[0])
	if !slices.Contains(options, chosen) {
		panic(c.errorf("%s must be one of: %s", name, strings.Join(options, ", ")))
	}
	return chosen
}

// str returns the input as Python's str() would.
func (c *call) str() string { return c.Str(c.in) }

// self returns the input, which must be a string.
func (c *call) self() string { return py.AsString(c.in) }

// items returns what iterating over the input yields. The caller must not change it.
func (c *call) items() []value {
	items := py.Iterate(c.in)
	c.Spend(len(items) / 2)
	return items
}

func mapItems[T any](items []value, f func(value) T) []T {
	out := make([]T, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
