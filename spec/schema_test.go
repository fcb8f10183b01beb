package spec

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// schemaCheck validates YAML as an editor would. Compiling also checks the schema against its dialect.
func schemaCheck(t *testing.T) func(text []byte) error {
	compiler := jsonschema.NewCompiler()
	document := must(jsonschema.UnmarshalJSON(bytes.NewReader(must(json.Marshal(NewSchema())))))
	if err := compiler.AddResource("refit.schema.json", document); err != nil {
		t.Fatal(err)
	}
	schema := must(compiler.Compile("refit.schema.json"))
	return func(text []byte) error {
		var value any
		if err := yaml.Unmarshal(text, &value); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return schema.Validate(value)
	}
}

var (
	codeBlocks = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	codeSpans  = regexp.MustCompile("`[^`]+`")
	keyTables  = regexp.MustCompile(`(?m)^\| (?:Top-level key|Key) \|.*\n((?:\|.*\n)+)`)
	keyCells   = regexp.MustCompile("(?m)^\\| `[^|]*")
	words      = regexp.MustCompile(`[\w.-]+`)
)

func TestExamplesSchemaAndReferenceAgree(t *testing.T) {
	var reference string
	for _, page := range []string{"spec.md", "vms.md", "lxd.md", "system.md", "bridges.md"} {
		reference += string(must(os.ReadFile("../docs/" + page)))
	}
	schema := NewSchema()
	structs := maps.Clone(schema.Definitions)
	structs[topLevel] = schema

	t.Run("every example fits the schema", func(t *testing.T) {
		examples := map[string][]byte{"every-key": must(txtar.ParseFile("../renderers/testdata/every-key.txtar")).Comment}
		files := slices.Concat(must(filepath.Glob("../examples/*/refit.yaml")), must(filepath.Glob("../examples/*/refit.d/*.y*ml")))
		for _, file := range files {
			examples[file] = must(os.ReadFile(file))
		}
		for _, block := range codeBlocks.FindAllStringSubmatch(reference, -1) {
			if block[1] == "yaml" {
				examples[block[2]] = []byte(block[2])
			}
		}
		if len(files) == 0 {
			t.Error("found no example")
		}
		check := schemaCheck(t)
		for name, text := range examples {
			if err := check(text); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})

	t.Run("every key is described and in the reference", func(t *testing.T) {
		spans := codeSpans.FindAllString(codeBlocks.ReplaceAllString(reference, ""), -1)
		documented := words.FindAllString(strings.Join(spans, " "), -1)
		for owner, s := range structs {
			for name, key := range s.Properties {
				if key.Description == "" {
					t.Errorf("%s of %s has no description", name, owner)
				}
				if !slices.Contains(documented, name) {
					t.Errorf("%s of %s is not in the reference", name, owner)
				}
			}
		}
	})

	t.Run("no description or row of the reference lacks a key", func(t *testing.T) {
		shown, isKey := map[[2]string]bool{}, map[string]bool{}
		for _, s := range structs {
			for name, key := range s.Properties {
				shown[[2]string{name, key.Description}], isKey[name] = true, true
			}
		}
		for owner, keys := range descriptions {
			for name, description := range keys {
				if !shown[[2]string{name, description}] {
					t.Errorf("%s of %s is described, but is no key", name, owner)
				}
			}
		}
		for _, table := range keyTables.FindAllStringSubmatch(reference, -1) {
			for _, name := range words.FindAllString(strings.Join(keyCells.FindAllString(table[1], -1), " "), -1) {
				if !isKey[name] && !isExtension(name) {
					t.Errorf("the reference lists %s, which is no key", name)
				}
			}
		}
	})

	// The top level is no struct, so reflection does not keep it in step.
	t.Run("the top level is the loader's", func(t *testing.T) {
		for _, name := range slices.Concat(settingKeys, sectionKeys, workloadSections()) {
			if schema.Properties[name] == nil {
				t.Errorf("the schema lacks %s", name)
			}
		}
		for name := range schema.Properties {
			if err := loadProblems(name + ":"); err != nil && strings.Contains(err.Error(), "unknown key") {
				t.Errorf("the loader lacks %s", name)
			}
		}
	})
}

func loadProblems(text string) error {
	_, err := Load(fstest.MapFS{mainFile: {Data: []byte("site: lab\n" + text)}}, "a", func(Context) Scope { return verbatim{} })
	return err
}
