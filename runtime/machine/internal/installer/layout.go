package installer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"refit/runtime/machine/internal/smbios"
)

// seedNumber is the seed's partition number, if the image leaves it free. It keeps clear of those that people add.
const seedNumber = 64

// seedType is "Linux filesystem data", which nothing mounts unasked.
var seedType = uuid.UUID{0x0f, 0xc6, 0x3d, 0xaf, 0x84, 0x83, 0x47, 0x72, 0x8e, 0x79, 0x3d, 0x69, 0xd8, 0x47, 0x7d, 0xe4}

var seedName = [36]uint16{'c', 'i', 'd', 'a', 't', 'a'}

// extent is a range of a disk, in bytes.
type extent struct{ start, size int64 }

func (e extent) end() int64 { return e.start + e.size }

// imageTable is the start of an image that a seed can be added to.
type imageTable struct {
	table
	head      []byte
	imageSize int64
	// slot is the index of the entry that the seed gets.
	slot int
}

// parseImage checks the first headSize bytes of an image of that size.
func parseImage(head []byte, size int64) (imageTable, error) {
	t, err := parseTable(head)
	if err != nil {
		return imageTable{}, fmt.Errorf("%w: %w", ErrBadImage, err)
	}
	slot := -1
	for i, e := range t.entries {
		switch {
		case !e.used() && (i < seedNumber || slot < 0):
			slot = i
		case e.used() && e.Last >= uint64(size/sectorSize):
			return imageTable{}, fmt.Errorf("%w: it is cut short, before the end of its partition %d", ErrBadImage, i+1)
		case e.used() && e.Name == seedName:
			return imageTable{}, fmt.Errorf("%w: its partition %d is named cidata, and cloud-init could take that for the seed; delete it", ErrBadImage, i+1)
		}
	}
	// Linux makes no device for a partition past 255.
	if slot < 0 || slot >= 255 {
		return imageTable{}, fmt.Errorf("%w: its partition table is full, and the seed needs one entry", ErrBadImage)
	}
	return imageTable{t, head, size, slot}, nil
}

// layout is what an install writes, besides the image from headSize on.
type layout struct {
	// head is the image's first MiB without any partition table.
	head []byte
	seed extent
	// backup ends where the disk ends, and primary starts where it starts.
	backup, primary []byte
}

// planInstall places the image and the seed on a disk.
func planInstall(image imageTable, d disk, install uuid.UUID) (layout, error) {
	const sector = sectorSize
	t := image.table
	if d.SectorSize != sector {
		return layout{}, fmt.Errorf("%w: %s has sectors of %d bytes, and refit needs %d", ErrUnusableDisk, d, d.SectorSize, sector)
	}
	backupSize := t.entriesSize() + sector
	if need := roundUp(image.imageSize, mib) + MaxSeedSize + backupSize; d.Size < need {
		return layout{}, fmt.Errorf("%w: the image and the seed need %d MiB, and %s has %d", ErrDiskTooSmall, roundUp(need, mib)/mib, d, d.Size/mib)
	}
	backupAt := d.Size - backupSize
	seed := extent{backupAt/mib*mib - MaxSeedSize, MaxSeedSize}

	t.header.LastUsable = uint64(backupAt/sector - 1)
	t.entries = slices.Clone(t.entries)
	t.entries[image.slot] = gptEntry{
		Type: smbios.Swap(seedType), GUID: smbios.Swap(install), Name: seedName,
		First: uint64(seed.start / sector), Last: uint64(seed.end()/sector - 1),
	}
	lastSector, entriesAt := uint64(d.Size/sector-1), int64(t.header.EntriesAt)*sector

	header, entries := t.encode(lastSector, 1, uint64(backupAt/sector))
	backup := slices.Concat(entries, header)

	header, entries = t.encode(1, lastSector, t.header.EntriesAt)
	primary := slices.Clone(image.head[:t.primary().size])
	growProtectiveRecord(primary, lastSector)
	copy(primary[sector:], header)
	copy(primary[entriesAt:], entries)

	head := slices.Clone(image.head)
	clear(head[mbrRecords:mbrSize])
	clear(head[sector : 2*sector])
	clear(head[entriesAt:t.primary().end()])
	return layout{head, seed, backup, primary}, nil
}

// findSeed returns all that may be written on a disk that holds the install. head is the disk's first MiB.
// Only ErrNotThisInstall means that it does not hold it.
func findSeed(head []byte, d disk, install uuid.UUID) (extent, error) {
	t, err := parseTable(head)
	if err != nil {
		return extent{}, fmt.Errorf("%w: %s: %w", ErrNotThisInstall, d, err)
	}
	isSeed := func(e gptEntry) bool { return e.used() && e.GUID == smbios.Swap(install) }
	slot := slices.IndexFunc(t.entries, isSeed)
	if slot < 0 {
		return extent{}, fmt.Errorf("%w: %s has no partition with the GUID %s", ErrNotThisInstall, d, install)
	}
	seed := t.entries[slot]
	if seed.First < t.header.FirstUsable || seed.First > seed.Last || seed.Last > t.header.LastUsable || seed.Last >= uint64(d.Size/sectorSize) {
		err = errors.New("lies outside the disk's usable part")
	}
	for i, e := range t.entries {
		switch {
		case i == slot || !e.used():
		case isSeed(e):
			err = fmt.Errorf("has the same GUID as partition %d", i+1)
		case e.First <= seed.Last && seed.First <= e.Last:
			err = fmt.Errorf("overlaps partition %d", i+1)
		}
	}
	if err != nil {
		return extent{}, fmt.Errorf("%w: on %s, the seed's partition %d %w", ErrUnusableDisk, d, slot+1, err)
	}
	// No seed has ever reached past MaxSeedSize, even if someone has grown the partition.
	return extent{int64(seed.First) * sectorSize, min(int64(seed.Last-seed.First+1)*sectorSize, MaxSeedSize)}, nil
}
