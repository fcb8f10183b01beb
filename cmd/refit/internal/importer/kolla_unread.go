package importer

import (
	"io/fs"
	"strings"

	"refit/internal/litter"
	"refit/renderers"
	"refit/spec"
)

// Inputs is the set of files and variables that workloads were made from.
type Inputs map[string]bool

// Add notes those of one workload.
func (read Inputs) Add(w *renderers.Workload) {
	for _, inputs := range w.Inputs {
		for _, input := range inputs {
			read[input.Name] = true
		}
	}
}

// UnreadOverrides warns of each file in an imported cloud's config/ that is not among read, the inputs of all hosts' workloads.
// Its name is misspelt, or Kolla makes a file for it that it did not make at the import.
func UnreadOverrides(directory fs.FS, read Inputs) (warnings []*spec.Problem) {
	if _, err := fs.Stat(directory, kollaSpec); err != nil {
		return nil
	}
	// Whatever cannot be listed has been reported, if a workload needs it.
	_ = fs.WalkDir(directory, overridesFolder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !read[name] && !isAside(entry.Name()) {
			warnings = append(warnings, &spec.Problem{Pos: spec.Pos{File: name},
				Message: "no container is made from this file; correct its name, or run `refit import kolla` again so that Kolla says where it goes"})
		}
		return nil
	})
	return warnings
}

// isAside includes encrypted files, which are not among a workload's inputs.
func isAside(name string) bool {
	return name[0] == '.' || litter.Is(name) || strings.HasSuffix(name, ageSuffix)
}
