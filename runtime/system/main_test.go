//go:build linux

package system

import (
	"bytes"
	"flag"
	"os"
	"strings"
	"testing"

	"refit/internal/lab"
)

var booted = flag.Bool("booted", false, "the tests run beside a lab host's systemd, and may change that host")

// onHost runs the test's parts in one lab host with systemd, as the driver changes the host that it runs on.
func onHost(t *testing.T, parts map[string]func(*testing.T)) {
	if *booted {
		for name, part := range parts {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				part(t)
			})
		}
		return
	}
	pattern := "^" + t.Name() + "$"
	if _, below, narrowed := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); narrowed {
		pattern += "/" + below
	}
	said, err := lab.NewSystemdHost(t).Command(t.Context(), "booted", os.Args[0], "-booted", "-test.v", "-test.parallel=16", "-test.run", pattern).CombinedOutput()
	if err != nil || !bytes.Contains(said, []byte("--- PASS: "+t.Name()+"/")) || bytes.Contains(said, []byte("--- SKIP")) {
		t.Fatalf("%v\n%s", err, said)
	}
	t.Logf("%s", said)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
