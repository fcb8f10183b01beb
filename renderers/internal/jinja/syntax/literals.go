package syntax

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

var (
	operators = strings.Fields("// ** == != >= <= + - / * % ~ [ ] ( ) { } > < = . : | ,")

	floatLiteral   = lazy.MustCompile(`^(\d+_)*\d+((\.(\d+_)*\d+)?[eE][-+]?(\d+_)*\d+|\.(\d+_)*\d+)`)
	integerLiteral = lazy.MustCompile(`^(?i:0b(_?[01])+|0o(_?[0-7])+|0x(_?[\da-f])+|[1-9](_?\d)*|0(_?0)*)`)
)

// lexToken reads one token inside a tag.
func (l *lexer) lexToken(literalBackslashes bool) {
	first, _ := utf8.DecodeRuneInString(l.rest())
	switch {
	case first == '"' || first == '\'':
		l.lexString(literalBackslashes)
	case first >= '0' && first <= '9':
		l.lexNumber()
	case first == '_' || unicode.IsLetter(first):
		after := strings.TrimLeftFunc(l.rest(), func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) })
		end := len(l.source) - len(after)
		l.emit(nameToken, l.at, l.source[l.at:end])
		l.at = end
	default:
		for _, op := range operators {
			if l.take(op) {
				l.emit(operatorToken, l.at-len(op), op)
				return
			}
		}
		panic(py.Errorf("unexpected character %q", first))
	}
}

func (l *lexer) lexNumber() {
	var value py.Value
	text := floatLiteral.FindString(l.rest())
	if text != "" && l.source[l.at-1] != '.' { // a.0.1 is two indexes
		value, _ = strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64) // out of range gives inf, as in Python
	} else {
		text = integerLiteral.FindString(l.rest())
		n, err := strconv.ParseInt(text, 0, 64)
		if err != nil {
			panic(py.Overflow())
		}
		value = n
	}
	l.emit(numberToken, l.at, text)
	l.tokens[len(l.tokens)-1].value = value
	l.at += len(text)
}

// quotedLength returns the length of the string literal that starts s, or 0.
func quotedLength(s string) int {
	if s[0] != '"' && s[0] != '\'' {
		return 0
	}
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case s[0]:
			return i + 1
		}
	}
	return 0
}

func (l *lexer) lexString(literalBackslashes bool) {
	length := quotedLength(l.rest())
	if length == 0 {
		panic(l.unclosed(l.at, "string", l.rest()[:1]))
	}
	text := l.rest()[1 : length-1]
	if !literalBackslashes {
		text = unescape(text)
	} else if strings.Contains(text, l.rest()[:1]) {
		panic(py.Disputed("an escaped quote outside a template file", "use the other kind of quotes around the string"))
	}
	l.emit(stringToken, l.at, text)
	l.at += length
}

// unescape applies Python's escapes, where an unknown one stays as written.
func unescape(s string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(s, `\`)
		out.WriteString(before)
		if !found {
			return out.String()
		}
		text, length := readEscape(after)
		out.WriteString(text)
		s = after[length:]
	}
}

func readEscape(s string) (text string, length int) {
	if i := strings.IndexByte(`\'"abfnrtv`, s[0]); i >= 0 {
		return "\\'\"\a\b\f\n\r\t\v"[i : i+1], 1
	}
	switch c := s[0]; {
	case c == '\n':
		return "", 1
	case c >= '0' && c <= '7':
		digits := s[:min(3, len(s))]
		length = len(digits) - len(strings.TrimLeft(digits, "01234567"))
		return codePoint(s[:length], 8), length
	case c == 'x' || c == 'u' || c == 'U':
		if length = 1 + 2<<strings.IndexByte("xuU", c); length <= len(s) {
			return codePoint(s[1:length], 16), length
		}
	case c != 'N' && c < utf8.RuneSelf:
		return `\`, 0
	}
	panic(badEscape())
}

func badEscape() *py.Error {
	return py.Errorf(`the string has an unsupported escape; write \\ for a backslash`)
}

func codePoint(digits string, base int) string {
	n, err := strconv.ParseUint(digits, base, 31)
	if err != nil || !utf8.ValidRune(rune(n)) {
		panic(badEscape())
	}
	return string(rune(n))
}
