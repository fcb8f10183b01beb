//go:build linux

package system

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"refit/runtime"
	"refit/runtime/internal/engineerr"
	"refit/spec"
)

// draft is a revision, worked out for this host. Making one changes nothing.
type draft struct {
	rev runtime.Revision
	rec *record
	// written are the files that refit last put in place, by path.
	written map[string]file
	// files go with those of the revision, one for one.
	files []draftFile
}

type draftFile struct {
	file
	// now is what the host has there, with its bytes, and obstacle is why that cannot be replaced.
	now      node
	content  []byte
	obstacle error
}

func (d *driver) draft(rev runtime.Revision) (*draft, error) {
	if os.Geteuid() != 0 {
		return nil, errNotRoot
	}
	rec, err := d.store.read(rev.Name)
	if err != nil {
		return nil, err
	}
	dr, taken := &draft{rev: rev, rec: rec, written: rec.written()}, map[string]string{}
	for _, wanted := range rev.Files {
		f, err := dr.resolve(wanted)
		if err != nil {
			return nil, err
		}
		if first, twice := taken[f.Path]; twice && !wanted.Folder {
			return nil, engineerr.Refused("%s and %s are one file on this host; keep one", first, wanted.Path)
		}
		dr.files, taken[f.Path] = append(dr.files, f), wanted.Path
	}
	return dr, nil
}

func (dr *draft) resolve(wanted spec.File) (f draftFile, err error) {
	owner, err := ownerOf(wanted)
	if err != nil {
		return f, err
	}
	if wanted.Folder { // which may be a symlink to one
		err = at(path.Join(wanted.Path, "entry"), func(p *place) error {
			f.file = file{Path: path.Dir(p.path()), node: withOwner(node{Type: folder, Mode: uint32(wanted.Mode)}, owner)}
			return nil
		})
		return f, err
	}
	err = at(wanted.Path, func(p *place) error {
		if f.now, f.content, err = p.read(); err != nil {
			return err
		}
		original, owned := dr.rec.Originals[p.path()]
		if !owned && f.now.Type == regular {
			original = f.now
			original.Xattrs, err = p.xattrs()
		}
		f.file = file{Path: p.path(), node: withOwner(inPlaceOf(original, wanted), owner), Secret: wanted.Secret}
		if owned {
			err = f.keepLabel(p, dr.written[f.Path])
		}
		if f.Path != wanted.Path {
			f.Destination = wanted.Path
		}
		if !f.now.same(f.node) {
			f.obstacle = p.obstacle(f.now)
		}
		return err
	})
	return f, err
}

// keepLabel takes the label of the file that refit wrote last, which the operator may have mended with restorecon.
// Any other file at the place may have been moved there with a wrong one.
func (f *draftFile) keepLabel(p *place, last file) (err error) {
	attributes := last.Xattrs
	if f.now.Type == regular && f.now.sameContent(last.node) {
		attributes, err = p.xattrs()
	}
	if label := attributes[labelXattr]; label != nil {
		f.Xattrs[labelXattr] = label
	}
	return err
}

// inPlaceOf takes from the original what was not written, so that a private file stays private.
// By default, a secret is kept from all but the file's owner and group, or for a new file its owner.
func inPlaceOf(original node, wanted spec.File) node {
	n := node{Type: regular, Mode: uint32(wanted.Mode), Digest: digestOf(wanted.Content), Xattrs: map[string][]byte{}}
	if original.Type != regular {
		if wanted.KeepMode && wanted.Secret {
			n.Mode &= 0o700
		}
		return n
	}
	n.UID, n.GID = original.UID, original.GID
	if label := original.Xattrs[labelXattr]; label != nil {
		n.Xattrs[labelXattr] = label
	}
	if wanted.KeepMode {
		if n.Mode = uint32(original.perm()); wanted.Secret {
			n.Mode &= 0o770
		}
		if acl := original.Xattrs[aclXattr]; acl != nil {
			n.Xattrs[aclXattr] = acl
		}
	}
	return n
}

func withOwner(n node, owner *spec.Owner) node {
	if owner != nil {
		n.UID, n.GID = owner.UID, owner.GID
	}
	return n
}

