// Package renderers turns a spec into each workload's files and hash. It uses no engine, clock or
// network, so CI renders what the host will. Only sops, where it is run, may ask a key service.
package renderers

import "refit/spec"

// Site is a rendered directory.
type Site struct {
	Name string
	// Workloads are sorted by name, invalid ones included.
	Workloads []*Workload
	// Commit is set by a source that follows a repository.
	Commit string
	// Bridges, Rollout, MaxParallel, Declared and Files are those of spec.Site.
	Bridges     []spec.Bridge
	Rollout     spec.Rollout
	MaxParallel int
	Declared    int
	Files       []string
	Warnings    []*spec.Problem
	Notify      Notify
	// Hardware has the real logins of the BMCs, so it is never shown.
	Hardware spec.Hardware `json:"-"`
	// ServerSecrets has an entry for each server whose login uses any, by name.
	ServerSecrets map[string]*Secrets `json:"-"`

	serverSources map[string]spec.ServerSource
}

// Workload is what one workload receives. Its JSON form is stored with each revision.
type Workload struct {
	Name string    `json:"name"`
	Kind spec.Kind `json:"kind"`
	Pos  spec.Pos  `json:"-"`
	// Err lists why it could not be loaded or rendered. The fields below are then unset.
	Err        error           `json:"-"`
	Hash       string          `json:"hash"`
	Definition spec.Definition `json:"definition"`
	// Files are sorted by path.
	Files []spec.File `json:"files,omitempty"`
	Watch []string    `json:"watch,omitempty"`
	Rules spec.Rules  `json:"rules"`
	// Syntax maps a destination to the syntax that it must have.
	Syntax map[string]string `json:"syntax,omitempty"`
	// Inputs maps a destination to what it was made from, so that a plan can name the cause of a change.
	Inputs map[string][]Input `json:"inputs,omitempty"`
	// Secrets is nil unless it uses any. Its Hash is always that of the placeholders.
	Secrets *Secrets `json:"secrets,omitempty"`

	// revealed has what stood for its secrets.
	revealed []string
	// entries has the place in the spec of each destination in Syntax. It is not stored.
	entries map[string]spec.Pos
}

// Input is a file of the directory, or a variable, that went into a rendered file.
type Input struct {
	// Name is a path, or "variable NAME".
	Name   string `json:"name"`
	Digest string `json:"digest"`
}
