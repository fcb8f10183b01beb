//go:build linux

package system

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
	"refit/spec"
)

func TestOnAHost(t *testing.T) {
	t.Parallel()
	if !lab.BesideSystemd(t) {
		return
	}
	// This one sets a variable of the package, so it ends before the others begin.
	t.Run("a new file gets the policy's label", func(t *testing.T) { newFilesAreLabelled(newFixture(t)) })
	for _, test := range slices.Concat(fileTests, unitTests) {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(newFixture(t))
		})
	}
}

type hostTest struct {
	name string
	run  func(*fixture)
}

// fixture is a site with one workload, and a folder of its own under the host's /etc.
type fixture struct {
	*testing.T
	*driver
	dir string
}

func newFixture(t *testing.T) *fixture {
	name := lab.Site(t)
	check(t, os.Mkdir("/etc/"+name, 0o755))
	return &fixture{t, New(runtime.Site{Name: name}).(*driver), "/etc/" + name}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sh runs a script in the fixture's folder. $S is the site's name.
func (f *fixture) sh(script string) string {
	f.Helper()
	return lab.Run(f, "sh", "-ec", fmt.Sprintf("umask 022; cd %s; S=%s; %s", f.dir, f.store.site, script))
}

func (f *fixture) expect(script, want string) {
	f.Helper()
	if got := f.sh(script); got != want {
		f.Fatalf("`%s` gives\n%s\nwant\n%s", script, got, want)
	}
}

// file has the default mode and owner.
func (f *fixture) file(name, content string) spec.File {
	if !strings.HasPrefix(name, "/") {
		name = f.dir + "/" + name
	}
	return spec.File{Path: name, Content: []byte(content), Mode: 0o644, KeepMode: true}
}

func revision(def spec.System, files ...spec.File) runtime.Revision {
	return runtime.Revision{Tag: runtime.Tag{Name: "w", Hash: digestOf(fmt.Append(nil, def, files))}, Definition: &def, Files: files}
}

func (f *fixture) list() []runtime.Instance {
	f.Helper()
	instances, err := f.List(f.Context(), "w")
	check(f.T, err)
	return instances
}

// deploy makes the loop's calls for a Configurer.
func (f *fixture) deploy(def spec.System, files ...spec.File) runtime.Instance {
	f.Helper()
	old := f.list()
	inst, err := f.Stage(f.Context(), revision(def, files...))
	check(f.T, err)
	check(f.T, f.Activate(f.Context(), inst))
	for _, inst := range old {
		check(f.T, f.Remove(f.Context(), inst))
	}
	return f.list()[0]
}

func (f *fixture) write(files ...spec.File) runtime.Instance {
	f.Helper()
	return f.deploy(spec.System{}, files...)
}

func (f *fixture) remove() {
	f.Helper()
	for _, inst := range f.list() {
		check(f.T, f.Remove(f.Context(), inst))
	}
}

func (f *fixture) awaitState(state runtime.State) (inst runtime.Instance) {
	f.Helper()
	lab.Eventually(f, "the state "+string(state), func() bool {
		inst = f.list()[0]
		return inst.State == state
	})
	return inst
}

// expectRefusal asks both a plan and a change.
func (f *fixture) expectRefusal(want string, def spec.System, files ...spec.File) {
	f.Helper()
	_, planned := f.Overwrites(f.Context(), revision(def, files...))
	_, staged := f.Stage(f.Context(), revision(def, files...))
	for _, err := range []error{planned, staged} {
		if !errors.Is(err, runtime.ErrRefused) || !strings.Contains(err.Error(), want) {
			f.Errorf("got the error %v, want a refusal with %q", err, want)
		}
	}
}
