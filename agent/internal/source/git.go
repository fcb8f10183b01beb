package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"refit/internal/checkout"
	"refit/internal/gitrepo"
	"refit/internal/statefile"
)

const (
	fetchTimeout = 5 * time.Minute
	followedRef  = "refs/refit/followed"
	troubleFile  = "trouble.json"
)

// Git keeps a directory at a repository's latest commit.
type Git struct {
	url, ref, path string
	home           checkout.Home
}

// FollowGit returns a follower, and does not touch the disk. An empty ref stands for the default branch.
func FollowGit(stateDir, url, ref, path string) *Git {
	id := sha256.Sum256([]byte(gitrepo.WithoutCredentials(url) + "\x00" + filepath.Clean("/"+path)))
	return &Git{url, cmp.Or(ref, "HEAD"), path, checkout.Home(filepath.Join(stateDir, checkout.Git, fmt.Sprintf("%.6x", id)))}
}

// Dir is the directory.
func (g *Git) Dir() string { return g.home.Dir() }

// GitTrouble says why a followed directory could not be brought up to date, or returns "".
func GitTrouble(dir string) string {
	home, followed := checkout.HomeOf(dir, checkout.Git)
	if !followed {
		return ""
	}
	trouble, _ := statefile.Read[string](home.Path(troubleFile)) // it only informs
	return trouble
}

// Sync returns the commit if that is a new one. After an error, the directory is as it was.
func (g *Git) Sync(ctx context.Context) (string, error) {
	commit, err := g.sync(ctx)
	trouble := ""
	if err != nil {
		err = fmt.Errorf("cannot follow %s: %w", gitrepo.WithoutCredentials(g.url), err)
		trouble = err.Error()
	}
	if ctx.Err() == nil && GitTrouble(g.Dir()) != trouble {
		_ = statefile.Write(g.home.Path(troubleFile), trouble) // it only informs
	}
	return commit, err
}

func (g *Git) sync(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	repo := gitrepo.Repo{Dir: g.home.Path("repository"), Bare: true}
	if err := os.MkdirAll(repo.Dir, 0o700); err != nil {
		return "", err
	}
	_ = os.Remove(filepath.Join(repo.Dir, followedRef+".lock")) // which a git that was killed leaves behind
	for _, args := range [][]string{
		{"init", "--quiet", "--bare"},
		{"fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", g.url, "+" + g.ref + ":" + followedRef},
	} {
		if _, err := repo.Run(ctx, args...); err != nil {
			return "", err
		}
	}
	commit, err := repo.Commit(ctx, followedRef)
	if err != nil || commit == g.home.Current() {
		return "", err
	}
	err = g.home.Switch(commit, func(dir string) error {
		defer unix.Sync()                  // or a power cut could leave a commit's files empty
		_ = os.Remove(dir + ".index.lock") // as above
		return repo.Export(ctx, commit, g.path, dir)
	})
	if errors.Is(err, gitrepo.ErrNoFolder) {
		return "", fmt.Errorf("commit %.8s has no folder %s; correct --path", commit, g.path)
	} else if err != nil {
		return "", err
	}
	return commit, nil
}
