package pyre

import (
	"strconv"
	"strings"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

var groupRef = lazy.MustCompile(`^\\(?:g<([^>]+)>|([1-9]\d?))`)

// Reference reads a leading \1 or \g<name>; length is 0 if text starts with neither.
func (re *Regexp) Reference(text string) (number, length int) {
	match := groupRef.FindStringSubmatch(text)
	if match == nil {
		return 0, 0
	}
	name := match[1] + match[2]
	number, named := re.names[name]
	if !named {
		var err error
		if number, err = strconv.Atoi(name); err != nil || number < 0 || number > re.groups {
			panic(py.Errorf("the regular expression has no such group"))
		}
	}
	return number, len(match[0])
}

// piece is part of a replacement: literal text, or a group's number if it is not -1.
type piece struct {
	text  string
	group int
}

func (re *Regexp) parseReplacement(replacement string) (pieces []piece) {
	for {
		at := strings.IndexByte(replacement, '\\')
		if at < 0 {
			return append(pieces, piece{replacement, -1})
		}
		escape, length := re.parseEscape(replacement[at:])
		pieces = append(pieces, piece{replacement[:at], -1}, escape)
		replacement = replacement[at+length:]
	}
}

func (re *Regexp) parseEscape(text string) (escape piece, length int) {
	if match := octal.FindStringSubmatch(text); match != nil {
		return piece{string(octalValue(match[1])), -1}, len(match[0])
	}
	if number, length := re.Reference(text); length > 0 {
		return piece{group: number}, length
	}
	if len(text) > 1 {
		if i := strings.IndexByte(`\abfnrtv`, text[1]); i >= 0 {
			return piece{"\\\a\b\f\n\r\t\v"[i : i+1], -1}, 2
		}
		if !isLetter(text[1]) {
			return piece{`\`, -1}, 1
		}
	}
	panic(py.Errorf("the replacement has an escape that Python does not know; double the backslash"))
}

// Replace is re.sub.
func (re *Regexp) Replace(m *py.Meter, text, replacement string) string {
	var out py.Buffer
	pieces, runes, done := re.parseReplacement(replacement), []rune(text), 0
	for match := range re.Matches(m, text) {
		m.Spend(len(pieces) / 4)
		out.Add(string(runes[done:match.found.RuneIndex]))
		for _, p := range pieces {
			if p.group >= 0 {
				p.text, _ = match.Group(p.group)
			}
			out.Add(p.text)
		}
		done = match.found.RuneIndex + match.found.RuneLength
	}
	out.Add(string(runes[done:]))
	return out.String()
}
