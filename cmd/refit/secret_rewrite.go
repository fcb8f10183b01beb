package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"refit/cmd/refit/internal/vault"
	"refit/internal/litter"
	"refit/internal/statefile"
	"refit/spec"
)

// rewrite is a file's new text.
type rewrite struct {
	File    string `json:"file"`
	Secrets int    `json:"secrets"`
	// Whole says that the file is one secret, and Comments counts those that were encrypted.
	Whole    bool `json:"whole,omitempty"`
	Comments int  `json:"comments,omitempty"`

	text      string
	unchanged bool
	// left are the lines of values that stay in plain text.
	left []int
}

func rewriteOf(e vault.Encrypted) rewrite {
	return rewrite{Secrets: e.Count, Whole: e.Whole, Comments: e.Comments, text: e.Text, left: e.Left}
}

type conversion func(file, text string) (rewrite, error)

// findFiles does not go by the spec, as files for other hosts count too. Folders with a
// refit.yaml of their own have recipients of their own.
func findFiles(dir string, wanted func(path, text string) bool) (files []string, err error) {
	const largest = 32 << 20
	err = filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if _, err := os.Stat(filepath.Join(path, "refit.yaml")); entry.IsDir() && path != dir+"/" && (err == nil || litter.Is(entry.Name())) {
			return fs.SkipDir
		}
		if info, err := entry.Info(); err != nil || !info.Mode().IsRegular() || info.Size() > largest || litter.Is(entry.Name()) {
			return err
		}
		data, err := os.ReadFile(path)
		if wanted(path, string(data)) {
			files = append(files, path)
		}
		return err
	})
	return files, err
}

// within returns a file's path from the top of the directory.
func within(dir, file string) string {
	dir, _ = filepath.Abs(dir)   // these fail only without a working folder,
	file, _ = filepath.Abs(file) // and the file then cannot be read either
	path, _ := filepath.Rel(dir, file)
	return path
}

// rewriteFiles writes nothing unless every file can be converted. It prints none if there are no files.
func (a *app) rewriteFiles(files []string, none string, convert conversion) error {
	rewrites := []rewrite{}
	for _, file := range files {
		r, err := convertFile(file, convert)
		if err != nil {
			return err
		}
		rewrites = append(rewrites, r)
	}
	if err := replaceFiles(rewrites); err != nil {
		return err
	}
	a.showRewrites(rewrites, none)
	return nil
}

func (a *app) showRewrites(rewrites []rewrite, none string) {
	for _, r := range rewrites {
		for _, line := range r.left {
			a.log.line(yellow, "%s:%d: warning: left in plain text, as it is a template or a boolean; if it is neither, write it as !raw \"...\"", r.File, line)
		}
	}
	a.show(map[string][]rewrite{"files": rewrites}, func() {
		for _, r := range rewrites {
			switch {
			case r.Whole:
				a.out.line(plain, "%s: encrypted whole, for `secret:` under files", r.File)
			case r.Comments > 0:
				a.out.line(plain, "%s: encrypted %s and %s", r.File, count(r.Secrets, "value"), count(r.Comments, "comment"))
			default:
				a.out.line(plain, "%s: encrypted %s", r.File, count(r.Secrets, "value"))
			}
		}
		if len(rewrites) == 0 {
			a.out.line(plain, "%s", none)
		}
	})
}

func convertFile(file string, convert conversion) (rewrite, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return rewrite{}, err
	}
	r, err := convert(file, string(data))
	if err == nil {
		r.File, r.unchanged = file, r.text == string(data)
		return r, nil
	}
	problem := &spec.Problem{Pos: spec.Pos{File: file}, Message: fmt.Sprintf("%v; nothing was changed", err)}
	if fault, ok := errors.AsType[*vault.Fault](err); ok {
		problem.Line = fault.Line
	}
	return rewrite{}, problem
}

// replaceFiles has every new file on the disk before the first takes its place, so that a full disk or a read-only folder changes none.
func replaceFiles(rewrites []rewrite) error {
	var pending []*renameio.PendingFile
	defer func() {
		for _, file := range pending {
			_ = file.Cleanup() // nothing is left once it has replaced the file
		}
	}()
	for _, r := range rewrites {
		if r.unchanged {
			continue
		}
		file, err := newPendingFile(r.File)
		if err == nil {
			pending = append(pending, file)
			_, err = file.WriteString(r.text)
			err = cmp.Or(err, file.Sync())
		}
		if err != nil {
			return fmt.Errorf("cannot write %s: %w; nothing was changed", r.File, cmp.Or(errors.Unwrap(err), err))
		}
	}
	for _, file := range pending {
		if err := cmp.Or(file.CloseAtomicallyReplace(), statefile.SyncDir(filepath.Dir(file.Name()))); err != nil {
			return err
		}
	}
	return nil
}

// newPendingFile keeps a link, the file's mode and, if root does it, its owner, who could otherwise no longer edit it.
func newPendingFile(path string) (*renameio.PendingFile, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644), renameio.WithExistingPermissions())
	if info, missing := os.Stat(path); err == nil && missing == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			_ = file.Chown(int(stat.Uid), int(stat.Gid)) // only root may give a file away
		}
	}
	return file, err
}
