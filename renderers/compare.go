package renderers

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"refit/renderers/internal/linediff"
	"refit/spec"
)

// Change is one difference between two revisions of a workload. Its text is safe to print: it has
// no control characters, no environment values, and nothing that looks like a secret.
type Change struct {
	Summary string
	// Lines are a short diff of a file. Each starts with "  ", "- " or "+ ".
	Lines []string
}

// Compare returns what makes the hashes of two valid workloads differ: first the definition's
// keys, then the files by path.
func Compare(before, after *Workload) []Change {
	sealed := func(name string) bool { return newlySealed(before, after, name) }
	return compareShown(before.Shown(), after.Shown(), sealed)
}

func compareShown(before, after *Workload, sealed func(file string) bool) []Change {
	if before.Kind != after.Kind {
		return []Change{{Summary: fmt.Sprintf("kind: %s -> %s", before.Kind, after.Kind)}}
	}
	var changes []Change
	for _, summary := range compareDefinitions(before.Definition, after.Definition) {
		changes = append(changes, Change{Summary: summary})
	}
	oldFiles, newFiles := filesByPath(before), filesByPath(after)
	for _, name := range keysOfBoth(oldFiles, newFiles) {
		oldFile, newFile := oldFiles[name], newFiles[name]
		switch {
		case oldFile != nil && newFile != nil && oldFile.Folder == newFile.Folder:
			changes = append(changes, compareFiles(oldFile, newFile, before.Inputs[name], after.Inputs[name], sealed(name))...)
		case oldFile != nil && newFile != nil:
			changes = append(changes, Change{Summary: name + " changed between a file and a folder"})
		case newFile != nil && !onlyIn(newFiles, oldFiles, path.Dir(name)):
			changes = append(changes, Change{Summary: name + " added"})
		case oldFile != nil && !onlyIn(oldFiles, newFiles, path.Dir(name)):
			changes = append(changes, Change{Summary: name + " removed"})
		}
	}
	for i := range changes {
		changes[i].Summary = linediff.Printable(changes[i].Summary)
	}
	return changes
}

func filesByPath(w *Workload) map[string]*spec.File {
	files := make(map[string]*spec.File, len(w.Files))
	for i := range w.Files {
		files[w.Files[i].Path] = &w.Files[i]
	}
	return files
}

// onlyIn tells a folder that came or went whole, whose files need no line each.
func onlyIn(these, others map[string]*spec.File, folder string) bool {
	return these[folder] != nil && others[folder] == nil
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func compareFiles(before, after *spec.File, oldInputs, newInputs []Input, sealed bool) []Change {
	cause, secretCause := causes(oldInputs, newInputs), secretChanged(oldInputs, newInputs)
	var changes []Change
	if !bytes.Equal(before.Content, after.Content) {
		change := Change{Summary: after.Path + " changed" + cause, Lines: ChangedLines(after.Path, before.Content, after.Content, sealed)}
		if secretCause && !isSecretFile(after.Path) {
			change.Lines = []string{"  (not shown: a variable's name suggests a secret)"}
		}
		changes = append(changes, change)
	}
	oldTraits, newTraits := traits(before), traits(after)
	for _, name := range keysOfBoth(oldTraits, newTraits) {
		if oldTraits[name] != newTraits[name] {
			changes = append(changes, Change{Summary: fmt.Sprintf("%s: %s %s -> %s", after.Path, name, oldTraits[name], newTraits[name])})
		}
	}
	return changes
}

// ChangedLines is a Change's Lines. With sealed, the new content has secrets that the old one may have in plain text.
func ChangedLines(name string, before, after []byte, sealed bool) []string {
	if isSecretFile(name) {
		return []string{"  (not shown: its name suggests a secret)"}
	}
	lines := linediff.Lines(before, after)
	if placeholder := []byte(Placeholder); sealed || bytes.Count(after, placeholder) > bytes.Count(before, placeholder) {
		if added := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return strings.HasPrefix(line, "- ") }); len(added) < len(lines) {
			return append(added, "  (old lines not shown: they may hold what is now a secret)")
		}
	}
	return lines
}

// newlySealed reports whether a file uses a variable that has only now become a secret.
func newlySealed(before, after *Workload, name string) bool {
	return after.Secrets != nil && slices.ContainsFunc(after.Inputs[name], func(input Input) bool {
		variable := strings.TrimPrefix(input.Name, "variable ")
		return after.Secrets.Variables[variable] != "" && (before.Secrets == nil || before.Secrets.Variables[variable] == "")
	})
}

// isSecretFile tells a file that is likely to be a bare secret, with no key to recognise it by.
func isSecretFile(name string) bool {
	return linediff.LooksSecret(path.Base(name)) || linediff.LooksSecret(path.Base(path.Dir(name)))
}

func secretChanged(before, after []Input) bool {
	oldDigests, newDigests := digests(before), digests(after)
	return slices.ContainsFunc(keysOfBoth(oldDigests, newDigests), func(name string) bool {
		variable, isVariable := strings.CutPrefix(name, "variable ")
		return isVariable && oldDigests[name] != newDigests[name] && linediff.LooksSecret(variable)
	})
}

func traits(f *spec.File) map[string]string {
	traits := map[string]string{"mode": fmt.Sprintf("%04o", uint32(f.Mode)), "owner": unset, "delivery": "mount"}
	if f.Owner != nil {
		traits["owner"] = fmt.Sprintf("%d:%d", f.Owner.UID, f.Owner.GID)
	}
	if f.OwnerName != "" {
		traits["owner"] = f.OwnerName
	}
	if f.KeepMode {
		traits["mode"] += " by default"
	}
	if f.Copy {
		traits["delivery"] = "copy"
	}
	return traits
}

// causes names the inputs that differ, as ", from ...". A variable that only came into use or
// went out of it is named only if nothing else explains the change.
func causes(before, after []Input) string {
	const mostNamed = 4
	oldDigests, newDigests := digests(before), digests(after)
	var edited, incidental []string
	for _, name := range keysOfBoth(oldDigests, newDigests) {
		switch was, is := oldDigests[name], newDigests[name]; {
		case was == is:
		case strings.HasPrefix(name, "variable ") && (was == "" || is == ""):
			incidental = append(incidental, name)
		case is == "":
			edited = append(edited, name+" (no longer used)")
		default:
			edited = append(edited, name)
		}
	}
	if edited == nil {
		edited = incidental
	}
	if extra := len(edited) - mostNamed; extra > 0 {
		edited = append(edited[:mostNamed], fmt.Sprintf("%d more", extra))
	}
	if edited == nil {
		return ""
	}
	return ", from " + strings.Join(edited, ", ")
}

func digests(inputs []Input) map[string]string {
	byName := make(map[string]string, len(inputs))
	for _, input := range inputs {
		byName[input.Name] = input.Digest
	}
	return byName
}
