// Package spec turns a directory of YAML into typed, validated values that know their file and line.
package spec

import (
	"fmt"

	"gopkg.in/yaml.v3"
)

// Site is what one directory asks of one host.
type Site struct {
	// Name is the owner tag on everything refit creates.
	Name string
	// Workloads are those enabled and placed on this host, sorted by name, invalid ones included.
	Workloads []*Workload
	// Bridges are those enabled on this host, sorted by name.
	Bridges []Bridge
	// Rollout is that of the bridges.
	Rollout Rollout
	// MaxParallel bounds how many healthy workloads the host changes at once; 0 for no limit.
	MaxParallel int
	Notify      Notify
	Hardware    Hardware
	// ServerSources has an entry for each of its servers, by name.
	ServerSources map[string]ServerSource
	// Declared counts every workload in the directory, also the disabled and those of other hosts.
	Declared int
	// Files are the spec files that hold at least one key.
	Files    []string
	Warnings []*Problem
}

// Pos is a place in a file of the directory. Line and Column are 0 where they are not known.
type Pos struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

func (p Pos) String() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.Column == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Problem is one thing wrong with the directory.
type Problem struct {
	Pos
	Message string `json:"message"`
	// WithoutFleet marks a warning that holds only for a host on its own.
	WithoutFleet bool `json:"-"`
	// Discreet marks a message that quotes no value, and so can be shown although a secret caused it.
	Discreet bool `json:"-"`
}

func (p *Problem) Error() string { return p.String() + ": " + p.Message }

// Var is a variable as written, not yet evaluated.
type Var struct {
	Name  string
	Value *yaml.Node
	Pos   Pos
}
