package renderers_test

import (
	"testing"

	"refit/renderers"
	"refit/spec"
)

func checkSyntax(syntax, text string) error {
	w := renderers.Workload{Name: "web", Files: []spec.File{{Path: "/a", Content: []byte(text)}}, Syntax: map[string]string{"/a": syntax}}
	return w.CheckSyntax()
}

// The verdicts are those of Xerces and expat, of PyYAML, of jq, and of Python's configparser.

func TestSyntaxPassesWhatRealParsersTake(t *testing.T) {
	for syntax, texts := range map[string][]string{
		"xml": {
			`<?xml version="1.1"?><a/>`, "\uFEFF<?xml version = '1.1' encoding='UTF-8' standalone='no' ?>\r\n<a>&#1;</a>",
			`<!DOCTYPE a [<!ENTITY x "y"><!ENTITY more SYSTEM "more.xml">]><a b="&x;" c='"'>&more;</a>`, `<!DOCTYPE a SYSTEM "a.dtd"><a>&nbsp;</a>`,
			"\xff\xfe<\x00a\x00/\x00>\x00", "<?xml version='1.0' encoding='windows-1251'?><\xf7>\xff</\xf7>", `<?xml version="1.0" encoding="utf8"?><日/>`,
			`<?xml-stylesheet href="a"?><a xmlns:x="x" x:b="1" b="2"/>`,
		},
		"yaml": {"%YAML 1.2\n---\na: 1", `a: "\/ \\/ \ud83d\ude00"`, "x: &x {a: 1}\nz:\n  <<: *x\n  <<: [{b: 1}]", "1: a\n'1': b", "a: &k b\n*k : c\nk: d"},
		"json": {"\uFEFF{}"},
		"ini":  {"[a]\npassword = `abc\nc = 1", "[a]\nb = \"\"\"x", "[a]\nb = \"\"\"\n[x\n\"\"\""},
	} {
		for _, text := range texts {
			if err := checkSyntax(syntax, text); err != nil {
				t.Errorf("%q: %v", text, err)
			}
		}
	}
}

func TestSyntaxRefusesWhatRealParsersRefuse(t *testing.T) {
	for _, c := range []struct{ syntax, text, want string }{
		{"xml", "<!-- managed -->\n<?xml version=\"1.0\"?><a/>", "/a:2 is not valid xml once rendered: the declaration must come before"},
		{"xml", `<?xml encoding="UTF-8"?><a/>`, "the declaration must"},
		{"xml", "<?xml version=\"1.1\"\n?>\n<a b='1' b='2'/>", "/a:3 is not valid xml once rendered: <a> has the attribute b twice"},
		{"xml", `<a b="1"c="2"/>`, "needs a space"},
		{"xml", `<?xml version="1.0" encoding="utf-16"?><a/>`, "UTF-16, and is not"},
		{"xml", "<a>\n<!-- \xe9 --></a>", "/a:2 is not valid xml once rendered: it is not UTF-8"},
		{"xml", `<!DOCTYPE a [<!ENTITY x "y">]><a>&z;</a>`, "entity &z;"},
		{"xml", `<a>&#1;</a>`, "illegal character"},
		{"xml", `<a><!- note -></a>`, "is not valid xml"},
		{"xml", `<a/><!DOCTYPE a>`, "before the root element"},
		{"yaml", "<<: defaults", "<< takes a map"},
		{"yaml", "a: 1\n'a': 2", "already defined"},
		{"json", "{\n// note\n}", "/a:2 is not valid json once rendered: JSON has no comments"},
		{"ini", "a = `x\n[b\n", "/a:2 is not valid ini"},
	} {
		oneProblem(t, spec.Problems(checkSyntax(c.syntax, c.text)), "web", c.want)
	}
}
