package installer

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
)

func planFor(image []byte, size int64) (layout, error) {
	table, err := parseImage(image[:headSize], int64(len(image)))
	if err != nil {
		return layout{}, err
	}
	d := disk{SectorSize: sectorSize}
	d.Size = size
	return planInstall(table, d, uuid.MustParse(installID))
}

// edited returns a copy of an image with a changed table and the right checksums.
func edited(t testing.TB, image []byte, edit func(*table)) []byte {
	t.Helper()
	table, err := parseTable(image[:headSize])
	check(t, err)
	edit(&table)
	header, entries := table.encode(1, table.header.Other, table.header.EntriesAt)
	image = slices.Clone(image)
	copy(image[512:], header)
	copy(image[1024:], entries)
	return image
}

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i+1)
	}
	return numbers
}

func TestTheSeedGetsAFreeNumber(t *testing.T) {
	usual := makeImage(t, 512, 1)
	for want, image := range map[int][]byte{
		64: usual,
		63: makeImage(t, 512, 1, 64),
		71: makeImage(t, 512, upTo(70)...),
		4:  edited(t, usual, func(t *table) { t.header.Count, t.entries = 4, t.entries[:4] }),
	} {
		table, err := parseImage(image[:headSize], imageSize)
		if err != nil || table.slot+1 != want {
			t.Errorf("got the number %d and %v, want %d", table.slot+1, err, want)
		}
	}
}

func TestImagesThatAreRefused(t *testing.T) {
	usual := makeImage(t, 512, 1)
	with := func(at int, b byte) []byte { image := slices.Clone(usual); image[at] = b; return image }
	mbrOnly := with(mbrRecords+4, 0x83)
	clear(mbrOnly[512:1024])
	for _, c := range []struct {
		image []byte
		text  string
	}{
		{make([]byte, imageSize), "no GPT"},
		{mbrOnly, "only an MBR"},
		{makeImage(t, 4096, 1), "sectors of 4096 bytes"},
		{with(mbrRecords+4, 0x83), "no protective MBR"},
		{with(512+48, 1), "damaged"},
		{with(512+13, 9), "damaged"},
		{with(1024+60, '!'), "damaged"},
		{edited(t, usual, func(t *table) { t.header.FirstUsable = 33 }), "damaged"},
		{edited(t, usual, func(t *table) { t.header.EntriesAt = 2040 }), "past the first MiB"},
		{edited(t, usual, func(t *table) { t.header.EntriesAt = 1 << 63 }), "past the first MiB"},
		{edited(t, usual, func(t *table) { t.entries[0].Name = seedName }), "named cidata"},
		{usual[:mib+512], "cut short"},
		{usual[:mib-1], "only 1048575 bytes"},
		{makeImage(t, 512, upTo(128)...), "full"},
	} {
		_, err := openImage(bytes.NewReader(c.image), false, int64(len(c.image)))
		wantError(t, err, ErrBadImage, c.text)
	}
}

func TestTheSeedLiesBetweenTheImageAndTheBackup(t *testing.T) {
	const sector = sectorSize
	image := makeImage(t, sector, 1)
	const least = imageSize + MaxSeedSize + 128*128 + sector
	_, err := planFor(image, least-sector)
	wantError(t, err, ErrDiskTooSmall)
	for _, size := range []int64{least, least + mib - sector, least + mib, 20 << 40} {
		plan, err := planFor(image, size)
		check(t, err)
		if gap := size - int64(len(plan.backup)) - plan.seed.end(); plan.seed.start < imageSize || plan.seed.start%mib != 0 || gap < 0 || gap >= mib {
			t.Errorf("on %d bytes, the seed is at %v", size, plan.seed)
		}
		d := disk{SectorSize: sectorSize}
		d.Size = size
		copy(plan.head, plan.primary)
		if found, err := findSeed(plan.head, d, uuid.MustParse(installID)); found != plan.seed {
			t.Errorf("found %v and %v, want %v", found, err, plan.seed)
		}
		if covered := le.Uint32(plan.primary[mbrRecords+12:]); int64(covered) != min(size/sector-1, 1<<32-1) {
			t.Errorf("on %d bytes, the protective MBR covers %d sectors", size, covered)
		}
	}
}

// Installs of every release must be found by their seed's entry, and reseeded in place.
func TestTheSeedsEntryIsPinned(t *testing.T) {
	plan, err := planFor(makeImage(t, 512, 1), diskSize)
	check(t, err)
	want := "af3dc60f838472478e793d69d8477de4" + "aaaaaaaa111122428333444444444444" + "0020000000000000" + "ff1f010000000000" +
		"0000000000000000" + "630069006400610074006100" + strings.Repeat("00", 60)
	if got := hex.EncodeToString(plan.primary[1024+63*128:][:128]); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAHybridMBRIsKept(t *testing.T) {
	image := makeImage(t, 512, 1)
	image[mbrRecords+mbrRecordSize+4] = 0x0c
	plan, err := planFor(image, diskSize)
	check(t, err)
	if !bytes.Equal(plan.primary[:512], image[:512]) {
		t.Error("the MBR was changed")
	}
}

func TestFindSeedTrustsOnlyASoundPartition(t *testing.T) {
	plan, err := planFor(makeImage(t, 512, 1), diskSize)
	check(t, err)
	copy(plan.head, plan.primary)
	d := disk{SectorSize: 512}
	d.Size = diskSize
	find := func(edit func(t *table, root, seed *gptEntry)) (extent, error) {
		return findSeed(edited(t, plan.head, func(t *table) { edit(t, &t.entries[0], &t.entries[63]) }), d, uuid.MustParse(installID))
	}
	for _, edit := range []func(t *table, root, seed *gptEntry){
		func(_ *table, root, seed *gptEntry) { root.Last = seed.First },
		func(_ *table, root, seed *gptEntry) { root.GUID = seed.GUID },
		func(_ *table, _, seed *gptEntry) { seed.First, seed.Last = 33, 40 },
		func(_ *table, _, seed *gptEntry) { seed.Last = seed.First - 1 },
		func(t *table, _, seed *gptEntry) { seed.Last = t.header.LastUsable + 1 },
		func(t *table, _, seed *gptEntry) { seed.Last, t.header.LastUsable = diskSize/512, 1<<40 },
	} {
		_, err := find(edit)
		wantError(t, err, ErrUnusableDisk)
	}
	_, err = find(func(_ *table, _, seed *gptEntry) { seed.Type = uuid.Nil })
	wantError(t, err, ErrNotThisInstall)

	found, err := find(func(t *table, root, seed *gptEntry) {
		root.Last, seed.Last = seed.First-1, t.header.LastUsable
		t.entries[1], *seed = *seed, gptEntry{}
	})
	if found != plan.seed {
		t.Errorf("with both grown and the seed renumbered, found %v and %v", found, err)
	}
}
