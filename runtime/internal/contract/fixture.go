package contract

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/runtime"
	"refit/spec"
)

// fixture is one test's site. Its methods fail the test on any error.
type fixture struct {
	*testing.T
	harness Harness
	// forAnySite is the harness as it was given, for another fixture.
	forAnySite Harness
	site       runtime.Site
	driver     runtime.Driver
}

func newFixture(t *testing.T, h Harness) *fixture {
	site := runtime.Site{
		Name:      "contract" + strings.ToLower(rand.Text()[:8]),
		ConfigDir: t.TempDir(),
		StateDir:  filepath.Join(t.TempDir(), "state"),
		RunDir:    filepath.Join(t.TempDir(), "run"),
	}
	f := &fixture{T: t, harness: h, forAnySite: h, site: site, driver: h.NewDriver(t, site)}
	own := strings.NewReplacer("{site}", site.Name)
	f.harness.FilesDir, f.harness.DataDir = own.Replace(h.FilesDir), own.Replace(h.DataDir)
	t.Cleanup(f.destroy)
	return f
}

func (f *fixture) destroy() {
	// The test's own context has ended by now.
	ctx, cancel := context.WithTimeout(context.Background(), f.harness.Timeout)
	defer cancel()
	instances, err := f.driver.List(ctx, "")
	f.must(err)
	for _, inst := range instances {
		f.must(f.driver.Stop(ctx, inst))
		f.must(f.driver.Remove(ctx, inst))
	}
	if purger, ok := f.driver.(runtime.Purger); ok {
		_, err := purger.Purge(ctx, true)
		f.must(err)
	}
}

// optional returns the driver as an optional interface, or fails the test.
func optional[T any](f *fixture) T {
	f.Helper()
	driver, ok := f.driver.(T)
	if !ok {
		f.Fatalf("the driver is no %T", (*T)(nil))
	}
	return driver
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// ctx bounds one call, so that a driver that hangs fails its test.
func (f *fixture) ctx() context.Context {
	ctx, cancel := context.WithTimeout(f.Context(), f.harness.Timeout)
	f.Cleanup(cancel)
	return ctx
}

// await polls until condition reports true. Its text says what it saw.
func (f *fixture) await(what string, condition func() (bool, string)) {
	f.Helper()
	deadline := time.Now().Add(f.harness.Timeout)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		done, saw := condition()
		if done {
			return
		}
		if time.Now().After(deadline) {
			f.Fatalf("gave up waiting for %s; last saw %s", what, saw)
		}
		time.Sleep(pause)
	}
}

func (f *fixture) file(name, content string) spec.File {
	return spec.File{Path: path.Join(f.harness.FilesDir, name), Content: []byte(content), Mode: 0o644}
}

// revision does what the agent does before Stage: it writes the files and resolves the facts.
func (f *fixture) revision(name string, b Behaviour, files ...spec.File) runtime.Revision {
	f.Helper()
	definition := f.harness.Define(f.site, name, b)
	if f.harness.Files != nil {
		files = slices.Concat(files, f.harness.Files(f.site, name, b))
		slices.SortFunc(files, func(a, b spec.File) int { return strings.Compare(a.Path, b.Path) })
	}
	hash := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, b.Script, files)))
	rev := runtime.Revision{
		Tag:        runtime.Tag{Name: name, Hash: hash, Claims: definition.Claims(spec.Ready{})},
		Definition: definition,
		Files:      files,
		Dir:        filepath.Join(f.site.ConfigDir, "revisions", name, hash[:12]),
	}
	f.must(os.MkdirAll(rev.Dir, 0o700))
	for _, file := range files {
		f.write(filepath.Join(rev.Dir, file.Path), file)
	}
	if fetcher, ok := f.driver.(runtime.Fetcher); ok {
		f.must(fetcher.Fetch(f.ctx(), rev, false, func(string) {}))
	}
	if resolver, ok := f.driver.(runtime.Resolver); ok {
		facts, err := resolver.Facts(f.ctx(), []runtime.Revision{rev})
		f.must(err)
		rev.Facts = facts[0]
	}
	return rev
}

func (f *fixture) write(target string, file spec.File) {
	f.Helper()
	f.must(os.MkdirAll(filepath.Dir(target), 0o750))
	if file.Folder {
		f.must(os.MkdirAll(target, file.Mode))
	} else {
		f.must(os.WriteFile(target, file.Content, file.Mode))
	}
	f.must(os.Chmod(target, file.Mode))
}

