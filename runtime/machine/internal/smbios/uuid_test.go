package smbios

import (
	"testing"

	"github.com/google/uuid"
)

func TestSame(t *testing.T) {
	const id = "33221100-5544-7766-8899-aabbccddee01"
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{id, "33221100-5544-7766-8899-AABBCCDDEE01", true},
		{id, "00112233-4455-6677-8899-aabbccddee01", true},
		{id, "01eeddcc-bbaa-9988-7766-554433221100", true},
		{id, "00112233-5544-7766-8899-aabbccddee01", false},
		{id, "33221100-5544-7766-8899-aabbccddee02", false},
		{id, "", false},
		{"", "", false},
		{uuid.Nil.String(), uuid.Nil.String(), false},
		{uuid.Max.String(), uuid.Max.String(), false},
	} {
		if Same(c.a, c.b) != c.want || Same(c.b, c.a) != c.want {
			t.Errorf("%q and %q: want %t", c.a, c.b, c.want)
		}
	}
}
