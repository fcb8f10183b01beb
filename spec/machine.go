package spec

import "time"

// Machine is an install on a physical server. Which server is no part of it, so that editing the list restarts nothing.
type Machine struct {
	// Image has a SHA256 unless it is a Path.
	Image Base `json:"image"`
	// Interfaces has at least one. The first is the server's own port: it has no MAC, and a fixed address or AutoAddress.
	Interfaces []Interface `json:"interfaces"`
	// StopGracePeriod is nil for the default.
	StopGracePeriod *time.Duration `json:"stop_grace_period,omitempty"`
}

// Kind implements Definition.
func (*Machine) Kind() Kind { return KindMachine }

// Claims implements Definition.
func (m *Machine) Claims(Ready) []string { return interfaceClaims(m.Interfaces) }

func (m *Machine) interfaces() []Interface { return m.Interfaces }

// GracePeriod implements Definition.
func (m *Machine) GracePeriod() time.Duration { return guestGracePeriod(m.StopGracePeriod) }
