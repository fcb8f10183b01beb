//go:build linux

package system

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// claimFiles adds to the record what the host has at the paths that are new to it, and the folders that will be made.
// A folder that refit made for another workload goes with the last one that uses it.
func (s store) claimFiles(rec *record, files []file, others []*record) error {
	if rec.Originals == nil {
		rec.Originals = map[string]node{}
	}
	for _, f := range files {
		for _, other := range others {
			rec.Folders = append(rec.Folders, slices.DeleteFunc(slices.Clone(other.Folders), func(dir string) bool { return !isWithin(f.Path, dir) })...)
		}
		err := at(f.Path, func(p *place) error {
			now, content, err := p.read()
			if rec.Folders = append(rec.Folders, p.missingPaths()...); f.Type == folder && now.Type == absent {
				rec.Folders = append(rec.Folders, f.Path)
			}
			if _, owned := rec.Originals[f.Path]; owned || f.Type == folder || err != nil {
				return err
			}
			switch now.Type {
			case folder, special:
				return p.obstacle(now)
			case regular:
				err = s.putContent(rec.Name, content)
			}
			if err == nil && now.Type != absent {
				now.Xattrs, err = p.xattrs()
			}
			rec.Originals[f.Path] = now
			return err
		})
		if err != nil {
			return err
		}
		slices.Sort(rec.Folders)
		rec.Folders = slices.Compact(rec.Folders)
	}
	return nil
}

func isWithin(target, dir string) bool {
	return target == dir || strings.HasPrefix(target, dir+"/")
}

// putFiles puts back the originals that files do not replace, and writes those of files that differ. It can be repeated.
func (s store) putFiles(rec *record, files []file) error {
	var errs []error
	for _, target := range dropped(rec, files) {
		errs = append(errs, s.putFile(rec, target, rec.Originals[target], true))
	}
	for _, dir := range unusedFolders(rec, files) {
		// One that is not empty stays.
		_ = at(dir, func(p *place) error {
			if len(p.missing) > 0 {
				return nil
			}
			return errors.Join(unix.Unlinkat(p.dir, p.name, unix.AT_REMOVEDIR), p.sync())
		})
	}
	for _, f := range files {
		if f.Type == folder {
			errs = append(errs, putFolder(f, slices.Contains(rec.Folders, f.Path)))
		} else {
			errs = append(errs, s.putFile(rec, f.Path, f.node, false))
		}
	}
	return cmp.Or(errs...)
}

// dropped lists the paths that the record owns and files lack.
func dropped(rec *record, files []file) []string {
	rest := maps.Clone(rec.Originals)
	for _, f := range files {
		if f.Type != folder {
			delete(rest, f.Path)
		}
	}
	return slices.Sorted(maps.Keys(rest))
}

// unusedFolders lists those that refit made and files do not need, the innermost first.
func unusedFolders(rec *record, files []file) []string {
	unused := slices.DeleteFunc(slices.Clone(rec.Folders), func(dir string) bool {
		return slices.ContainsFunc(files, func(f file) bool { return isWithin(f.Path, dir) })
	})
	slices.Reverse(unused)
	return unused
}

// releaseFiles takes out of the record what putFiles has put back.
func releaseFiles(rec *record, files []file) {
	for _, target := range dropped(rec, files) {
		delete(rec.Originals, target)
	}
	unused := unusedFolders(rec, files)
	rec.Folders = slices.DeleteFunc(rec.Folders, func(dir string) bool { return slices.Contains(unused, dir) })
}

// putFile leaves a file alone that is as wanted. For an original, that includes its time, which tells it from refit's copy.
func (s store) putFile(rec *record, target string, wanted node, original bool) error {
	return at(target, func(p *place) error {
		now, content, err := p.read()
		switch {
		case err != nil:
			return err
		case now.same(wanted) && (!original || now.Modified.Equal(wanted.Modified)):
			_ = unix.Unlinkat(p.dir, p.temporary(), 0) // which a killed refit may have left
			return nil
		case wanted.Type == absent && now.Type == folder:
			return nil // refit's file is gone already
		}
		if err := p.obstacle(now); err != nil {
			return err
		}
		if now.Type == regular {
			if err := s.keepEdited(rec.Name, target, content); err != nil {
				return fmt.Errorf("keeping a copy of %s: %w", target, err)
			}
		}
		if wanted.Type == regular {
			if content, err = s.content(rec.Name, wanted.Digest); err != nil {
				return fmt.Errorf("refit's copy of %s cannot be read: %w", target, err)
			}
		}
		return p.write(wanted, content)
	})
}

// putFolder leaves the mode and owner of one that the host had.
func putFolder(f file, own bool) error {
	return at(f.Path, func(p *place) error {
		now, _, err := p.read()
		switch {
		case err != nil:
		case now.Type == absent:
			if err = p.makeFolders(); err == nil {
				err = p.makeFolder(p.name, f.node)
			}
		case own && !now.same(f.node):
			err = p.setFolder(p.name, f.Path, f.node)
		}
		return pathError("making", f.Path, err)
	})
}

// drift says how the host's files differ from those of the instance, and lists their destinations.
func (s store) drift(inst *instance) (summary string, edited []string) {
	for _, f := range inst.Files {
		if f.Type == folder {
			continue
		}
		if how := s.driftOf(inst.Tag.Name, f); how != "" {
			summary, edited = cmp.Or(summary, f.Path+" "+how), append(edited, cmp.Or(f.Destination, f.Path))
		}
	}
	if len(edited) > 1 {
		summary = fmt.Sprintf("%d files differ; %s", len(edited), summary)
	}
	return summary, edited
}

func (s store) driftOf(name string, f file) string {
	var now node
	err := at(f.Path, func(p *place) (err error) {
		now, _, err = p.read()
		return err
	})
	switch {
	case err != nil:
		return "cannot be read: " + withoutRefusal(err).Error()
	case now.same(f.node):
		return ""
	case now.Type == absent:
		return "was deleted on the host"
	case now.Type != regular:
		return "is no longer a regular file"
	case now.Digest != f.Digest:
		return "was edited on the host; a repair keeps a copy in " + s.editedDir(name)
	case now.Mode != f.Mode:
		return fmt.Sprintf("has mode %04o on the host, not %04o", now.Mode, f.Mode)
	}
	return fmt.Sprintf("has owner %d:%d on the host, not %d:%d", now.UID, now.GID, f.UID, f.GID)
}
