package checkout

import (
	"io/fs"
	"syscall"
)

// ChangeTime is when a file or its attributes last changed, in nanoseconds. No program can set it.
func ChangeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctimespec.Nano() }

func syncTree(dir string) error { return syncEach(dir) }
