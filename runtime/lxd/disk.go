package lxd

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/pkg/sftp"

	"refit/internal/statefile"
	"refit/spec"
)

// The ledger lies on the disk that it describes, so that restoring a snapshot keeps the two in step.
const (
	guestFolder = "/var/lib/refit-guest"
	ledgerFile  = guestFolder + "/files.json"
	// maxLedgerSize bounds what a guest can make refit read.
	maxLedgerSize = 16 << 20
)

// ledger lists the paths that refit has put on a disk, sorted. A folder's ends in a slash.
type ledger struct {
	Format int      `json:"format"`
	Paths  []string `json:"paths"`
}

func ledgerOf(files []spec.File) ledger {
	l := ledger{Format: 1}
	for _, file := range files {
		if file.Folder {
			file.Path += "/"
		}
		l.Paths = append(l.Paths, file.Path)
	}
	slices.Sort(l.Paths)
	return l
}

// disk is the root disk of a container.
type disk struct{ *sftp.Client }

// deliver writes the payload's files to a stopped container, and takes away those that it no longer has. It can be
// cut short at any point and run again, with this payload or another.
func (d disk) deliver(p payload, first bool) error {
	had, err := d.readLedger()
	if err != nil {
		return fmt.Errorf("reading %s in the guest: %w", ledgerFile, err)
	}
	if err := d.prepareCloudInit(p.CloudID, first); err != nil {
		return fmt.Errorf("preparing cloud-init: %w", err)
	}
	next, seen := ledgerOf(p.Files), map[string]bool{}
	for _, name := range slices.Concat(had, next.Paths) {
		if err := d.dropUnsafeLinks(path.Join("/", name), seen); err != nil {
			return fmt.Errorf("removing a user's link on the way to %s: %w", name, err)
		}
	}
	for _, name := range slices.Backward(without(had, next.Paths)) {
		if err := d.restoreOriginal(name); err != nil {
			return fmt.Errorf("taking %s away: %w", name, err)
		}
	}
	for _, name := range without(next.Paths, had) {
		if err := d.keepOriginal(name); err != nil {
			return fmt.Errorf("keeping the guest's own %s: %w", name, err)
		}
	}
	listed, _ := json.Marshal(next) // plain values, which always encode
	for _, file := range append([]spec.File{{Path: ledgerFile, Content: listed, Mode: 0o600}}, p.Files...) {
		if err := d.put(file); err != nil {
			return fmt.Errorf("writing %s: %w", file.Path, err)
		}
	}
	return nil
}

// rewrite replaces files that deliver has written, while the guest runs. Its programs see each one whole.
func (d disk) rewrite(files []spec.File) error {
	seen := map[string]bool{}
	for _, file := range append([]spec.File{{Path: guestFolder, Folder: true, Mode: 0o700}}, files...) {
		err := d.dropUnsafeLinks(file.Path, seen)
		if err == nil {
			err = d.put(file)
		}
		if err != nil {
			return fmt.Errorf("writing %s in the running guest: %w", file.Path, err)
		}
	}
	return nil
}

// without returns the paths that are not in others, which must be sorted.
func without(paths, others []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		_, found := slices.BinarySearch(others, name)
		return found
	})
}

// readLedger returns the paths in the disk's ledger, or none if it has no ledger. What the guest has made of
// it blocks no change.
func (d disk) readLedger() ([]string, error) {
	if err := d.put(spec.File{Path: guestFolder, Folder: true, Mode: 0o700}); err != nil {
		return nil, err
	}
	if info, err := d.Lstat(ledgerFile); err != nil || !info.Mode().IsRegular() {
		return nil, statefile.IgnoreMissing(err)
	}
	file, err := d.Open(ledgerFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxLedgerSize))
	var l ledger
	_ = json.Unmarshal(content, &l) // with a damaged one, the files that are there pass for the guest's own
	slices.Sort(l.Paths)
	return l.Paths, err
}

// prepareCloudInit makes cloud-init forget earlier user-data, so that a return to that runs it again. It also
// deletes the image's SSH host keys, as cloud-init is told to keep those that it finds.
func (d disk) prepareCloudInit(id string, first bool) error {
	stale, err := d.Glob("/var/lib/cloud/instances/refit-*/sem/*")
	stale = slices.DeleteFunc(stale, func(name string) bool { return path.Base(path.Dir(path.Dir(name))) == id })
	has := func(name string) bool {
		_, err := d.Stat(name)
		return err == nil
	}
	if first && has("/etc/cloud/cloud.cfg") && !has("/etc/cloud/cloud-init.disabled") {
		keys, globErr := d.Glob("/etc/ssh/ssh_host_*")
		stale, err = append(stale, keys...), errors.Join(err, globErr)
	}
	for _, name := range stale {
		err = errors.Join(err, d.Remove(name))
	}
	return err
}

