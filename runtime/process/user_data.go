//go:build linux

package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"refit/internal/account"
	"refit/internal/statefile"
	"refit/runtime/process/internal/runas"
)

// An empty file beside the data folders belongs to the user that a workload's data was last given to. The data folder's
// own owner cannot tell that, as a program that runs as root may have given it away.
func (s store) ownerPath(workload string) string { return filepath.Join(s.ownersRoot(), workload) }

func (s store) ownersRoot() string { return filepath.Join(s.dir, "owners") }

// dataChangesHands reports whether the workload's data has to be given to this user, which is nil for refit's own.
func (s store) dataChangesHands(workload string, user *account.Account) bool {
	var last unix.Stat_t
	if unix.Stat(s.ownerPath(workload), &last) != nil {
		return runas.SwitchesTo(user)
	}
	return user == nil || int(last.Uid) != user.UID || int(last.Gid) != user.GID || last.Size > 0
}

// giveData makes the workload's data that of the named user. No instance may be running.
func (s store) giveData(workload, name string) error {
	user, err := runas.FindUser(name)
	if err != nil || !s.dataChangesHands(workload, user) {
		return err
	}
	// The file has content meanwhile, so that a change that was cut short is made again for whichever user comes next.
	note := s.ownerPath(workload)
	if err := statefile.WriteBytes(note, []byte("changing\n")); err != nil {
		return err
	}
	to := cmp.Or(user, &account.Account{UID: os.Geteuid(), GID: os.Getegid()})
	root, err := os.OpenRoot(s.dataDir(workload))
	if err == nil {
		defer root.Close()
		err = (&handover{to: to, links: map[uint64]uint64{}}).folder(root)
	}
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("give $REFIT_DATA to its new user: %w", err)
	case user == nil:
		return os.Remove(note)
	}
	return errors.Join(os.Chown(note, user.UID, user.GID), os.Truncate(note, 0))
}

// joinData reports whether an instance runs on the workload's data, and refuses a user other than that instance's.
func (s store) joinData(workload, name string) (inUse bool, err error) {
	user, err := runas.FindUser(name)
	if err != nil {
		return false, err
	}
	ids, err := s.ids(workload)
	for _, id := range ids {
		rec, _ := s.read(id) // one that is lost counts as stopped
		if !rec.active() || !rec.Supervisor.Alive() {
			continue
		}
		if other, err := runas.FindUser(rec.Process.User); err != nil || uidOf(other) != uidOf(user) {
			return true, fmt.Errorf("it still runs as another user, and $REFIT_DATA cannot belong to both; run `refit stop %s` and then `refit deploy %[1]s`", workload)
		}
		inUse = true
	}
	return inUse, err
}

func uidOf(user *account.Account) int {
	if user == nil {
		return os.Geteuid()
	}
	return user.UID
}

// handover changes the owner of all in a folder. It follows no symlink, and leaves alone what is mounted there and any
// file that also has a name outside.
type handover struct {
	to *account.Account
	// links counts the names that have been found of each inode that has several.
	links map[uint64]uint64
}

func (h *handover) folder(root *os.Root) error {
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	var here unix.Stat_t
	names, err := dir.Readdirnames(0)
	if err := cmp.Or(err, unix.Fstat(int(dir.Fd()), &here)); err != nil {
		return err
	}
	for _, name := range names {
		if isMountPoint(dir, name) {
			continue
		}
		// A file that not even root may change, such as an immutable one, must not block the start and its rollback.
		if err := h.entry(root, name, here.Dev); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return dir.Chown(h.to.UID, h.to.GID)
}

// isMountPoint also finds a bind mount from the same file system, which has the same device. It needs Linux 5.8.
func isMountPoint(dir *os.File, name string) bool {
	var stat unix.Statx_t
	err := unix.Statx(int(dir.Fd()), name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

func (h *handover) entry(root *os.Root, name string, device uint64) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	switch stat := info.Sys().(*syscall.Stat_t); {
	case info.IsDir() && stat.Dev == device:
		inner, err := root.OpenRoot(name)
		if err != nil {
			return err
		}
		defer inner.Close()
		return h.folder(inner)
	case info.IsDir(), info.Mode()&fs.ModeDevice != 0:
		return nil
	case stat.Nlink > 1:
		if h.links[stat.Ino]++; h.links[stat.Ino] < uint64(stat.Nlink) { //nolint:unconvert // Its type differs between systems.
			return nil
		}
	}
	return root.Lchown(name, h.to.UID, h.to.GID)
}
