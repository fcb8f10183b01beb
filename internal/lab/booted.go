package lab

import (
	"bytes"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

// BesideSystemd runs a top-level test again in a new host with systemd, for code that changes the host that it runs on.
// It returns true there, and false in the first process once the other has passed. env is added to the other's environment.
func BesideSystemd(t *testing.T, env ...string) bool {
	t.Helper()
	const mark = "REFIT_LAB_BOOTED"
	if Inside() && os.Getenv(mark) != "" {
		return true
	}
	pattern := "^" + t.Name() + "$"
	if _, below, narrowed := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); narrowed {
		pattern += "/" + below
	}
	line := slices.Concat([]string{"booted", "env", mark + "=1"}, env, []string{os.Args[0], "-test.v", "-test.parallel=16", "-test.run", pattern})
	said, err := NewSystemdHost(t).Command(t.Context(), line...).CombinedOutput()
	if err != nil || !bytes.Contains(said, []byte("--- PASS: "+t.Name()+" ")) || bytes.Contains(said, []byte("--- SKIP")) {
		t.Fatalf("%v\n%s", err, said)
	}
	t.Logf("%s", said)
	return false
}
