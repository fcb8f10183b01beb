// Package smbios compares the UUIDs by which firmware and BMCs name a server.
package smbios

import (
	"slices"

	"github.com/google/uuid"
)

// Same reports whether two UUIDs name one server. Vendors disagree on the order of the bytes, so each of the three orders
// in use counts. All zeros and all ones stand for "not set", and name none.
func Same(a, b string) bool {
	x, errX := uuid.Parse(a)
	y, errY := uuid.Parse(b)
	if errX != nil || errY != nil || x == uuid.Nil || x == uuid.Max {
		return false
	}
	return x == y || x == Swap(y) || x == reversed(Swap(y)) || y == reversed(Swap(x))
}

// Swap converts between a UUID's usual order and that of SMBIOS and GPT, whose first three fields are little-endian.
func Swap(id uuid.UUID) uuid.UUID {
	slices.Reverse(id[0:4])
	slices.Reverse(id[4:6])
	slices.Reverse(id[6:8])
	return id
}

// reversed is the order that IPMI's specification asks for.
func reversed(id uuid.UUID) uuid.UUID {
	slices.Reverse(id[:])
	return id
}
