// Package owner keeps refit out of another user's state and locks. Their files are private, so whatever
// root wrote there would lock that user out, and root would not see that user's agent or processes.
package owner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"refit/runtime"
)

// Error says whose a path is, and what to do.
type Error struct{ Text, Fix string }

func (e *Error) Error() string { return e.Text + "; " + e.Fix }

// Check returns an *Error unless this user can work in a site's folder, which need not exist yet.
// setting is how the user names another parent.
func Check(parent, site, setting string) error {
	folder := filepath.Join(parent, site)
	uid, exists := ownerOf(folder)
	if !exists {
		folder = parent
		uid, exists = ownerOf(folder)
	}
	switch me := os.Geteuid(); {
	case !exists:
	case uid == me && me != 0:
		return checkContents(filepath.Join(parent, site))
	case uid == me:
	case me == 0 && !mapsRootTo(folder, uid):
		return &Error{
			fmt.Sprintf("%s belongs to the user %s, whom root would lock out of it", folder, nameOf(uid)),
			fmt.Sprintf("run refit as that user, as with `sudo -u %s`, or give root a folder of its own with %s", runtime.ShellWord(nameOf(uid)), setting),
		}
	case me != 0 && denied(folder):
		return &Error{
			fmt.Sprintf("%s belongs to the user %s, and is closed to you", folder, nameOf(uid)),
			"run refit as that user, or name a folder of your own with " + setting,
		}
	}
	return nil
}

// checkContents finds what another user has left in the upper two levels of this one's folder.
func checkContents(folder string) error {
	files := os.DirFS(folder)
	top, _ := fs.Glob(files, "*") // the patterns are valid
	below, _ := fs.Glob(files, "*/*")
	for _, name := range append(top, below...) {
		if path := filepath.Join(folder, name); denied(path) {
			if uid, exists := ownerOf(path); exists && uid != os.Geteuid() {
				return &Error{
					fmt.Sprintf("the user %s has written %s, which is closed to you", nameOf(uid), path),
					fmt.Sprintf("stop what that user runs of this site, and take the folder back with `sudo chown -R %d %s`", os.Geteuid(), runtime.ShellWord(folder)),
				}
			}
		}
	}
	return nil
}

func denied(path string) bool { return errors.Is(unix.Access(path, unix.R_OK), unix.EACCES) }

func ownerOf(path string) (uid int, exists bool) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, false
	}
	return int(info.Sys().(*syscall.Stat_t).Uid), true
}

// mapsRootTo reports whether the file system gives root's files to that user, as NFS does with root_squash.
func mapsRootTo(folder string, uid int) bool {
	probe, err := os.CreateTemp(folder, ".owner")
	if err != nil {
		return false
	}
	defer func() { _ = errors.Join(probe.Close(), os.Remove(probe.Name())) }() // a hidden, empty file harms nobody
	got, _ := ownerOf(probe.Name())
	return got == uid
}

// nameOf is what sudo takes for the user.
func nameOf(uid int) string {
	if found, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return found.Username
	}
	return "#" + strconv.Itoa(uid)
}
