package linediff

import (
	"slices"
	"strings"

	"refit/internal/lazy"
)

// This file finds the likely secrets that only other lines give away.

// maxValueLines is how far above a line the key of its value is looked for, where indentation does not show it.
const maxValueLines = 200

var (
	// nameField and valueField are the halves of a setting that is written as a record, such as {name: PASSWORD, value: x}.
	nameField = lazy.MustCompile(`(?i)(?:name|key|\bid|\bvar|variable|\bkind|\benv|\boption|\bparam(?:eter)?|\bsetting)["']?\s*(?:=>|[=:>])\s*["']?` +
		`([\w ./-]+(?m:["'\r]|$)|[\w./:-]+)`)
	valueField = lazy.MustCompile(`(?i)(?:^|[^/\w.-])(?:[\w.-]*(?:values?|data)|val|default|content)["']?[ \t]*(?:=>|[=:>])[ \t]*|<[\w:.-]*value\s[^<>]*>`)
	// recordEnd is a list's next item, a brace, a section, or the end of an element that holds others or none.
	recordEnd = lazy.MustCompile(`(?m)^[ \t]*(?:-\s|[{}]|\[[^{\n]*\]\s*$|---)|\}\s*,\s*\{|</[\w:.-]+>\s*</|/>`)

	// loneFlag is an argument whose value is the next one, on a line of its own.
	loneFlag = lazy.MustCompile(`(?:^|[\s"'>\[])(--?\w[\w.-]*)["']?(?:</[\w:.-]+>)?,?$`)
	// opening starts a value that goes on until its closing.
	opening = lazy.MustCompile(`^(?:"""|'''|["'\x60\[(]|<!\[CDATA\[|<<[-~]?\s*["']?(\w+))`)
	// ownSetting starts a line that is no value of the one above.
	ownSetting = lazy.MustCompile(`^[\s"'-]*[\w.-]+["']?\s*(?:=\s*[^=\s]|:(?:\s|$))|^\s*(?:\[\w.*\]|</|[\]}])|^(?:\s*-\s)?[\s"']*--\w`)
)

// file is one side of a diff.
type file struct {
	lines []string
	// named maps a line to the column of a value whose record has a telling name.
	named map[int]int
}

func newFile(text string) *file {
	f := &file{lines: strings.Split(text, "\n"), named: map[int]int{}}
	line, lineStart := 0, 0
	for _, offset := range namedValues(text) {
		for offset > lineStart+len(f.lines[line]) {
			line, lineStart = line+1, lineStart+len(f.lines[line])+1
		}
		if _, found := f.named[line]; !found {
			f.named[line] = offset - lineStart
		}
	}
	return f
}

// namedValues returns, in order, the offset of each value whose record has a telling name before or after it.
func namedValues(text string) (offsets []int) {
	if !mentionsSecret(text) {
		return nil
	}
	start := 0
	for _, end := range append(recordEnd.FindAllStringIndex(text, -1), []int{len(text), len(text)}) {
		record := text[start:end[0]]
		if mentionsSecret(record) && slices.ContainsFunc(nameField.FindAllStringSubmatch(record, -1), func(name []string) bool { return LooksSecret(strings.TrimRight(name[1], " \r\"'")) }) {
			for _, value := range valueField.FindAllStringIndex(record, -1) {
				offsets = append(offsets, start+value[1])
			}
		}
		start = end[1]
	}
	return offsets
}

// secretFrom returns the column from which other lines make line i a secret, or -1.
func (f *file) secretFrom(i int) int {
	if f.inPrivateKey(i) || f.underSecret(i) || f.continuesSecret(i) {
		return indentation(f.lines[i])
	}
	if column, found := f.named[i]; found {
		return column
	}
	return -1
}

// secret splits line i where a secret value begins.
func (f *file) secret(i int) (key, value string, found bool) {
	line := strings.TrimRight(f.lines[i], " \t\r")
	start := secretStart(line)
	if column, named := f.named[i]; named {
		start = earlier(start, min(column, len(line)))
	}
	if start < 0 {
		return "", "", false
	}
	return line[:start], line[start:], true
}

func (f *file) inPrivateKey(i int) bool {
	for ; i >= 0; i-- {
		switch line := f.lines[i]; {
		case strings.HasPrefix(strings.TrimSpace(line), "-----END "), strings.HasPrefix(line, "Private-MAC:"):
			return false
		case strings.HasPrefix(line, "Private-Lines:"): // PuTTY's
			return true
		case strings.Contains(line, "-----BEGIN "):
			last := line[strings.LastIndex(line, "-----BEGIN "):]
			return keyBegins.MatchString(last) && !strings.Contains(last, "-----END ")
		}
	}
	return false
}

// underSecret reports whether line i is indented under a secret's key.
func (f *file) underSecret(i int) bool {
	for depth := nesting(f.lines[i]); i >= 0 && depth > 0; i-- {
		if outer := nesting(f.lines[i]); outer < depth && !isBlank(f.lines[i]) {
			if _, _, found := f.secret(i); found {
				return true
			}
			depth = outer
		}
	}
	return false
}

// continuesSecret reports whether line i belongs to a value that begins above it, however it is indented.
func (f *file) continuesSecret(i int) bool {
	// joined holds while nothing but blank lines and backslashes lies between j and i.
	for j, joined := i-1, true; j >= max(0, i-maxValueLines); j-- {
		line := strings.TrimSpace(f.lines[j])
		if isBlank(line) {
			continue
		}
		key, value, found := f.secret(j)
		if flag := loneFlag.FindStringSubmatch(line); joined && !found && flag != nil {
			found = LooksSecret(flag[1])
		}
		escaped := strings.HasSuffix(line, `\`)
		if found && joined && (escaped || value == "" && !ownSetting.MatchString(f.lines[i])) {
			return true
		}
		if closing, rest := closingOf(key, value); closing != "" &&
			!strings.Contains(rest, closing) && !slices.ContainsFunc(f.lines[j+1:i], func(line string) bool { return strings.Contains(line, closing) }) {
			return true
		}
		joined = joined && escaped
	}
	return false
}

// closingOf returns what ends a value that can span lines, and the rest of its first line.
func closingOf(key, value string) (closing, rest string) {
	found := opening.FindStringSubmatch(value)
	switch {
	case found == nil && strings.HasSuffix(key, ">") && strings.Contains(key, "<") && !strings.Contains(key[strings.LastIndex(key, "<"):], "/"):
		return "</", value
	case found == nil:
		return "", ""
	case found[1] != "":
		return found[1], value[len(found[0]):]
	}
	return strings.NewReplacer("<![CDATA[", "]]>", "[", "]", "(", ")").Replace(found[0]), value[len(found[0]):]
}

// isBlank also holds for a comment.
func isBlank(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

func indentation(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// nesting counts a YAML list's dash as indentation, since a list may stand level with its key.
func nesting(line string) int { return len(line) - len(strings.TrimLeft(line, " \t-")) }
