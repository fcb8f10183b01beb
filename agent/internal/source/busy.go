package source

import (
	"path/filepath"
	"strings"
	"time"

	"refit/internal/gitrepo"
)

// BusyError says that a change is still being made, so nothing of it may be applied yet.
type BusyError struct {
	// Reason names the file.
	Reason string
	// Lasting says that it waits for a person, as a conflict does, so that a command gives up at once.
	Lasting bool
}

func (e *BusyError) Error() string { return e.Reason }

// blocker is why a load, or a part of it, could not be used.
type blocker struct {
	reason  string
	lasting bool
	// holds reports whether another load would find the same.
	holds func() bool
}

// until returns a blocker that only another load can lift, and has that made at the given time.
func until(due time.Time, reason string) *blocker {
	return &blocker{reason: reason, holds: func() bool { return time.Now().Before(due) }}
}

// churn is the blocker for a path that keeps changing.
func churn(path string) *blocker {
	return until(time.Now().Add(longestQuiet), path+" keeps changing while it is read")
}

// gitBlocker checks for git at work in the repositories around the directory, and in those within it that were read from.
func gitBlocker(realDir string, seen *footprint) *blocker {
	trees := gitrepo.WorkTreesAround(realDir)
	for _, folder := range seen.folders() {
		if !strings.HasPrefix(folder, realDir+"/") {
			continue
		}
		if tree, found := gitrepo.WorkTreeAt(folder); found {
			trees = append(trees, tree)
		}
	}
	for i, tree := range trees {
		// The lock comes first: git records a conflict as it gives the lock up. The nearest
		// repository's always counts, as git may be writing the directory's first files.
		if holds := func() bool { return lstamp(tree.IndexLock()).exists }; holds() && (i == 0 || tree.Tracks(realDir)) {
			return &blocker{reason: "git holds " + tree.IndexLock() + "; if no git command is running, delete that file", holds: holds}
		}
		before := gitStepOf(tree)
		if op := tree.Unfinished(realDir); op != nil {
			return &blocker{reason: op.Text, lasting: op.Stopped, holds: func() bool { return gitStepOf(tree) == before }}
		}
	}
	return nil
}

// gitStep changes with each step of an operation, and costs less than reading the index.
type gitStep struct {
	files       string
	index, head stamp
}

func gitStepOf(tree gitrepo.WorkTree) gitStep {
	return gitStep{listing(tree.GitDir), lstamp(filepath.Join(tree.GitDir, "index")), lstamp(filepath.Join(tree.GitDir, "HEAD"))}
}
