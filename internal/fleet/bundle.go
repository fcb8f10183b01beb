package fleet

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"refit/internal/lazy"
	"refit/internal/litter"
)

// What one revision may hold.
const (
	mostBytes = 64 << 20
	mostFiles = 50_000
)

// Bundle is a directory at one moment, as a zip archive.
type Bundle struct {
	archive []byte
	digest  string
}

var ageKey = lazy.MustCompile(`(?m)^AGE-SECRET-KEY-[0-9A-Z-]{50,}`)

type packer struct {
	from         fs.FS
	archive      *zip.Writer
	sum          io.Writer
	bytes, files int64
	method       uint16
	// withhold is nil for a push.
	withhold func(name string, content []byte) bool
}

// Pack takes every file but litter. A symlink gives what it leads to, and is left out if
// that is missing or outside the directory.
func Pack(directory fs.FS) (Bundle, error) { return PackWithout(directory, nil) }

// PackWithout is Pack, but leaves out the files that withhold picks.
func PackWithout(directory fs.FS, withhold func(name string, content []byte) bool) (Bundle, error) {
	var archive bytes.Buffer
	digest, err := packer{from: directory, method: zip.Deflate, withhold: withhold}.writeTo(&archive)
	return Bundle{archive.Bytes(), digest}, err
}

// DigestOf is the Digest of what Pack would give.
func DigestOf(directory fs.FS) (string, error) {
	return packer{from: directory, method: zip.Store}.writeTo(io.Discard)
}

// BundleOf takes what Archive has returned.
func BundleOf(archive []byte) Bundle { return Bundle{archive: archive} }

// Archive is the zip file.
func (b Bundle) Archive() []byte { return b.archive }

// Digest covers the files' names, modes and bytes.
func (b Bundle) Digest() string { return b.digest }

// HoldsAgeKey reports whether a file has a private age key in it.
func HoldsAgeKey(content []byte) bool {
	return bytes.Contains(content, []byte("AGE-SECRET-KEY-")) && ageKey.Match(content)
}

func (p packer) writeTo(w io.Writer) (digest string, err error) {
	sum := sha256.New()
	p.archive, p.sum = zip.NewWriter(w), sum
	err = errors.Join(p.folder("."), p.archive.Close())
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

func (p *packer) folder(folder string) error {
	entries, err := fs.ReadDir(p.from, folder)
	for i := 0; i < len(entries) && err == nil; i++ {
		name := path.Join(folder, entries[i].Name())
		switch info, statErr := fs.Stat(p.from, name); {
		case litter.Is(entries[i].Name()), statErr != nil && entries[i].Type() == fs.ModeSymlink:
		case statErr != nil:
			err = statErr
		case info.IsDir():
			if err = p.add(name+"/", info.Mode(), nil); err == nil {
				err = p.folder(name)
			}
		case info.Mode().IsRegular():
			err = p.file(name, info)
		}
	}
	return err
}

func (p *packer) file(name string, info fs.FileInfo) error {
	if p.bytes += info.Size(); p.bytes > mostBytes {
		return fmt.Errorf("with %s, the directory holds more than %d MiB; move large files out of it, into an image or onto the hosts", name, mostBytes>>20)
	}
	content, err := fs.ReadFile(p.from, name)
	if err != nil {
		return err
	}
	if p.withhold != nil && p.withhold(name, content) {
		return nil
	}
	if HoldsAgeKey(content) {
		return fmt.Errorf("%s holds a private age key, which a push would give to all who can read etcd; move it out of the directory", name)
	}
	return p.add(name, info.Mode(), content)
}

func (p *packer) add(name string, mode fs.FileMode, content []byte) error {
	if p.files++; p.files > mostFiles {
		return fmt.Errorf("with %s, the directory holds more than %d files and folders; move some out of it", name, mostFiles)
	}
	header := &zip.FileHeader{Name: name, Method: p.method}
	header.SetMode(mode)
	fmt.Fprintf(p.sum, "%q %o %x\n", name, mode.Perm(), sha256.Sum256(content))
	w, err := p.archive.CreateHeader(header)
	if err == nil {
		_, err = w.Write(content)
	}
	return err
}

func (b Bundle) open() (*zip.Reader, error) {
	return zip.NewReader(bytes.NewReader(b.archive), int64(len(b.archive)))
}

// unpack writes the files that dir lacks, or has with other bytes. They have reached the disk when it returns.
func (b Bundle) unpack(dir string) error { return b.write(dir, true) }

// Extract is unpack that does not wait for the disk.
func (b Bundle) Extract(dir string) error { return b.write(dir, false) }

func (b Bundle) write(dir string, sync bool) error {
	archive, err := b.open()
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range archive.File {
		if has(root, archive, file) {
			continue
		}
		if err := cmp.Or(root.RemoveAll(path.Clean(file.Name)), extract(root, file, sync)); err != nil {
			return err
		}
	}
	return nil
}

func has(root *os.Root, archive *zip.Reader, file *zip.File) bool {
	name := path.Clean(file.Name)
	if info, err := root.Lstat(name); err != nil || file.Mode().IsDir() {
		return err == nil && info.IsDir()
	}
	found, errFound := root.ReadFile(name)
	wanted, errWanted := fs.ReadFile(archive, name)
	return errFound == nil && errWanted == nil && bytes.Equal(found, wanted)
}

func extract(root *os.Root, file *zip.File, sync bool) error {
	name, mode := path.Clean(file.Name), file.Mode().Perm()
	if file.Mode().IsDir() {
		return errors.Join(root.Mkdir(name, 0o700), root.Chmod(name, mode|0o700))
	}
	from, err := file.Open()
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(to, from, file.FileInfo().Size())
	if err = errors.Join(err, to.Chmod(mode|0o400)); sync {
		err = errors.Join(err, to.Sync())
	}
	return errors.Join(err, to.Close())
}
