// Package gitrepo reads commits with the system's git, and tells what state a work tree is in.
package gitrepo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"refit/internal/lazy"
)

// Repo is the repository that holds a folder.
type Repo struct {
	Dir string
	// Bare says that Dir is the repository itself.
	Bare bool
	// url is where a mirror is fetched from.
	url string
}

var credentials = lazy.MustCompile(`://[^/\s]*@`)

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
