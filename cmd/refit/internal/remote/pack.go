package remote

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"refit/internal/fleet"
	"refit/internal/lazy"
	"refit/spec"
)

// privateKey is a file that is one, in PEM's, OpenSSH's, PGP's or PuTTY's form.
var privateKey = lazy.MustCompile(`(?m)^(\x{FEFF})?(-----BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-)`)

// Pack takes the directory dir as a fleet's push does. It withholds every age key and every login's key, and any other private key
// that no host's workload uses. It also leaves out what git ignores, and files such as .env, unless the site uses them.
func Pack(ctx context.Context, dir string, fsys fs.FS, sites *Sites, logins []spec.Login) (bundle fleet.Bundle, withheld []string, err error) {
	var loginKeys []fs.FileInfo
	for _, login := range logins {
		if info, err := os.Stat(expandHome(keyPath(dir, login.KeyFile))); err == nil && login.KeyFile != "" {
			loginKeys = append(loginKeys, info)
		}
	}
	used := sync.OnceValue(func() *usage { return usageOf(ctx, sites, logins) })
	ignored := ignoredByGit(ctx, dir)
	shared := without{fsys, func(name string) bool { return isLocal(name, ignored) && !used().needs(name) }}
	bundle, err = fleet.PackWithout(shared, func(name string, content []byte) (withhold bool) {
		if withhold = fleet.HoldsAgeKey(content); !withhold && mayBeKey(content) && privateKey.Match(content) {
			info, _ := fs.Stat(fsys, name) // it has just been read
			withhold = slices.ContainsFunc(loginKeys, func(key fs.FileInfo) bool { return os.SameFile(key, info) }) || !used().has(name)
		}
		if withhold {
			withheld = append(withheld, name)
		}
		return withhold
	})
	if ctx.Err() != nil { // so what is used is not known
		return fleet.Bundle{}, nil, ctx.Err()
	}
	return bundle, withheld, err
}

// mayBeKey spares most files the slower pattern.
func mayBeKey(content []byte) bool {
	return bytes.Contains(content, []byte("PRIVATE KEY")) || bytes.Contains(content, []byte("PuTTY-"))
}

func expandHome(file string) string {
	if rest, found := strings.CutPrefix(file, "~/"); found {
		home, _ := os.UserHomeDir() // without one, no such file is found
		return filepath.Join(home, rest)
	}
	return file
}

// usage has the paths that a render reads, or that a container mounts.
type usage struct {
	// seen has what is read, looked for or mounted, and the folders above it.
	read, mounted, seen map[string]bool
}

func usageOf(ctx context.Context, sites *Sites, logins []spec.Login) *usage {
	u := &usage{map[string]bool{}, map[string]bool{}, map[string]bool{}}
	all, _ := sites.Of(ctx, logins) // Pack looks at the context
	for _, rendered := range all {  // whose errors are reported elsewhere
		for _, w := range rendered.Site.Workloads {
			if c, isContainer := w.Definition.(*spec.Container); isContainer {
				for _, m := range c.Mounts {
					if m.Type == "bind" && !path.IsAbs(m.Source) {
						u.mounted[path.Clean(m.Source)] = true
						u.see(path.Clean(m.Source))
					}
				}
			}
		}
	}
	for name, read := range sites.directory.Paths() {
		u.read[name] = read
		u.see(name)
	}
	return u
}

func (u *usage) see(name string) {
	for ; name != path.Dir(name); name = path.Dir(name) {
		u.seen[name] = true
	}
}

// needs reports whether the site could be another without a file or folder.
func (u *usage) needs(name string) bool { return u.seen[name] || u.has(name) || u.mounted["."] }

// has does not count a mount of the whole directory, which says nothing about one file.
func (u *usage) has(name string) bool {
	for above := name; above != path.Dir(above); above = path.Dir(above) {
		if u.mounted[above] {
			return true
		}
	}
	return u.read[name]
}
