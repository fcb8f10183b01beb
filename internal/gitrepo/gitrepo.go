// Package gitrepo reads commits with the system's git.
package gitrepo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Repo is the repository that holds a folder.
type Repo struct {
	Dir string
	// Bare says that Dir is the repository itself.
	Bare bool
}

// ErrNoFolder says that a commit lacks the folder that was asked for.
var ErrNoFolder = errors.New("the commit has no such folder")

var credentials = regexp.MustCompile(`://[^/\s]*@`)

// WithoutCredentials removes the credentials from any URL in text.
func WithoutCredentials(text string) string { return credentials.ReplaceAllString(text, "://") }

// Run returns git's trimmed output. It never asks for a password.
func (r Repo) Run(ctx context.Context, args ...string) (string, error) {
	return r.run(ctx, nil, args...)
}

func (r Repo) run(ctx context.Context, env []string, args ...string) (string, error) {
	git := exec.CommandContext(ctx, "git", args...)
	// A hook's variables are relative to where the hook runs.
	inherited := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}, name)
	})
	if r.Bare {
		env = append(env, "GIT_DIR="+r.Dir)
	}
	var complaint bytes.Buffer
	git.Dir, git.Stderr, git.WaitDelay = r.Dir, &complaint, time.Second
	git.Env = slices.Concat(inherited, env, []string{"GIT_TERMINAL_PROMPT=0"})
	output, err := git.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", errors.New("git is not installed, or not on PATH")
	} else if err != nil {
		first, _, _ := strings.Cut(strings.TrimSpace(complaint.String()), "\n")
		return "", fmt.Errorf("git: %s", WithoutCredentials(cmp.Or(strings.TrimPrefix(first, "fatal: "), cmp.Or(ctx.Err(), err).Error())))
	}
	return strings.TrimSpace(string(output)), nil
}

// Commit returns the ID of the one that a revision names.
func (r Repo) Commit(ctx context.Context, revision string) (string, error) {
	return r.Run(ctx, "rev-parse", "--verify", "--end-of-options", revision+"^{commit}")
}

// Export writes one folder of a commit, given from the top, into an empty one. Unlike `git archive`
// it leaves nothing out, and it touches neither the index nor the work tree.
func (r Repo) Export(ctx context.Context, commit, folder, into string) error {
	tree := commit + ":" + strings.TrimPrefix(filepath.Clean("/"+folder), "/")
	if kind, err := r.Run(ctx, "cat-file", "-t", tree); kind != "tree" {
		return cmp.Or(ctx.Err(), errors.Join(ErrNoFolder, err))
	}
	gitDir, err := r.Run(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	index := into + ".index"
	defer func() { _ = os.Remove(index) }()
	_, err = Repo{Dir: into}.run(ctx, []string{"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + into, "GIT_INDEX_FILE=" + index},
		"read-tree", "--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules", tree)
	return err
}
