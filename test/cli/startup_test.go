package cli

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"refit/test/internal/rig"
)

// Every command pays for every package's initialisers. If this fails, make the new one lazy, as with
// internal/lazy or sync.OnceValue. For a supervisor, see the imports of runtime/process/internal/supervise.
func TestInitialisersAllocateLittle(t *testing.T) {
	for _, tt := range []struct {
		args   []string
		budget int
	}{
		{[]string{"refit", "version"}, 42_000},
		{[]string{"refit-supervisor", "id", t.TempDir()}, 5_000},
	} {
		cmd := &exec.Cmd{Path: rig.Binary, Args: tt.args, Env: []string{"GODEBUG=inittrace=1"}}
		trace, _ := cmd.CombinedOutput() // a supervisor that gets no order fails
		total, largest := 0, ""
		for line := range strings.Lines(string(trace)) {
			var name string
			var at, took float64
			var bytes, count int
			if _, err := fmt.Sscanf(line, "init %s @%f ms, %f ms clock, %d bytes, %d allocs", &name, &at, &took, &bytes, &count); err == nil {
				if total += count; count > 500 {
					largest += line
				}
			}
		}
		if total == 0 || total > tt.budget {
			t.Errorf("the initialisers of %s allocate %d times, and the budget is %d. The largest are:\n%s", tt.args[0], total, tt.budget, largest)
		}
	}
}
