//go:build linux

package system

import (
	"strings"
	"testing"
)

func TestAQuoteKeepsTheServicesLastWords(t *testing.T) {
	// A letter is a line of the service's, and a digit one of systemd's.
	for journal, want := range map[string]string{
		"":                  "",
		"1ab23":             "1ab23",
		"abcdefghijkl":      "cdefghijkl",
		"0ab123456789012":   "0ab123012",
		"abcdef12345678901": "cdef123901",
		"123456789012":      "3456789012",
	} {
		var entries []journalEntry
		for _, line := range strings.Split(journal, "") {
			pid := "1"
			if line >= "a" {
				pid = "41"
			}
			entries = append(entries, journalEntry{PID: journalMessage(pid), Message: journalMessage(line)})
		}
		var got strings.Builder
		for _, e := range lastWords(entries, 10) {
			got.Write(e.Message)
		}
		if got.String() != want {
			t.Errorf("of %q: got %q, want %q", journal, &got, want)
		}
	}
}
