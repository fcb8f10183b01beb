package checkout

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// ChangeTime is when a file or its attributes last changed, in nanoseconds. No program can set it.
func ChangeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

// syncTree is syncEach in one call, for a tree of any size. It syncs only that file system, as a sync of all hangs on a dead NFS mount.
func syncTree(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return unix.Syncfs(int(folder.Fd()))
}
