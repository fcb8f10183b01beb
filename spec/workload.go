package spec

import (
	"fmt"
	"time"
)

// Kind says which engine runs a workload.
type Kind string

// The kinds of workload.
const (
	KindContainer Kind = "container"
	KindProcess   Kind = "process"
	KindVM        Kind = "vm"
	KindLXD       Kind = "lxd"
	KindSystem    Kind = "system"
	KindMachine   Kind = "machine"
)

// Definition is the part of a workload that only its engine understands. Its JSON form is hashed
// and stored, so equivalent spellings must give one value and a default must encode to nothing.
type Definition interface {
	Kind() Kind
	// Claims names what two running workloads cannot share, such as "port 80/tcp" or "volume lab_db".
	// On the host's network, only its probe tells which port a workload holds.
	Claims(Ready) []string
	// GracePeriod is how long a stop waits before it kills.
	GracePeriod() time.Duration
}

// Workload is one container, process or machine.
type Workload struct {
	Name string
	Kind Kind
	Pos  Pos
	// Err lists what is wrong with the entry. The fields below are then incomplete.
	Err        error
	Definition Definition
	Files      []FileRule
	// Watch lists absolute paths on the host whose change replaces or reloads the workload.
	Watch []string
	Rules Rules
	// Scope holds the variables that the workload's templates see.
	Scope Scope
}

// Rules are the keys that steer refit. They lie outside the hash.
type Rules struct {
	Ready     Ready        `json:"ready,omitzero"`
	Check     []string     `json:"check,omitempty"`
	DependsOn []Dependency `json:"depends_on,omitempty"`
	OnFailure OnFailure    `json:"on_failure,omitempty"`
	Job       Job          `json:"job,omitempty"`
	// Schedule and RunLimit are a manual job's. RunLimit is 0 unless ready.timeout was written.
	Schedule Schedule      `json:"schedule,omitzero"`
	RunLimit time.Duration `json:"run_limit,omitempty"`
	// Adopts names the container that it was imported from.
	Adopts string `json:"adopts,omitempty"`
	// Servers are those that a machine may be installed on, in order of preference.
	Servers []string `json:"servers,omitempty"`
	// Reload is nil for a workload that every change replaces.
	Reload *Reload `json:"reload,omitempty"`
	// StartFirst proves a new instance beside the old one, which then runs on for Drain.
	StartFirst bool          `json:"start_first,omitempty"`
	Drain      time.Duration `json:"drain,omitempty"`
	// Monitor is nil for the default. MonitorPeriod says what it means.
	Monitor *time.Duration `json:"monitor,omitempty"`
	// RestartUnready restarts an instance that stops passing its probes.
	RestartUnready bool `json:"restart_unready,omitempty"`
	// FailureLogs are paths in the instance, whose new lines are quoted when a start fails.
	FailureLogs []string `json:"failure_logs,omitempty"`
	Window      Window   `json:"-"`
	Rollout     Rollout  `json:"-"`
	// Replicas is how many of the hosts that it is placed on run it; 0 for all.
	Replicas int `json:"-"`
}

// MonitorPeriod is how long a new revision can still fail after it has become ready.
func (r Rules) MonitorPeriod() time.Duration {
	if r.Monitor == nil {
		return time.Minute
	}
	return *r.Monitor
}

// Ready says how a start proves itself. Every probe that is set must pass; with none, the
// engine's own health check decides, or else staying up for Stable.
type Ready struct {
	Port int    `json:"port,omitempty"`
	Host string `json:"host,omitempty"`
	// Path makes the port probe an HTTP GET.
	Path string `json:"path,omitempty"`
	// HTTPS and Headers belong to that request.
	HTTPS   bool              `json:"https,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Exec    []string          `json:"exec,omitempty"`
	// Log is a regular expression in Go's syntax, matched against each line.
	Log string `json:"log,omitempty"`
	// NoProof spares a guest without cloud-init from proving its start and hash.
	NoProof bool `json:"no_proof,omitempty"`
	// Stable is nil unless it was written. Beside a probe it is an extra condition.
	Stable *time.Duration `json:"stable,omitempty"`
	// Timeout is never 0: Load fills in the kind's default.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Interval spaces the probes of an instance that is ready, and Failures in a row make it unready. Each is 0 unless it was written.
	Interval time.Duration `json:"interval,omitempty"`
	Failures int           `json:"failures,omitempty"`
}

func (r Ready) claims() []string {
	if r.Port == 0 {
		return nil
	}
	return []string{fmt.Sprintf("port %d/tcp", r.Port)}
}

// Dependency is one entry of depends_on. Load drops an optional one that this host does not run,
// keeps any other for a fleet to wait for, and adds {Started, Restart} for a container whose namespace is shared.
type Dependency struct {
	Name      string    `json:"name"`
	Condition Condition `json:"condition,omitempty"`
	// Restart replaces the dependent whenever the dependency is replaced.
	Restart bool `json:"restart,omitempty"`
	// Reload reloads it instead. Restart wins where both are set.
	Reload bool `json:"reload,omitempty"`
	// Optional is set for replicas that are waited for only where this host has one.
	Optional bool `json:"optional,omitempty"`
}

// Condition is what a dependent waits for.
type Condition string

// The conditions. A job is ready once it has completed.
const (
	ConditionReady   Condition = ""
	ConditionStarted Condition = "started"
)

// OnFailure says what happens to a revision that does not become ready.
type OnFailure string

// Unset, it rolls back unless the image changed, as the new one may have migrated data.
const (
	OnFailureRollback OnFailure = "rollback"
	OnFailureKeep     OnFailure = "keep"
)

// Job marks a workload that runs to its end. It is empty for a service.
type Job string

// When a job runs.
const (
	JobOnce     Job = "once"
	JobOnChange Job = "on_change"
	// JobOnImageChange is for containers only.
	JobOnImageChange Job = "on_image_change"
	// JobManual runs only by `refit run` or its schedule.
	JobManual Job = "manual"
)
