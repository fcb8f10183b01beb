//go:build !linux

package libvirt

import "golang.org/x/sys/unix"

// No guest runs here. These only let the offline commands build.
const getLock, setLock = unix.F_GETLK, unix.F_SETLK
