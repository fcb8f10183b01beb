package spec

import (
	"cmp"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"unicode"

	"refit/internal/budget"
)

// FileRule says how one destination is rendered.
type FileRule struct {
	// Path is the clean destination.
	Path   string
	Pos    Pos
	Origin Origin
	// From is the source or secret, the templates to try, or the layers to merge.
	From    []FileRef
	Content Text
	// Format is "ini" or "yaml" for a merge. ExtendLists belongs to YAML, and Compact to INI.
	Format      string
	ExtendLists bool
	Compact     bool
	// Optional leaves the destination out when nothing in From exists.
	Optional bool
	// Verbatim delivers a source although it looks like ciphertext, a pointer or a conflict.
	Verbatim bool
	// Mode is nil for the default.
	Mode   *fs.FileMode
	Owner  *Owner
	Syntax string
	Copy   bool
	// OwnerName and KeepMode are those of File.
	OwnerName string
	KeepMode  bool
	// NoReload makes a change of it replace a workload that is otherwise reloaded.
	NoReload bool
	// Scope is nil for a file that sees only the workload's variables.
	Scope Scope
}

// Origin is the key that gives a file its bytes.
type Origin string

// The origins.
const (
	OriginSource   Origin = "source"
	OriginTemplate Origin = "template"
	OriginContent  Origin = "content"
	OriginMerge    Origin = "merge"
	OriginSecret   Origin = "secret"
)

// FileRef names a file or folder of the directory.
type FileRef struct {
	Path     string
	Pos      Pos
	Optional bool
}

// Text is a string that is left for the renderer to expand.
type Text struct {
	Value string
	// Pos is where the text begins.
	Pos Pos
	// Raw text is no template.
	Raw bool
}

func (t *Text) decodeFrom(d *decoder, layers []node) {
	n := layers[len(layers)-1]
	if n.isNull() {
		d.fail(n.pos(), `content has no value; write "" for an empty file`)
	} else if d.isScalar(n, "content") {
		*t = Text{Value: n.Value, Pos: n.textPos(), Raw: !n.isTemplate()}
	}
}

type fileEntry struct {
	Enabled     *bool            `yaml:"enabled,gate"`
	Source      at[localPath]    `yaml:"source,choice"`
	Template    []at[localPath]  `yaml:"template,choice"`
	Content     at[Text]         `yaml:"content,choice"`
	Merge       []at[layerEntry] `yaml:"merge,choice"`
	Secret      at[localPath]    `yaml:"secret,choice"`
	Format      at[string]       `yaml:"format" enum:"ini,yaml"`
	ExtendLists at[bool]         `yaml:"extend_lists"`
	Whitespace  at[bool]         `yaml:"whitespace"`
	Optional    bool             `yaml:"optional"`
	Verbatim    at[bool]         `yaml:"verbatim"`
	Mode        at[octalMode]    `yaml:"mode"`
	Owner       at[ownerEntry]   `yaml:"owner"`
	Syntax      string           `yaml:"syntax" enum:"json,yaml,toml,ini,xml"`
	Delivery    string           `yaml:"delivery" enum:"mount,copy"`
	Reload      *bool            `yaml:"reload"`
	Vars        Vars             `yaml:"vars"`
	Roles       []localPath      `yaml:"roles"`
	// scope has those two in it.
	scope Scope
}

type layerEntry struct {
	Path     localPath `yaml:"path,short"`
	Optional bool      `yaml:"optional"`
}

// ownerEntry is UID:GID, or one number for both. Anything else is a name, which only a file on the host can have.
type ownerEntry struct {
	numeric *Owner
	name    string
}

func (o *ownerEntry) UnmarshalText(text []byte) error {
	user, group, hasGroup := strings.Cut(strings.ReplaceAll(string(text), "root", "0"), ":")
	if !hasGroup {
		group = user
	}
	uid, userErr := strconv.ParseUint(user, 10, 31)
	gid, groupErr := strconv.ParseUint(group, 10, 31)
	if userErr != nil || groupErr != nil {
		*o = ownerEntry{name: string(text)}
	} else {
		*o = ownerEntry{numeric: &Owner{UID: int(uid), GID: int(gid)}}
	}
	return nil
}

func (w *draft) checkOwner(owner at[ownerEntry]) {
	switch name := owner.Value.name; {
	case !owner.Valid || owner.Value.numeric != nil:
	case w.Kind != KindSystem:
		w.fail(owner.Pos, `owner: %q is not numeric, and a name means another user in each image; write one such as "1000:1000"`, name)
	case !isOwnerName(name):
		w.fail(owner.Pos, `owner cannot be %q; write a user, or a user and a group such as "root:adm"`, name)
	}
}

