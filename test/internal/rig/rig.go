// Package rig drives the real refit binary on a site of a test's own, as an operator would.
package rig

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
)

// Binary is the refit under test. Main builds it.
var Binary string

// Main builds refit, with the race detector if the tests have it, and runs them. lab/test builds
// one for all packages.
func Main(m *testing.M) int {
	if Binary = os.Getenv("REFIT_TEST_BINARY"); Binary != "" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "refit-bin-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = os.RemoveAll(dir) }()
	Binary = filepath.Join(dir, "refit")
	info, _ := debug.ReadBuildInfo() // a module's binaries always have it
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-o", Binary, "refit/cmd/refit")
	if output, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "building refit: %v\n%s", err, output)
		return 1
	}
	return m.Run()
}

// MainWith is Main for tests that mostly wait, for which the number of cores is no measure.
func MainWith(m *testing.M, parallel int) int {
	if err := flag.Set("test.parallel", fmt.Sprint(parallel)); err != nil {
		panic(err)
	}
	return Main(m)
}

// Site is a directory, a state folder and a site name that no other test uses.
type Site struct {
	t                testing.TB
	Name, Dir, State string
	// Env is added to refit's environment.
	Env []string
	// Host is where refit runs; nil for beside the test.
	Host *lab.Host
	// Binary is run in place of the refit under test, if set.
	Binary string
	// Quiet keeps Start from showing a command's whole output when the test fails.
	Quiet bool
	// Patience is how long a command may take, if that is not ten minutes.
	Patience time.Duration
}

// New returns an empty site, which is destroyed when the test ends.
func New(t testing.TB) *Site { return NewOn(t, nil) }

// NewOn is New for a lab host of the test's own.
func NewOn(t testing.TB, host *lab.Host) *Site {
	t.Helper()
	root := t.TempDir()
	s := &Site{t: t, Name: lab.Site(t), Dir: filepath.Join(root, "site"), State: filepath.Join(root, "state"), Host: host}
	if host == nil {
		s.Env = []string{"REFIT_RUN=" + filepath.Join(root, "run")}
	}
	s.Spec("")
	t.Cleanup(func() {
		if host != nil {
			return // it all ends with the host
		}
		s.Spec("")
		if result := s.Run("destroy", "--yes", "--data"); result.Code != 0 {
			t.Errorf("cleaning up: %s", result)
		}
	})
	return s
}

// Path is the absolute path of a file in the directory.
func (s *Site) Path(name string) string { return filepath.Join(s.Dir, name) }

// Spec writes refit.yaml: the site's name, and then body.
func (s *Site) Spec(body string) {
	s.t.Helper()
	s.Write("refit.yaml", "site: "+s.Name+"\n"+body)
}

// Write saves a file of the directory in place, making its folders.
func (s *Site) Write(name, content string) {
	s.t.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.Path(name)), 0o755))
	s.must(os.WriteFile(s.Path(name), []byte(content), 0o644))
}

// Edit replaces text in a file of the directory, where it must occur.
func (s *Site) Edit(name, from, to string) {
	s.t.Helper()
	content, err := os.ReadFile(s.Path(name))
	s.must(err)
	if !strings.Contains(string(content), from) {
		s.t.Fatalf("%s does not contain %q", name, from)
	}
	s.Write(name, strings.ReplaceAll(string(content), from, to))
}

// Remove deletes a file or folder of the directory.
func (s *Site) Remove(name string) {
	s.t.Helper()
	s.must(os.RemoveAll(s.Path(name)))
}

func (s *Site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
