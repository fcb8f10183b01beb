package spec

import (
	"encoding"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"refit/internal/secret"
	"refit/internal/suggest"
)

// decoder fills Go values from YAML and expands templates on the way.
//
// It takes each value as a stack of layers, presets first and the workload's own entry last. Maps
// and structs merge their layers; of anything else only the top one counts, so a template that
// has been overridden is never evaluated. Null clears what lies under it, and a template
// that gives omit counts as not written.
type decoder struct {
	report
	// scope is nil where strings are no templates.
	scope Scope
	// fileScope is set in a workload. It may change scope for the rest of a file's entry.
	fileScope func(layers []node) Scope
	// onlyLoginsAreSecret is set in a server.
	onlyLoginsAreSecret bool
}

// at is a value with its place, which for an entry of a map is that of its key.
type at[T any] struct {
	Value T
	Pos   Pos
	// Valid means that the value was written and has been decoded without a problem.
	Valid bool
}

type locator interface {
	parts() (value any, pos *Pos, valid *bool)
}

func (a *at[T]) parts() (value any, pos *Pos, valid *bool) { return &a.Value, &a.Pos, &a.Valid }

// layerDecoder is a type that reads its layers itself, unexpanded.
type layerDecoder interface {
	decodeFrom(d *decoder, layers []node)
}

// nodeUnmarshaler is a type that reads one expanded value, which is not null.
type nodeUnmarshaler interface {
	unmarshalNode(d *decoder, n node, name string)
}

// decode fills what target points to. The name is for messages.
func (d *decoder) decode(target any, name string, layers ...node) {
	if len(layers) > 0 {
		d.value(reflect.ValueOf(target).Elem(), &field{name: name}, layers, layers[len(layers)-1].pos())
	}
}

// value reports whether v was set without a problem.
func (d *decoder) value(v reflect.Value, f *field, layers []node, pos Pos) bool {
	if !d.affordNodes(layers...) {
		return false
	}
	before := len(d.problems)
	if !readsOwnLayers(v.Addr().Interface()) {
		if layers = d.written(layers); layers == nil {
			return false
		}
	}
	switch target := v.Addr().Interface().(type) {
	case locator:
		inner, place, valid := target.parts()
		*place, *valid = pos, d.value(reflect.ValueOf(inner).Elem(), f, layers, pos)
		return *valid
	case layerDecoder:
		target.decodeFrom(d, layers)
		return len(d.problems) == before
	}
	top := layers[len(layers)-1]
	if top.isNull() {
		return false
	}
	if d.onlyLoginsAreSecret && top.isScalar() && strings.Contains(top.Value, secret.Placeholder) {
		d.fail(top.pos(), "a secret cannot go into %s, where others would see it; only a BMC's username and password take one", f.name)
		return false
	}
	d.fill(v, f, top, layers[:len(layers)-1], pos)
	return len(d.problems) == before
}

func readsOwnLayers(target any) bool {
	if located, ok := target.(locator); ok {
		target, _, _ = located.parts()
	}
	_, ok := target.(layerDecoder)
	return ok
}

// written returns the layers up to the topmost that does not give omit, which it expands.
func (d *decoder) written(layers []node) []node {
	for i, layer := range slices.Backward(layers) {
		switch top := d.expand(layer); {
		case top.omitted:
		case top == layer:
			return layers[:i+1]
		default:
			return append(layers[:i:i], top)
		}
	}
	return nil
}

// givesOmit reports no problem, as the value may never be needed.
func (d *decoder) givesOmit(n node) bool {
	if d.scope == nil || !n.isTemplate() {
		return false
	}
	result, err := d.scope.Expand(n.Value, n.textPos())
	return err == nil && result == nil
}

