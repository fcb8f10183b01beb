package spec

import "time"

// Process is a program that refit's embedded runtime supervises.
type Process struct {
	Command     []string          `json:"command"`
	Environment map[string]string `json:"environment,omitempty"`
	// User is USER[:GROUP], each a name or a number that the host resolves; empty means refit's own.
	User string `json:"user,omitempty"`
	Lifecycle
}

// Kind implements Definition.
func (*Process) Kind() Kind { return KindProcess }

// Claims implements Definition.
func (*Process) Claims(ready Ready) []string { return ready.claims() }

// Lifecycle says how a container or process is restarted and stopped.
type Lifecycle struct {
	// Restart is "no", "always", "on-failure" or "on-failure:N"; empty means unless-stopped. A job or replica has "no".
	Restart string `json:"restart,omitempty"`
	// StopSignal is a name such as SIGQUIT; empty means the image's, or SIGTERM.
	StopSignal string `json:"stop_signal,omitempty"`
	// StopGracePeriod is nil for the default.
	StopGracePeriod *time.Duration `json:"stop_grace_period,omitempty"`
}

const defaultGracePeriod = 10 * time.Second

// GracePeriod is how long a stop waits before it kills.
func (l Lifecycle) GracePeriod() time.Duration {
	if l.StopGracePeriod == nil {
		return defaultGracePeriod
	}
	return *l.StopGracePeriod
}
