package signals

import (
	"syscall"
	"testing"
)

func TestNamesBecomeNumbers(t *testing.T) {
	for name, want := range map[string]syscall.Signal{
		"SIGHUP": 1, "quit": 3, "15": 15, "SIGRTMIN": 34, "SIGRTMIN+3": 37, "SIGRTMAX-1": 63,
		"": 0, "0": 0, "65": 0, "SIGNONE": 0, "SIGRTMAX+1": 0, "SIGRTMINI": 0,
	} {
		if got, err := Parse(name); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d and %v, want %d", name, got, err, want)
		}
	}
}
