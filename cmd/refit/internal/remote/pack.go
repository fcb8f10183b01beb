package remote

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"refit/internal/fleet"
	"refit/renderers"
	"refit/spec"
)

// privateKey is a file that is one, in PEM's, OpenSSH's, PGP's or PuTTY's form.
var privateKey = regexp.MustCompile(`(?m)^(\x{FEFF})?(-----BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-)`)

// Pack takes the directory dir as a fleet's push does. It withholds every age key and every login's key, and any other private key
// that no host's workload uses. It also leaves out what git ignores, and files such as .env, unless the site uses them.
func Pack(ctx context.Context, dir string, fsys fs.FS, logins []spec.Login) (bundle fleet.Bundle, withheld []string, err error) {
	var loginKeys []fs.FileInfo
	for _, login := range logins {
		if info, err := os.Stat(expandHome(keyPath(dir, login.KeyFile))); err == nil && login.KeyFile != "" {
			loginKeys = append(loginKeys, info)
		}
	}
	used := sync.OnceValue(func() *usage { return usageOf(fsys, logins) })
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

// usage notes the paths that a render reads, or that a container mounts.
type usage struct {
	fs.FS
	// seen has what is read, looked for or mounted, and the folders above it.
	read, seen sync.Map
	mounted    []string
}

func usageOf(fsys fs.FS, logins []spec.Login) *usage {
	u := &usage{FS: fsys}
	for _, login := range logins {
		site, _ := renderers.Render(u, login.Host) // errors are reported elsewhere
		for _, w := range site.Workloads {
			if c, isContainer := w.Definition.(*spec.Container); isContainer {
				for _, m := range c.Mounts {
					if m.Type == "bind" && !path.IsAbs(m.Source) {
						u.mounted = append(u.mounted, path.Clean(m.Source))
						u.see(path.Clean(m.Source))
					}
				}
			}
		}
	}
	return u
}

func (u *usage) Open(name string) (fs.File, error) {
	u.read.Store(name, true)
	u.see(name)
	return u.FS.Open(name)
}

func (u *usage) Stat(name string) (fs.FileInfo, error) {
	u.see(name)
	return fs.Stat(u.FS, name)
}

func (u *usage) see(name string) {
	for ; name != path.Dir(name); name = path.Dir(name) {
		u.seen.Store(name, true)
	}
}

// needs reports whether the site could be another without a file or folder.
func (u *usage) needs(name string) bool {
	_, seen := u.seen.Load(name)
	return seen || u.has(name) || slices.Contains(u.mounted, ".")
}

// has does not count a mount of the whole directory, which says nothing about one file.
func (u *usage) has(name string) bool {
	_, read := u.read.Load(name)
	return read || slices.ContainsFunc(u.mounted, func(source string) bool { return strings.HasPrefix(name+"/", source+"/") })
}
