package snapshot

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"refit/internal/gitrepo"
	"refit/internal/litter"
)

// maxLinks is Linux's limit for one path.
const maxLinks = 40

// entersGit reports whether a path that exists leads into a .git, also through links. A CI system
// keeps its token there, and a stranger's change could have it rendered into a diff.
func (s *FS) entersGit(name string) bool {
	reached, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0 && links <= maxLinks; {
		if strings.EqualFold(rest[0], ".git") {
			return true
		}
		next := path.Join(reached, rest[0])
		target, err := s.readLink(next)
		if rest = rest[1:]; err != nil { // it is no link
			reached = next
		} else {
			rest, links = append(strings.Split(target, "/"), rest...), links+1
		}
	}
	return false
}

func (s *FS) readLink(name string) (string, error) {
	return s.links.get(name, func() (string, error) { return fs.ReadLink(s.FS, name) })
}

// partOfRepository is a directory that knows of submodules that are declared above it, where it cannot be read from.
type partOfRepository interface{ Submodules() []string }

// unfetchedSubmodule returns an error if the path is, or lies in, the empty folder of a submodule. Taken
// for missing or empty, it would drop optional layers and variables without a word.
func (s *FS) unfetchedSubmodule(name string) error {
	if !fs.ValidPath(name) {
		return nil
	}
	for folder := name; folder != "."; {
		folder = path.Dir(folder)
		for _, submodule := range s.submodulesOf(folder) {
			if !strings.HasPrefix(name+"/", submodule+"/") {
				continue
			}
			if entries, err := fs.ReadDir(s.FS, submodule); err == nil && isEmpty(entries) {
				return fmt.Errorf("%q is a git submodule that has not been fetched; run `git submodule update --init --recursive`", submodule)
			}
		}
	}
	return nil
}

func (s *FS) submodulesOf(folder string) []string {
	paths, _ := s.submodules.get(folder, func() (paths []string, _ error) {
		for _, declared := range gitrepo.SubmodulePaths(s.gitsOwn(path.Join(folder, ".gitmodules"))) {
			paths = append(paths, path.Join(folder, declared))
		}
		if outer, knows := s.FS.(partOfRepository); knows && folder == "." {
			paths = append(paths, outer.Submodules()...)
		}
		return paths, nil
	})
	return paths
}

// gitsOwn returns the text of a file such as .gitmodules, or "".
func (s *FS) gitsOwn(name string) string {
	if info, err := fs.Stat(s.FS, name); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return ""
	}
	data, _ := fs.ReadFile(s.FS, name) // as if it were missing
	return string(data)
}

// usesTranscrypt reports whether a .gitattributes above the file names transcrypt's filter.
func (s *FS) usesTranscrypt(name string) bool {
	for name != "." {
		name = path.Dir(name)
		if strings.Contains(s.gitsOwn(path.Join(name, ".gitattributes")), "filter=crypt") {
			return true
		}
	}
	return false
}

func isEmpty(entries []fs.DirEntry) bool {
	return !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !litter.Is(entry.Name()) })
}