func (w *draft) fileRules(entries map[string]at[fileEntry]) []FileRule {
	var rules []FileRule
	places := map[string]Pos{}
	for _, destination := range sortedKeys(entries) {
		e := entries[destination]
		if !e.Valid && len(w.problems) == 0 { // it was null
			w.fail(e.Pos, "%q needs one of source, template, content, merge, secret; add it, or `enabled: false`", destination)
		}
		if !e.Valid || e.Value.Enabled != nil && !*e.Value.Enabled {
			continue
		}
		if !w.afford(budget.HeldByte, len(destination)*strings.Count(destination, "/")) { // each folder above it is looked up
			break
		}
		w.checkOwner(e.Value.Owner)
		rule := e.Value.rule(&w.report, path.Clean(destination), e.Pos)
		if first, repeated := places[rule.Path]; repeated {
			w.fail(e.Pos, "%q is defined twice, also at %s; remove one", rule.Path, first)
		}
		places[rule.Path] = e.Pos
		w.checkDestination(destination, e.Pos)
		for _, ref := range rule.From {
			if ref.Optional || rule.Optional || rule.Origin == OriginTemplate && len(rule.From) > 1 {
				w.warnOfOptional(w.loader.fsys, ref, rule.From)
			}
		}
		rules = append(rules, rule)
	}
	return rules
}

func (w *draft) checkDestination(destination string, pos Pos) {
	switch {
	case strings.Contains("/"+destination+"/", "/../"):
		w.fail(pos, `destination %q has ".." in it; write the path directly`, destination)
	case strings.ContainsFunc(destination, unicode.IsControl):
		w.fail(pos, "destination %q has a control character; remove it", destination)
	case path.Clean("/"+destination) == "/":
		w.fail(pos, "destination %q is the top folder; name a file or a folder in it", destination)
	}
}

func (e fileEntry) rule(r *report, destination string, pos Pos) FileRule {
	rule := FileRule{
		Path: destination, Pos: pos, Optional: e.Optional, Scope: e.scope,
		Owner: e.Owner.Value.numeric, OwnerName: e.Owner.Value.name, Syntax: e.Syntax, Copy: e.Delivery == "copy", NoReload: e.Reload != nil && !*e.Reload,
	}
	rule.Origin, rule.From = e.origin()
	rule.Content, rule.Verbatim = e.Content.Value, e.Verbatim.Value
	if e.Verbatim.Valid && rule.Origin != OriginSource {
		r.fail(e.Verbatim.Pos, "verbatim belongs to source; remove it")
	}
	if rule.Origin != OriginContent && len(rule.From) == 0 && !e.Optional {
		r.fail(pos, "%s names no file; add one", rule.Origin)
	}
	if e.Mode.Valid {
		if rule.Mode = new(fs.FileMode(e.Mode.Value)); *rule.Mode > fs.ModePerm {
			r.fail(e.Mode.Pos, `mode %04o has more than permission bits; write one up to "0777", in quotes if it is a variable`, e.Mode.Value)
		}
	}
	e.applyMergeOptions(r, &rule)
	return rule
}

func (e fileEntry) origin() (Origin, []FileRef) {
	var refs []FileRef
	switch {
	case e.Source.Valid:
		return OriginSource, []FileRef{{Path: string(e.Source.Value), Pos: e.Source.Pos}}
	case e.Secret.Valid:
		return OriginSecret, []FileRef{{Path: string(e.Secret.Value), Pos: e.Secret.Pos}}
	case e.Template != nil:
		for _, template := range e.Template {
			refs = append(refs, FileRef{Path: string(template.Value), Pos: template.Pos})
		}
		return OriginTemplate, refs
	case e.Merge != nil:
		for _, layer := range e.Merge {
			refs = append(refs, FileRef{Path: string(layer.Value.Path), Pos: layer.Pos, Optional: layer.Value.Optional})
		}
		return OriginMerge, refs
	}
	return OriginContent, nil
}

func (e fileEntry) applyMergeOptions(r *report, rule *FileRule) {
	if rule.Origin == OriginMerge {
		byExtension := "ini"
		if ext := path.Ext(rule.Path); ext == ".yaml" || ext == ".yml" {
			byExtension = "yaml"
		}
		rule.Format = cmp.Or(e.Format.Value, byExtension)
	} else if e.Format.Valid {
		r.fail(e.Format.Pos, "format belongs to a merge; remove it, or write syntax to have the file checked")
	}
	rule.ExtendLists, rule.Compact = e.ExtendLists.Value, e.Whitespace.Valid && !e.Whitespace.Value
	if rule.ExtendLists && rule.Format != "yaml" {
		r.fail(e.ExtendLists.Pos, "extend_lists belongs to a YAML merge; remove it, or add `format: yaml`")
	}
	if rule.Compact && rule.Format != "ini" {
		r.fail(e.Whitespace.Pos, "whitespace belongs to an INI merge; remove it, or add `format: ini`")
	}
}
