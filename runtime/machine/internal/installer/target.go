package installer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"refit/runtime/machine/internal/smbios"
)

// chooseDisk returns the one disk that the job may write. Both ends call it.
func chooseDisk(j job, found inventory) (disk, error) {
	if err := cmp.Or(checkUUID(j.UUID, found), checkMAC(j.MAC, found)); err != nil {
		return disk{}, err
	}
	var matches []disk
	for _, d := range found.Disks {
		if d.Serial != "" && d.Serial == j.Serial {
			matches = append(matches, d)
		}
	}
	switch {
	case len(matches) == 0:
		return disk{}, fmt.Errorf("%w: none has the serial %q; found %s", ErrNoSuchDisk, j.Serial, listDisks(found.Disks))
	case len(matches) > 1:
		return disk{}, fmt.Errorf("%w: %s", ErrSeveralDisks, listDisks(matches))
	case matches[0].ReadOnly:
		return disk{}, fmt.Errorf("%w: %s is read-only", ErrUnusableDisk, matches[0])
	}
	return matches[0], nil
}

func checkUUID(want string, found inventory) error {
	if !smbios.Same(want, found.UUID) {
		return fmt.Errorf("%w: its firmware's UUID is %s, and should be %s", ErrWrongMachine, cmp.Or(found.UUID, "missing"), want)
	}
	return nil
}

func checkMAC(want string, found inventory) error {
	if want == "" || !slices.ContainsFunc(found.MACs, func(mac string) bool { return strings.EqualFold(mac, want) }) {
		return fmt.Errorf("%w: no port has the MAC %s; found %s", ErrWrongMachine, want, list(found.MACs))
	}
	return nil
}

func (d disk) String() string {
	serial := "no serial"
	if d.Serial != "" {
		serial = fmt.Sprintf("serial %q", d.Serial)
	}
	return fmt.Sprintf("%s (%s, %s)", d.Name, serial, byteSize(d.Size))
}

func byteSize(n int64) string { return units.BytesSize(float64(n)) }

func listDisks(disks []disk) string {
	var names []string
	for _, d := range disks {
		names = append(names, d.String())
	}
	return list(names)
}

func list(items []string) string {
	const most = 32
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", list(items[:most]), len(items)-most)
	}
	return cmp.Or(strings.Join(items, ", "), "none")
}
