package main

import (
	"testing"
	"time"
)

func TestSinceIsADurationOrATime(t *testing.T) {
	now := time.Date(2026, 5, 10, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	for text, want := range map[string]string{
		"10m": "05-10 11:50:00", "2d": "05-08 12:00:00", "1d12h": "05-09 00:00:00", "1.5h": "05-10 10:30:00",
		"11:30": "05-10 11:30:00", "14:30:05": "05-09 14:30:05", "2026-05-01": "05-01 00:00:00", "2026-05-01 14:30": "05-01 14:30:00",
		"2026-05-01T14:30:02.114Z": "05-01 16:30:02", "2026-05-01T14:30+03:00": "05-01 13:30:00",
		"": "", "10": "", "-5m": "", "d": "", "1.5d": "", "yesterday": "", "25:00": "", "2026-13-01": "", "99999999999h": "",
	} {
		at, err := parseSince(text, now)
		if got := at.In(now.Location()).Format("01-02 15:04:05"); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%q gave %s, %v; want %q", text, got, err, want)
		}
	}
}
