package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// ErrNoFolder says that a commit lacks the folder that was asked for.
var ErrNoFolder = errors.New("the commit has no such folder")

// submodule is a commit of another repository, and what .gitmodules says of it.
type submodule struct {
	path, commit      string
	name, url, update string
}

// locator returns a repository that has the submodule's commit, or nil if the submodule is to stay empty.
type locator func(ctx context.Context, parent Repo, sub submodule) (*Repo, error)

// Export writes one folder of a commit, given from the top, into an empty one. Unlike `git archive` it leaves nothing
// out, and it touches neither the index nor the work tree. It fills the submodules whose commits the clone has.
func (r Repo) Export(ctx context.Context, commit, folder, into string) error {
	return r.export(ctx, commit, folder, into, inClone)
}

func inClone(ctx context.Context, parent Repo, sub submodule) (*Repo, error) {
	var candidates []Repo
	if gitDir, err := parent.Run(ctx, "rev-parse", "--absolute-git-dir"); err == nil && filepath.IsLocal(sub.name) {
		candidates = append(candidates, Repo{Dir: filepath.Join(gitDir, "modules", sub.name), Bare: true})
	}
	if top, err := parent.Run(ctx, "rev-parse", "--show-toplevel"); err == nil {
		candidates = append(candidates, Repo{Dir: filepath.Join(top, sub.path)})
	}
	for _, repo := range candidates {
		if _, err := repo.Commit(ctx, sub.commit); err == nil {
			return &repo, nil
		}
	}
	return nil, ctx.Err()
}

func (r Repo) export(ctx context.Context, commit, folder, into string, locate locator) error {
	folder = strings.TrimPrefix(filepath.Clean("/"+folder), "/")
	submodules, err := r.submodules(ctx, commit)
	if err != nil {
		return err
	}
	for _, sub := range submodules {
		if below, inside := strings.CutPrefix(folder+"/", sub.path+"/"); inside {
			repo, err := locate(ctx, r, sub)
			if repo == nil {
				return cmp.Or(err, fmt.Errorf("%s lies in the submodule %s, which is not fetched", folder, sub.path))
			}
			return repo.export(ctx, sub.commit, below, into, locate)
		}
	}
	if err := r.writeTree(ctx, commit+":"+folder, into); err != nil {
		return err
	}
	for _, sub := range submodules {
		if place, inside := strings.CutPrefix("/"+sub.path, strings.TrimSuffix("/"+folder, "/")+"/"); inside {
			if err := r.exportSubmodule(ctx, sub, into, place, locate); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r Repo) writeTree(ctx context.Context, tree, into string) error {
	if kind, err := r.Run(ctx, "cat-file", "-t", tree); kind != "tree" {
		return cmp.Or(ctx.Err(), errors.Join(ErrNoFolder, err))
	}
	gitDir, err := r.Run(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "refit-index-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	args := []string{"read-tree", "--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules", tree}
	if r.url != "" { // where Git LFS looks for its files
		args = append([]string{"-c", "remote.origin.url=" + r.url}, args...)
	}
	_, err = Repo{Dir: into}.run(ctx, []string{"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + into, "GIT_INDEX_FILE=" + scratch + "/index"}, args...)
	return err
}

// exportSubmodule fills the empty folder that git has made at place.
func (r Repo) exportSubmodule(ctx context.Context, sub submodule, into, place string, locate locator) error {
	root, err := os.OpenRoot(into)
	if err != nil {
		return err
	}
	defer root.Close()
	if info, err := root.Lstat(place); err != nil || !info.IsDir() { // a crafted commit can have a link of the same name
		return fmt.Errorf("the submodule %s has no folder of its own", sub.path)
	}
	repo, err := locate(ctx, r, sub)
	if err != nil {
		return err
	} else if repo != nil {
		return repo.export(ctx, sub.commit, "", filepath.Join(into, place), locate)
	}
	// The commit's own .gitmodules may lie above the folder. This one has the renderer refuse what is missing.
	declared, _ := root.ReadFile(".gitmodules") // there may be none
	return root.WriteFile(".gitmodules", fmt.Appendf(declared, "\n[submodule %q]\n\tpath = %[1]q\n", place), 0o644)
}

// submodules lists those of a commit.
func (r Repo) submodules(ctx context.Context, commit string) ([]submodule, error) {
	listing, err := r.Run(ctx, "ls-tree", "-r", "-z", "--full-tree", commit)
	if err != nil {
		return nil, err
	}
	var submodules []submodule
	hasSettings := false
	for line := range strings.SplitSeq(listing, "\x00") {
		object, path, _ := strings.Cut(line, "\t")
		if id, isSubmodule := strings.CutPrefix(object, "160000 commit "); isSubmodule {
			submodules = append(submodules, submodule{path: path, commit: id})
		}
		hasSettings = hasSettings || path == ".gitmodules"
	}
	if submodules == nil || !hasSettings {
		return submodules, nil
	}
	listing, err = r.Run(ctx, "config", "--no-includes", "--blob", commit+":.gitmodules", "--list", "-z")
	settings, names := map[string]string{}, map[string]string{}
	for line := range strings.SplitSeq(listing, "\x00") {
		key, value, _ := strings.Cut(strings.TrimPrefix(line, "submodule."), "\n")
		settings[key] = value
		if name, isPath := strings.CutSuffix(key, ".path"); isPath {
			names[filepath.Clean(value)] = name
		}
	}
	for i := range submodules {
		sub := &submodules[i]
		sub.name = names[sub.path]
		sub.url, sub.update = settings[sub.name+".url"], settings[sub.name+".update"]
	}
	return submodules, err
}
