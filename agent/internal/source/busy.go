package source

import (
	"os"
	"path/filepath"
	"strings"
)

// BusyError says that a change is still being made, so nothing of it may be applied yet.
type BusyError struct {
	// Reason names the file.
	Reason string
	// Lasting says that it waits for a person, as a conflict does, so that a command gives up at once.
	Lasting bool
}

func (e *BusyError) Error() string { return e.Reason }

// blocker is why a load was busy.
type blocker struct {
	reason string
	// holds reports whether that is still so.
	holds func() bool
}

// findBlocker checks for git at work on the directory, and for a writer of one of the files.
func findBlocker(realDir string, files []string) *blocker {
	if gitDir := gitDirOf(realDir); gitDir != "" {
		lock := filepath.Join(gitDir, "index.lock")
		if holds := func() bool { return lstamp(lock).exists }; holds() {
			return &blocker{"git holds " + lock + "; if no git command is running, delete that file", holds}
		}
	}
	for _, file := range files {
		if holds := func() bool { return openForWriting(file) }; holds() {
			return &blocker{file + " is still open for writing", holds}
		}
	}
	return nil
}

// churn is the blocker for a path that keeps changing. It never holds: only another load can tell whether the path has come to rest.
func churn(path string) *blocker {
	return &blocker{path + " keeps changing while it is read", func() bool { return false }}
}

// gitDirOf returns the folder with the index of the repository that contains dir, or "".
func gitDirOf(dir string) string {
	for ; ; dir = filepath.Dir(dir) {
		dotGit := filepath.Join(dir, ".git")
		switch info, err := os.Stat(dotGit); {
		case err == nil && info.IsDir():
			return dotGit
		case err == nil && info.Mode().IsRegular():
			return linkedGitDir(dotGit)
		case dir == filepath.Dir(dir):
			return ""
		}
	}
}

// linkedGitDir reads the .git file of a worktree or a submodule.
func linkedGitDir(file string) string {
	content, err := os.ReadFile(file)
	target, ok := strings.CutPrefix(strings.TrimSpace(string(content)), "gitdir: ")
	switch {
	case err != nil || !ok:
		return ""
	case filepath.IsAbs(target):
		return target
	}
	return filepath.Join(filepath.Dir(file), target)
}
