package spec

import "io/fs"

// File is a rendered file or folder, as a workload receives it.
type File struct {
	// Path is the clean destination: absolute, or relative for a process.
	Path    string      `json:"path"`
	Content []byte      `json:"content,omitempty"`
	Mode    fs.FileMode `json:"mode"` // permission bits only
	// Owner is nil for the user that runs refit.
	Owner *Owner `json:"owner,omitempty"`
	// Folder marks a folder that is delivered whole. What lies in it, subfolders too, follows as further Files.
	Folder bool `json:"folder,omitempty"`
	// Copy asks for a writable copy in place of a read-only mount.
	Copy bool `json:"copy,omitempty"`
	// The rest is for a file on the host itself. OwnerName is USER or USER:GROUP, in place of Owner.
	OwnerName string `json:"owner_name,omitempty"`
	// KeepMode is set if Mode is only the default, so that a file that exists keeps its own.
	KeepMode bool `json:"keep_mode,omitempty"`
	// Secret is set if Content holds one. It lies outside the hash.
	Secret bool `json:"secret,omitempty"`
}

// Owner is a numeric user and group.
type Owner struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}
