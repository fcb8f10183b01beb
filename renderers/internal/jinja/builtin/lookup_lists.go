package builtin

import (
	"slices"
	"strconv"
	"strings"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

var listLookups = table{
	"list(*)":          func(c *call) value { return py.NewList(c.rest...) },
	"items(*)":         func(c *call) value { return py.NewList(flattenOnce(c.rest)...) },
	"flattened(*)":     func(c *call) value { return py.NewList(c.flattenAll(nil, c.rest)...) },
	"indexed_items(*)": lookupIndexed,
	"dict(*)":          lookupDict,
	"nested(*)":        func(c *call) value { return c.combinations(true) },
	"cartesian(*)":     func(c *call) value { return c.combinations(false) },
	"together(*)":      lookupTogether,
	"subelements(*)":   lookupSubelements,
	"sequence(*)":      lookupSequence,
}

func flattenOnce(terms []value) (flat []value) {
	for _, term := range terms {
		if list, ok := term.(*py.List); ok {
			if kind := list.Kind(); kind == py.Range || kind == py.View {
				panic(py.Disputed("giving a lookup "+string(kind), "pass it through list first"))
			}
			flat = append(flat, list.Items()...)
		} else {
			flat = append(flat, term)
		}
		py.CheckItems(len(flat))
	}
	return flat
}

func (c *call) flattenAll(flat, terms []value) []value {
	c.Visit(len(terms))
	defer c.Leave()
	for _, term := range terms {
		for list, ok := term.(*py.List); ok && len(list.Items()) == 1; list, ok = term.(*py.List) {
			c.Spend(1)
			term = list.Items()[0]
		}
		switch term := py.Defined(term).(type) {
		case *py.List:
			flat = c.flattenAll(flat, flattenOnce([]value{term}))
		case string:
			if term == "None" || term == "null" {
				return flat // these words end the list that they are in
			}
			flat = append(flat, c.unpadded(term))
		default:
			flat = append(flat, term)
		}
	}
	return flat
}

// unpadded refuses text that only older releases would strip.
func (c *call) unpadded(text string) string {
	if py.Strip(text) != text {
		panic(py.Disputed(c.function.name+" of text with space around it", "use the flatten filter"))
	}
	return text
}

func lookupIndexed(c *call) value {
	items := flattenOnce(c.rest)
	for i, item := range items {
		items[i] = py.NewTuple(int64(i), item)
	}
	return py.NewList(items...)
}

func lookupDict(c *call) value {
	entries := py.NewList()
	for _, term := range c.rest {
		for key, item := range py.AsDict(term).All() {
			entry := py.NewDict()
			entry.Set("key", key)
			entry.Set("value", item)
			entries.Append(entry)
		}
	}
	return entries
}

// lists returns the terms, of which there must be some, as lists.
func (c *call) lists() [][]value {
	if len(c.rest) == 0 {
		panic(c.errorf("it needs at least one list"))
	}
	return mapItems(c.rest, func(term value) []value { return py.AsList(term).Items() })
}

// combinations is every way to take one item from each list. With deep, a row is flattened again
// each time that it grows.
func (c *call) combinations(deep bool) value {
	lists := c.lists()
	if deep && len(lists) == 1 {
		return py.NewList(mapItems(lists[0], func(item value) value { return py.NewList(flattenOnce(py.Iterate(item))...) })...)
	}
	rows := [][]value{nil}
	for i, list := range lists {
		py.CheckItems(len(rows) * len(list))
		var longer [][]value
		for _, row := range rows {
			for _, item := range list {
				added := []value{item}
				if deep {
					added = flattenOnce(added)
				}
				c.Spend(i + len(row) + len(added))
				longer = append(longer, slices.Concat(row, added))
			}
		}
		rows = longer
	}
	result := py.NewList()
	for _, row := range rows {
		result.Append(c.Weigh(py.NewList(flattenOnce(row)...)))
	}
	return result
}

func lookupTogether(c *call) value {
	lists, rows := c.lists(), py.NewList()
	for i := range slices.Max(mapItems(c.rest, py.Len)) {
		c.Spend(len(lists))
		row := make([]value, len(lists))
		for j, list := range lists {
			if i < len(list) {
				row[j] = list[i]
			}
		}
		rows.Append(c.Weigh(py.NewList(flattenOnce(row)...)))
	}
	return rows
}

// lookupSubelements differs from the filter: the list is taken out of the item that held it.
func lookupSubelements(c *call) value {
	if len(c.rest) != 2 && len(c.rest) != 3 {
		panic(c.errorf("give it a list of dicts, a key, and optionally {'skip_missing': true}"))
	}
	items, keys, skipMissing := py.Iterate(c.rest[0]), strings.Split(py.AsString(c.rest[1]), "."), false
	if py.IsDict(c.rest[0]) {
		items = mapItems(items, func(key value) value { item, _ := c.Item(c.rest[0], key); return item })
	}
	if len(c.rest) == 3 {
		flag, _ := py.AsDict(c.rest[2]).Get("skip_missing")
		skipMissing = c.option(flag, false)
	}
	pairs := py.NewList()
	for _, item := range items {
		if skipped, has := py.AsDict(item).Get("skipped"); has && skipped != false {
			continue
		}
		rest, list, found := withoutList(py.AsDict(c.Weigh(item)), keys)
		if !found && !skipMissing {
			panic(c.notFound("an item lacks the key; add it, or pass {'skip_missing': true}"))
		}
		c.Spend(len(list))
		for _, element := range list {
			pairs.Append(py.NewTuple(rest, element))
		}
	}
	return pairs
}

func withoutList(item *py.Dict, keys []string) (rest *py.Dict, list []value, found bool) {
	inner, found := item.Get(keys[0])
	if !found {
		return nil, nil, false
	}
	rest = item.Clone()
	if len(keys) == 1 {
		rest.Delete(keys[0])
		return rest, py.AsList(inner).Items(), true
	}
	inner, list, found = withoutList(py.AsDict(inner), keys[1:])
	rest.Set(keys[0], inner)
	return rest, list, found
}

// option reads a lookup's boolean option, which may be a word.
func (c *call) option(v value, otherwise bool) bool {
	if v == nil {
		return otherwise
	}
	switch strings.ToLower(c.Str(v)) {
	case "true", "yes", "on", "1", "y", "t":
		return true
	case "false", "no", "off", "0", "n", "f":
		return false
	}
	panic(c.errorf("an option that takes true or false has something else"))
}

var shortSequence = lazy.MustCompile(`^(?:(\w+)-)?(\w+)(?:/(\w+))?(?::(.+))?$`)

func lookupSequence(c *call) value {
	if len(c.rest) == 0 {
		panic(c.errorf("write it as 'start=1 end=5 stride=2 format=%%02d', or as '1-5/2:%%02d'"))
	}
	items := py.NewList()
	for _, term := range c.rest {
		var given map[string]string
		if parts := shortSequence.FindStringSubmatch(py.AsString(term)); parts != nil {
			given = map[string]string{"start": parts[1], "end": parts[2], "stride": parts[3], "format": parts[4]}
		} else if bare, named := c.inlineOptions(term, "start", "end", "count", "stride", "format"); bare == "" {
			given = named
		}
		c.addSequence(items, given)
	}
	return items
}

func (c *call) addSequence(items *py.List, given map[string]string) {
	number := func(name string, otherwise int64) int64 {
		text := given[name]
		if text == "" {
			return otherwise
		}
		n, err := strconv.ParseInt(text, 0, 32)
		if digits := strings.TrimLeft(text, "+-"); err != nil || n != 0 && digits[0] == '0' && digits[1] <= '9' {
			panic(c.errorf("%s must be a whole number of up to 32 bits, without a leading zero", name))
		}
		return n
	}
	if (given["end"] == "") == (given["count"] == "") {
		panic(c.errorf("give it either end or count, as in 'start=1 end=5'"))
	}
	start, stride, count, format := number("start", 1), number("stride", 1), number("count", 1), given["format"]
	end := number("end", start+count*stride-1)
	switch {
	case count == 0 || stride == 0:
		return
	case (end-start)*stride < 0:
		panic(c.errorf("the stride leads away from the end; change its sign"))
	case format == "":
		format = "%d"
	}
	py.CheckItems(int((end - start) / stride))
	for n := start; stride > 0 && n <= end || stride < 0 && n >= end; n += stride {
		c.Spend(1)
		items.Append(c.Weigh(c.Percent(format, n)))
	}
}

// inlineOptions splits a term such as "key file=a.csv col=2" into its plain words and its options.
func (c *call) inlineOptions(term value, known ...string) (bare string, named map[string]string) {
	text := py.AsString(term)
	if strings.ContainsAny(text, `'"\`) {
		panic(c.errorf("quotes and backslashes inside a term are not supported; pass the option by name, after the term"))
	}
	var words []string
	named = map[string]string{}
	for word := range strings.FieldsSeq(text) {
		switch name, option, isOption := strings.Cut(word, "="); {
		case !isOption:
			words = append(words, word)
		case !slices.Contains(known, name):
			panic(c.errorf("a term has an unknown option; the options are %s", strings.Join(known, ", ")))
		default:
			named[name] = option
		}
	}
	return strings.Join(words, " "), named
}
