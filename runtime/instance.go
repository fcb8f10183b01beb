package runtime

import (
	"cmp"
	"fmt"
	"time"

	"refit/spec"
)

// Facts are what only the host knows about a workload. A difference replaces it, like one in the
// hash. An empty value is not known yet, such as the ID of an image that has not been pulled.
type Facts map[string]string

const (
	// FactImage identifies the software that a workload runs.
	FactImage = "image"
	// FactVirtType is what a VM's virt_type resolves to.
	FactVirtType = "virt_type"
	// FactWatch starts the name of the digest of a watched path.
	FactWatch = "watch:"
)

// Tag is stored on the engine's object and read back unchanged: it is the truth about what runs.
type Tag struct {
	Name   string   `json:"name"`
	Hash   string   `json:"hash"`
	Facts  Facts    `json:"facts,omitempty"`
	Claims []string `json:"claims,omitempty"`
}

// Revision is everything needed to create an instance.
type Revision struct {
	Tag
	Definition spec.Definition
	// Files are sorted by path. For Stage and Check, each has been written to Dir joined with its Path.
	Files []spec.File
	Dir   string
	// Restoring marks a revision that ran before and is brought back, perhaps to disks that have grown.
	Restoring bool
	// Job marks a workload that runs to its end.
	Job bool
	// Reloadable asks for an instance that a Reloader can rewrite. Dir is then a symlink to files that are that
	// instance's alone. The caller writes them in place, and points the symlink at a whole copy meanwhile, so each
	// start must resolve it anew. The folder that holds the symlink lasts as long as the instance.
	Reloadable bool
	// Beside asks for an instance that an Overlapper can start while the present one runs.
	Beside bool
	// Timeout is how long its start may take.
	Timeout time.Duration
	// ReloadsUnit is set if a Configurer's Reload follows a Rewrite, and not a signal or a command.
	ReloadsUnit bool
	// Servers are those that an Installer may use, in order of preference.
	Servers []string
}

// Instance is one object on an engine.
type Instance struct {
	Tag
	Kind spec.Kind
	// ID is the engine's name for this object; no other instance ever has it.
	ID    string
	State State
	// Scratch marks a check, under way or left behind. It is never the workload itself.
	Scratch bool
	// StartedAt identifies the latest start. A listing of the whole site may leave it zero,
	// and Restarts and PID too, for an instance that has been up for a minute or more.
	StartedAt time.Time
	// EndedAt is when its latest run to have ended did so, if the engine knows. It is left out where StartedAt is.
	EndedAt time.Time
	// Restarts counts the engine's own restarts since Activate.
	Restarts int
	// Crashes counts, for an Exited instance whose engine leaves restarts to refit, the starts in a
	// row that soon ended by themselves.
	Crashes int
	// ExitCode is the latest exit's. For one that runs again after a crash, 0 may mean that it is not known.
	ExitCode int
	// Ending stands in for an exit code that the engine does not have, as in "its kernel panicked".
	Ending string
	Health Health
	// HealthOutput is the health check's last answer, in a listing of one workload.
	HealthOutput string
	// HealthCommand is the health check, in a listing of one workload, for a wait that cannot afford the engine's schedule.
	HealthCommand []string
	// Operation names what another program is doing with it, such as "a snapshot", in any state and in every listing.
	// refit neither starts nor stops any instance of the workload until that has ended.
	Operation string
	// PauseReason says why it is Paused, if the engine knows, as in "its disk is full".
	PauseReason string
	// UnknownReason says why it is Unknown, with the next step, if the driver can tell.
	UnknownReason string
	// MayBeOn is set for one that is not running while a boot of its server is under way or was interrupted. Stop ends that.
	MayBeOn bool
	// SilentSince is when a physical machine that is on stopped giving its proof, as it also does when it reboots itself.
	SilentSince time.Time
	// Addresses are where it is reached: its own, or those of the container whose network it shares.
	Addresses []string
	// SharesNetwork is set when others can listen where it does, as on the host's network.
	SharesNetwork bool
	// PID is a process on this host from which all of the instance's processes descend, or 0.
	PID int
	// Stale says why a running instance must be replaced although its tag is right.
	Stale string
	// Edited has the destinations of a Configurer's files that were changed on the host, if that is all that Stale says.
	Edited []string
	// Reloadable is set if it was staged so. Dir is then the Revision.Dir that it was staged with, unless it keeps copies of its files.
	Reloadable bool
	Dir        string
}

// HowItEnded describes the exit of an instance that has exited.
func (i Instance) HowItEnded() string {
	return cmp.Or(i.Ending, fmt.Sprintf("exited with code %d", i.ExitCode))
}

// State is what an instance is doing.
type State string

// The states of an instance.
const (
	// Created has never run.
	Created State = "created"
	Running State = "running"
	// Restarting has ended by itself, and the engine is about to start it again.
	Restarting State = "restarting"
	// Paused keeps its memory and does not run. refit leaves it so, unless it has to be replaced.
	Paused State = "paused"
	// Exited has ended, as far as the engine can tell by itself, and will not be restarted.
	Exited State = "exited"
	// Stopped was ended from outside: by Stop, an operator, or the host or engine going down.
	Stopped State = "stopped"
	// Unknown exists, but the engine did not answer about it.
	Unknown State = "unknown"
)

// Health is the verdict of the engine's own health check. It is empty where there is none.
type Health string

// The verdicts.
const (
	HealthStarting Health = "starting"
	Healthy        Health = "healthy"
	Unhealthy      Health = "unhealthy"
)
