package machine

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"refit/runtime"
	"refit/spec"
)

// fixture is a site with the servers a, b and c. Its clock is simulated, so the deadlines are the real ones.
type fixture struct {
	*testing.T
	*driver
	dir     string
	rack    *rack
	a, b, c *fakeServer
	reports []runtime.InstallReport
}

func simulate(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rack{}
		for range 3 {
			r.add()
		}
		test(newFixture(t, t.TempDir(), "shop", r))
	})
}

// cases runs each on a site of its own.
func cases(t *testing.T, tests map[string]func(*fixture)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { simulate(t, test) })
	}
}

func driverIn(dir, site string, r *rack) *driver {
	return newDriver(runtime.Site{Name: site, StateDir: filepath.Join(dir, site)}, filepath.Join(dir, "records"), filepath.Join(dir, "locks"), r)
}

func newFixture(t *testing.T, dir, site string, r *rack) *fixture {
	f := &fixture{T: t, driver: driverIn(dir, site, r), dir: dir, rack: r, a: r.servers[0], b: r.servers[1], c: r.servers[2]}
	f.declare(f.a.entry("a"), f.b.entry("b"), f.c.entry("c"))
	return f
}

func (f *fixture) declare(servers ...spec.Server) {
	f.UseHardware(spec.Hardware{Netboot: spec.Netboot{Interface: "br0", Port: 8067, Timeout: 15 * time.Minute}, Servers: servers})
}

// edit changes the directory's servers.
func (f *fixture) edit(change func(a, b *spec.Server)) {
	servers := slices.Clone(f.hardware.Load().Servers)
	change(&servers[0], &servers[1])
	f.declare(servers...)
}

// revision has one file, with the text.
func revision(name, image, text string, servers ...string) runtime.Revision {
	address := fmt.Sprintf("10.0.0.%d/24", name[0])
	return runtime.Revision{
		Tag:        runtime.Tag{Name: name, Hash: image + text, Facts: runtime.Facts{runtime.FactAddress + "br0": address}},
		Definition: &spec.Machine{Image: spec.Base{URL: "http://127.0.0.1/disk.raw", SHA256: image}, Interfaces: []spec.Interface{{Bridge: "br0", Address: spec.AutoAddress}}},
		Files:      []spec.File{{Path: "/etc/motd", Content: []byte("motd " + text), Mode: 0o644}},
		Servers:    servers, Timeout: 2 * time.Minute,
	}
}

// db may use the servers a and b.
func db(image, text string) runtime.Revision { return revision("db", image, text, "a", "b") }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) expect(ok bool, format string, args ...any) {
	f.Helper()
	if !ok {
		f.Fatalf(format, args...)
	}
}

// says checks that a text or an error has each part.
func (f *fixture) says(got any, parts ...string) {
	f.Helper()
	for _, part := range parts {
		f.expect(strings.Contains(fmt.Sprint(got), part), "got %q, want %q in it", fmt.Sprint(got), part)
	}
}

func (f *fixture) candidates(rev runtime.Revision) []runtime.Server {
	f.Helper()
	found, err := f.Candidates(f.Context(), rev)
	f.must(err)
	return found
}

func (f *fixture) installOn(ctx context.Context, rev runtime.Revision, confirmed []runtime.Server) (runtime.Instance, error) {
	return f.Install(ctx, rev, confirmed, func(report runtime.InstallReport) { f.reports = append(f.reports, report) })
}

func (f *fixture) tryInstall(rev runtime.Revision) error {
	f.Helper()
	_, err := f.installOn(f.Context(), rev, f.candidates(rev))
	return err
}

func (f *fixture) install(rev runtime.Revision) runtime.Instance {
	f.Helper()
	f.must(f.tryInstall(rev))
	return f.only(rev.Name, runtime.Running)
}

func (f *fixture) list(name string) []runtime.Instance {
	f.Helper()
	instances, err := f.List(f.Context(), name)
	f.must(err)
	return instances
}

// only returns the machine's one instance.
func (f *fixture) only(name string, state runtime.State) runtime.Instance {
	f.Helper()
	instances := f.list(name)
	f.expect(len(instances) == 1 && instances[0].State == state, "%s has %+v, want one %s instance", name, instances, state)
	return instances[0]
}

// tryDeploy makes the loop's calls for a revision that needs no install.
func (f *fixture) tryDeploy(rev runtime.Revision) error {
	f.Helper()
	ctx, old := f.Context(), f.list(rev.Name)
	next, err := f.Stage(ctx, rev)
	if err != nil {
		return err
	}
	for _, inst := range old {
		if inst.State != runtime.Created {
			f.must(f.Stop(ctx, inst))
		}
	}
	if err := f.Activate(ctx, next); err != nil {
		return err
	}
	for _, inst := range old {
		f.must(f.Remove(ctx, inst))
	}
	return f.Prove(ctx, next)
}

func (f *fixture) deploy(rev runtime.Revision) runtime.Instance {
	f.Helper()
	f.must(f.tryDeploy(rev))
	return f.only(rev.Name, runtime.Running)
}

func (f *fixture) discard(name string) {
	f.Helper()
	for _, inst := range f.list(name) {
		if inst.State != runtime.Created {
			f.must(f.Stop(f.Context(), inst))
		}
		f.must(f.Remove(f.Context(), inst))
	}
	f.expect(len(f.list(name)) == 0, "%s is still listed", name)
}

func (f *fixture) needs(rev runtime.Revision) string {
	f.Helper()
	why, err := f.NeedsInstall(rev)
	f.must(err)
	return why
}

func (f *fixture) server(name string) runtime.Server {
	f.Helper()
	all, err := f.Servers(f.Context())
	f.must(err)
	i := slices.IndexFunc(all, func(s runtime.Server) bool { return s.Name == name })
	f.expect(i >= 0, "%s is not among %+v", name, all)
	return all[i]
}

// took checks the commands that a BMC has taken since the last check.
func (f *fixture) took(s *fakeServer, want string) {
	f.Helper()
	got := strings.Join(s.commands, " ")
	s.commands = nil
	f.expect(got == want, "the BMC at %s took %q, want %q", s.url, got, want)
}

// installed is a fixture's first step: db runs on a, and no commands are left to check.
func (f *fixture) installed() runtime.Instance {
	f.Helper()
	inst := f.install(db("v1", "one"))
	f.took(f.a, "network on off disk disk on")
	return inst
}

// when runs act at the first step with that name.
func (f *fixture) when(step string, act func()) {
	f.rack.step = func(now string) {
		if now == step {
			step = ""
			act()
		}
	}
}
