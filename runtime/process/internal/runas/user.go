//go:build linux

package runas

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"refit/internal/account"
)

// FindUser returns nil where the command runs as refit does.
func FindUser(name string) (*account.Account, error) {
	if name == "" {
		return nil, nil
	}
	return account.Find(name)
}

// SwitchesTo reports whether refit has to become that user. One who is not root can only name itself.
func SwitchesTo(user *account.Account) bool { return user != nil && os.Geteuid() == 0 }

// Credential gives the ids of the user, for a fork.
func Credential(user *account.Account) *syscall.Credential {
	c := &syscall.Credential{Uid: uint32(user.UID), Gid: uint32(user.GID)}
	for _, gid := range user.Groups {
		c.Groups = append(c.Groups, uint32(gid))
	}
	return c
}

// OnOwnThread calls do on a thread that nothing else will ever use, so do may change the thread's mounts or ids.
// The thread lasts until release, as a child that it forked is killed when it ends.
func OnOwnThread(do func() error) (release func(), err error) {
	result, released := make(chan error), make(chan struct{})
	var run func()
	run = func() {
		goruntime.LockOSThread()
		if unix.Gettid() == os.Getpid() { // the first thread stands for the whole process in /proc
			defer goruntime.UnlockOSThread()
			go run()
		} else {
			result <- do()
		}
		<-released
	}
	go run()
	return func() { close(released) }, <-result
}

// unshareMounts gives the calling thread mounts of its own. The host's later mounts still reach it.
func unshareMounts() error {
	err := unix.Unshare(unix.CLONE_NEWNS)
	if err == nil {
		err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
	}
	if err != nil {
		return fmt.Errorf("`user` needs a mount namespace, which refit may not make here (%w); give refit CAP_SYS_ADMIN, or drop `user`", err)
	}
	return nil
}

// CheckUser returns an error if a command could not be run as this user.
func CheckUser(name string) error {
	user, err := FindUser(name)
	if !SwitchesTo(user) {
		return err
	}
	release, err := OnOwnThread(unshareMounts)
	release()
	return err
}

// Reveal lets the user reach these folders at their own paths, for the calling thread and its children alone. It covers
// the closed folder above each with an empty one, and mounts the folder into that. So the state folder stays root's on the
// host, and the user sees nothing else of it. The paths have no symlinks.
func Reveal(user *account.Account, folders ...string) error {
	if err := unshareMounts(); err != nil {
		return err
	}
	defer unix.Umask(unix.Umask(0o022)) // which is now the thread's own too
	// All are opened before any is covered.
	handles, covers := map[string]*os.File{}, []string{}
	for _, folder := range folders {
		closed := closedAbove(folder, user)
		if closed == "" {
			continue
		}
		handle, err := os.Open(folder)
		if err != nil {
			return err
		}
		defer handle.Close()
		if handles[folder] = handle; !slices.Contains(covers, closed) {
			covers = append(covers, closed)
		}
	}
	for _, closed := range covers {
		if err := unix.Mount("refit", closed, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755,size=64k"); err != nil {
			return fmt.Errorf("cover %s: %w", closed, err)
		}
	}
	for folder, handle := range handles {
		err := os.MkdirAll(folder, 0o755) //nolint:gosec // it is empty, and only this user's processes see it
		if err == nil {
			err = unix.Mount("/proc/self/fd/"+strconv.Itoa(int(handle.Fd())), folder, "", unix.MS_BIND|unix.MS_REC, "")
		}
		if err != nil {
			return fmt.Errorf("mount %s for %s: %w", folder, user.Name, err)
		}
	}
	return nil
}

// closedAbove returns the outermost folder above this one that the user may not enter, or "".
func closedAbove(folder string, user *account.Account) (closed string) {
	for dir := filepath.Dir(folder); dir != "/" && user.UID != 0; dir = filepath.Dir(dir) {
		var stat unix.Stat_t
		if unix.Stat(dir, &stat) != nil {
			continue
		}
		enter := uint32(unix.S_IXOTH)
		if int(stat.Uid) == user.UID {
			enter = unix.S_IXUSR
		} else if int(stat.Gid) == user.GID || slices.Contains(user.Groups, int(stat.Gid)) {
			enter = unix.S_IXGRP
		}
		if stat.Mode&enter == 0 {
			closed = dir
		}
	}
	return closed
}

// AsUser calls do with the user's rights to files, and none of root's.
func AsUser(user *account.Account, do func() error) error {
	if !SwitchesTo(user) {
		return do()
	}
	release, err := OnOwnThread(func() error {
		// Unlike those of package syscall, these calls change one thread only.
		if err := cmp.Or(unix.Setgroups(user.Groups), unix.Setfsgid(user.GID), unix.Setfsuid(user.UID)); err != nil {
			return err
		}
		return do()
	})
	release()
	return err
}