func originalOf(name string) string {
	return fmt.Sprintf("%s/original-%x", guestFolder, sha256.Sum256([]byte(name)))
}

func isFolder(name string) bool { return strings.HasSuffix(name, "/") }

// folderLike is a folder at name with the mode and owner of another.
func folderLike(name string, of fs.FileInfo) spec.File {
	return spec.File{Path: name, Folder: true, Mode: of.Mode(), Owner: new(ownerOf(of))}
}

// keepOriginal saves what the guest has at a path. Of a folder, it keeps only the mode and owner.
func (d disk) keepOriginal(name string) error {
	if err := statefile.IgnoreMissing(d.Remove(originalOf(name))); err != nil {
		return err
	}
	if isFolder(name) {
		if info, err := d.Stat(name); err == nil && info.IsDir() {
			return d.put(folderLike(originalOf(name), info))
		}
		return nil
	}
	if info, err := d.Lstat(name); err != nil || info.IsDir() {
		return nil // nothing to keep; what is in the way fails the write
	}
	return d.Link(name, originalOf(name))
}

// restoreOriginal takes refit's file away, and puts back what the guest had there. It leaves a folder in which
// the guest has put files of its own.
func (d disk) restoreOriginal(name string) error {
	info, err := d.Lstat(name)
	switch {
	case isFolder(name):
		if original, err := d.Stat(originalOf(name)); err == nil {
			return d.put(folderLike(name, original))
		}
		_ = d.RemoveDirectory(name)
		return nil
	case err == nil && info.IsDir():
		return nil
	case err == nil:
		if err := d.Remove(name); err != nil {
			return err
		}
	}
	return statefile.IgnoreMissing(d.Link(originalOf(name), name))
}

func ownerOf(info fs.FileInfo) spec.Owner {
	stat, _ := info.Sys().(*sftp.FileStat)
	return spec.Owner{UID: int(stat.UID), GID: int(stat.GID)}
}

// dropUnsafeLinks removes the links on the way to a path by which a user of the guest would have refit
// write, as root, to a place that is not theirs.
func (d disk) dropUnsafeLinks(name string, seen map[string]bool) error {
	if name == "/" || seen[name] {
		return nil
	}
	seen[name] = true
	if err := d.dropUnsafeLinks(path.Dir(name), seen); err != nil {
		return err
	}
	link, err := d.Lstat(name)
	if err != nil || link.Mode()&fs.ModeSymlink == 0 || ownerOf(link).UID == 0 {
		return nil // what cannot be examined cannot be written through either
	}
	if target, err := d.Stat(name); err == nil && ownerOf(target).UID == ownerOf(link).UID {
		return nil
	}
	return d.Remove(name)
}

// holds reports whether the disk has the file already, which spares a full disk the write.
func (d disk) holds(file spec.File, info fs.FileInfo, owner spec.Owner) bool {
	if info.Mode() != file.Mode || ownerOf(info) != owner || info.Size() != int64(len(file.Content)) {
		return false
	}
	in, err := d.Open(file.Path)
	if err != nil {
		return false
	}
	defer in.Close()
	content, err := io.ReadAll(io.LimitReader(in, info.Size()))
	return err == nil && bytes.Equal(content, file.Content)
}

// clearFolder removes a folder that holds only folders, as those made on the way to a dropped file do.
func (d disk) clearFolder(name string) error {
	entries, err := d.ReadDir(name)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			return errors.New("the guest has a folder there, with files in it")
		}
		if err := d.clearFolder(path.Join(name, entry.Name())); err != nil {
			return err
		}
	}
	return d.RemoveDirectory(name)
}

// put writes a file or makes a folder. It replaces a symlink at a file's path, and follows one at a folder's.
func (d disk) put(file spec.File) error {
	owner := cmp.Or(file.Owner, &spec.Owner{})
	if file.Folder {
		if err := d.MkdirAll(file.Path); err != nil {
			return err
		}
		return cmp.Or(d.Chown(file.Path, owner.UID, owner.GID), d.Chmod(file.Path, file.Mode))
	}
	if info, err := d.Lstat(file.Path); err == nil && info.IsDir() {
		if err := d.clearFolder(file.Path); err != nil {
			return err
		}
	} else if err == nil && d.holds(file, info, *owner) {
		return nil
	}
	const draft = guestFolder + "/draft" // where no other user of the guest can read it
	if err := cmp.Or(d.MkdirAll(path.Dir(file.Path)), statefile.IgnoreMissing(d.Remove(draft))); err != nil {
		return err
	}
	if err := d.write(draft, file.Content, file.Mode, *owner); err != nil {
		return err
	}
	return d.PosixRename(draft, file.Path)
}

func (d disk) write(name string, content []byte, mode fs.FileMode, owner spec.Owner) error {
	out, err := d.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	_, err = out.Write(content)
	return cmp.Or(err, out.Chown(owner.UID, owner.GID), out.Chmod(mode), out.Close())
}
