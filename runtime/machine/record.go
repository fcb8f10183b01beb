package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/spec"
)

const recordFile = "record.json"

// record is what is stored about one server. It lies in a folder of its own, with the seeds of its instances.
type record struct {
	// Site is the last to have used it.
	Site string `json:"site"`
	// Server is as it was last used, with the UUID that it was found to have.
	Server spec.Server `json:"server"`
	// Verified says that the installer has found that MAC and UUID in the server that the BMC switched on.
	Verified bool `json:"verified,omitempty"`
	// Install is nil if refit does not know what the disk holds.
	Install *install `json:"install,omitempty"`
	// Boot is set from before a network boot until the server is confirmed off. Meanwhile it may run anything.
	Boot *boot `json:"boot,omitempty"`
	// SwitchingOn is the time of an order to power on that the BMC has yet to confirm.
	SwitchingOn time.Time `json:"switching_on,omitzero"`
	// Failure is that of the last attempt to install.
	Failure *failure `json:"failure,omitempty"`

	dir string
}

// owner is a machine.
type owner struct {
	Site    string `json:"site"`
	Machine string `json:"machine"`
}

// install is an image on a disk.
type install struct {
	// ID is also on the disk, as the GUID of the seed's partition.
	ID    string `json:"id"`
	Owner owner  `json:"owner"`
	// Number orders the installs of one machine.
	Number int       `json:"number"`
	State  progress  `json:"state"`
	Began  time.Time `json:"began"`
	Disk   string    `json:"disk"`
	Image  spec.Base `json:"image"`
	Digest string    `json:"digest"`
	// Secret is what the keys of its seeds are derived from.
	Secret string `json:"secret"`
	// Seed identifies the one on the disk. It is empty while that may be half written.
	Seed      string     `json:"seed,omitempty"`
	Instances []instance `json:"instances,omitempty"`
	// Current is the ID of the instance that the server was last switched on for, at PoweredOn.
	Current   string    `json:"current,omitempty"`
	PoweredOn time.Time `json:"powered_on,omitzero"`
	// Left is when the machine was removed or, with Moved, went to another server. The disk keeps its data.
	Left  time.Time `json:"left,omitzero"`
	Moved bool      `json:"moved,omitempty"`
}

// progress is how far an install has got.
type progress string

const (
	// writing is stored before the order to write is given.
	writing progress = "writing"
	written progress = "written"
	// failed has not been written in full, or gave no proof. It is never booted again.
	failed progress = "failed"
)

// instance is one revision's life on an install.
type instance struct {
	ID  string      `json:"id"`
	Tag runtime.Tag `json:"tag"`
	// Seed is the same for instances whose seeds would say the same.
	Seed string `json:"seed"`
	// Addresses begin with the one that the proof is asked at.
	Addresses []netip.Addr  `json:"addresses"`
	Grace     time.Duration `json:"grace"`
	Started   bool          `json:"started,omitempty"`
}

type boot struct {
	// Owner is zero for a boot that lists the disks.
	Owner owner `json:"owner,omitzero"`
	// Instance is the one that an install is to make. It is listed, so that the machine keeps its addresses.
	Instance *instance `json:"instance,omitempty"`
}

type failure struct {
	Owner owner     `json:"owner"`
	Time  time.Time `json:"time"`
}

// holder returns the machine that has an instance on the server, or the zero value.
func (r *record) holder() owner {
	switch {
	case r.Install != nil && len(r.Install.Instances) > 0:
		return r.Install.Owner
	case r.Boot != nil && r.Boot.Instance != nil:
		return r.Boot.Owner
	}
	return owner{}
}

// stores reports whether the disk has an install of the machine, in any state.
func (r *record) stores(o owner) bool { return r.Install != nil && r.Install.Owner == o }

// instance returns the install's instance with that ID, or nil.
func (r *record) instance(id string) *instance {
	if r.Install != nil {
		if i := slices.IndexFunc(r.Install.Instances, func(inst instance) bool { return inst.ID == id }); i >= 0 {
			return &r.Install.Instances[i]
		}
	}
	return nil
}

// onDisk returns an instance whose seed is on the disk, or nil.
func (r *record) onDisk() *instance {
	if in := r.Install; in != nil {
		if i := slices.IndexFunc(in.Instances, func(inst instance) bool { return inst.Seed == in.Seed }); i >= 0 {
			return &in.Instances[i]
		}
	}
	return nil
}

// installing reports whether id is that of the instance that a boot is to make.
func (r *record) installing(id string) bool {
	return r.Boot != nil && r.Boot.Instance != nil && r.Boot.Instance.ID == id
}

func (r *record) seedPath(id string) string  { return filepath.Join(r.dir, id+".iso") }
func (r *record) startPath(id string) string { return filepath.Join(r.dir, id+".start") }

// save has reached the disk when it returns. The password is kept only while the server may have to be switched off.
func (r *record) save() error {
	stored := *r
	if r.Boot == nil && r.holder() == (owner{}) {
		stored.Server.BMC.Password = ""
	}
	if err := statefile.Write(filepath.Join(r.dir, recordFile), stored); err != nil {
		return fmt.Errorf("storing the record of server %s: %w", r.Server.Name, err)
	}
	return nil
}

// sweep deletes the files of instances that are gone. The next sweep gets what this one cannot.
func (r *record) sweep() {
	entries, _ := os.ReadDir(r.dir)
	for _, entry := range entries {
		if id, _, _ := strings.Cut(entry.Name(), "."); entry.Name() != recordFile && r.instance(id) == nil {
			_ = os.RemoveAll(filepath.Join(r.dir, entry.Name()))
		}
	}
}

// readRecords returns those of all sites. One that cannot be read is an error, as its server may be in use.
func readRecords(dir string) ([]*record, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, statefile.IgnoreMissing(err)
	}
	var records []*record
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name(), recordFile)
		if _, err := os.Lstat(path); !entry.IsDir() || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		r, err := statefile.Read[record](path)
		if err != nil {
			return nil, err
		}
		if r.Server.MAC == "" {
			return nil, fmt.Errorf("%s names no server; restore it from a backup, or move it away, and refit goes on without what it held", path)
		}
		r.dir = filepath.Dir(path)
		records = append(records, &r)
	}
	return records, nil
}