func (d *decoder) fill(v reflect.Value, f *field, top node, under []node, pos Pos) {
	switch target := v.Addr().Interface().(type) {
	case nodeUnmarshaler:
		target.unmarshalNode(d, top, f.name)
		return
	case encoding.TextUnmarshaler:
		if !d.isScalar(top, f.name) {
			return
		}
		if err := target.UnmarshalText([]byte(top.Value)); err != nil {
			d.fail(top.pos(), "%s: %v", f.name, err)
		}
		switch target.(type) {
		case *localPath, *absolutePath:
			d.warnOfCollection(top, f.name)
		}
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.fill(v.Elem(), f, top, under, pos)
	case reflect.Struct:
		d.fillStruct(v, f, top, under, pos)
	case reflect.Map:
		d.fillMap(v, f, d.mergeable(top, under))
	case reflect.Slice:
		d.fillList(v, f, top)
	default:
		if d.isScalar(top, f.name) {
			d.fillScalar(v, f, top)
		}
	}
}

// expand evaluates n if it is a template. One that fails is reported and gives null.
func (d *decoder) expand(n node) node {
	nothing := func() node {
		null := n.null()
		null.expression = n.Node
		return null
	}
	if secret.IsVaultTag(n.Tag) {
		d.fail(n.pos(), "this is encrypted with Ansible Vault; make it a variable, and %s", secret.ConvertVault)
		return nothing()
	}
	if secret.IsTag(n.Tag) {
		d.fail(n.pos(), "a secret is a variable's value; put it under vars, and write \"{{ NAME }}\" here")
		return nothing()
	}
	if d.scope == nil || !n.isTemplate() {
		return n
	}
	result, err := d.scope.Expand(n.Value, n.textPos())
	if err != nil {
		d.failWith(n.pos(), err)
		return nothing()
	}
	if result == nil {
		omitted := nothing()
		omitted.omitted = true
		return omitted
	}
	expanded := node{Node: result, file: n.file, raw: true, expression: n.Node}
	if !d.affordNodes(expanded) {
		return nothing()
	}
	return expanded
}

// mergeable returns top and the layers under it, expanded, down to the first that is no collection.
func (d *decoder) mergeable(top node, under []node) []node {
	layers := []node{top}
	for _, layer := range slices.Backward(under) {
		if layer = d.expand(layer); layer.omitted {
			continue
		} else if layer.isScalar() {
			break
		}
		layers = append(layers, layer)
	}
	slices.Reverse(layers)
	return layers
}

func (d *decoder) isScalar(n node, name string) bool {
	switch {
	case n.isScalar(), n.expression != nil && n.Value != "": // or a variable's text that also reads as a list or map
		return true
	case n.expression != nil: // which has its quotes already
		d.fail(n.pos(), "%s takes a single value, not %s; have its template pick one item, or make text, as with `| join(',')` or `| to_json`", name, n.shape())
	default:
		d.fail(n.pos(), "%s takes a single value, not %s; put quotes around it if it is text", name, n.shape())
	}
	return false
}

// pairs returns the entries of n, which must be a map or nothing.
func (d *decoder) pairs(n node, name string) []pair {
	if !n.isMap() && !n.isNull() {
		d.fail(n.pos(), "%s takes a map, not %s; write `key: value` lines under it", name, n.shape())
	}
	return n.pairs()
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func (d *decoder) fillScalar(v reflect.Value, f *field, n node) {
	switch v.Kind() {
	case reflect.Bool:
		value, ok := booleans[strings.ToLower(n.Value)]
		if !ok {
			d.fail(n.pos(), "%s cannot be %q; write true or false", f.name, n.Value)
		}
		v.SetBool(value)
	case reflect.Int, reflect.Int64:
		value, err := strconv.ParseInt(n.Value, 10, v.Type().Bits())
		if err != nil {
			d.fail(n.pos(), "%s cannot be %q; write a whole number", f.name, n.Value)
		}
		v.SetInt(value)
	default:
		if f.enum != nil && !slices.Contains(f.enum, n.Value) {
			d.fail(n.pos(), "%s cannot be %q; %s", f.name, n.Value,
				suggest.Hint(n.Value, f.enum, "write one of "+strings.Join(f.enum, ", ")))
		}
		v.SetString(n.Value)
	}
}

// fillList also takes a lone item for a list of one.
func (d *decoder) fillList(v reflect.Value, f *field, n node) {
	items := []node{n}
	if n.isList() {
		items = n.items()
	}
	v.Set(reflect.MakeSlice(v.Type(), 0, len(items)))
	for _, item := range items {
		if item.isNull() && item.expression == nil {
			d.fail(item.pos(), "%s has an empty item; fill it in or remove it", f.name)
		}
		element := reflect.New(v.Type().Elem()).Elem()
		if written := d.written([]node{item}); written != nil && d.value(element, f, written, item.pos()) {
			v.Set(reflect.Append(v, element))
		}
	}
}

func (d *decoder) fillMap(v reflect.Value, f *field, layers []node) {
	values, places := map[string][]node{}, map[string]Pos{}
	for _, layer := range layers {
		for _, p := range d.entries(layer, f) {
			values[p.name()] = append(values[p.name()], p.value)
			places[p.name()] = p.key.pos()
		}
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(values)))
	for _, key := range sortedKeys(values) {
		written := d.written(values[key])
		if written == nil {
			continue
		}
		element := reflect.New(v.Type().Elem()).Elem()
		d.value(element, &field{name: strconv.Quote(key) + " in " + f.name}, written, places[key])
		v.SetMapIndex(reflect.ValueOf(key), element)
	}
}

