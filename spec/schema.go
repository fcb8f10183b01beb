package spec

import (
	"cmp"
	"encoding"
	"reflect"
	"strings"
)

// Schema is a JSON Schema of draft 7, the one that editors know best.
type Schema struct {
	Dialect     string   `json:"$schema,omitempty"`
	Ref         string   `json:"$ref,omitempty"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description,omitempty"`
	Type        []string `json:"type,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	Minimum     int      `json:"minimum,omitempty"`
	Maximum     int      `json:"maximum,omitempty"`

	AnyOf             []*Schema          `json:"anyOf,omitempty"`
	Items             *Schema            `json:"items,omitempty"`
	Properties        map[string]*Schema `json:"properties,omitempty"`
	PatternProperties map[string]*Schema `json:"patternProperties,omitempty"`
	PropertyNames     *Schema            `json:"propertyNames,omitempty"`
	// AdditionalProperties is a *Schema, or false.
	AdditionalProperties any `json:"additionalProperties,omitempty"`

	Definitions definitions `json:"definitions,omitempty"`
}

// NewSchema describes a spec file. It requires no key, as a preset or another file may supply any.
func NewSchema() *Schema {
	defs := scalarDefinitions()
	keys := map[string]*Schema{
		"site":             {Type: []string{"string", "number", "boolean"}, Pattern: siteNames.String()},
		"version":          {Type: []string{"integer", "string"}, Minimum: 1, Maximum: 1, Pattern: "^1$"},
		"vars":             defs.of(reflect.TypeFor[Vars]()),
		"vars_files":       defs.of(reflect.TypeFor[[]localPath]()),
		"extra_vars_files": defs.of(reflect.TypeFor[[]localPath]()),
		"inventory":        defs.of(reflect.TypeFor[[]localPath]()),
		"playbook_dir":     defs.of(reflect.TypeFor[localPath]()),
		"facts":            defs.of(reflect.TypeFor[localPath]()),
		"recipients":       defs.of(reflect.TypeFor[[]string]()),
		"rollout":          defs.of(reflect.TypeFor[siteRolloutEntry]()),
		"notify":           defs.of(reflect.TypeFor[[]notifyEntry]()),
		"netboot":          defs.of(reflect.TypeFor[netbootEntry]()),
		"servers":          withExtensions(section(defs.of(reflect.TypeFor[serverEntry]()))),
		"hosts":            section(defs.of(reflect.TypeFor[hostEntry]())),
		"groups":           section(defs.of(reflect.TypeFor[groupEntry]())),
		"volumes":          section(defs.of(reflect.TypeFor[volumeEntry]())),
		"networks":         section(defs.of(reflect.TypeFor[networkEntry]())),
		"bridges":          withExtensions(section(defs.of(reflect.TypeFor[bridgeEntry]()))),
	}
	preset := anyOf(typed("null"))
	for _, k := range kinds {
		entry := reflect.TypeOf(k.newEntry()).Elem()
		workload := defs.keysOf(entry, schemaName(entry))
		keys[k.section] = withExtensions(section(workload))
		preset.AnyOf = append(preset.AnyOf, workload)
	}
	keys["presets"] = section(preset)
	for name, key := range keys {
		keys[name] = described(key, descriptions[topLevel][name])
	}
	file := fixedKeys(keys)
	file.Type = append(file.Type, "null") // a file with only comments
	file.Dialect, file.Title, file.Definitions = "http://json-schema.org/draft-07/schema#", "refit spec file", defs
	return file
}

// section is a top-level map from names to entries.
func section(entry *Schema) *Schema {
	return &Schema{Type: []string{"object", "null"}, AdditionalProperties: entry}
}

func fixedKeys(keys map[string]*Schema) *Schema {
	return withExtensions(&Schema{Type: []string{"object"}, Properties: keys, AdditionalProperties: false})
}

func withExtensions(s *Schema) *Schema {
	s.PatternProperties = map[string]*Schema{"^x-": {}}
	return s
}

func described(s *Schema, description string) *Schema {
	if s.Ref != "" { // draft 7 ignores whatever stands beside a reference
		s = anyOf(s)
	}
	s.Description = description
	return s
}

func typed(types ...string) *Schema  { return &Schema{Type: types} }
func anyOf(forms ...*Schema) *Schema { return &Schema{AnyOf: forms} }
func ref(name string) *Schema        { return &Schema{Ref: "#/definitions/" + name} }
func arrayOf(item *Schema) *Schema   { return &Schema{Type: []string{"array"}, Items: item} }

// schemaName is "ready" for readyEntry.
func schemaName(t reflect.Type) string { return strings.TrimSuffix(t.Name(), "Entry") }

// definitions are the named parts of a schema. Its methods follow the decoder's, case by case.
type definitions map[string]*Schema

// The definitions that stand for no struct. An open value is null or a template, which any key takes.
const (
	openValue    = "open"
	textValue    = "text"
	booleanValue = "boolean"
	integerValue = "integer"
)

func scalarDefinitions() definitions {
	var spellings []string
	for _, word := range sortedKeys(booleans) {
		spellings = append(spellings, inAnyCase(word))
	}
	return definitions{
		openValue:    {Type: []string{"string", "null"}, Pattern: `\{[{%#]|^#jinja2:`},
		textValue:    typed("string", "number", "boolean", "null"),
		booleanValue: orOpen(&Schema{Type: []string{"boolean", "string"}, Pattern: "^(" + strings.Join(spellings, "|") + ")$"}),
		integerValue: orOpen(&Schema{Type: []string{"integer", "string"}, Pattern: "^[+-]?[0-9]+$"}),
	}
}

// inAnyCase spells out a flag that JSON Schema's patterns lack.
func inAnyCase(word string) string {
	var pattern strings.Builder
	for _, letter := range strings.Split(word, "") {
		pattern.WriteString("[" + letter + strings.ToUpper(letter) + "]")
	}
	return pattern.String()
}

func orOpen(forms ...*Schema) *Schema { return anyOf(append(forms, ref(openValue))...) }

func (defs definitions) of(t reflect.Type) *Schema { return defs.value(t, &field{}, "") }

// value describes the key f of the struct called owner.
func (defs definitions) value(t reflect.Type, f *field, owner string) *Schema {
	switch target := reflect.New(t).Interface().(type) {
	case locator:
		inner, _, _ := target.parts()
		return defs.value(reflect.TypeOf(inner).Elem(), f, owner)
	case layerDecoder, nodeUnmarshaler:
		return defs.selfDecoding(target)
	case encoding.TextUnmarshaler:
		return ref(textValue)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return defs.value(t.Elem(), f, owner)
	case reflect.Struct:
		return defs.structure(t, cmp.Or(schemaName(t), owner+"."+f.name))
	case reflect.Map:
		return defs.freeKeys(t.Elem(), f)
	case reflect.Slice:
		item := defs.value(t.Elem(), f, owner)
		return anyOf(arrayOf(item), item)
	case reflect.Bool:
		return ref(booleanValue)
	case reflect.Int, reflect.Int64:
		return ref(integerValue)
	}
	if f.enum != nil {
		return orOpen(&Schema{Enum: f.enum})
	}
	return ref(textValue)
}

// selfDecoding describes a type whose forms its tags do not tell.
func (defs definitions) selfDecoding(target any) *Schema {
	switch target.(type) {
	case *envValue, *Text, *octalMode, *loginText, *diskSerial:
		return ref(textValue)
	case *commandLine, *healthTest:
		return defs.of(reflect.TypeFor[[]string]())
	case *Vars:
		return typed("object", "null")
	case *documentEntry:
		return anyOf(defs.of(reflect.TypeFor[fileEntry]()), ref(textValue))
	case *extraHosts:
		return anyOf(defs.of(reflect.TypeFor[map[string][]hostAddress]()), defs.of(reflect.TypeFor[[]hostLine]()))
	}
	panic("the schema has no case for " + reflect.TypeOf(target).String())
}

// freeKeys describes a map whose keys the author chooses.
func (defs definitions) freeKeys(value reflect.Type, f *field) *Schema {
	asMap := &Schema{Type: []string{"object"}, AdditionalProperties: defs.of(value)}
	if value == reflect.TypeFor[at[ulimitEntry]]() {
		asMap.PropertyNames = orOpen(&Schema{Enum: ulimitNames})
	}
	if f.listForm {
		return orOpen(asMap, arrayOf(ref(textValue)))
	}
	return orOpen(asMap)
}

func (defs definitions) structure(t reflect.Type, name string) *Schema {
	if short := structureOf(t).short; short != nil {
		return anyOf(defs.keysOf(t, name), defs.value(t.FieldByIndex(short.index).Type, short, name))
	}
	return orOpen(defs.keysOf(t, name))
}

// keysOf defines a struct's map form, and refers to it.
func (defs definitions) keysOf(t reflect.Type, name string) *Schema {
	if defs[name] == nil {
		keys := map[string]*Schema{}
		for _, f := range structureOf(t).fields {
			owner := name
			if path := f.index[:len(f.index)-1]; len(path) > 0 { // an embedded struct describes its keys once for all
				owner = schemaName(t.FieldByIndex(path).Type)
			}
			keys[f.name] = described(defs.value(t.FieldByIndex(f.index).Type, f, owner), descriptions[owner][f.name])
		}
		defs[name] = fixedKeys(keys)
	}
	return ref(name)
}
