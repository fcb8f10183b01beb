//go:build linux

package system

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"refit/runtime/internal/engineerr"
	"refit/runtime/internal/ownership"
)

// largestFile bounds what is read from the host, and so what can be kept to be put back.
const largestFile = 256 << 20

// read returns what is at the place, without its extended attributes, and a regular file's bytes.
func (p *place) read() (n node, content []byte, err error) {
	var stat unix.Stat_t
	if err = unix.Fstatat(p.dir, p.name, &stat, unix.AT_SYMLINK_NOFOLLOW); len(p.missing) > 0 || errors.Is(err, unix.ENOENT) {
		return node{}, nil, nil
	}
	switch kind := stat.Mode & unix.S_IFMT; {
	case err != nil:
	case kind == unix.S_IFLNK:
		n.Type = symlink
		n.Target, err = readlink(p.dir, p.name)
	case kind == unix.S_IFDIR:
		n.Type = folder
	case kind != unix.S_IFREG:
		n.Type = special
	case stat.Size > largestFile:
		err = engineerr.Refused("%s has over %d MiB, which is too much to keep a copy of; move it away", p.path(), largestFile>>20)
	default:
		content, err = p.readRegular(&stat)
		n.Type, n.Digest = regular, digestOf(content)
	}
	n.Mode, n.UID, n.GID, n.Modified = stat.Mode&0o7777, int(stat.Uid), int(stat.Gid), time.Unix(stat.Mtim.Unix()).UTC()
	return n, content, pathError("reading", p.path(), err)
}

// readRegular fills stat anew from the file that it has opened, so that the bytes go with their own owner and mode.
func (p *place) readRegular(stat *unix.Stat_t) ([]byte, error) {
	f, err := p.open(p.name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := unix.Fstat(int(f.Fd()), stat); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(f, largestFile))
}

func (p *place) open(name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(p.dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path.Join(p.dirPath, name)), nil
}

// temporary is hidden and ends in ~, so no program that reads a folder of configs takes it for one.
// It is the same each time, so what a killed refit has left goes with the next write.
func (p *place) temporary() string { return ".refit-" + ownership.Digest(p.name) + "~" }

// write puts n at the place in one step, which has reached the disk when it returns.
func (p *place) write(n node, content []byte) error {
	if n.Type == absent && len(p.missing) > 0 {
		return nil
	}
	err := p.makeFolders()
	if err == nil {
		err = ignore(unix.Unlinkat(p.dir, p.temporary(), 0), unix.ENOENT)
	}
	switch {
	case err != nil:
	case n.Type == absent:
		err = ignore(unix.Unlinkat(p.dir, p.name, 0), unix.ENOENT)
	case n.Type == symlink:
		err = p.replace(p.writeSymlink(n))
	default:
		err = p.replace(p.writeRegular(n, content))
	}
	if err == nil {
		err = p.sync()
	} else if failed, ok := errors.AsType[*os.PathError](err); ok { // which names the temporary file
		err = failed.Err
	}
	return pathError("writing", p.path(), err)
}

// replace renames the temporary file over the place, unless writing it has failed.
func (p *place) replace(err error) error {
	if err == nil {
		err = unix.Renameat(p.dir, p.temporary(), p.dir, p.name)
	}
	if err != nil {
		_ = unix.Unlinkat(p.dir, p.temporary(), 0)
	}
	return err
}

func (p *place) writeRegular(n node, content []byte) error {
	f, err := p.open(p.temporary(), unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Write(content); err != nil {
		return err
	}
	if err := setAttributes(f, p.path(), n); err != nil {
		return err
	}
	if err := p.setModified(n); err != nil {
		return err
	}
	return f.Sync()
}

func (p *place) writeSymlink(n node) error {
	if err := unix.Symlinkat(n.Target, p.dir, p.temporary()); err != nil {
		return err
	}
	errs := []error{unix.Fchownat(p.dir, p.temporary(), n.UID, n.GID, unix.AT_SYMLINK_NOFOLLOW), p.setModified(n)}
	for name, value := range n.Xattrs {
		errs = append(errs, unix.Lsetxattr(p.procPath(p.temporary()), name, value, 0))
	}
	return errors.Join(errs...)
}

func (p *place) setModified(n node) error {
	if n.Modified.IsZero() {
		return nil
	}
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(n.Modified.UnixNano())}
	return unix.UtimesNanoAt(p.dir, p.temporary(), times, unix.AT_SYMLINK_NOFOLLOW)
}

// setAttributes goes in this order since a new owner clears setuid bits and capabilities, and an ACL changes the mode.
func setAttributes(f *os.File, target string, n node) error {
	if err := f.Chown(n.UID, n.GID); err != nil {
		return err
	}
	if err := setXattrs(f, target, n); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := errors.Join(unix.Fchmod(int(f.Fd()), n.Mode), unix.Fstat(int(f.Fd()), &stat)); err != nil {
		return err
	}
	if stat.Mode&0o7777 != n.Mode || int(stat.Uid) != n.UID { // which would be drift for ever
		return fmt.Errorf("the file system of %s does not keep its mode or owner; write those that it gives every file", target)
	}
	return nil
}

// makeFolders makes those above the place.
func (p *place) makeFolders() error {
	for ; len(p.missing) > 0; p.missing = p.missing[1:] {
		if err := p.makeFolder(p.missing[0], node{Type: folder, Mode: 0o755}); err != nil {
			return err
		}
		if err := p.enter(p.missing[0]); err != nil {
			return err
		}
	}
	return nil
}

// makeFolder gives the folder its mode and owner before its name, as one that exists keeps its own.
func (p *place) makeFolder(name string, n node) error {
	_ = unix.Unlinkat(p.dir, p.temporary(), unix.AT_REMOVEDIR)
	if err := unix.Mkdirat(p.dir, p.temporary(), 0o700); err != nil {
		return err
	}
	err := p.setFolder(p.temporary(), path.Join(p.dirPath, name), n)
	if err == nil {
		err = unix.Renameat(p.dir, p.temporary(), p.dir, name)
	}
	if err != nil {
		_ = unix.Unlinkat(p.dir, p.temporary(), unix.AT_REMOVEDIR)
		return err
	}
	return p.sync()
}

func (p *place) setFolder(name, target string, n node) error {
	f, err := p.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer f.Close()
	return setAttributes(f, target, n)
}

// sync passes over a file system that cannot sync a folder.
func (p *place) sync() error { return ignore(unix.Fsync(p.dir), unix.EINVAL) }

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
