package builtin

import (
	"path"
	"strings"

	"refit/renderers/internal/jinja/py"
)

// These follow Python's posixpath, which unlike Go's path cleans nothing unasked.
var pathFilters = table{
	"basename()":     onSelf(baseName),
	"dirname()":      onSelf(dirName),
	"splitext()":     splitExtension,
	"path_join()":    joinPath,
	"relpath(start)": relativePath,
}

func baseName(name string) string {
	_, base := path.Split(name)
	return base
}

func dirName(name string) string {
	dir, _ := path.Split(name)
	if trimmed := strings.TrimRight(dir, "/"); trimmed != "" {
		return trimmed
	}
	return dir
}

func extension(name string) string { return path.Ext(strings.TrimLeft(baseName(name), ".")) }

func splitExtension(c *call) value {
	return py.NewTuple(strings.TrimSuffix(c.self(), extension(c.self())), extension(c.self()))
}

func joinPath(c *call) value {
	if text, ok := c.in.(string); ok {
		return text
	}
	if py.AsList(c.in).Kind() == py.View || py.Len(c.in) == 0 {
		panic(c.errorf("it needs a list of one or more paths"))
	}
	joined := ""
	for _, part := range mapItems(py.AsList(c.in).Items(), py.AsString) {
		switch {
		case strings.HasPrefix(part, "/"):
			joined = part
		case joined == "" || strings.HasSuffix(joined, "/"):
			joined += part
		default:
			joined += "/" + part
		}
		c.Weigh(joined)
	}
	return joined
}

func relativePath(c *call) value {
	if !path.IsAbs(c.self()) || !path.IsAbs(c.text("start", "")) {
		panic(c.errorf("both paths must be absolute, or the result depends on the current folder"))
	}
	segments := func(name string) []string {
		return strings.FieldsFunc(path.Clean(name), func(r rune) bool { return r == '/' })
	}
	to, from := segments(c.self()), segments(c.text("start", ""))
	for len(to) > 0 && len(from) > 0 && to[0] == from[0] {
		to, from = to[1:], from[1:]
	}
	return path.Clean(strings.Repeat("../", len(from)) + strings.Join(to, "/"))
}
