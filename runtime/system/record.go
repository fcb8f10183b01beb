//go:build linux

package system

import (
	"io/fs"
	"slices"
	"time"

	"refit/runtime"
)

// record is all that the host keeps of one workload.
type record struct {
	Site      string      `json:"site"`
	Name      string      `json:"name"`
	Instances []*instance `json:"instances"`
	// Current is the ID of the instance that was activated last.
	Current string `json:"current,omitempty"`
	// Unfinished is set while the host's files and units may be anywhere between two revisions.
	Unfinished bool `json:"unfinished,omitempty"`
	// Originals has what was at each path that the workload owns. Paths have no symlink above their last part.
	Originals map[string]node `json:"originals,omitempty"`
	// Folders were made by refit.
	Folders []string `json:"folders,omitempty"`
	// Units are those that it owns, by their own names and not by an alias.
	Units map[string]foundUnit `json:"units,omitempty"`
}

// instance is one revision, as it is on this host.
type instance struct {
	ID         string        `json:"id"`
	Tag        runtime.Tag   `json:"tag"`
	Unit       string        `json:"unit,omitempty"`
	Apply      []string      `json:"apply,omitempty"`
	Timeout    time.Duration `json:"timeout"`
	Files      []file        `json:"files,omitempty"`
	Reloadable bool          `json:"reloadable,omitempty"`
	// FirstActivated is zero for one that is only staged.
	FirstActivated time.Time `json:"first_activated,omitzero"`
	Start          start     `json:"start,omitzero"`
}

// start is an instance's latest activation.
type start struct {
	Time time.Time `json:"time"`
	Boot string    `json:"boot"`
	// Replaces is systemd's ID for the run of the unit that was under way then.
	Replaces string `json:"replaces,omitempty"`
	Stopped  bool   `json:"stopped,omitempty"`
	// Crashes counts the starts in a row before it that soon ended by themselves.
	Crashes int `json:"crashes,omitempty"`
	// Failure says how apply failed, and Output is the end of what it wrote.
	Failure  string `json:"failure,omitempty"`
	ExitCode int    `json:"exit_code,omitempty"`
	Output   string `json:"output,omitempty"`
}

// file is a file or a folder as it is to be.
type file struct {
	Path string `json:"path"`
	// Destination is the path as it was written, if a symlink makes that another.
	Destination string `json:"destination,omitempty"`
	node
	Secret bool `json:"secret,omitempty"`
}

// node is what is at a path. Its zero value says that nothing is.
type node struct {
	Type nodeType `json:"type,omitempty"`
	// Mode has the permission, setuid, setgid and sticky bits, as chmod(2) takes them.
	Mode uint32 `json:"mode,omitempty"`
	UID  int    `json:"uid,omitempty"`
	GID  int    `json:"gid,omitempty"`
	// Digest names a regular file's bytes in the store, and Target is a symlink's.
	Digest string `json:"digest,omitempty"`
	Target string `json:"target,omitempty"`
	// Modified is kept only for an original.
	Modified time.Time         `json:"modified,omitzero"`
	Xattrs   map[string][]byte `json:"xattrs,omitempty"`
}

type nodeType string

const (
	absent  nodeType = ""
	regular nodeType = "file"
	symlink nodeType = "symlink"
	folder  nodeType = "folder"
	special nodeType = "special"
)

func (n node) sameContent(other node) bool {
	return n.Type == other.Type && n.Digest == other.Digest && n.Target == other.Target
}

// same leaves out times and extended attributes, which other programs may set.
func (n node) same(other node) bool {
	return n.sameContent(other) && n.Mode == other.Mode && n.UID == other.UID && n.GID == other.GID
}

func (n node) perm() fs.FileMode { return fs.FileMode(n.Mode).Perm() }

// foundUnit is a unit as refit found it.
type foundUnit struct {
	Running bool `json:"running,omitempty"`
	// Triggers are the active sockets, timers and paths that start it on demand.
	Triggers []string `json:"triggers,omitempty"`
	// EnabledByRefit is set just before refit enables it.
	EnabledByRefit bool `json:"enabled_by_refit,omitempty"`
}

// instance returns nil for an ID that the record lacks.
func (r *record) instance(id string) *instance {
	if i := slices.IndexFunc(r.Instances, func(inst *instance) bool { return inst.ID == id }); i >= 0 {
		return r.Instances[i]
	}
	return nil
}

// written returns the files that refit last put in place, by path.
func (r *record) written() map[string]file {
	files := map[string]file{}
	if current := r.instance(r.Current); current != nil {
		for _, f := range current.Files {
			files[f.Path] = f
		}
	}
	return files
}
