package spec

import "time"

// System is files on the host itself, and what reads them: a Unit, an Apply command, or neither.
type System struct {
	// Unit is a systemd unit's whole name, such as ssh.service.
	Unit  string   `json:"unit,omitempty"`
	Apply []string `json:"apply,omitempty"`
}

// Kind implements Definition.
func (*System) Kind() Kind { return KindSystem }

// Claims implements Definition. ClaimsOf adds its files.
func (s *System) Claims(ready Ready) []string {
	if s.Unit == "" {
		return nil
	}
	return append(ready.claims(), "unit "+s.Unit)
}

// GracePeriod implements Definition. Each unit has its own; this is systemd's default.
func (*System) GracePeriod() time.Duration { return 90 * time.Second }

// ClaimsOf is Definition.Claims, with the files of a workload that puts them on the host itself.
func ClaimsOf(d Definition, ready Ready, files []File) []string {
	claims := d.Claims(ready)
	if d.Kind() != KindSystem {
		return claims
	}
	for _, file := range files {
		if !file.Folder {
			claims = append(claims, "file "+file.Path)
		}
	}
	return claims
}
