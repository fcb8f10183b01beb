package spec

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestASchedulesNextTimes(t *testing.T) {
	const layout = "2006-01-02 15:04 -07"
	for _, c := range []struct {
		schedule, from string
		want           []string
	}{
		{"0 3 * * * UTC", "2027-01-01 03:00 +00", []string{"2027-01-02 03:00 +00"}},
		{"@daily  Asia/Tokyo", "2027-01-01 00:00 +00", []string{"2027-01-02 00:00 +09"}},
		{"0 3 * * 7 UTC", "2027-01-01 00:00 +00", []string{"2027-01-03 03:00 +00"}},
		{"0 3 2 * mon UTC", "2027-01-01 00:00 +00", []string{"2027-01-02 03:00 +00", "2027-01-04 03:00 +00"}},
		{"0 0 29 2 * Europe/Berlin", "2096-03-01 00:00 +00", []string{"2104-02-29 00:00 +01"}},
		{"0 3 * * * Europe/Berlin", "2040-12-30 12:00 +00", []string{"2040-12-31 03:00 +01", "2041-01-01 03:00 +01"}},
		// The clocks go forward, and then back.
		{"30 2 * * * Europe/Berlin", "2027-03-27 12:00 +01", []string{"2027-03-28 03:00 +02", "2027-03-29 02:30 +02"}},
		{"0 3 * * * Europe/Berlin", "2027-03-27 12:00 +01", []string{"2027-03-28 03:00 +02", "2027-03-29 03:00 +02"}},
		{"0 2 * * * America/New_York", "2027-03-13 12:00 -05", []string{"2027-03-14 03:00 -04", "2027-03-15 02:00 -04"}},
		{"@daily America/Havana", "2027-03-13 12:00 -05", []string{"2027-03-14 01:00 -04", "2027-03-15 00:00 -04"}},
		{"30 2 * * * Europe/Berlin", "2027-10-30 12:00 +02", []string{"2027-10-31 02:30 +02", "2027-11-01 02:30 +01"}},
		{"0 3 * * * Europe/Berlin", "2027-10-30 12:00 +02", []string{"2027-10-31 03:00 +01", "2027-11-01 03:00 +01"}},
		{"30 * * * * Europe/Berlin", "2027-10-31 02:00 +02", []string{"2027-10-31 02:30 +02", "2027-10-31 02:30 +01", "2027-10-31 03:30 +01"}},
	} {
		var schedule Schedule
		at, err := time.Parse(layout, c.from)
		if err == nil {
			err = schedule.UnmarshalText([]byte(c.schedule))
		}
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for range c.want {
			at = schedule.Next(at)
			got = append(got, at.Format(layout))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q from %s gives %q, want %q", c.schedule, c.from, got, c.want)
		}
	}
}

func TestABadScheduleSaysWhatToWrite(t *testing.T) {
	for text, want := range map[string]string{
		"0 3 * *": "write minute, hour", "0 24 * * *": "above maximum", "0 0 3 * * *": "where the time zone goes", "0 3 * * * Berlin": "where the time zone goes",
		"@every 5m": "*/10", "@reboot": "@daily", "TZ=UTC 0 3 * * *": "zone last", "0 0 31 2,4 *": "never comes", "*/0 * * * *": "cannot read", ", * * * *": "never comes",
	} {
		if err := new(Schedule).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestWhatMakesNoSenseWithAManualJobIsRefused(t *testing.T) {
	const job = "containers: {db: {image: a}, job: {image: a, job: manual}, "
	for text, words := range map[string]string{
		job + `app: {image: a, schedule: "@daily"}}`:                             "only a manual job",
		job + `app: {image: a, job: once, schedule: "@daily"}}`:                  "only a manual job",
		job + `app: {image: a, job: manual, schedule: "0 3 * *"}}`:               "write minute",
		job + `app: {image: a, depends_on: [job]}}`:                              "nothing can wait for it",
		job + `app: {image: a, network_mode: "service:job"}}`:                    "no namespace between its runs",
		job + `app: {image: a, job: manual, depends_on: {db: {restart: true}}}}`: "does not run when",
		job + `app: {image: a, job: manual, adopts: old}}`:                       "remove adopts",
	} {
		_, _, problems := loadRollout(t, text)
		expectOne(t, text, problems, 2, words)
	}
}
