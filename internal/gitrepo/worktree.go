package gitrepo

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// WorkTree is a folder that git has checked out. Its methods read git's files, and run no git.
type WorkTree struct {
	// Top is the folder, and GitDir holds its index.
	Top, GitDir string
}

// WorkTreeAt returns the one whose top is the folder: a repository, a linked worktree or a submodule.
func WorkTreeAt(folder string) (WorkTree, bool) {
	dotGit := filepath.Join(folder, ".git")
	switch info, err := os.Stat(dotGit); {
	case err == nil && info.IsDir():
		return WorkTree{folder, dotGit}, true
	case err == nil:
		target, linked := strings.CutPrefix(readText(folder, ".git"), "gitdir: ")
		return WorkTree{folder, relativeTo(folder, target)}, linked
	}
	return WorkTree{}, false
}

// WorkTreesAround lists those that hold a real, absolute path, from the innermost on.
func WorkTreesAround(path string) []WorkTree {
	var trees []WorkTree
	for ; ; path = filepath.Dir(path) {
		if tree, found := WorkTreeAt(path); found {
			trees = append(trees, tree)
		}
		if path == filepath.Dir(path) {
			return trees
		}
	}
}

// IndexLock names the file that exists while git changes the work tree.
func (t WorkTree) IndexLock() string { return filepath.Join(t.GitDir, "index.lock") }

// Operation is something that git has begun in a work tree, and not finished.
type Operation struct {
	// Text names it, and the next step.
	Text string
	// Stopped says that git has left it to a person.
	Stopped bool
}

// stoppedAfter is how long an operation without a conflict may leave the index alone before it counts as stopped.
const stoppedAfter = 3 * time.Second

// Unfinished returns the operation under way, or nil. A repository that tracks nothing of dir has no bearing on it.
func (t WorkTree) Unfinished(dir string) *Operation {
	entries, complete := readIndex(t.GitDir)
	conflict := slices.IndexFunc(entries, func(e entry) bool { return e.unmerged })
	command, mark := t.command()
	if command == "" && conflict < 0 || complete && !t.tracks(entries, dir) {
		return nil
	}
	stopped := conflict >= 0 || t.age(mark) > stoppedAfter && t.age("index") > stoppedAfter
	switch {
	case command == "bisect":
		return &Operation{fmt.Sprintf("git bisect is under way in %s; end it with `git bisect reset`", t.Top), true}
	case command == "":
		return &Operation{fmt.Sprintf("git has left a conflict in %s; resolve it and `git add` the file, or undo it with `git reset --merge`",
			filepath.Join(t.Top, entries[conflict].path)), true}
	case conflict >= 0:
		return &Operation{fmt.Sprintf("git %s has stopped on a conflict in %s; resolve it, `git add` the file and run `git %[1]s --continue`, or undo it with `git %[1]s --abort`",
			command, filepath.Join(t.Top, entries[conflict].path)), true}
	}
	return &Operation{fmt.Sprintf("git %s is under way in %s; if it has stopped, run `git %[1]s --continue` or `git %[1]s --abort`", command, t.Top), stopped}
}

// CheckFinished returns an error if git is in the middle of an operation that has a bearing on the folder.
func CheckFinished(dir string) error {
	dir = realPath(dir)
	for _, tree := range WorkTreesAround(dir) {
		if op := tree.Unfinished(dir); op != nil {
			return errors.New(op.Text)
		}
	}
	return nil
}

// realPath is absolute and free of links, as far as that can be had.
func realPath(path string) string {
	absolute, _ := filepath.Abs(path)
	resolved, _ := filepath.EvalSymlinks(absolute)
	return cmp.Or(resolved, absolute)
}

// command names the git command under way, and the file that shows it. One that has done its work and
// only runs its hooks is over, so that a post-merge or post-rewrite hook can deploy.
func (t WorkTree) command() (name, mark string) {
	head := readText(t.GitDir, "HEAD")
	branch, onBranch := strings.CutPrefix(head, "ref: ")
	if onBranch {
		head = readText(commonDir(t.GitDir), branch) // a branch that has just moved has a file of its own
	}
	onBranch = onBranch && !t.has("reftable") // whose HEAD is always that of a branch
	origin := readText(t.GitDir, "ORIG_HEAD")
	rebased := onBranch && t.has("rebase-merge/done") && !t.has("rebase-merge/autostash")
	merged := head != "" && origin != "" && head != origin

	for _, c := range []struct {
		name, mark string
		applies    bool
	}{
		{"rebase", "rebase-merge", !rebased},
		{"am", "rebase-apply/applying", true},
		{"rebase", "rebase-apply", true},
		{"merge", "MERGE_HEAD", !merged},
		{"merge", "MERGE_AUTOSTASH", true},
		{"cherry-pick", "CHERRY_PICK_HEAD", true},
		{"revert", "REVERT_HEAD", true},
		{"revert", "sequencer/todo", strings.HasPrefix(readText(t.GitDir, "sequencer/todo"), "revert")},
		{"cherry-pick", "sequencer/todo", true},
		{"bisect", "BISECT_LOG", true},
	} {
		if c.applies && t.has(c.mark) {
			return c.name, c.mark
		}
	}
	return "", ""
}

// Tracks reports whether the repository may have anything of dir in its index.
func (t WorkTree) Tracks(dir string) bool {
	entries, complete := readIndex(t.GitDir)
	return !complete || t.tracks(entries, dir)
}

// tracks reports whether an entry lies in dir, or is a submodule that holds it.
func (t WorkTree) tracks(entries []entry, dir string) bool {
	within := func(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }
	return within(t.Top, dir) || slices.ContainsFunc(entries, func(e entry) bool {
		path := filepath.Join(t.Top, e.path)
		return within(path, dir) || within(dir, path)
	})
}

func (t WorkTree) has(name string) bool {
	_, err := os.Lstat(filepath.Join(t.GitDir, name))
	return err == nil
}

func (t WorkTree) age(name string) time.Duration {
	info, err := os.Lstat(filepath.Join(t.GitDir, name))
	if err != nil {
		return 0
	}
	return time.Since(info.ModTime())
}

// commonDir holds what the worktrees of a repository share.
func commonDir(gitDir string) string { return relativeTo(gitDir, readText(gitDir, "commondir")) }

func relativeTo(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}

// readFile returns a regular file's content, or nil. A pipe in its place would block.
func readFile(folder, name string) []byte {
	path := filepath.Join(folder, name)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	content, _ := os.ReadFile(path) // as if it were missing
	return content
}

func readText(folder, name string) string { return strings.TrimSpace(string(readFile(folder, name))) }
