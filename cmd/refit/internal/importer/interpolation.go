package importer

import (
	"errors"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"

	"refit/internal/lazy"
)

// reference is the start of $$, $NAME, ${NAME} or ${NAME:-, with any of Compose's operators.
var reference = lazy.MustCompile(`\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(\}|:?[-+?]))`)

// substitute is Compose's own interpolation, with an error that quotes no value.
func substitute(text string, lookup template.Mapping) (string, error) {
	value, err := template.Substitute(text, lookup)
	if errors.As(err, new(*template.InvalidTemplateError)) {
		return "", errors.New("a $ starts no valid variable; write $$ for a dollar sign")
	}
	return value, err
}

// translate turns Compose's references in text into marks.
func (v *variables) translate(text string, lookup template.Mapping) string {
	var out strings.Builder
	for {
		at := reference.FindStringSubmatchIndex(text)
		if at == nil {
			return out.String() + text
		}
		match := reference.FindStringSubmatch(text)
		name, operator, end, argument := match[2]+match[3], unless(match[4], "}"), at[1], ""
		if operator != "" {
			argument = text[end : end+closingBrace(text[end:])]
			end = min(end+len(argument)+1, len(text))
		}
		out.WriteString(text[:at[0]] + match[1])
		if name != "" {
			e := v.expression(name, operator, argument, lookup)
			e.value, _ = substitute(text[at[0]:end], lookup) // it fails only in a default that is not taken
			out.WriteString(v.mark(e))
		}
		text = text[end:]
	}
}

func closingBrace(text string) int {
	depth := 0
	for i, r := range text {
		switch {
		case r == '{':
			depth++
		case r == '}' && depth == 0:
			return i
		case r == '}':
			depth--
		}
	}
	return len(text)
}

func (v *variables) expression(name, operator, argument string, lookup template.Mapping) expression {
	value, set := lookup(name)
	kind := strings.TrimPrefix(operator, ":")
	if kind == "" || kind == "?" { // refit, too, refuses a variable that is not defined
		return v.refer(name, variable{value: value})
	}
	if kind == "-" && (secretName(name) || holdsSecret(argument)) {
		if taken, _ := substitute("${"+name+operator+argument+"}", lookup); !harmless(taken) {
			return v.refer(name, variable{value: taken})
		}
	}
	e := v.refer(name, variable{value: value, unset: !set})
	other := v.operand(v.translate(argument, lookup), name+"_DEFAULT")
	switch operator {
	case ":-":
		e.code += " | default(" + other.code + ", true)"
	case "-":
		e.code += " | default(" + other.code + ")"
	case ":+":
		e.code = other.code + " if " + e.code + " | default('') else ''"
	case "+":
		e.code = other.code + " if " + e.code + " is defined else ''"
	}
	e.reads = slices.Concat(e.reads, other.reads)
	return e
}

// quotable is what a Jinja string holds as it is written.
var quotable = lazy.MustCompile(`^[^'\\\pC]*$`)

// operand is one expression for a marked string.
func (v *variables) operand(text, hint string) (joined expression) {
	var operands []string
	add := func(e *expression) string {
		if len(e.reads) > 0 && e.code != e.reads[0] {
			operands = append(operands, "("+e.code+")")
		} else {
			operands = append(operands, e.code)
		}
		joined.reads = append(joined.reads, e.reads...)
		return ""
	}
	v.rewrite(text, func(literal string) string {
		if quotable.MatchString(literal) && !holdsSecret(literal) {
			return add(&expression{code: "'" + literal + "'"})
		}
		return add(new(v.refer(hint, variable{value: literal})))
	}, add)
	if joined.code = strings.Join(operands, " ~ "); joined.code == "" {
		joined.code = "''"
	}
	return joined
}
