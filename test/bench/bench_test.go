// Package bench measures the refit binary on real engines, beside what it has to beat. Each benchmark
// takes a fixed number of samples, in turn with its peer's so that noise hits both, and reports medians.
package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// until polls more finely than lab.Eventually, as its delay is part of the measurement.
func until(b *testing.B, what string, condition func() bool) {
	b.Helper()
	for deadline := time.Now().Add(lab.Patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("gave up waiting for %s", what)
		}
	}
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// report gives the median in milliseconds, and returns it. The quartiles show how noisy the run was.
func report(b *testing.B, unit string, samples []time.Duration) float64 {
	b.Helper()
	sorted := slices.Sorted(slices.Values(samples))
	quartile := func(n int) float64 { return float64(sorted[len(sorted)*n/4]) / float64(time.Millisecond) }
	if len(sorted) > 1 {
		b.Logf("%s: the middle half of %d samples took %.1f to %.1f ms", unit, len(sorted), quartile(1), quartile(3))
	}
	b.ReportMetric(quartile(2), unit+"-ms")
	b.ReportMetric(0, "ns/op")
	return quartile(2)
}

// compare reports both medians, and their ratio. It returns the first.
func compare(b *testing.B, we string, ours []time.Duration, they string, theirs []time.Duration) float64 {
	b.Helper()
	median := report(b, we, ours)
	b.ReportMetric(median/report(b, they, theirs), we+"/"+they)
	return median
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func run(b *testing.B, command ...string) string {
	b.Helper()
	output, err := try(command...)
	must(b, err)
	return output
}

// try has no deadline, as Ansible takes minutes.
func try(command ...string) (string, error) {
	output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return string(output), nil
}

// peakMegabytes runs a command under a small parent: a child of this process would start with its peak.
func peakMegabytes(b *testing.B, command ...string) float64 {
	const parent = `import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)`
	var kibibytes float64
	_, err := fmt.Sscan(run(b, append([]string{"python3", "-c", parent}, command...)...), &kibibytes)
	must(b, err)
	return kibibytes * 1024 / 1e6
}

func write(b *testing.B, path, content string) {
	b.Helper()
	must(b, os.MkdirAll(filepath.Dir(path), 0o755))
	must(b, os.WriteFile(path, []byte(content), 0o644))
}
