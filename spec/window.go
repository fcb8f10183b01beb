package spec

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // so that a zone is known on a host or CI machine without a zone database

	"refit/internal/lazy"
)

// Window is when the agent may replace a healthy workload. The zero Window is always open.
type Window struct {
	text string
	// days are those on which it opens, indexed by time.Weekday.
	days [7]bool
	// opens and closes are minutes after that day's midnight, so closes may exceed a day.
	opens, closes int
	zone          *time.Location
}

const minutesPerDay = 24 * 60

var windowSyntax = lazy.MustCompile(`^(?:([A-Za-z][A-Za-z, -]*?) )?(\d\d?):([0-5]\d) ?- ?(\d\d?):([0-5]\d)(?: (\S+))?$`)

// IsZero reports whether no window was given.
func (w Window) IsZero() bool { return w.text == "" }

// String returns the window as it was written.
func (w Window) String() string { return w.text }

// Next returns now if the window is open, and else the time at which it opens.
func (w Window) Next(now time.Time) time.Time {
	if w.IsZero() {
		return now
	}
	year, month, today := now.In(w.zone).Date()
	// Yesterday's window may last past midnight.
	for day := today - 1; ; day++ {
		if !w.days[time.Date(year, month, day, 12, 0, 0, 0, w.zone).Weekday()] {
			continue
		}
		opens := time.Date(year, month, day, 0, w.opens, 0, 0, w.zone)
		closes := time.Date(year, month, day, 0, w.closes, 0, 0, w.zone)
		if !closes.After(opens) { // the clocks went forward over it
			closes = opens.Add(time.Duration(w.closes-w.opens) * time.Minute)
		}
		if now.Before(opens) {
			return opens
		}
		if now.Before(closes) {
			return now
		}
	}
}

// UnmarshalText reads a window such as "Sat 02:00-04:00 Europe/Berlin". Empty text is the zero Window.
func (w *Window) UnmarshalText(text []byte) error {
	parsed := Window{text: strings.Join(strings.Fields(string(text)), " "), zone: time.Local}
	if parsed.IsZero() {
		*w = Window{}
		return nil
	}
	match := windowSyntax.FindStringSubmatch(parsed.text)
	if match == nil {
		return fmt.Errorf(`cannot read %q; write one such as "Sat 02:00-04:00 Europe/Berlin"`, text)
	}
	parsed.opens, parsed.closes = minutes(match[2], match[3]), minutes(match[4], match[5])
	if parsed.opens >= minutesPerDay || parsed.closes > minutesPerDay || parsed.opens == parsed.closes {
		return fmt.Errorf("%q needs two different times from 00:00 to 24:00; correct them", text)
	}
	if parsed.closes < parsed.opens {
		parsed.closes += minutesPerDay
	}
	var err error
	if parsed.days, err = parseDays(match[1]); err != nil {
		return err
	}
	if zone := match[6]; zone != "" {
		if parsed.zone, err = time.LoadLocation(zone); err != nil {
			return fmt.Errorf("unknown time zone %q; write one such as Europe/Berlin or UTC", zone)
		}
	}
	*w = parsed
	return nil
}

// minutes takes digits that windowSyntax has matched.
func minutes(hour, minute string) int {
	h, _ := strconv.Atoi(hour)
	m, _ := strconv.Atoi(minute)
	return h*60 + m
}

func parseDays(text string) (days [7]bool, err error) {
	if text == "" {
		text = "Sun-Sat"
	}
	for span := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, err := parseDay(from)
		if err != nil {
			return days, err
		}
		last, err := parseDay(to)
		if err != nil {
			return days, err
		}
		for day := first; day != last; day = (day + 1) % 7 {
			days[day] = true
		}
		days[last] = true
	}
	return days, nil
}

func parseDay(name string) (time.Weekday, error) {
	name = strings.TrimSpace(name)
	for day := time.Sunday; day <= time.Saturday; day++ {
		if strings.EqualFold(name, day.String()) || strings.EqualFold(name, day.String()[:3]) {
			return day, nil
		}
	}
	return 0, fmt.Errorf("unknown day %q; write days such as Sat, Mon-Fri or Sat,Sun", name)
}
