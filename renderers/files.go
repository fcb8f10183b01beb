package renderers

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"refit/internal/suggest"
	"refit/renderers/internal/merge"
	"refit/renderers/internal/variables"
	"refit/spec"
)

const (
	fileMode       fs.FileMode = 0o644
	executableMode fs.FileMode = 0o755
)

// output is a rendered file or folder, and what it came from.
type output struct {
	spec.File
	rule   *spec.FileRule
	inputs variables.Inputs
}

func newOutput(rule *spec.FileRule, destination string, content []byte, mode fs.FileMode) output {
	if rule.Mode != nil {
		mode = *rule.Mode
	}
	return output{File: spec.File{Path: destination, Content: content, Mode: mode, Owner: rule.Owner, Copy: rule.Copy, OwnerName: rule.OwnerName, KeepMode: rule.KeepMode}, rule: rule}
}

func (w *Workload) setFiles(outputs map[string]output) {
	w.Syntax, w.Inputs, w.entries = map[string]string{}, map[string][]Input{}, map[string]spec.Pos{}
	for _, destination := range slices.Sorted(maps.Keys(outputs)) {
		out := outputs[destination]
		w.Files = append(w.Files, out.File)
		if out.rule.Syntax != "" && !out.Folder {
			w.Syntax[destination], w.entries[destination] = out.rule.Syntax, out.rule.Pos
		}
		for _, name := range slices.Sorted(maps.Keys(out.inputs)) {
			if digest := out.inputs[name]; digest != "" && !variables.IsSecret(name) {
				w.Inputs[destination] = append(w.Inputs[destination], Input{Name: name, Digest: digest})
			}
		}
	}
}

// renderFiles takes the rules in order of their paths, so that a folder comes before an entry
// that adds to it or replaces one of its files.
func (r *renderer) renderFiles(rules []spec.FileRule) map[string]output {
	slices.SortFunc(rules, func(a, b spec.FileRule) int { return strings.Compare(a.Path, b.Path) })
	outputs := map[string]output{}
	for i := range rules {
		rendered := r.renderRule(&rules[i])
		if !r.afford(rendered) {
			break
		}
		if len(rendered) > 0 {
			r.makeRoom(outputs, rendered[0])
		}
		for _, out := range rendered {
			outputs[out.Path] = out
		}
	}
	return outputs
}

// makeRoom checks an entry against the one it lies in, if any, and adds the folders between them.
func (r *renderer) makeRoom(outputs map[string]output, added output) {
	var between []string
	for name := added.Path; name != "." && name != "/"; name = path.Dir(name) {
		outer, exists := outputs[name]
		switch {
		case !exists:
			between = append(between, name)
			continue
		case name == added.Path && outer.Folder != added.Folder, name != added.Path && !outer.Folder:
			r.fail(added.rule.Pos, "%q would be both a file and a folder, with the entry at %s; move one", name, outer.rule.Pos)
		case outer.Copy != added.Copy:
			r.fail(added.rule.Pos, "%q lies in the folder at %s; give both the same delivery", added.Path, outer.rule.Pos)
		}
		for _, folder := range between {
			outputs[folder] = newFolder(outer.rule, folder)
		}
		return
	}
}

// renderRule returns the destination first, or nothing if it is left out or has failed.
func (r *renderer) renderRule(rule *spec.FileRule) []output {
	found, ok := r.existing(rule)
	if !ok {
		return nil
	}
	if rule.Origin == spec.OriginSource {
		return r.copySource(rule, found[0])
	}
	if rule.Origin == spec.OriginSecret {
		return r.secretFile(rule, found[0])
	}
	if own, ok := rule.Scope.(*variables.Scope); ok {
		defer func(outer *variables.Scope) { r.scope = outer }(r.scope)
		r.scope = own
	}
	var text string
	var err error
	inputs := r.scope.Track(func() { text, err = r.renderText(rule, found) })
	if err != nil {
		r.problems = append(r.problems, err)
		return nil
	}
	out := newOutput(rule, rule.Path, []byte(text), fileMode)
	out.inputs = inputs
	return []output{out}
}

func (r *renderer) renderText(rule *spec.FileRule, found []spec.FileRef) (string, error) {
	switch {
	case rule.Origin == spec.OriginTemplate:
		return r.scope.Render(found[0].Path, found[0].Pos)
	case rule.Origin == spec.OriginMerge:
		return r.merge(rule, found)
	case rule.Content.Raw:
		return rule.Content.Value, nil
	}
	return r.scope.Text(rule.Content.Value, rule.Content.Pos)
}

// existing returns the files of the rule that exist: all layers of a merge, or else the first.
// It reports whether there is a destination to write.
func (r *renderer) existing(rule *spec.FileRule) (found []spec.FileRef, ok bool) {
	isMerge := rule.Origin == spec.OriginMerge
	var missing []spec.FileRef
	for _, ref := range rule.From {
		_, err := r.files.Stat(ref.Path)
		switch isMissing := errors.Is(err, fs.ErrNotExist); {
		case !isMissing && !isMerge:
			return []spec.FileRef{ref}, true
		case !isMissing: // any other error comes again on reading
			found = append(found, ref)
		case !ref.Optional && !rule.Optional:
			missing = append(missing, ref)
		}
	}
	if !isMerge && len(missing) > 1 {
		r.fail(missing[0].Pos, "none of the %d templates exists; create one, or add `optional: true`", len(missing))
		return nil, false
	}
	for _, ref := range missing {
		r.fail(ref.Pos, "%q does not exist; %s", ref.Path, r.hintForMissing(ref.Path))
	}
	return found, missing == nil && (found != nil || !rule.Optional || rule.Origin == spec.OriginContent)
}

func (r *renderer) hintForMissing(name string) string {
	entries, _ := r.files.ReadDir(path.Dir(name)) // without the folder there is only no suggestion
	siblings := make([]string, len(entries))
	for i, entry := range entries {
		siblings[i] = entry.Name()
	}
	if near := suggest.Closest(path.Base(name), siblings); near != "" && near != path.Base(name) {
		return fmt.Sprintf("did you mean %q?", path.Join(path.Dir(name), near))
	}
	return "create it, or add `optional: true`"
}

func (r *renderer) merge(rule *spec.FileRule, refs []spec.FileRef) (string, error) {
	var layers []merge.Layer
	var failures []error
	for _, ref := range refs {
		text, err := r.scope.Render(ref.Path, ref.Pos)
		if err == nil {
			err = payToParse(r.files.Budget, rule.Format, []byte(text))
		}
		layers, failures = append(layers, merge.Layer{Path: ref.Path, Text: text}), append(failures, err)
	}
	if err := problemList(failures); err != nil {
		return "", err
	}
	if rule.Format == "yaml" {
		text, err := merge.YAML(layers, rule.ExtendLists, r.files.Budget)
		return text, locateMergeError(err, rule.Pos)
	}
	text, warnings, err := merge.INI(layers, !rule.Compact)
	for _, warning := range warnings {
		r.warnings = append(r.warnings, locateMergeError(&warning, rule.Pos))
	}
	return text, locateMergeError(err, rule.Pos)
}

func locateMergeError(err error, entry spec.Pos) error {
	if err == nil {
		return nil
	}
	if problem, ok := errors.AsType[*merge.Problem](err); ok && problem.Path != "" {
		return &spec.Problem{Pos: spec.Pos{File: problem.Path, Line: problem.Line}, Message: problem.Message}
	}
	return &spec.Problem{Pos: entry, Message: err.Error()}
}
