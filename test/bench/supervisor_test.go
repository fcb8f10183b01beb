package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"refit/test/internal/rig"
)

// BenchmarkSupervisors measures the memory of each of 200 supervisors, once deploy has found all their programs ready.
// One program has written 20,000 lines, after which its supervisor also has the memory of Go's collector.
// PSS counts a page that several processes share, such as one of the binary, in equal parts to each.
func BenchmarkSupervisors(b *testing.B) {
	const processes = 200
	site := rig.New(b)
	site.Write("lines.py", "import time\nfor i in range(20000): print(i); time.sleep(0.001)\nprint('started'); time.sleep(86400)\n")
	spec := fmt.Sprintf("processes:\n  logging: {command: [python3, -u, %q], ready: {log: started, timeout: 5m}}\n", site.Path("lines.py"))
	for i := range processes - 1 {
		spec += fmt.Sprintf("  p%d: {command: [sh, -c, 'echo started; exec sleep 86400'], ready: {log: started}}\n", i)
	}
	site.Spec(spec)
	site.OK("deploy")

	procs, err := procfs.AllProcs()
	must(b, err)
	var quiet, logging []float64
	for _, proc := range procs {
		args, _ := proc.CmdLine() // one that has ended is not ours
		if len(args) == 3 && args[0] == "refit-supervisor" && strings.HasPrefix(args[2], site.State) {
			memory, err := proc.ProcSMapsRollup()
			must(b, err)
			if pss := float64(memory.Pss) / 1e6; strings.HasPrefix(args[1], "logging.") {
				logging = append(logging, pss)
			} else {
				quiet = append(quiet, pss)
			}
		}
	}
	if len(quiet) != processes-1 || len(logging) != 1 {
		b.Fatalf("found %d and %d supervisors, of %d", len(quiet), len(logging), processes)
	}
	slices.Sort(quiet)
	b.ReportMetric(quiet[len(quiet)/2], "median-PSS-MB")
	b.ReportMetric(slices.Max(quiet), "largest-quiet-PSS-MB")
	b.ReportMetric(logging[0], "logging-PSS-MB")
	b.ReportMetric(0, "ns/op")
}
