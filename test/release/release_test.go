// Package release tests refit's two promises against each commit in the file "commits": a program
// written against a release keeps working, and an upgrade reads what a release stored and restarts nothing.
package release

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// commits has one release on each line. lab/test reads it too, to download their modules.
//
//go:embed commits
var commits string

const checkout = "../.."

// release is a released commit. The first test that needs it builds it.
type release struct {
	commit, source, binary string
	build                  func() error
}

var releases []release

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "refit-releases-")
	if err != nil {
		panic(err)
	}
	for commit := range strings.FieldsSeq(commits) {
		r := release{commit: commit, source: filepath.Join(dir, commit), binary: filepath.Join(dir, commit, "bin", "refit")}
		r.build = sync.OnceValue(r.compile)
		releases = append(releases, r)
	}
	code := rig.MainWith(m, 4)
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// buildFlags match the tests' own, so that the build cache already holds the dependencies.
// The release's own packages get no optimisation or debug data, which builds them faster.
func buildFlags() []string {
	return []string{raceFlag(), "-gcflags=refit/...=-N -l -dwarf=false", "-ldflags=-s -w"}
}

func raceFlag() string {
	info, _ := debug.ReadBuildInfo() // a module's binaries always have it
	return fmt.Sprint("-race=", slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
}

func (r release) compile() error {
	for _, command := range [][]string{
		{"git", "-C", checkout, "archive", "--prefix", r.commit + "/", "--output", r.source + ".tar", r.commit},
		{"tar", "-xf", r.source + ".tar", "-C", filepath.Dir(r.source)},
		slices.Concat([]string{"go", "-C", r.source, "build", "-buildvcs=false", "-o", r.binary}, buildFlags(), []string{"./cmd/refit"}),
	} {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Env = append(os.Environ(), "GOGC=400") // the compiler runs faster with fewer collections
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, output)
		}
	}
	return nil
}

// eachRelease runs a parallel subtest for each release, once that is built.
func eachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for _, r := range releases {
		t.Run(r.commit[:7], func(t *testing.T) {
			t.Parallel()
			if output, err := exec.Command("git", "-C", checkout, "cat-file", "-e", r.commit).CombinedOutput(); err != nil {
				t.Skipf("needs release %.7s in the git history; in a shallow clone, run `git fetch --unshallow` (%v %s)", r.commit, err, strings.TrimSpace(string(output)))
			}
			must(t, r.build())
			test(t, r)
		})
	}
}

// addSecret has the site's binary make a key, and encrypt the variable "word" with it.
func addSecret(t *testing.T, s *rig.Site) {
	t.Helper()
	key := filepath.Join(t.TempDir(), "key")
	s.OK("secret", "keygen", "--out", key)
	s.Write("refit.d/secret.yaml", "vars_files: [secrets.yml]\nrecipients: "+lab.Run(t, "grep", "-om1", "age1.*", key))
	s.Write("secrets.yml", "word: swordfish\n")
	s.OK("secret", "encrypt", "--file", s.Path("secrets.yml"))
	s.Env = append(s.Env, "REFIT_IDENTITY="+key)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
