package gitrepo

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"refit/internal/lazy"
)

var pathSetting = lazy.MustCompile(`(?mi)^\s*path\s*=[ \t]*(?:"([^"\n]*)"|([^#;\n]*))`)

// SubmodulePaths lists the folders that the text of a .gitmodules declares.
func SubmodulePaths(gitmodules string) []string {
	var paths []string
	for _, match := range pathSetting.FindAllStringSubmatch(gitmodules, -1) {
		if folder := path.Clean(match[1] + strings.TrimSpace(match[2])); fs.ValidPath(folder) {
			paths = append(paths, folder)
		}
	}
	return paths
}

// SubmodulesBelow lists, relative to a folder, those in it that the repository around it has.
func SubmodulesBelow(dir string) []string {
	dir = realPath(dir)
	trees := WorkTreesAround(dir)
	if len(trees) == 0 {
		return nil
	}
	var paths []string
	for _, declared := range SubmodulePaths(readText(trees[0].Top, ".gitmodules")) {
		if inside, found := strings.CutPrefix(filepath.Join(trees[0].Top, declared), dir+"/"); found {
			paths = append(paths, inside)
		}
	}
	return paths
}

// rootFS is what an os.Root gives.
type rootFS interface {
	fs.StatFS
	fs.ReadFileFS
	fs.ReadDirFS
	fs.ReadLinkFS
}

type withSubmodules struct {
	rootFS
	dir string
}

func (w withSubmodules) Submodules() []string { return SubmodulesBelow(w.dir) }

// FilesOf returns the files of a folder, which also tell the renderer of the submodules that are declared above it.
func FilesOf(root *os.Root) fs.FS { return withSubmodules{root.FS().(rootFS), root.Name()} }
