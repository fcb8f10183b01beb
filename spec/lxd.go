package spec

import (
	"fmt"
	"time"
)

// DefaultProfile is the one that an LXD instance has unless it lists its own.
const DefaultProfile = "default"

// LXD is a system container.
type LXD struct {
	// Image is an alias or a fingerprint in the host's own store.
	Image  string `json:"image"`
	CPUs   int    `json:"cpus,omitempty"`   // 0 means no limit
	Memory int64  `json:"memory,omitempty"` // in bytes; 0 means no limit
	// Profiles is nil for DefaultProfile alone.
	Profiles *[]string                    `json:"profiles,omitempty"`
	Config   map[string]string            `json:"config,omitempty"`
	Devices  map[string]map[string]string `json:"devices,omitempty"`
	// StoragePool is empty to leave the root disk to Devices and Profiles.
	StoragePool string      `json:"storage_pool,omitempty"`
	Interfaces  []Interface `json:"interfaces,omitempty"`
	// StopGracePeriod is nil for the default.
	StopGracePeriod *time.Duration `json:"stop_grace_period,omitempty"`
}

// Kind implements Definition.
func (*LXD) Kind() Kind { return KindLXD }

// Claims implements Definition.
func (l *LXD) Claims(Ready) []string { return interfaceClaims(l.Interfaces) }

func (l *LXD) interfaces() []Interface { return l.Interfaces }

// GracePeriod implements Definition.
func (l *LXD) GracePeriod() time.Duration { return guestGracePeriod(l.StopGracePeriod) }

// Needs counts the root disk, and every writable disk device, as data.
func (l *LXD) Needs() Needs {
	needs := Needs{Memory: l.Memory, Data: []string{"its root disk"}}
	for _, name := range sortedKeys(l.Devices) {
		if d := l.Devices[name]; d["type"] == "disk" && !IsRootDisk(d) && !booleans[d["readonly"]] {
			needs.Data = append(needs.Data, "disk "+name)
		}
	}
	return needs
}

// IsRootDisk tells that one among LXD's devices.
func IsRootDisk(device map[string]string) bool {
	return device["type"] == "disk" && device["path"] == "/"
}

// InterfaceName is what a guest calls its ith interface.
func InterfaceName(i int) string { return fmt.Sprint("eth", i) }

// AddressMark stands in an LXD instance's rendered files for its ith interface's address from a
// pool, which only the host knows. It is hashed, so it must never change.
func AddressMark(i int) string { return fmt.Sprintf("REFIT_ETH%d_ADDRESS", i) }
