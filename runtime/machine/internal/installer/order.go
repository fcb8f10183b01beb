// Package installer writes an image or a seed to a server's disk. It has both ends of that job: Main is refit as pid 1
// on the server, and a Session is what that talks to on the host.
//
// The installer reports what the server has, and gets the order in reply. Each end checks the one against the other.
// target.go and layout.go hold all that decides what may be written.
package installer

import "refit/runtime"

// MaxSeedSize is the size of the seed's partition, and so of the largest seed.
const MaxSeedSize = 32 * mib

const mib = 1 << 20

// Action is what the installer is booted for.
type Action string

const (
	// List reports the inventory and writes nothing.
	List Action = "list"
	// WriteImage erases the disk, and writes the image and the seed. A disk that holds the install already gets only the seed.
	WriteImage Action = "write-image"
	// WriteSeed replaces the seed of an install, and writes nowhere else.
	WriteSeed Action = "write-seed"
)

// Order is the job of one boot.
type Order struct {
	Action Action
	// UUID is the firmware's and MAC is the boot port's. List needs neither, and checks those that are given.
	UUID string
	MAC  string
	// Serial names the disk. List ignores it and all below.
	Serial string
	// Install is the install's identity, a random UUID. It becomes the unique GUID of the seed's partition.
	Install string
	// Image is for WriteImage only.
	Image Image
	// Seed is a filesystem of at most MaxSeedSize bytes.
	Seed []byte
}

// Image is a disk image with a GPT, in a file on the host.
type Image struct {
	Path string
	// SHA256 is that of the file as it is, packed or not, in hex.
	SHA256 string
	Gzip   bool
	// Size is in bytes, once unpacked.
	Size int64
}

// Hooks are called one at a time, and never after Wait or Close has returned. They must not call either. Both may be nil.
type Hooks struct {
	// Report gets one short line of printable text for each step, and for progress every few seconds.
	Report func(text string)
	// BeforeWrite is called at most once, when the inventory has matched and the image is known to fit.
	// The order to write is given only if it returns nil. Otherwise Wait returns its error.
	BeforeWrite func() error
}

// Result is what a session found out. It is filled in as far as it got, also after an error.
type Result struct {
	Inventory runtime.Inventory
	// Untouched says that the disk is as it was: no order to write was given, or the installer said that it refused
	// the order before its first write.
	Untouched bool
	// ImageKept says that WriteImage found the install on the disk, and wrote only the seed.
	ImageKept bool
}
