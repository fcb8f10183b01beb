package main

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"

	"refit/internal/litter"
	"refit/renderers"
)

// difference is a file of an earlier `render --out` that is not as it would be written now.
type difference struct {
	Path string `json:"path"`
	// Change is "added", "removed" or "changed".
	Change string   `json:"change"`
	Lines  []string `json:"lines,omitempty"`
}

// compareRendered leaves out what git does not keep: modes, owners and empty folders.
func compareRendered(ctx context.Context, dir string, files map[string]renderedFile) ([]difference, error) {
	fsys, closeDir, err := openDirectory(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New(dir + " does not exist; write it with `refit render --out`")
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = closeDir() }()

	found := map[string]difference{}
	for name, file := range files {
		if !file.Folder {
			found[name] = difference{Path: name, Change: "added"}
		}
	}
	err = fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		file, wanted := files[name]
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil || entry.IsDir() && entry.Name() != ".git":
			return err
		case entry.IsDir():
			return fs.SkipDir
		case !wanted && (litter.Is(entry.Name()) || path.Dir(name) == "."): // such as a README
		case !wanted || file.Folder || !entry.Type().IsRegular():
			found[name] = difference{Path: name, Change: "removed"}
		default:
			committed, err := fs.ReadFile(fsys, name)
			if delete(found, name); err == nil && !bytes.Equal(committed, file.Content) {
				revealed := file.secret && !bytes.Contains(committed, []byte(renderers.Placeholder)) // as far as can be told
				found[name] = difference{name, "changed", renderers.ChangedLines(name, committed, file.Content, revealed)}
			}
			return err
		}
		return nil
	})
	var differences []difference
	for _, name := range slices.Sorted(maps.Keys(found)) {
		differences = append(differences, found[name])
	}
	return differences, err
}

func (a *app) printDifferences(dir string, differences []difference) {
	for _, d := range differences {
		a.out.line(yellow, "%s %s", path.Join(dir, d.Path), d.Change)
		for _, line := range d.Lines {
			a.out.line(diffStyle(line), "    %s", line)
		}
	}
	if len(differences) == 0 {
		a.out.line(green, "%s is up to date", dir)
	} else {
		a.out.line(plain, "%s to what is in %s; if that is meant, write it anew with `refit render --out`", count(len(differences), "difference"), dir)
	}
}
