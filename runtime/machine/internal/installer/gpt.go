package installer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"slices"

	"github.com/google/uuid"
)

// The table is edited as bytes. go-diskfs would encode each entry anew, and chooses its own order of writes.

// headSize is how much of the start of a disk or an image must hold its primary table.
const headSize = mib

// sectorSize is the only one that is taken. On sectors of 4096 bytes, Linux cannot mount the seed.
const sectorSize = 512

const (
	gptSignature  = "EFI PART"
	gptHeaderSize = 92
	gptEntrySize  = 128

	mbrRecords    = 446 // where the boot code ends
	mbrRecordSize = 16
	mbrSignature  = 510
	mbrSize       = 512
	mbrProtective = 0xee
)

var le = binary.LittleEndian

type gptHeader struct {
	Signature               [8]byte
	Revision, Size, CRC     uint32
	Reserved                uint32
	Self, Other             uint64
	FirstUsable, LastUsable uint64
	DiskGUID                uuid.UUID
	EntriesAt               uint64
	Count, EntrySize        uint32
	EntriesCRC              uint32
}

// gptEntry has every byte of an entry. Its GUIDs are in the disk's byte order.
type gptEntry struct {
	Type, GUID  uuid.UUID
	First, Last uint64
	Attributes  uint64
	Name        [36]uint16
}

func (e gptEntry) used() bool { return e.Type != uuid.Nil }

type table struct {
	header  gptHeader
	entries []gptEntry
}

// parseTable returns the primary GPT in head, if Linux would accept it. head has headSize bytes.
func parseTable(head []byte) (table, error) {
	var t table
	if !bytes.HasPrefix(head[sectorSize:], []byte(gptSignature)) {
		if bytes.HasPrefix(head[4096:], []byte(gptSignature)) {
			return t, errors.New("it is made for sectors of 4096 bytes, and refit needs 512")
		}
		if hasMBR(head) && protectiveRecord(head) == nil {
			return t, errors.New("it has only an MBR partition table, and refit needs a GPT")
		}
		return t, errors.New("it has no GPT partition table")
	}
	if protectiveRecord(head) == nil {
		return t, errors.New("its GPT has no protective MBR")
	}
	damaged := errors.New("its GPT is damaged")
	sector, h := head[sectorSize:2*sectorSize], &t.header
	if _, err := binary.Decode(sector, le, h); err != nil {
		return t, err
	}
	if h.Size < gptHeaderSize || h.Size > sectorSize || h.CRC != headerCRC(sector[:h.Size]) ||
		h.Self != 1 || h.EntrySize != gptEntrySize || h.EntriesAt < 2 {
		return t, damaged
	}
	if h.EntriesAt > headSize || t.primary().end() > headSize {
		return t, errors.New("its GPT reaches past the first MiB")
	}
	entries := head[int64(h.EntriesAt)*sectorSize:][:h.Count*gptEntrySize]
	if crc32.ChecksumIEEE(entries) != h.EntriesCRC || h.FirstUsable < uint64(t.primary().end()/sectorSize) {
		return t, damaged
	}
	t.entries = make([]gptEntry, h.Count)
	_, err := binary.Decode(entries, le, t.entries)
	return t, err
}

// entriesSize is the room that the entries take, in whole sectors.
func (t table) entriesSize() int64 {
	return roundUp(int64(t.header.Count)*gptEntrySize, sectorSize)
}

// primary is from the start of the disk to the end of the primary entries.
func (t table) primary() extent {
	return extent{0, int64(t.header.EntriesAt)*sectorSize + t.entriesSize()}
}

// encode returns the header's sector and the entries, for one of the table's two copies.
func (t table) encode(self, other, entriesAt uint64) (header, entries []byte) {
	header, entries = make([]byte, sectorSize), make([]byte, t.entriesSize())
	n, _ := binary.Encode(entries, le, t.entries) // both buffers are large enough
	h := t.header
	h.Size, h.Self, h.Other, h.EntriesAt = gptHeaderSize, self, other, entriesAt
	h.EntriesCRC = crc32.ChecksumIEEE(entries[:n])
	_, _ = binary.Encode(header, le, h)
	le.PutUint32(header[16:], headerCRC(header[:gptHeaderSize]))
	return header, entries
}

func headerCRC(header []byte) uint32 {
	header = slices.Clone(header)
	clear(header[16:20])
	return crc32.ChecksumIEEE(header)
}

func hasMBR(head []byte) bool { return le.Uint16(head[mbrSignature:]) == 0xaa55 }

// protectiveRecord returns the part of head that is the MBR's record for the GPT, or nil.
func protectiveRecord(head []byte) []byte {
	for record := range slices.Chunk(head[mbrRecords:mbrSignature], mbrRecordSize) {
		if hasMBR(head) && record[4] == mbrProtective && le.Uint32(record[8:]) == 1 {
			return record
		}
	}
	return nil
}

// growProtectiveRecord makes the MBR cover the whole disk. A hybrid MBR, which lists partitions too, is left alone.
func growProtectiveRecord(head []byte, lastSector uint64) {
	for record := range slices.Chunk(head[mbrRecords:mbrSignature], mbrRecordSize) {
		if record[4] != 0 && record[4] != mbrProtective {
			return
		}
	}
	le.PutUint32(protectiveRecord(head)[12:], uint32(min(lastSector, math.MaxUint32)))
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }
