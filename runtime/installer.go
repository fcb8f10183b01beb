package runtime

import (
	"context"

	"refit/spec"
)

// Installer is a Driver whose workloads have to be installed on a server, which erases a disk. Only Install does that.
// Stage wraps ErrRefused for a revision that needs it. Activate may take as long as two boots, and keeps its own deadlines.
// Its Logs also takes an Instance with no ID, for the reports of a workload's installs.
type Installer interface {
	// UseHardware passes on what a valid directory says, before any call that rests on that directory. For a server that
	// holds a machine and is not among these, the driver goes by what it stored.
	UseHardware(hardware spec.Hardware)
	// NeedsInstall says why rev cannot run without an install, as in "its image has changed", or returns "".
	// It asks no server, and must be cheap.
	NeedsInstall(rev Revision) (string, error)
	// Candidates returns the servers that an install of rev would try, in that order. It changes nothing.
	// It returns an error if there is none.
	Candidates(ctx context.Context, rev Revision) ([]Server, error)
	// Install tries those of the candidates that the operator has confirmed, each once, and returns a running instance
	// that has proved itself. It verifies the image, and only then stops the workload's other instances. Those whose disk
	// it has begun to write, or that the new one has taken over from, are no longer listed, even after an error.
	// A server that has changed since it was confirmed is not written. The caller holds the workload's lock.
	// After an interrupt, an error that does not wrap the context's says what was left behind.
	Install(ctx context.Context, rev Revision, confirmed []Server, report func(InstallReport)) (Instance, error)

	// Servers asks each server's BMC for its power. It changes nothing.
	Servers(ctx context.Context) ([]Server, error)
	// Inspect boots a server from the network, lists what it has without writing, and powers it off.
	// It refuses one that a machine is running on.
	Inspect(ctx context.Context, server string, progress func(string)) (Inventory, error)
	// Forget drops what is stored about a server, on the operator's word that it is off for good. It asks no BMC.
	Forget(ctx context.Context, server string) error
}

// Server is what is known of a physical server.
type Server struct {
	Name string `json:"name"`
	// BMC is its URL, Disk the serial of the one that refit may write, and UUID the one that its firmware must have.
	BMC  string `json:"bmc"`
	MAC  string `json:"mac"`
	UUID string `json:"uuid,omitempty"`
	Disk string `json:"disk"`
	// Power is "on" or "off". It is empty if the BMC could not tell, and Error then says why.
	Power string `json:"power,omitempty"`
	Error string `json:"error,omitempty"`
	// Holder is the machine that is installed on it, or is being installed.
	Holder string `json:"holder,omitempty"`
	// Contents says what its disk holds, as in "the data of db, which was removed on 3 March 2026".
	Contents string `json:"contents"`
	// Install identifies the install on that disk, if refit knows of one.
	Install string `json:"install,omitempty"`
}

// InstallReport is one line on an install's progress.
type InstallReport struct {
	Server string
	Text   string
	// Failed marks the end of the attempt on that server, with Text as the cause.
	Failed bool
}

// Inventory is what the installer finds in a server.
type Inventory struct {
	UUID  string   `json:"uuid"`
	MACs  []string `json:"macs"`
	Disks []Disk   `json:"disks"`
}

// Disk is one of a server's.
type Disk struct {
	// Name is such as "sda". It may differ at the next boot.
	Name   string `json:"name"`
	Serial string `json:"serial"`
	Model  string `json:"model,omitempty"`
	// Size is in bytes.
	Size int64 `json:"size"`
}

type progressKey struct{}

// WithProgress returns a context through which an Installer's Activate and Stop, which take long, tell what they wait for.
func WithProgress(ctx context.Context, progress func(string)) context.Context {
	return context.WithValue(ctx, progressKey{}, progress)
}

// Progress shows one line to the operator, if the context leads to one.
func Progress(ctx context.Context, line string) {
	if progress, ok := ctx.Value(progressKey{}).(func(string)); ok {
		progress(line)
	}
}