func (f *fixture) stage(rev runtime.Revision) runtime.Instance {
	f.Helper()
	inst, err := f.driver.Stage(f.ctx(), rev)
	f.must(err)
	return inst
}

// start stages and activates a workload that has no running instance.
func (f *fixture) start(name string, b Behaviour, files ...spec.File) runtime.Instance {
	f.Helper()
	inst := f.stage(f.revision(name, b, files...))
	f.must(f.driver.Activate(f.ctx(), inst))
	return f.observe(inst)
}

func (f *fixture) running(name string) runtime.Instance {
	f.Helper()
	return f.awaitState(f.start(name, serving("echo up")), runtime.Running)
}

// replace makes the agent's calls, in the agent's order.
func (f *fixture) replace(old runtime.Instance, rev runtime.Revision) runtime.Instance {
	f.Helper()
	next := f.stage(rev)
	f.must(f.driver.Stop(f.ctx(), old))
	f.must(f.driver.Activate(f.ctx(), next))
	f.must(f.driver.Remove(f.ctx(), old))
	return f.awaitState(next, runtime.Running)
}

func (f *fixture) restart(inst runtime.Instance) runtime.Instance {
	f.Helper()
	f.must(f.driver.Stop(f.ctx(), inst))
	f.must(f.driver.Activate(f.ctx(), f.observe(inst)))
	return f.awaitState(inst, runtime.Running)
}

func (f *fixture) discard(inst runtime.Instance) {
	f.Helper()
	f.must(f.driver.Stop(f.ctx(), inst))
	f.must(f.driver.Remove(f.ctx(), inst))
}

func (f *fixture) list(name string) []runtime.Instance {
	f.Helper()
	instances, err := f.driver.List(f.ctx(), name)
	f.must(err)
	return instances
}

// observe returns the instance as it is now.
func (f *fixture) observe(inst runtime.Instance) runtime.Instance {
	f.Helper()
	instances := f.list(inst.Name)
	i := slices.IndexFunc(instances, func(other runtime.Instance) bool { return other.ID == inst.ID })
	if i < 0 {
		f.Fatalf("instance %s is not among %+v", inst.ID, instances)
	}
	return instances[i]
}

func (f *fixture) awaitInstance(inst runtime.Instance, what string, ok func(runtime.Instance) bool) runtime.Instance {
	f.Helper()
	f.await(what, func() (bool, string) {
		inst = f.observe(inst)
		return ok(inst), fmt.Sprintf("%+v", inst)
	})
	return inst
}

func (f *fixture) awaitState(inst runtime.Instance, state runtime.State) runtime.Instance {
	f.Helper()
	return f.awaitInstance(inst, "state "+string(state), func(now runtime.Instance) bool { return now.State == state })
}

func (f *fixture) logs(inst runtime.Instance, opts runtime.LogOptions) string {
	f.Helper()
	var out strings.Builder
	f.must(optional[runtime.Logger](f).Logs(f.ctx(), inst, opts, &out))
	return out.String()
}

func (f *fixture) awaitOutput(inst runtime.Instance, want string) {
	f.Helper()
	f.await(fmt.Sprintf("output %q", want), func() (bool, string) {
		out := f.logs(inst, runtime.LogOptions{})
		return strings.Contains(out, want), fmt.Sprintf("%q", out)
	})
}

// expectListed checks that List(name) gives exactly these instances.
func (f *fixture) expectListed(name string, want ...runtime.Instance) {
	f.Helper()
	if got := f.list(name); !slices.Equal(sortedIDs(got), sortedIDs(want)) {
		f.Fatalf("List(%q) = %+v, want the IDs %q", name, got, sortedIDs(want))
	}
}

func sortedIDs(instances []runtime.Instance) []string {
	var ids []string
	for _, inst := range instances {
		ids = append(ids, inst.ID)
	}
	slices.Sort(ids)
	return ids
}

func (f *fixture) expectState(inst runtime.Instance, want runtime.State) {
	f.Helper()
	if got := f.observe(inst).State; got != want {
		f.Fatalf("the instance is %s, want %s", got, want)
	}
}

// expectUndisturbed checks that a running instance is still on the same start.
func (f *fixture) expectUndisturbed(before runtime.Instance) {
	f.Helper()
	now := f.observe(before)
	if now.State != runtime.Running || now.Hash != before.Hash || !now.StartedAt.Equal(before.StartedAt) {
		f.Fatalf("the instance was %+v and is now %+v", before, now)
	}
}
