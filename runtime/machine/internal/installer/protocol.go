package installer

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"refit/runtime"
	"refit/runtime/machine/internal/smbios"
)

// Both ends are the same binary, so the protocol has no version.
const (
	pathProgress  = "/progress"  // POST a progress
	pathInventory = "/inventory" // POST an inventory, and get a job
	pathDone      = "/done"      // POST an outcome
	pathImage     = "/image"
	pathSeed      = "/seed"

	// bootHeader has a random name for the installer's boot. It tells a repeated request from a second boot.
	bootHeader = "Refit-Boot"
)

const (
	heartbeatInterval = 3 * time.Second
	// silenceLimit is how long the host waits for any report, and stallLimit for one that shows progress.
	silenceLimit = 2 * time.Minute
	stallLimit   = 10 * time.Minute
	// patience is how long the installer goes on without an answer from the host.
	patience = 5 * time.Minute

	maxMessageSize = mib
	maxDevices     = 1024
	maxNameLength  = 256
	maxTextLength  = 2000
	maxTexts       = 100
)

// progress is a step that has begun, or else a heartbeat.
type progress struct {
	Text string
	// Written counts the bytes of the image that the disk has taken.
	Written int64
}

type inventory struct {
	UUID  string
	MACs  []string
	Disks []disk
	// Final says that the installer will not wait for more disks.
	Final bool
}

type disk struct {
	runtime.Disk
	SectorSize int64
	ReadOnly   bool
	// HasSeed says that a filesystem on it is labelled cidata.
	HasSeed bool
}

// lookAgain is the answer to an inventory that lacks the disk, and is not final.
const lookAgain Action = "look-again"

// job is an Order as the installer gets it.
type job struct {
	Action                     Action
	UUID, MAC, Serial, Install string
	ImageSize                  int64
	ImageSHA256                string
	Gzip                       bool
	SeedSHA256                 string
}

// validate checks a job that writes, and returns the install's identity.
func (j job) validate() (uuid.UUID, error) {
	install, err := uuid.Parse(j.Install)
	switch {
	case j.Action != WriteImage && j.Action != WriteSeed:
		return install, fmt.Errorf("the order has the unknown action %q", j.Action)
	case err != nil || install == uuid.Nil:
		return install, fmt.Errorf("the install's identity %q is no UUID", j.Install)
	case !smbios.Same(j.UUID, j.UUID):
		return install, fmt.Errorf("the UUID %q cannot tell one server from another", j.UUID)
	case j.MAC == "" || j.Serial == "":
		return install, errors.New("the order lacks the server's MAC or the disk's serial")
	case j.Action == WriteImage && len(j.ImageSHA256) != 2*sha256.Size:
		return install, errors.New("the order lacks the image's SHA-256")
	}
	return install, nil
}

// outcome is the installer's last report.
type outcome struct {
	// Cause is a key of causes, or empty after success.
	Cause     string
	Text      string
	Touched   bool
	ImageKept bool
}

const otherCause = "other"

var causes = map[string]error{
	"wrong-machine":    ErrWrongMachine,
	"no-such-disk":     ErrNoSuchDisk,
	"several-disks":    ErrSeveralDisks,
	"disk-too-small":   ErrDiskTooSmall,
	"unusable-disk":    ErrUnusableDisk,
	"bad-image":        ErrBadImage,
	"not-this-install": ErrNotThisInstall,
	"write-failed":     ErrWriteFailed,
}

func causeOf(err error) string {
	for name, cause := range causes {
		if errors.Is(err, cause) {
			return name
		}
	}
	return otherCause
}

// reportedError is an error of the installer's, at the host.
type reportedError struct {
	cause error
	text  string
}

func (e reportedError) Error() string { return e.text }
func (e reportedError) Unwrap() error { return e.cause }

func (o outcome) err() error {
	if o.Cause == "" {
		return nil
	}
	text := printable(o.Text, maxTextLength)
	if cause, known := causes[o.Cause]; known {
		return reportedError{cause, text}
	}
	return reportedError{ErrFailed, ErrFailed.Error() + ": " + text}
}

// printable returns one line of at most limit characters, without padding and with nothing that a terminal would obey.
func printable(text string, limit int) string {
	var kept []rune
	for _, r := range strings.Trim(text, " \t\r\n\x00") {
		if len(kept) == limit {
			break
		}
		if !unicode.IsPrint(r) {
			r = '?'
		}
		kept = append(kept, r)
	}
	return string(kept)
}

// cleaned returns the inventory with all its text printable.
func (i inventory) cleaned() inventory {
	clean := inventory{UUID: printable(i.UUID, maxNameLength), Final: i.Final}
	for _, mac := range i.MACs {
		clean.MACs = append(clean.MACs, printable(mac, maxNameLength))
	}
	for _, d := range i.Disks {
		for _, text := range []*string{&d.Name, &d.Serial, &d.Model} {
			*text = printable(*text, maxNameLength)
		}
		clean.Disks = append(clean.Disks, d)
	}
	return clean
}

func (i inventory) exported() runtime.Inventory {
	out := runtime.Inventory{UUID: i.UUID, MACs: i.MACs}
	for _, d := range i.Disks {
		out.Disks = append(out.Disks, d.Disk)
	}
	return out
}
