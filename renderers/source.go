package renderers

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"unicode/utf8"

	"refit/internal/litter"
	"refit/renderers/internal/variables"
	"refit/spec"
)

// The bounds on one source folder.
const (
	maxFolderEntries = 10_000
	maxFolderBytes   = 128 << 20
	maxFolderDepth   = 32
)

// sourceCopy gathers one source, which may be a folder.
type sourceCopy struct {
	*renderer
	rule    *spec.FileRule
	outputs []output
	bytes   int
}

func (r *renderer) copySource(rule *spec.FileRule, source spec.FileRef) []output {
	c := sourceCopy{renderer: r, rule: rule}
	if err := c.add(source.Path, rule.Path, 0); err != nil {
		r.fail(source.Pos, "%v", err)
		return nil
	}
	return c.outputs
}

func (c *sourceCopy) add(source, destination string, depth int) error {
	info, err := c.files.Stat(source)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%q is a link to nothing; remove it", source)
	case err != nil:
		return err
	case len(c.outputs) >= maxFolderEntries:
		return fmt.Errorf("the folder holds more than %d entries; put it in the image or a volume", maxFolderEntries)
	case depth > maxFolderDepth:
		return fmt.Errorf("%q is more than %d folders deep; flatten it, or remove the link that loops", source, maxFolderDepth)
	case info.IsDir():
		return c.addFolder(source, destination, depth)
	}
	return c.addFile(source, destination, info.Mode())
}

func (c *sourceCopy) addFolder(source, destination string, depth int) error {
	entries, err := c.files.ReadDir(source)
	if err != nil {
		return err
	}
	c.outputs = append(c.outputs, newFolder(c.rule, destination))
	for _, entry := range entries {
		name := entry.Name()
		if litter.Is(name) {
			continue
		}
		if !utf8.ValidString(name) {
			return fmt.Errorf("the name %q is not UTF-8; rename it", path.Join(source, name))
		}
		if err := c.add(path.Join(source, name), path.Join(destination, name), depth+1); err != nil {
			return err
		}
	}
	return nil
}

// addFile keeps only the owner's execute bit, as git does, so that a checkout's umask is outside the hash.
func (c *sourceCopy) addFile(source, destination string, sourceMode fs.FileMode) error {
	file, err := c.files.Verbatim(source)
	if err != nil {
		return err
	}
	switch flaw := file.Flaw; {
	case flaw == nil || c.rule.Verbatim:
	case flaw.Deliverable:
		c.warnings = append(c.warnings, &spec.Problem{Pos: c.rule.Pos, Message: flaw.Problem +
			", and the workload gets it that way; if it decrypts the file itself, add `verbatim: true`, or else " + flaw.Remedy})
	default:
		return fmt.Errorf("%w, or add `verbatim: true` to deliver it as it is", flaw)
	}
	if c.bytes += len(file.Data); c.bytes > maxFolderBytes {
		return fmt.Errorf("the folder holds more than %d MiB; put it in the image or a volume", maxFolderBytes>>20)
	}
	mode := fileMode
	if sourceMode&0o100 != 0 {
		mode = executableMode
	}
	out := newOutput(c.rule, destination, file.Data, mode)
	out.inputs = variables.Inputs{source: file.Digest}
	c.outputs = append(c.outputs, out)
	return nil
}

// newFolder lets whoever may read the folder's files enter it.
func newFolder(rule *spec.FileRule, destination string) output {
	out := newOutput(rule, destination, nil, executableMode)
	out.Folder, out.Mode = true, out.Mode|out.Mode&0o444>>2
	return out
}
