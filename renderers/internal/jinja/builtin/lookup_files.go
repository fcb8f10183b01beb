package builtin

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"refit/renderers/internal/jinja/py"
)

var fileLookups = table{
	"file(*, lstrip?, rstrip?)":             lookupFile,
	"first_found(*, files?, paths?, skip?)": lookupFirstFound,
	"fileglob(*)":                           lookupGlob,
	"template(*, template_vars?, convert_data?, variable_start_string?, variable_end_string?, " +
		"comment_start_string?, comment_end_string?)": lookupTemplate,
}

const stepsPerSearch = 100

// search returns the path of a file, or why there is none.
func (c *call) search(name, folder string) (found string, missing error) {
	c.Spend(stepsPerSearch)
	found, err := c.directory().Find(name, folder, c.Renderer.TemplatePath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		panic(c.errorf("%w", err))
	}
	return found, err
}

func (c *call) pathOf(name, folder string) string {
	found, missing := c.search(name, folder)
	if missing != nil {
		panic(c.notFound("%v", missing))
	}
	return found
}

func (c *call) readFile(name string) string {
	text, err := c.directory().Read(c.pathOf(name, "files"))
	if err != nil {
		panic(c.errorf("%w", err))
	}
	c.Weigh(text)
	return text
}

func lookupFile(c *call) value {
	return py.NewList(mapItems(c.rest, func(term value) value {
		text := c.readFile(py.AsString(term))
		if c.option(c.get("lstrip"), false) {
			text = strings.TrimLeftFunc(text, py.IsSpace)
		}
		if c.option(c.get("rstrip"), true) {
			text = strings.TrimRightFunc(text, py.IsSpace)
		}
		return text
	})...)
}

func lookupTemplate(c *call) value {
	vars, delimiters := c.Vars, map[string]string{}
	if c.has("template_vars") {
		vars = c.directory().With(py.AsDict(c.Rebuild(c.get("template_vars"), false, py.Plain)))
	}
	for _, name := range c.function.params {
		if strings.HasSuffix(name, "_string") && c.has(name) {
			delimiters[name] = c.text(name, "")
		}
	}
	return py.NewList(mapItems(c.rest, func(term value) value {
		return c.Renderer.RenderFile(c.pathOf(py.AsString(term), "templates"), vars, delimiters, c.option(c.get("convert_data"), true))
	})...)
}

func lookupFirstFound(c *call) value {
	names, skip := c.candidates(c.rest, c.option(c.get("skip"), false))
	if len(c.rest) == 0 {
		panic(py.Disputed("first_found without a term", "pass the list of files first"))
	}
	for _, name := range names {
		if found, missing := c.search(name, "files"); missing == nil {
			return py.NewList(found)
		}
	}
	if !skip {
		panic(c.notFound("none of %.300q exists; create one, or add skip=true", names))
	}
	return py.NewList()
}

// candidates lists the names that first_found's terms stand for. A term is a name, a list of
// terms, or a dict with files, paths and skip.
func (c *call) candidates(terms []value, skip bool) ([]string, bool) {
	c.Visit(len(terms))
	defer c.Leave()
	var names []string
	for _, term := range terms {
		switch {
		case py.IsDict(term):
			if len(terms) > 1 {
				panic(py.Disputed("first_found with a dict beside other terms", "list all files in the dict"))
			}
			options := py.AsDict(term)
			files, _ := options.Get("files")
			paths, _ := options.Get("paths")
			flag, _ := options.Get("skip")
			return c.inFolders(splitNames(files, ",;"), splitNames(paths, ",:;")), c.option(flag, skip)
		case !isText(term):
			var inner []string
			inner, skip = c.candidates(py.AsList(term).Items(), skip)
			names = append(names, inner...)
		case c.has("files") || c.has("paths") || strings.ContainsAny(py.AsString(term), ",;"):
			panic(py.Disputed("first_found with files=, paths= or a comma in a name", "pass {'files': [...], 'paths': [...]}"))
		default:
			names = append(names, py.AsString(term))
		}
	}
	return names, skip
}

func (c *call) inFolders(files, folders []string) (names []string) {
	if folders == nil {
		return files
	}
	c.Spend(len(files) * len(folders))
	for _, folder := range folders {
		for _, file := range files {
			if !path.IsAbs(file) {
				file = strings.TrimSuffix(folder, "/") + "/" + file
			}
			names = append(names, file)
		}
	}
	return names
}

func splitNames(v value, separators string) (names []string) {
	if v == nil {
		return nil
	}
	for _, item := range flattenOnce([]value{v}) {
		names = append(names, strings.FieldsFunc(py.AsString(item), func(r rune) bool { return strings.ContainsRune(separators, r) })...)
	}
	return names
}

func lookupGlob(c *call) value {
	var found []string
	for _, term := range c.rest {
		c.Spend(stepsPerSearch)
		dir, pattern := path.Split(py.AsString(term))
		matches := c.wildcard(pattern)
		paths, err := c.directory().Glob(dir, c.Renderer.TemplatePath(), func(name string) bool {
			return matches(name) && (name[0] != '.' || pattern[0] == '.')
		})
		if err != nil {
			panic(c.errorf("%w", err))
		}
		found = append(found, paths...)
	}
	return py.Strings(found)
}

var toGoWildcard = strings.NewReplacer(`\`, `\\`, "[!", "[^", "[^", `[\^`)

// wildcard compiles a shell pattern as Python reads it.
func (c *call) wildcard(pattern string) func(name string) bool {
	pattern = toGoWildcard.Replace(pattern)
	return func(name string) bool {
		c.Spend(1 + len(pattern)*len(name)/64)
		matches, err := path.Match(pattern, name)
		if err != nil {
			panic(c.errorf("the pattern has a [ that is not closed, or a - at the edge of its brackets"))
		}
		return matches
	}
}
