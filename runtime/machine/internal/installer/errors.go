package installer

import "errors"

// The errors of Wait wrap one of these, unless they are the context's or BeforeWrite's.
var (
	ErrWrongMachine   = errors.New("the wrong machine")
	ErrNoSuchDisk     = errors.New("no such disk")
	ErrSeveralDisks   = errors.New("several disks have that serial")
	ErrDiskTooSmall   = errors.New("the disk is too small")
	ErrUnusableDisk   = errors.New("the disk cannot be used")
	ErrBadImage       = errors.New("the image cannot be installed")
	ErrNotThisInstall = errors.New("this disk does not hold this install")
	ErrWriteFailed    = errors.New("the write failed")
	ErrSilent         = errors.New("the installer fell silent")
	ErrFailed         = errors.New("the installer failed")
)
