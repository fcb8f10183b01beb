package remote

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"refit/internal/gitrepo"
)

// ignoredByGit has the files and folders of dir that git ignores. It is empty where git cannot tell.
func ignoredByGit(ctx context.Context, dir string) map[string]bool {
	ignored := map[string]bool{}
	if gitrepo.WorkTreesAround(dir) == nil {
		return ignored
	}
	listed, _ := gitrepo.Repo{Dir: dir}.Run(ctx, "-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	for name := range strings.SplitSeq(listed, "\x00") {
		ignored[path.Clean(name)] = true
	}
	return ignored
}

// isLocal reports whether a file is meant for the operator's machine alone, unless the site uses it.
func isLocal(name string, ignored map[string]bool) bool {
	if base := path.Base(name); base == ".env" || base == ".envrc" || strings.HasPrefix(base, ".env.") || strings.HasPrefix(base, ".vault") {
		return true
	}
	for ; name != "."; name = path.Dir(name) {
		if ignored[name] {
			return true
		}
	}
	return false
}

// without hides names from the listings of a directory.
type without struct {
	fs.FS
	hidden func(name string) bool
}

func (w without) Stat(name string) (fs.FileInfo, error) { return fs.Stat(w.FS, name) }

func (w without) ReadDir(folder string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(w.FS, folder)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return w.hidden(path.Join(folder, entry.Name())) }), err
}
