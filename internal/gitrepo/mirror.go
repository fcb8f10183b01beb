package gitrepo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"refit/internal/statefile"
)

const followedRef = "refs/refit/followed"

// Mirror is a bare copy of a repository and its submodules. Only one process may use it at a time.
type Mirror struct{ Dir, URL string }

func (m Mirror) repo() Repo { return Repo{Dir: m.Dir, Bare: true, url: m.URL} }

// Fetch returns the commit that a ref names in the repository.
func (m Mirror) Fetch(ctx context.Context, ref string) (string, error) {
	if err := m.repo().fetch(ctx, nil, "+"+ref+":"+followedRef); err != nil {
		return "", err
	}
	return m.repo().Commit(ctx, followedRef)
}

// Last returns the commit that was fetched last, or "".
func (m Mirror) Last(ctx context.Context) string {
	commit, _ := m.repo().Commit(ctx, followedRef) // there may be none
	return commit
}

// Export is Repo.Export, and fetches the submodules in the folder. If one cannot be fetched, it
// fails unless usable, which is called once the rest is written, finds that good enough.
func (m Mirror) Export(ctx context.Context, commit, folder, into string, usable func() bool) error {
	var unfetched error
	err := m.repo().export(ctx, commit, folder, into, func(ctx context.Context, parent Repo, sub submodule) (*Repo, error) {
		repo, err := m.fetchSubmodule(ctx, parent, sub)
		unfetched = cmp.Or(unfetched, err)
		return repo, ctx.Err()
	})
	if unfetched != nil && (err != nil || !usable()) {
		return unfetched
	}
	return err
}

func (r Repo) fetch(ctx context.Context, env []string, refspecs ...string) error {
	if err := statefile.MkdirAll(r.Dir, 0o700); err != nil {
		return err
	}
	removeLocks(r.Dir)
	if _, err := r.Run(ctx, "init", "--quiet", "--bare"); err != nil {
		return err
	}
	// No git may go on in the background, or its locks would be taken for stale.
	_, err := r.run(ctx, env, append([]string{
		"-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false",
		"fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--", r.url,
	}, refspecs...)...)
	return err
}

// removeLocks deletes those that a git has left that was killed, or lost power.
func removeLocks(gitDir string) {
	_ = filepath.WalkDir(gitDir, func(path string, entry fs.DirEntry, err error) error { // git names one that stays
		switch {
		case err != nil:
		case entry.IsDir() && filepath.Base(filepath.Dir(path)) == "objects" && len(entry.Name()) == 2:
			return fs.SkipDir // of loose objects, which are many and have no locks
		case strings.HasSuffix(path, ".lock"):
			_ = os.Remove(path)
		}
		return nil
	})
}

func (m Mirror) fetchSubmodule(ctx context.Context, parent Repo, sub submodule) (*Repo, error) {
	if sub.url == "" || sub.update == "none" {
		return nil, nil
	}
	url := resolveURL(parent.url, sub.url)
	id := sha256.Sum256([]byte(WithoutCredentials(url)))
	repo, ref := Repo{Dir: filepath.Join(m.Dir, "modules", fmt.Sprintf("%.6x", id)), Bare: true, url: url}, "refs/refit/"+sub.commit
	if _, err := repo.Commit(ctx, ref); err == nil {
		return &repo, nil
	}
	// A commit chose this URL, and not the user. So git applies the limits that it has for submodules.
	env := []string{"GIT_PROTOCOL_FROM_USER=0"}
	err := repo.fetch(ctx, env, sub.commit+":"+ref)
	if err != nil && repo.fetch(ctx, env, "+refs/heads/*:refs/remote/heads/*", "+refs/tags/*:refs/remote/tags/*") == nil {
		// Some servers give a commit only by way of a name.
		if _, missing := repo.Run(ctx, "update-ref", ref, sub.commit); missing != nil {
			return nil, fmt.Errorf("%s does not have commit %.8s of the submodule %s; push it there", WithoutCredentials(url), sub.commit, sub.path)
		}
	} else if err != nil {
		return nil, fmt.Errorf("cannot fetch the submodule %s from %s: %w; let this user's git fetch it, or give it `update = none` in .gitmodules",
			sub.path, WithoutCredentials(url), err)
	}
	return &repo, nil
}

// resolveURL makes a submodule's URL absolute. One that starts with ./ or ../ is relative to its parent's.
func resolveURL(parent, url string) string {
	if !strings.HasPrefix(url, "./") && !strings.HasPrefix(url, "../") {
		return url
	}
	host, folder := "", parent
	if scheme, rest, found := strings.Cut(parent, "://"); found {
		authority, _, _ := strings.Cut(rest, "/")
		host, folder = scheme+"://"+authority, "/"+rest[len(authority):]
	} else if before, after, found := strings.Cut(parent, ":"); found && !strings.Contains(before, "/") { // as in git@host:path
		host, folder = before+":", after
	}
	return host + filepath.Join(folder, url)
}

// DiscardDamaged deletes each copy that fails git's own check, so that the next fetch starts afresh. It reports whether there was one.
func (m Mirror) DiscardDamaged(ctx context.Context) (found bool) {
	if _, err := (Repo{Dir: "/"}).Run(ctx, "version"); err != nil {
		return false // without a working git, every copy would seem damaged
	}
	modules, _ := os.ReadDir(filepath.Join(m.Dir, "modules")) // most have none
	dirs := []string{m.Dir}
	for _, module := range modules {
		dirs = append(dirs, filepath.Join(m.Dir, "modules", module.Name()))
	}
	for _, dir := range dirs {
		if _, err := (Repo{Dir: dir, Bare: true}).Run(ctx, "fsck", "--no-dangling", "--no-progress"); err != nil && ctx.Err() == nil {
			found = os.RemoveAll(dir) == nil || found
		}
	}
	return found
}
