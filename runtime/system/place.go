//go:build linux

package system

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"refit/runtime/internal/engineerr"
)

// place is where a path leads. It holds the nearest folder above it open, so that nobody can swap that for another.
type place struct {
	// dir is the open folder, and dirPath its path without symlinks.
	dir     int
	dirPath string
	// missing are the folders below that which do not exist, and name is the last part, which is never followed.
	missing []string
	name    string
}

// locate follows only the symlinks that nobody but root can have put there. The caller closes the place.
func locate(target string) (*place, error) {
	const mostLinks = 40
	p := &place{dir: -1, name: path.Base(target)}
	parts, rootOnly := strings.Split(path.Dir(target), "/"), true
	err := p.enter("/")
	for links := 0; len(parts) > 0 && err == nil; {
		part := parts[0]
		if parts = parts[1:]; part == "" || part == "." {
			continue
		}
		var dir, entry unix.Stat_t
		if err = unix.Fstat(p.dir, &dir); err != nil {
			break
		}
		rootOnly = rootOnly && dir.Uid == 0 && (dir.Mode&0o022 == 0 || dir.Mode&unix.S_ISVTX != 0)
		switch err = unix.Fstatat(p.dir, part, &entry, unix.AT_SYMLINK_NOFOLLOW); {
		case len(p.missing) > 0 && part == "..":
			err = engineerr.Refused("a symlink on the way to %s leads to nothing; mend it, or write another path", target)
		case len(p.missing) > 0 || errors.Is(err, unix.ENOENT):
			p.missing, err = append(p.missing, part), nil
		case err != nil:
		case entry.Mode&unix.S_IFMT == unix.S_IFDIR:
			err = p.enter(part)
		case entry.Mode&unix.S_IFMT != unix.S_IFLNK:
			err = engineerr.Refused("%s is no folder, so %s cannot be written; move it away", path.Join(p.dirPath, part), target)
		case !rootOnly || entry.Uid != 0 || dir.Mode&0o022 != 0:
			err = engineerr.Refused("%s is a symlink that a user other than root could have made, so refit does not follow it to %s; write the path that it leads to",
				path.Join(p.dirPath, part), p.name)
		case links == mostLinks:
			err = unix.ELOOP
		default:
			var link string
			if link, err = readlink(p.dir, part); path.IsAbs(link) {
				err = p.enter("/")
			}
			parts, links = append(strings.Split(link, "/"), parts...), links+1
		}
	}
	if err != nil {
		p.close()
		return nil, pathError("finding", target, err)
	}
	return p, nil
}

func (p *place) enter(name string) error {
	next, err := unix.Openat(p.dir, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	p.close()
	if p.dir = next; name == "/" {
		p.dirPath = name
	} else {
		p.dirPath = path.Join(p.dirPath, name)
	}
	return nil
}

func (p *place) close() {
	if p.dir >= 0 {
		_ = unix.Close(p.dir)
	}
}

// path has no symlink above its last part.
func (p *place) path() string { return path.Join(p.dirPath, path.Join(p.missing...), p.name) }

// missingPaths lists the folders that makeFolders would make.
func (p *place) missingPaths() (paths []string) {
	for i := range p.missing {
		paths = append(paths, path.Join(p.dirPath, path.Join(p.missing[:i+1]...)))
	}
	return paths
}

// procPath names an entry of the open folder, for the calls that take no folder.
func (p *place) procPath(name string) string {
	return "/proc/self/fd/" + strconv.Itoa(p.dir) + "/" + name
}

// at runs act at the place that a path leads to.
func at(target string, act func(*place) error) error {
	p, err := locate(target)
	if err != nil {
		return err
	}
	defer p.close()
	return act(p)
}

func readlink(dir int, name string) (string, error) {
	buffer := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(dir, name, buffer)
	return string(buffer[:max(n, 0)]), err
}

// pathError names the path in an error that is only a number.
func pathError(doing, target string, err error) error {
	if _, bare := err.(unix.Errno); bare { //nolint:errorlint // a wrapped one has its words already
		return &fs.PathError{Op: doing, Path: target, Err: err}
	}
	return err
}

// obstacle says why what is at the place cannot be replaced, or returns nil.
func (p *place) obstacle(now node) error {
	const locked = unix.STATX_ATTR_IMMUTABLE | unix.STATX_ATTR_APPEND
	var entry, dir unix.Statx_t // without statx, the write itself tells
	_ = unix.Statx(p.dir, "", unix.AT_EMPTY_PATH, 0, &dir)
	if now.Type != absent {
		_ = unix.Statx(p.dir, p.name, unix.AT_SYMLINK_NOFOLLOW, 0, &entry)
	}
	var why string
	switch {
	case now.Type == folder:
		why = "is a folder; move it away, or write the path of a file in it"
	case now.Type == special:
		why = "is a device, a socket or a pipe; write another path"
	case entry.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
		why = "is a mount, which cannot be replaced in one step; unmount it, or write the path of its source"
	case entry.Attributes&locked != 0:
		why = "is immutable or append-only; if refit is to own it, lift that with `chattr -ia`"
	case dir.Attributes&locked != 0:
		why = fmt.Sprintf("lies in %s, which is immutable or append-only; lift that with `chattr -ia`", p.dirPath)
	case errors.Is(unix.Access(p.procPath("."), unix.W_OK), unix.EROFS):
		why = "is on a read-only file system; make that writable, also in any sandbox that refit runs in, such as ProtectSystem="
	default:
		return nil
	}
	return engineerr.Refused("%s %s", p.path(), why)
}
