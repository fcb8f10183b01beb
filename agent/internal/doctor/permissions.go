package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"refit/runtime"
)

func (d *doctor) examinePermissions() {
	d.examineWriters()
	d.examineStateFolder()
	if key := d.Identity; key != "" {
		if file, err := os.Open(key); err != nil {
			d.found(runtime.CheckPermissions, runtime.Failure, "correct --identity or $REFIT_IDENTITY, or run refit as the key's owner", "the key cannot be read: %v", err)
		} else {
			file.Close()
			d.examinePrivate("the key", key)
		}
	}
	d.otherwise(runtime.CheckPermissions, "the state folder is writable, and nothing of a site is open to other users")
}

// examineWriters names the first path through which another user could have refit run anything.
func (d *doctor) examineWriters() {
	above := foldersAbove(filepath.Join(d.StateDir, d.Site))
	dir, err := filepath.EvalSymlinks(d.Dir)
	hasDir := d.Dir != "" && err == nil
	if hasDir { // whoever can swap a link to it chooses the directory
		above = slices.Concat(foldersAbove(dir), foldersAbove(d.Dir), above)
	}
	for _, path := range above {
		if info, err := os.Stat(path); err == nil && d.exposed(path, info, "") {
			return
		}
	}
	if !hasDir {
		return
	}
	// What cannot be read here is an error of the directory, if it is used at all.
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
		case info.IsDir() && info.Name() == ".git":
			return fs.SkipDir
		case d.exposed(path, info, "-R "):
			return fs.SkipAll
		}
		return nil
	})
}

func foldersAbove(path string) (folders []string) {
	for path != filepath.Dir(path) {
		path = filepath.Dir(path)
		folders = append(folders, path)
	}
	return folders
}

// exposed reports a path that another user can change.
func (d *doctor) exposed(path string, info fs.FileInfo, recursive string) bool {
	stat, _ := info.Sys().(*syscall.Stat_t)
	const consequence = "%s, and so run anything as refit's user"
	switch mode := info.Mode(); {
	case stat.Uid != 0 && int(stat.Uid) != os.Geteuid(): // chown is no advice here, as the path may be that user's home
		d.found(runtime.CheckPermissions, runtime.Warning, "unless that is meant, keep the directory and the state folder where only refit's user can write, such as /etc/refit and /var/lib/refit for root",
			"user %d can change "+consequence, stat.Uid, path)
	case mode&fs.ModeSymlink != 0 || mode&fs.ModeSticky != 0 && recursive == "":
		return false
	case mode&0o002 != 0 || mode&0o020 != 0 && stat.Gid != 0 && int(stat.Gid) != os.Getegid():
		d.found(runtime.CheckPermissions, runtime.Warning, fmt.Sprintf("unless that is meant, run `chmod %sgo-w %s`", recursive, runtime.ShellWord(path)),
			"other users can write "+consequence, path)
	default:
		return false
	}
	return true
}

func (d *doctor) examineStateFolder() {
	folder := filepath.Join(d.StateDir, d.Site)
	nearest := folder
	err := unix.Access(nearest, unix.R_OK|unix.W_OK|unix.X_OK)
	for errors.Is(err, fs.ErrNotExist) {
		nearest = filepath.Dir(nearest)
		err = unix.Access(nearest, unix.W_OK|unix.X_OK)
	}
	if err != nil {
		fix := "run refit as its owner, or name another folder with --state"
		if errors.Is(err, unix.EROFS) {
			fix = "find out why its file system is read-only, as with `dmesg`, and mount it writable"
		}
		d.found(runtime.CheckPermissions, runtime.Failure, fix, "the state folder cannot be written: %s: %v", nearest, err)
	}
	d.examinePrivate("the site's state", folder)
}

func (d *doctor) examinePrivate(what, path string) {
	if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o077 != 0 {
		d.found(runtime.CheckPermissions, runtime.Warning, fmt.Sprintf("run `chmod go= %s`", runtime.ShellWord(path)), "%s, %s, is open to other users", what, path)
	}
}
