package builtin

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/pyre"
)

var tableLookups = table{
	"csvfile(*, file?, col?, keycol?, delimiter?, default?, encoding?)":         lookupCSV,
	"ini(*, file?, section?, type?, re?, default?, case_sensitive?, encoding?)": lookupINI,
}

// stepsPerRow is the cost of one line of a table, which each lookup reads anew.
const stepsPerRow = 8

// eachKey calls read for each term's key, once the options inside the term have become arguments.
func (c *call) eachKey(read func(key string) []value) value {
	found := py.NewList()
	for _, term := range c.rest {
		key := py.AsString(term)
		if strings.ContainsAny(key, "= ") {
			var named map[string]string
			key, named = c.inlineOptions(term, c.function.params...)
			for name, option := range named {
				c.values[slices.Index(c.function.params, name)] = option
			}
		}
		if key == "" {
			panic(c.errorf("name the key to look for first"))
		}
		c.choice("encoding", "utf-8", "utf8", "UTF-8")
		found.Append(read(key)...)
	}
	return found
}

// orDefault is the result for a key that is not there.
func (c *call) orDefault(otherwise value) []value {
	if given := c.arg("default", otherwise); given != nil {
		return flattenOnce([]value{given})
	}
	return nil
}

func lookupCSV(c *call) value {
	return c.eachKey(func(key string) []value {
		name, delimiter := c.text("file", "ansible.csv"), c.text("delimiter", "TAB")
		if delimiter == "TAB" {
			delimiter = "\t"
		}
		if utf8.RuneCountInString(delimiter) != 1 {
			panic(c.errorf("the delimiter must be one character, or TAB"))
		}
		rows := csv.NewReader(strings.NewReader(c.readFile(name)))
		rows.Comma, _ = utf8.DecodeRuneInString(delimiter)
		rows.FieldsPerRecord = -1
		for {
			c.Spend(stepsPerRow)
			switch row, err := rows.Read(); {
			case errors.Is(err, io.EOF):
				return c.orDefault(nil)
			case err != nil:
				panic(c.errorf("%q: %v", name, err))
			case c.column(row, "keycol", 0) == key:
				return []value{c.column(row, "col", 1)}
			case c.column(row, "keycol", 0) == "\ufeff"+key:
				panic(c.errorf("%q starts with a byte order mark, which hides its first row from Ansible; save it without one", name))
			}
		}
	})
}

func (c *call) column(row []string, option string, otherwise int64) string {
	i, err := strconv.Atoi(c.Str(c.arg(option, otherwise)))
	if i < 0 {
		i += len(row)
	}
	if err != nil || i < 0 || i >= len(row) {
		panic(c.errorf("%s must be the number of a column, from 0; the row has %d", option, len(row)))
	}
	return row[i]
}

func lookupINI(c *call) value {
	return c.eachKey(func(key string) []value {
		name, section, start := c.text("file", "ansible.ini"), c.text("section", "global"), ""
		if c.choice("type", "ini", "properties") == "properties" {
			section, start = "java_properties", "java_properties"
		}
		fold := strings.ToLower
		if c.option(c.get("case_sensitive"), false) {
			fold = strings.Clone
		}
		sections := c.readINI(name, start, fold)
		if sections[section] == nil {
			panic(c.notFound("%q has no section %.60q", name, section))
		}
		entries := sections["DEFAULT"].Clone()
		for option, text := range sections[section].All() {
			entries.Set(option, text)
		}
		if !c.option(c.get("re"), false) {
			if text, ok := entries.Get(fold(key)); ok {
				return []value{c.interpolate(text, entries, fold, 0)}
			}
			return c.orDefault("")
		}
		var found []value
		pattern := pyre.Compile(&c.Meter, key, pyre.Flags{AtStart: true})
		for option, text := range entries.All() {
			if c.finds(pattern, py.AsString(option)) {
				found = append(found, c.interpolate(text, entries, fold, 0))
			}
		}
		return found
	})
}

// readINI reads a file as Python's configparser does. Keys before any header go to section, unless that is "".
func (c *call) readINI(name, section string, fold func(string) string) map[string]*py.Dict {
	sections := map[string]*py.Dict{"DEFAULT": py.NewDict()}
	if section != "" {
		sections[section] = py.NewDict()
	}
	var key string
	var keyIndent, blanks int
	for i, line := range strings.Split(c.readFile(name), "\n") {
		c.Spend(stepsPerRow)
		text, indent := py.Strip(line), len(line)-len(strings.TrimLeftFunc(line, py.IsSpace))
		end, separator := strings.LastIndex(text, "]"), strings.IndexAny(text, "=:")
		switch {
		case text == "":
			blanks++
			continue
		case text[0] == '#' || text[0] == ';':
			continue
		case key != "" && indent > keyIndent:
			before, _ := sections[section].Get(key)
			sections[section].Set(key, c.Weigh(py.AsString(before)+py.Repeat("\n", blanks+1)+text))
		case text[0] == '[' && end > 1:
			if section, key = text[1:end], ""; sections[section] == nil {
				sections[section] = py.NewDict()
			} else if section != "DEFAULT" {
				panic(c.errorf("%s:%d: the section is there twice; join the two", name, i+1))
			}
		case strings.HasPrefix(text, "\ufeff"):
			panic(c.errorf("%q starts with a byte order mark, which Ansible cannot read either; save it without one", name))
		case section == "" || separator < 1:
			panic(c.errorf("%s:%d: expected a [section], or KEY = VALUE below one", name, i+1))
		default:
			key, keyIndent = fold(py.Strip(text[:separator])), indent
			if _, twice := sections[section].Get(key); twice {
				panic(c.errorf("%s:%d: the key is there twice; remove one", name, i+1))
			}
			sections[section].Set(key, py.Strip(text[separator+1:]))
		}
		blanks = 0
	}
	return sections
}

var iniReference = lazy.MustCompile(`%(%|\([^)]+\)s)?`)

// interpolate fills in %(KEY)s and %%.
func (c *call) interpolate(text value, entries *py.Dict, fold func(string) string, depth int) string {
	const maxDepth = 10
	return iniReference.ReplaceAllStringFunc(py.AsString(text), func(reference string) string {
		if reference == "%%" {
			return "%"
		}
		other, ok := entries.Get(fold(strings.TrimSuffix(strings.TrimPrefix(reference, "%("), ")s")))
		if !ok || depth == maxDepth {
			panic(c.errorf("the value has a %% that names no other key; write %%%% for a percent sign"))
		}
		c.Spend(1)
		return py.AsString(c.Weigh(c.interpolate(other, entries, fold, depth+1)))
	})
}
