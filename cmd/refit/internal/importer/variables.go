package importer

import (
	"slices"
	"strconv"
	"strings"

	"refit/internal/lazy"
)

// A string refers to a variable by a mark: the number of an expression between two NULs, which no
// setting of a container can hold. Marks pass unharmed through Compose's merging and word splitting.
const markEdge = "\x00"

type variable struct {
	value  string
	secret bool
	// used is set once the spec refers to it, and unset is for one that only has a default.
	used, unset bool
}

// expression is Jinja, the variables that it reads, and what it gives today.
type expression struct {
	code, value string
	reads       []string
}

type variables struct {
	byName      map[string]*variable
	expressions []expression
}

var (
	notInVariables = lazy.MustCompile(`[^A-Za-z0-9_]+`)
	reservedNames  = strings.Fields(`and or not in is if else for true false none True False None self loop omit range dict namespace
		cycler joiner undef super groups group_names hostvars inventory_hostname ansible_managed workload`)
)

// define returns the name of a variable that has this value, as near to the wanted one as can be.
func (v *variables) define(wanted string, defined variable) string {
	wanted = notInVariables.ReplaceAllString(wanted, "_")
	if wanted[0] >= '0' && wanted[0] <= '9' {
		wanted = "_" + wanted
	}
	name := unique(wanted, "_", func(name string) bool {
		other := v.byName[name]
		return slices.Contains(reservedNames, name) || other != nil && (other.value != defined.value || other.unset != defined.unset)
	})
	if v.byName[name] == nil {
		v.byName[name] = &defined
	}
	if secretName(name) && !harmless(defined.value) || defined.secret || holdsSecret(defined.value) {
		v.byName[name].secret = true
	}
	return name
}

// refer defines a variable and returns an expression for it.
func (v *variables) refer(wanted string, defined variable) expression {
	name := v.define(wanted, defined)
	return expression{code: name, value: defined.value, reads: []string{name}}
}

func (v *variables) mark(e expression) string {
	v.expressions = append(v.expressions, e)
	return markEdge + strconv.Itoa(len(v.expressions)-1) + markEdge
}

// rewrite passes each literal part of text, and each marked expression, through a function.
func (v *variables) rewrite(text string, literal func(string) string, marked func(*expression) string) string {
	parts := strings.Split(text, markEdge)
	for i, part := range parts {
		if number, err := strconv.Atoi(part); i%2 == 1 && err == nil && number >= 0 && number < len(v.expressions) {
			parts[i] = marked(&v.expressions[number])
		} else if part != "" {
			parts[i] = literal(part)
		}
	}
	return strings.Join(parts, "")
}

// resolve gives the text that a string stands for today.
func (v *variables) resolve(text string) string {
	return v.rewrite(text, func(s string) string { return s }, func(e *expression) string { return e.value })
}

// reads lists the variables that a marked string refers to.
func (v *variables) reads(text string) (names []string) {
	v.rewrite(text, func(string) string { return "" }, func(e *expression) string {
		names = append(names, e.reads...)
		return ""
	})
	return names
}

func (v *variables) readsSecret(text string) bool {
	return slices.ContainsFunc(v.reads(text), func(name string) bool { return v.byName[name].secret })
}

var (
	jinjaSyntax = lazy.MustCompile(`\{[{%#]|^#jinja2:`)
	// A last brace would run into the expression that follows it.
	needsEscape = lazy.MustCompile(`\{[{%#]+|\{$|^#jinja2:`)
)

// template turns a marked string into Jinja.
func (v *variables) template(text string) string {
	return v.rewrite(text,
		func(literal string) string { return needsEscape.ReplaceAllString(literal, "{{ '$0' }}") },
		func(e *expression) string {
			for _, name := range e.reads {
				v.byName[name].used = true
			}
			return "{{ " + e.code + " }}"
		})
}

// values returns the secret variables in use, or the others.
func (v *variables) values(secret bool) map[string]string {
	values := map[string]string{}
	for name, defined := range v.byName {
		if defined.used && !defined.unset && defined.secret == secret {
			values[name] = defined.value
		}
	}
	return values
}

func (v *variables) inUse(name string) bool { return v.byName[name] != nil && v.byName[name].used }