// entries returns one layer of a map whose keys the author chooses, with those keys expanded.
func (d *decoder) entries(layer node, f *field) []pair {
	if f.listForm && layer.isList() {
		return d.listEntries(layer, f)
	}
	var entries []pair
	seen := map[string]Pos{}
	for _, p := range d.pairs(layer, f.name) {
		before := len(d.problems)
		if p.key = d.expand(p.key); len(d.problems) > before || p.key.omitted || !d.isScalar(p.key, "a key of "+f.name) {
			continue
		}
		if first, repeated := seen[p.name()]; repeated {
			d.fail(p.key.pos(), "%q is defined twice, first at %s; rename or remove one", p.name(), first)
		}
		seen[p.name()] = p.key.pos()
		entries = append(entries, p)
	}
	return entries
}

// listEntries reads Compose's list form of a map, whose items are NAME or NAME=VALUE.
func (d *decoder) listEntries(list node, f *field) []pair {
	var entries []pair
	for _, item := range list.items() {
		if item = d.expand(item); item.isNull() {
			continue
		}
		if !item.isScalar() {
			d.fail(item.pos(), "%s mixes the list and map forms; remove the dashes, or put quotes around the item", f.name)
			continue
		}
		key, value, hasValue := strings.Cut(item.Value, "=")
		entry := pair{item.withText(key), item.withText(value)}
		if !hasValue {
			entry.value = item.null()
		}
		entries = append(entries, entry)
	}
	return entries
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// field is one key of a struct, as its tags describe it:
//
//	yaml:"NAME"           the key
//	yaml:"NAME,required"  it must be written
//	yaml:"NAME,short"     a single value in place of the struct's map goes here; NAME may be empty
//	yaml:"NAME,list"      the map may be written as a list of NAME or NAME=VALUE
//	yaml:"NAME,gate"      when this *bool is false, the keys declared after it are not evaluated
//	yaml:"NAME,choice"    the struct takes exactly one such key, and a later layer's replaces an earlier one's
//	enum:"a,b"            the values allowed
type field struct {
	name                             string
	index                            []int
	required, listForm, gate, choice bool
	enum                             []string
}

// structure is the keys of one struct type.
type structure struct {
	fields []*field
	names  []string
	short  *field
}

// keyRefuser is a struct that has more to say about some keys than that they are unknown.
type keyRefuser interface {
	// refusal returns the whole message, or "".
	refusal(key string) string
}

var structures sync.Map // reflect.Type to *structure

func structureOf(t reflect.Type) *structure {
	if known, ok := structures.Load(t); ok {
		return known.(*structure)
	}
	s := &structure{}
	for _, declared := range reflect.VisibleFields(t) {
		tag, ok := declared.Tag.Lookup("yaml")
		if !ok {
			continue
		}
		words := strings.Split(tag, ",")
		name, has := words[0], func(option string) bool { return slices.Contains(words[1:], option) }
		f := &field{
			name: name, index: declared.Index,
			required: has("required"), listForm: has("list"), gate: has("gate"), choice: has("choice"),
		}
		if values := declared.Tag.Get("enum"); values != "" {
			f.enum = strings.Split(values, ",")
		}
		if has("short") {
			s.short, f.required = f, true
		}
		if name != "" {
			s.fields, s.names = append(s.fields, f), append(s.names, name)
		}
	}
	structures.Store(t, s)
	return s
}

func (d *decoder) fillStruct(v reflect.Value, parent *field, top node, under []node, pos Pos) {
	s := structureOf(v.Type())
	if top.isScalar() && s.short != nil {
		d.value(v.FieldByIndex(s.short.index), &field{name: parent.name}, []node{top}, top.pos())
		return
	}
	if !top.isMap() {
		d.fail(top.pos(), "%s takes a map, not %s; its keys are %s", parent.name, top.shape(), strings.Join(s.names, ", "))
		return
	}
	layers := d.mergeable(top, under)
	if file, ok := v.Addr().Interface().(*fileEntry); ok {
		defer func(outer Scope) { d.scope = outer }(d.scope)
		file.scope = d.fileScope(layers)
	}
	// A key that seems to be missing is usually the misspelt one.
	allKnown := d.checkKeys(v, parent.name, layers)
	choice := d.choice(s, layers)
	for _, f := range s.fields {
		if f.choice && f != choice {
			continue
		}
		target, before := v.FieldByIndex(f.index), len(d.problems)
		values := valuesOf(f.name, layers...)
		set := len(values) > 0 && d.value(target, f, values, values[len(values)-1].pos())
		if f.gate && set && !target.Elem().Bool() {
			return
		}
		if (f.required || f.choice) && !set && allKnown && len(d.problems) == before {
			d.fail(pos, "%s has no %s; add one", parent.name, f.name)
		}
	}
	if names := s.choices(); choice == nil && names != nil && allKnown {
		d.fail(pos, "%s needs one of %s; add it", parent.name, strings.Join(names, ", "))
	}
}

// checkKeys reports the keys that the struct v lacks, and whether there were none.
func (d *decoder) checkKeys(v reflect.Value, name string, layers []node) bool {
	before, known := len(d.problems), structureOf(v.Type()).names
	refuser, _ := v.Addr().Interface().(keyRefuser)
	for _, layer := range layers {
		for _, p := range d.pairs(layer, name) {
			switch {
			case slices.Contains(known, p.name()) || isExtension(p.name()):
			case refuser != nil && refuser.refusal(p.name()) != "":
				d.fail(p.key.pos(), "%s", refuser.refusal(p.name()))
			default:
				d.failUnknownKey(p.key, known)
			}
		}
	}
	return len(d.problems) == before
}

// failUnknownKey leaves out whose key it is, so that a preset's slip is one problem for all its users.
func (r *report) failUnknownKey(key node, known []string) {
	const longestUsefulList = 16
	otherwise := "the keys here are " + strings.Join(known, ", ")
	if len(known) > longestUsefulList {
		otherwise = "remove it, or see docs/spec.md for the keys"
	}
	r.fail(key.pos(), "unknown key %q; %s", key.Value, suggest.Hint(key.Value, known, otherwise))
}

func (s *structure) choices() []string {
	var names []string
	for _, f := range s.fields {
		if f.choice {
			names = append(names, f.name)
		}
	}
	return names
}

// choice returns the choice key of the topmost layer that has one.
func (d *decoder) choice(s *structure, layers []node) *field {
	rivals := 0
	for _, name := range s.choices() {
		rivals += min(len(valuesOf(name, layers...)), 1)
	}
	for _, layer := range slices.Backward(layers) {
		var chosen *field
		for _, f := range s.fields {
			if !f.choice {
				continue
			}
			for _, value := range valuesOf(f.name, layer) {
				if rivals > 1 && d.givesOmit(value) {
					continue
				}
				if chosen != nil {
					d.fail(value.pos(), "%s cannot be combined with %s; keep one", f.name, chosen.name)
				}
				chosen = f
			}
		}
		if chosen != nil {
			return chosen
		}
	}
	return nil
}
