package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"refit/internal/checkout"
	"refit/internal/gitrepo"
	"refit/internal/statefile"
	"refit/renderers"
)

const (
	fetchTimeout = 5 * time.Minute
	troubleFile  = "trouble.json"
	urlFile      = "url.json"
)

// Git keeps a directory at a repository's latest commit.
type Git struct {
	// Host is the one that the directory is rendered for. Without it, every submodule counts as needed.
	Host string

	ref, path string
	home      checkout.Home
	mirror    gitrepo.Mirror
	verifier  checkout.Verifier
}

// FollowGit returns a follower, and does not touch the disk. An empty ref stands for the default branch.
func FollowGit(stateDir, url, ref, path string) *Git {
	id := sha256.Sum256([]byte(gitrepo.WithoutCredentials(url) + "\x00" + filepath.Clean("/"+path)))
	home := checkout.Home(filepath.Join(stateDir, checkout.Git, fmt.Sprintf("%.6x", id)))
	return &Git{ref: cmp.Or(ref, "HEAD"), path: path, home: home, mirror: gitrepo.Mirror{Dir: home.Path("repository"), URL: url}}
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

// GitURL is that of the repository that a directory follows, without credentials, or "" if it is not on record.
func GitURL(dir string) string {
	home, _ := checkout.HomeOf(dir, checkout.Git)
	url, _ := statefile.Read[string](home.Path(urlFile)) // it only informs
	return url
}

// Sync returns the commit if that is a new one, or its checkout was repaired. After an error, the directory shows the same commit.
func (g *Git) Sync(ctx context.Context) (string, error) {
	commit, err := g.sync(ctx)
	trouble := ""
	if err != nil {
		err = fmt.Errorf("cannot follow %s: %w", gitrepo.WithoutCredentials(g.mirror.URL), err)
		trouble = err.Error()
	}
	if ctx.Err() == nil && GitTrouble(g.Dir()) != trouble {
		_ = statefile.Write(g.home.Path(troubleFile), trouble) // it only informs
	}
	if url := gitrepo.WithoutCredentials(g.mirror.URL); err == nil && GitURL(g.Dir()) != url {
		_ = statefile.Write(g.home.Path(urlFile), url) // it only informs
	}
	return commit, err
}

func (g *Git) sync(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	commit, err := g.follow(ctx)
	if err != nil && g.mirror.DiscardDamaged(ctx) {
		return g.follow(ctx)
	}
	return commit, err
}

func (g *Git) follow(ctx context.Context) (string, error) {
	commit, err := g.mirror.Fetch(ctx, g.ref)
	if err == nil {
		commit, err = g.checkOut(ctx, commit)
	}
	if err != nil {
		// The mirror can still mend the checkout that is in use.
		if last := cmp.Or(g.home.Current(), g.mirror.Last(ctx)); last != "" {
			_, _ = g.checkOut(ctx, last) // the first error says more
		}
		return "", err
	}
	return commit, nil
}

// checkOut returns the commit, or "" if the directory showed it whole already.
func (g *Git) checkOut(ctx context.Context, commit string) (string, error) {
	changed, err := g.home.Ensure(commit, &g.verifier, func(dir string) error {
		return g.mirror.Export(ctx, commit, g.path, dir, func() bool { return g.doesWithoutSubmodules(dir) })
	})
	if errors.Is(err, gitrepo.ErrNoFolder) {
		return "", fmt.Errorf("commit %.8s has no folder %s; correct --path", commit, g.path)
	} else if err != nil || !changed {
		return "", err
	}
	return commit, nil
}

// doesWithoutSubmodules reports whether a directory surely needs none of those that were left empty.
// The renderer refuses one that it reads, but does not look into a bind mount.
func (g *Git) doesWithoutSubmodules(dir string) bool {
	if g.Host == "" {
		return false
	}
	site, err := Open(dir, g.Host).Load()
	return err == nil && !slices.ContainsFunc(site.Workloads, func(w *renderers.Workload) bool { return w.Err != nil || checkout.IsMountedBy(w) })
}
