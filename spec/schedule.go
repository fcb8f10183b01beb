package spec

import (
	"fmt"
	"slices"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// Schedule is when the agent runs a job. The zero Schedule never does.
type Schedule struct {
	text  string
	times *cron.SpecSchedule
	zone  *time.Location
}

const (
	scheduleExample = `write minute, hour, day, month and weekday, such as "0 3 * * *" or "0 3 * * Sun Europe/Berlin"`
	// longestGap, in years, is that between two leap days around 2100.
	longestGap = 8
)

var scheduleWords = []string{"@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"}

// IsZero reports whether no schedule was given.
func (s Schedule) IsZero() bool { return s.text == "" }

// String returns the schedule as it was written.
func (s Schedule) String() string { return s.text }

// MarshalText returns the same.
func (s Schedule) MarshalText() ([]byte, error) { return []byte(s.text), nil }

// UnmarshalText reads cron's five fields or a word such as @daily, and then an optional zone. Empty text is the zero Schedule.
func (s *Schedule) UnmarshalText(text []byte) error {
	fields := strings.Fields(string(text))
	if len(fields) == 0 {
		*s = Schedule{}
		return nil
	}
	parsed, count := Schedule{text: strings.Join(fields, " "), zone: time.Local}, 5
	if strings.HasPrefix(fields[0], "@") {
		if count = 1; !slices.Contains(scheduleWords, fields[0]) {
			return fmt.Errorf(`refit has no %q; write @hourly, @daily, @weekly, @monthly, @yearly, or five fields such as "*/10 * * * *"`, fields[0])
		}
	}
	switch {
	case strings.Contains(fields[0], "="):
		return fmt.Errorf(`cannot read %q; write the zone last, as in "0 3 * * * Europe/Berlin"`, text)
	case len(fields) < count || len(fields) > count+1:
		return fmt.Errorf("cannot read %q; %s", text, scheduleExample)
	case len(fields) > count:
		zone, err := time.LoadLocation(fields[count])
		if err != nil {
			return fmt.Errorf("%q stands where the time zone goes, and is none; %s", fields[count], scheduleExample)
		}
		parsed.zone = zone
	}
	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom)
	times, err := parser.WithMaxSearchYears(longestGap).Parse(strings.Join(fields[:count], " "))
	if err != nil {
		return fmt.Errorf("cannot read %q (%w); %s", text, err, scheduleExample)
	}
	parsed.times = times.(*cron.SpecSchedule) // only @every gives another type
	if times.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return fmt.Errorf("%q never comes; name a time, and a day that one of its months has", text)
	}
	*s = parsed
	return nil
}

// Next returns the first scheduled time after t, or zero for the zero Schedule. As in cron, a time that the clocks
// skip comes when they jump, and one that they repeat comes once, unless the schedule has every hour.
func (s Schedule) Next(t time.Time) time.Time {
	if s.IsZero() {
		return time.Time{}
	}
	// The library is asked for one offset from UTC at a time, so that it never meets a jump.
	for t = t.In(s.zone); ; {
		from := t.Add(time.Nanosecond)
		next := s.times.Next(t.In(time.FixedZone("", int(offsetAt(from).Seconds())))).In(s.zone)
		_, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) { // as on the last day of some leap years
			end = from.Add(time.Hour)
		}
		switch {
		case !end.IsZero() && !next.Before(end):
			if next.Sub(end) < jumpAt(end) {
				return end
			}
			t = end.Add(-time.Nanosecond)
		case s.everyHour() || !repeated(next):
			return next
		default:
			t = next
		}
	}
}

func (s Schedule) everyHour() bool {
	const hours = 1<<24 - 1
	return s.times.Hour&hours == hours
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// jumpAt is how far the clocks go forward at t.
func jumpAt(t time.Time) time.Duration { return offsetAt(t) - offsetAt(t.Add(-time.Second)) }

// repeated reports whether the clocks have shown t before, and have gone back since.
func repeated(t time.Time) bool {
	start, _ := t.ZoneBounds()
	return !start.IsZero() && t.Sub(start) < -jumpAt(start)
}
