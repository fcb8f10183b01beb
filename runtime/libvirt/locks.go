package libvirt

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// QEMU and its tools lock single bytes in this range of each image that they have open.
const lockedFrom, lockedBytes = 100, 200

// isLocked reports whether a process holds such a lock on the file. It takes none itself.
func isLocked(path string) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: lockedFrom, Len: lockedBytes}
	return unix.FcntlFlock(file.Fd(), getLock, &lock) == nil && lock.Type != unix.F_UNLCK
}

// startLock is locked while refit starts the workload's domain, as libvirt does not tell whose job a start is.
func (e *engine) startLock(workload string) string {
	return filepath.Join(e.site.RunDir, workload+".starting")
}

// lockStart takes that lock, until the file is closed.
func (e *engine) lockStart(workload string) (*os.File, error) {
	if err := os.MkdirAll(e.site.RunDir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(e.startLock(workload), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), setLock, &unix.Flock_t{Type: unix.F_RDLCK, Start: lockedFrom, Len: 1}); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
