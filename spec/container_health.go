package spec

import (
	"reflect"
	"strings"
	"time"
)

type healthcheckEntry struct {
	Test          healthTest `yaml:"test"`
	Interval      duration   `yaml:"interval"`
	Timeout       duration   `yaml:"timeout"`
	StartPeriod   duration   `yaml:"start_period"`
	StartInterval duration   `yaml:"start_interval"`
	Retries       int        `yaml:"retries"`
	Disable       bool       `yaml:"disable"`
}

// healthTest is a list as the engine takes it, or a string for the container's shell.
type healthTest []string

func (v *healthTest) unmarshalNode(d *decoder, n node, name string) {
	words := commandLine{"CMD-SHELL", n.Value}
	if !n.isScalar() {
		words.unmarshalNode(d, n, name)
	} else if first, _, _ := strings.Cut(strings.TrimSpace(n.Value), " "); isTestForm(first) {
		d.warn(n.pos(), "the shell would look for a program called %s; remove that word, or write test as a list", first)
	}
	switch {
	case len(words) == 0:
	case strings.EqualFold(words[0], "NONE"):
		*v = healthTest{"NONE"}
	case len(words) > 1 && isTestForm(words[0]):
		*v = healthTest(words)
	default:
		d.fail(n.pos(), "test as a list is [CMD, program, ...], [CMD-SHELL, line] or [NONE]; write one of those, or a string")
	}
}

func isTestForm(word string) bool { return word == "CMD" || word == "CMD-SHELL" }

func (e healthcheckEntry) healthcheck() *Healthcheck {
	if e.Disable || len(e.Test) > 0 && e.Test[0] == "NONE" {
		return &Healthcheck{Test: []string{"NONE"}}
	}
	if reflect.ValueOf(e).IsZero() {
		return nil
	}
	return &Healthcheck{
		Test:          e.Test,
		Interval:      time.Duration(e.Interval),
		Timeout:       time.Duration(e.Timeout),
		StartPeriod:   time.Duration(e.StartPeriod),
		StartInterval: time.Duration(e.StartInterval),
		Retries:       e.Retries,
	}
}
