package pyre

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

const (
	wordChars  = `\p{L}\p{N}_`
	spaceChars = `\s\x1c-\x1f`
	word       = `[` + wordChars + `]`
)

var (
	globalFlags = lazy.MustCompile(`^\(\?([imsxu]+)\)`)
	sameInBoth  = lazy.MustCompile(`^\(\?([:=!>]|<[=!]|[ims]*(-[ims]+)?:|#[^)]*\)|\(\d+\))`)
	namedGroup  = lazy.MustCompile(`^\(\?P<([\pL_][\pL\d_]*)>`)
	namedRef    = lazy.MustCompile(`^\(\?P=([\pL\d_]+)\)`)
	repetition  = lazy.MustCompile(`^\{,\d*\}`)
	octal       = lazy.MustCompile(`^\\(0[0-7]{0,2}|[1-3][0-7]{2})`)
	numberedRef = lazy.MustCompile(`^\\([1-9]\d?)`)

	escapesOutside = map[byte]string{
		'w': word, 'W': `[^` + wordChars + `]`, 's': `[` + spaceChars + `]`, 'S': `[^` + spaceChars + `]`,
		'A': `\A`, 'Z': `\z`,
		'b': `(?:(?<=` + word + `)(?!` + word + `)|(?<!` + word + `)(?=` + word + `))`,
		'B': `(?:(?<=` + word + `)(?=` + word + `)|(?<!` + word + `)(?!` + word + `))`,
	}
	escapesInClass = map[byte]string{'w': wordChars, 's': spaceChars, 'W': `\W`, 'S': `\S`, 'b': `\x08`}
)

// translator rewrites a Python pattern in the .NET syntax that regexp2 reads.
// Groups lose their names, because .NET numbers named groups last.
type translator struct {
	rest    string
	out     strings.Builder
	verbose bool
	open    int
	groups  int
	names   map[string]int
}

func (t *translator) take(pattern *lazy.Regexp) []string {
	match := pattern.FindStringSubmatch(t.rest)
	if match != nil {
		t.rest = t.rest[len(match[0]):]
	}
	return match
}

func (t *translator) takeChar() string {
	_, size := utf8.DecodeRuneInString(t.rest)
	char := t.rest[:size]
	t.rest = t.rest[size:]
	return char
}

func (t *translator) translate() string {
	for flags := t.take(globalFlags); flags != nil; flags = t.take(globalFlags) {
		t.verbose = t.verbose || strings.Contains(flags[1], "x")
		if kept := strings.NewReplacer("x", "", "u", "").Replace(flags[1]); kept != "" {
			t.out.WriteString("(?" + kept + ")")
		}
	}
	for t.rest != "" {
		t.out.WriteString(t.next())
	}
	return t.out.String()
}

func (t *translator) next() string {
	const deepest = 100
	switch first := t.rest[0]; {
	case first == '\\':
		return t.escape(false)
	case first == '[':
		return t.class()
	case first == '(':
		if t.open++; t.open > deepest {
			panic(invalid("its groups are nested too deeply"))
		}
		return t.group()
	case first == ')':
		t.open--
	case t.verbose && first == '#':
		_, t.rest, _ = strings.Cut(t.rest, "\n")
		return ""
	case t.verbose && strings.ContainsRune(" \t\n\r\v\f", rune(first)):
		t.takeChar()
		return ""
	}
	if match := t.take(repetition); match != nil {
		return "{0" + match[0][1:]
	}
	return t.takeChar()
}

func (t *translator) group() string {
	if match := t.take(sameInBoth); match != nil {
		return match[0]
	}
	if match := t.take(namedRef); match != nil && t.names[match[1]] > 0 {
		t.open--
		return fmt.Sprintf(`\k<%d>`, t.names[match[1]])
	} else if match != nil {
		panic(invalid("it refers to an unknown group"))
	}
	t.groups++
	if match := t.take(namedGroup); match != nil {
		t.names[match[1]] = t.groups
		return "("
	}
	if strings.HasPrefix(t.rest, "(?") {
		panic(invalid("this kind of (? group is not supported; name a group with (?P<name>...), and put flags first"))
	}
	return t.takeChar()
}

func (t *translator) class() string {
	var class strings.Builder
	class.WriteString(t.takeChar())
	if strings.HasPrefix(t.rest, "^") {
		class.WriteString(t.takeChar())
	}
	for first := true; t.rest != ""; first = false {
		switch c := t.rest[0]; {
		case c == '\\':
			class.WriteString(t.escape(true))
		case c == ']' && !first:
			return class.String() + t.takeChar()
		case c == '[' || c == ']':
			class.WriteString(`\` + t.takeChar())
		default:
			class.WriteString(t.takeChar())
		}
	}
	panic(invalid("a [ is never closed"))
}

func (t *translator) escape(inClass bool) string {
	if match := t.take(octal); match != nil {
		return fmt.Sprintf(`\u%04x`, octalValue(match[1]))
	}
	if match := t.take(numberedRef); match != nil && !inClass {
		return `\k<` + match[1] + `>`
	} else if match != nil {
		panic(invalid("a group cannot be used inside [ ]"))
	}
	t.takeChar()
	char, known := t.takeChar(), escapesOutside
	if inClass {
		known = escapesInClass
	}
	switch {
	case char == "":
		panic(invalid("it ends with a backslash"))
	case known[char[0]] != "":
		return known[char[0]]
	case strings.Contains("adDfnrtvxu", char):
		return `\` + char
	case isLetter(char[0]):
		panic(invalid("it has an escape that Python does not know"))
	case len(char) > 1:
		return char
	}
	return fmt.Sprintf(`\u%04x`, char[0])
}

func isLetter(c byte) bool { return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' }

func octalValue(digits string) (r rune) {
	for _, digit := range digits {
		r = r*8 + digit - '0'
	}
	return r
}

func invalid(why string) *py.Error { return py.Errorf("invalid regular expression: %s", why) }
