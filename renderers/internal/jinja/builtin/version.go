package builtin

import (
	"cmp"
	"strings"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

var versionTests = table{
	"version|version_compare(version, operator?, strict?, version_type?)": compareVersions,
}

var (
	versionOperators = map[string]string{
		"==": "==", "=": "==", "eq": "==", "!=": "!=", "<>": "!=", "ne": "!=",
		"<": "<", "lt": "<", "<=": "<=", "le": "<=", ">": ">", "gt": ">", ">=": ">=", "ge": ">=",
	}
	looseParts     = lazy.MustCompile(`\d+|[a-z]+|[^\da-z.]+`)
	strictVersion  = lazy.MustCompile(`^(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?$`)
	semanticNumber = `(0|[1-9]\d*)`
	semantic       = lazy.MustCompile(`^` + semanticNumber + `\.` + semanticNumber + `\.` + semanticNumber +
		`(?:-([\da-zA-Z-]+(?:\.[\da-zA-Z-]+)*))?(?:\+[\da-zA-Z.-]+)?$`)
)

func compareVersions(c *call) value {
	op := versionOperators[c.text("operator", "eq")]
	switch {
	case op == "":
		panic(c.errorf("the operator must be one of ==, !=, <, <=, >, >=, or eq, ne, lt, le, gt, ge"))
	case !py.Truth(c.in) || !c.flag("version"):
		panic(c.errorf("a version is empty"))
	case c.has("strict") && c.has("version_type"):
		panic(c.errorf("give either strict or version_type"))
	}
	key := looseKey
	if kind := c.choice("version_type", "loose", "strict", "semver", "semantic"); kind == "strict" || c.flag("strict") {
		key = strictKey
	} else if kind != "loose" {
		key = semanticKey
	}
	return py.Satisfies(op, c.Compare(key(c.str()), key(c.Str(c.get("version")))))
}

// The keys are lists that sort as their versions do.

func looseKey(version string) *py.List {
	return py.NewList(mapItems(py.Strings(looseParts.FindAllString(version, py.MaxItems+1)).Items(), versionPart)...)
}

func versionPart(part value) value { return indexOrKey(py.AsString(part)) }

func strictKey(version string) *py.List {
	parts := strictVersion.FindStringSubmatch(version)
	if parts == nil {
		panic(py.Errorf("a strict version looks like 1.2, 1.2.3 or 1.2.3b1"))
	}
	const release = "c" // after the a and b of pre-releases
	ordered := []string{parts[1], parts[2], cmp.Or(parts[3], "0"), cmp.Or(parts[4], release), cmp.Or(parts[5], "0")}
	return py.NewList(mapItems(py.Strings(ordered).Items(), versionPart)...)
}

func semanticKey(version string) *py.List {
	parts := semantic.FindStringSubmatch(version)
	if parts == nil {
		panic(py.Errorf("a semantic version looks like 1.2.3 or 1.2.3-rc.1"))
	}
	key := py.NewList(indexOrKey(parts[1]), indexOrKey(parts[2]), indexOrKey(parts[3]), parts[4] == "")
	for label := range strings.SplitSeq(parts[4], ".") {
		part := indexOrKey(label)
		key.Append(isA[string](part), part) // numbers come before words
	}
	return key
}
