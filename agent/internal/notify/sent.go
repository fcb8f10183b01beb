package notify

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// fault is something that stays wrong with a workload, a bridge or, without a name, the directory.
type fault struct {
	name string
	// config is the desired hash, invalidConfig, or "" for what is to be removed.
	config string
}

const invalidConfig = "invalid"

// sent is a folder with an empty file for each fault that has been told of. Every refit of the site shares it, until the next boot.
type sent string

func (s sent) path(f fault) string { return filepath.Join(string(s), f.name+"@"+f.config) }

// add reports whether the fault is new. Where the folder cannot be written, every fault is.
func (s sent) add(f fault) bool {
	_ = os.MkdirAll(string(s), 0o700)
	file, err := os.OpenFile(s.path(f), os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		file.Close()
	}
	return !errors.Is(err, fs.ErrExist)
}

func (s sent) forget(f fault) { _ = os.Remove(s.path(f)) }

func (s sent) forgetAll(outdated func(fault) bool) {
	entries, _ := os.ReadDir(string(s)) // it is missing until there has been a fault
	for _, entry := range entries {
		if name, config, _ := strings.Cut(entry.Name(), "@"); outdated(fault{name, config}) {
			s.forget(fault{name, config})
		}
	}
}
