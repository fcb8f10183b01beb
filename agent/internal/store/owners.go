package store

import (
	"maps"
	"path"
	"slices"
	"strings"

	"refit/internal/account"
	"refit/renderers"
	"refit/spec"
)

// filesOnHost returns a workload's files as this host is to have them. Those of a process with a user are that user's,
// with the folders on the way to them, unless they name an owner.
func filesOnHost(w *renderers.Workload) ([]spec.File, error) {
	process, ok := w.Definition.(*spec.Process)
	if !ok || process.User == "" {
		return w.Files, nil
	}
	user, err := account.Find(process.User)
	if err != nil {
		return nil, err
	}
	owner, byPath := &spec.Owner{UID: user.UID, GID: user.GID}, map[string]spec.File{}
	for _, file := range w.Files { // a folder comes before what is in it
		if file.Owner == nil {
			file.Owner = owner
		}
		byPath[file.Path] = file
		for parent := path.Dir(file.Path); parent != path.Dir(parent) && byPath[parent].Path == ""; parent = path.Dir(parent) {
			byPath[parent] = spec.File{Path: parent, Folder: true, Mode: 0o755, Owner: owner}
		}
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b spec.File) int { return strings.Compare(a.Path, b.Path) }), nil
}
