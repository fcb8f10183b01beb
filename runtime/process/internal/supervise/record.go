//go:build linux

package supervise

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"refit/internal/statefile"
	"refit/runtime/process/internal/ps"
)

// Record is one instance. Stage writes it first; after that only its supervisor does.
type Record[Tag, Process any] struct {
	Version int     `json:"version"`
	ID      string  `json:"id"`
	Tag     Tag     `json:"tag"`
	Process Process `json:"process"`
	Dir     string  `json:"dir"`
	// Reloadable makes Dir a symlink, which each start resolves anew.
	Reloadable bool `json:"reloadable,omitempty"`

	// State is the supervisor's last word. A killed one leaves it at Running.
	State      State       `json:"state"`
	Supervisor ps.Identity `json:"supervisor,omitzero"`
	Restarts   int         `json:"restarts,omitempty"`
	ExitCode   int         `json:"exit_code,omitempty"`
	EndedAt    time.Time   `json:"ended_at,omitzero"`
	// Main and, if it is reloadable, WorkDir are those of the latest start. Supervisors of earlier releases write neither.
	Main    ps.Identity `json:"main,omitzero"`
	WorkDir Folder      `json:"work_dir,omitzero"`
	// Starts are the latest few, oldest first.
	Starts []Start `json:"starts,omitempty"`
}

// Start is one start of the command.
type Start struct {
	At        time.Time `json:"at"`
	LogOffset int64     `json:"log_offset"`
}

// record keeps the driver's parts as they came.
type record = Record[json.RawMessage, json.RawMessage]

// State has the values of runtime.State that a record can have.
type State string

// The states.
const (
	Created    State = "created"
	Running    State = "running"
	Restarting State = "restarting"
	Paused     State = "paused"
	Exited     State = "exited"
	Stopped    State = "stopped"
)

// Folder is where a run began. Its inode tells it from one that was made anew at the same path.
type Folder struct {
	Path  string `json:"path"`
	Inode uint64 `json:"inode"`
}

// ResolveFolder follows the links in a path. It returns nothing if there is no such folder.
func ResolveFolder(path string) Folder {
	var stat syscall.Stat_t
	path, err := filepath.EvalSymlinks(path)
	if err != nil || syscall.Stat(path, &stat) != nil {
		return Folder{}
	}
	return Folder{Path: path, Inode: stat.Ino}
}

// Deleted reports whether its path no longer leads to it.
func (f Folder) Deleted() bool { return f != ResolveFolder(f.Path) }

// File is a file in the state folder, and where it goes while that is full or read-only. Fallback may be empty.
type File struct{ Path, Fallback string }

// Latest returns the fallback if it exists, as that is the newer, and otherwise the path.
func (f File) Latest() string {
	if _, err := os.Stat(f.Fallback); err == nil {
		return f.Fallback
	}
	return f.Path
}

// Write stores a record in the state folder.
func (f File) Write(rec any) error {
	content, err := json.Marshal(rec)
	if err != nil {
		return err
	}
	err = statefile.WriteBytes(f.Path, content)
	if err == nil && f.Fallback != "" {
		_ = os.Remove(f.Fallback) // There is hardly ever one.
	}
	return err
}

// WriteFallback stores a record that Write could not.
func (f File) WriteFallback(rec any) error {
	if f.Fallback == "" {
		return errors.New("there is no other place for it")
	}
	return File{Path: f.Fallback}.Write(rec)
}
