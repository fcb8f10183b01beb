package libvirt

import "golang.org/x/sys/unix"

// These locks belong to the open file, so a process sees its own too.
const getLock, setLock = unix.F_OFD_GETLK, unix.F_OFD_SETLK