// instance returns the draft as one that is yet to get its ID.
func (dr *draft) instance() *instance {
	def := dr.rev.Definition.(*spec.System)
	inst := &instance{Tag: dr.rev.Tag, Unit: def.Unit, Apply: def.Apply, Timeout: cmp.Or(dr.rev.Timeout, time.Minute), Reloadable: dr.rev.Reloadable}
	for _, f := range dr.files {
		inst.Files = append(inst.Files, f.file)
	}
	return inst
}

// refusal says why the draft cannot be activated on this host, or returns nil.
func (d *driver) refusal(ctx context.Context, dr *draft) error {
	inst := dr.instance()
	if inst.Unit != "" {
		u, err := showUnit(ctx, inst.Unit)
		switch {
		case err != nil:
			return err
		case u.load == "masked":
			return engineerr.Refused("the unit %s is masked; if it is to run, use `systemctl unmask %s`", inst.Unit, runtime.ShellWord(inst.Unit))
		case u.load == "not-found" && !inst.hasUnitFile():
			return engineerr.Refused("this host has no unit %s, and refit installs no packages; install the one that has it, or add the unit file to `files`", inst.Unit)
		}
		inst.Unit = u.id
	}
	others, err := d.store.others(dr.rev.Name)
	if err == nil {
		err = conflict(inst, others)
	}
	for _, f := range dr.files {
		err = cmp.Or(err, f.obstacle)
	}
	return err
}

// conflict names another workload that owns the instance's unit, or one of its files.
func conflict(inst *instance, others []*record) error {
	for _, other := range others {
		var what string
		if _, owns := other.Units[inst.Unit]; owns {
			what = "the unit " + inst.Unit
		}
		for _, f := range inst.Files {
			if _, owns := other.Originals[f.Path]; owns {
				what = f.Path
			}
		}
		if what != "" {
			return engineerr.Refused("%s belongs to the workload %s of site %s; take it out of one of the two", what, other.Name, other.Site)
		}
	}
	return nil
}

// hasUnitFile reports whether the files include the unit's own, or its template.
func (inst *instance) hasUnitFile() bool {
	names := []string{inst.Unit}
	if stem, _, instantiated := strings.Cut(inst.Unit, "@"); instantiated {
		names = append(names, stem+"@"+path.Ext(inst.Unit))
	}
	return slices.ContainsFunc(inst.Files, func(f file) bool { return isUnitPath(f.Path) && slices.Contains(names, path.Base(f.Path)) })
}

// Overwrites implements runtime.Configurer.
func (d *driver) Overwrites(ctx context.Context, rev runtime.Revision) ([]runtime.Overwrite, error) {
	dr, err := d.draft(rev)
	if err != nil {
		return nil, err
	}
	var overwrites []runtime.Overwrite
	for i, f := range dr.files {
		last, owned := dr.written[f.Path]
		if f.Type == folder || f.obstacle != nil || f.now.same(f.node) || owned && f.now.sameContent(last.node) {
			continue
		}
		overwrite := runtime.Overwrite{Path: rev.Files[i].Path, Summary: rev.Files[i].Path + " " + f.fate(owned)}
		switch {
		case f.now.sameContent(f.node):
			overwrite.Path = ""
		case f.now.Type == regular && (f.Secret || last.Secret || !isPublic(f.Path, f.now)):
			overwrite.Private = true
		default:
			overwrite.Content = f.content
		}
		overwrites = append(overwrites, overwrite)
	}
	return overwrites, d.refusal(ctx, dr)
}

// fate completes a sentence about the file's path.
func (f draftFile) fate(owned bool) string {
	switch f.now.Type {
	case absent:
		return fmt.Sprintf("is created, with mode %04o", f.Mode)
	case symlink:
		return fmt.Sprintf("replaces a symlink to %q", f.now.Target)
	}
	fate := "replaces the host's own file"
	if owned {
		fate = "loses what was edited by hand"
	}
	if f.now.Mode != f.Mode {
		fate += fmt.Sprintf(", mode %04o -> %04o", f.now.Mode, f.Mode)
	}
	if f.now.UID != f.UID || f.now.GID != f.GID {
		fate += fmt.Sprintf(", owner %d:%d -> %d:%d", f.now.UID, f.now.GID, f.UID, f.GID)
	}
	return fate
}

// isPublic reports whether every user of the host may read the file.
func isPublic(target string, n node) bool {
	for dir := path.Dir(target); dir != "/"; dir = path.Dir(dir) {
		if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
	}
	return n.Mode&0o004 != 0
}
