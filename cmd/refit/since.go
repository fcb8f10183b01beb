package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"refit/internal/lazy"
)

// agoPattern is a duration that may begin with days, which Go's own do not have.
var agoPattern = lazy.MustCompile(`^(?:(\d{1,4})d)?(\d.*)?$`)

// parseSince reads a duration before now, a date, a date with a time, or a time of day, which is the latest to have passed.
// Without a zone, a time is in that of now.
func parseSince(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if match := agoPattern.FindStringSubmatch(text); match != nil && text != "" {
		days, _ := strconv.Atoi(match[1]) // 0 for none
		if rest, err := time.ParseDuration("0s" + match[2]); err == nil {
			return now.Add(-time.Duration(days) * 24 * time.Hour).Add(-rest), nil
		}
	}
	for _, layout := range []string{time.DateOnly, "2006-01-02 15:04", time.DateTime, "2006-01-02 15:04Z07:00", "2006-01-02 15:04:05Z07:00"} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, "T", " ", 1), now.Location()); err == nil {
			return at, nil
		}
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if clock, err := time.Parse(layout, text); err == nil {
			at := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if at.After(now) {
				at = at.AddDate(0, 0, -1)
			}
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("--since %q is not a time; write it as 10m, 2d, 14:30, 2026-05-01 or \"2026-05-01 14:30\"", text)
}
