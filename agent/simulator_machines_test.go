package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/internal/wait"
	"refit/runtime"
	"refit/spec"
)

const (
	// netbootTime passes before a server's disk is written, and writeTime while it is.
	netbootTime = 5 * time.Minute
	writeTime   = 20 * time.Minute
	bmcPassword = "hunter2-bmc"
)

// fakeRack has the servers of a simulated host. It is under the sim's mutex.
type fakeRack struct {
	// disks has what each server holds, if its install was finished.
	disks map[string]disk
	// noNetboot fails a server before its disk is written, and deadDisk afterwards.
	noNetboot, deadDisk map[string]bool
	// bootTime is how long a start and a stop take.
	bootTime time.Duration
	// erased lists the servers in the order that they were written.
	erased []string
	// listErr is what every listing fails with.
	listErr error
	// silent makes every instance unknown.
	silent bool
	// listed, if set, changes each instance of a listing.
	listed func(*runtime.Instance)
	// stopped, if set, runs after each stop.
	stopped func()
	// beforeInstall, if set, runs when an install begins.
	beforeInstall func()
}

type disk struct{ machine, image string }

func imageOf(name string) string {
	return fmt.Sprintf(`{url: "http://127.0.0.1/%s.raw", sha256: "%s"}`, name, strings.Repeat("a", 64))
}

// hardwareSpec has the servers a, b and c.
func hardwareSpec() string {
	text := "netboot: {interface: br0, kernel: /boot/vmlinuz, initrd: /boot/initrd}\nservers:\n"
	for i, name := range []string{"a", "b", "c"} {
		text += fmt.Sprintf("  %s: {bmc: {url: \"ipmi://127.0.0.1:%d\", username: admin, password: %s}, mac: \"52:54:00:00:00:0%s\", disk: {serial: DISK-%s}}\n",
			name, 6230+i, bmcPassword, name, name)
	}
	return text
}

func (s *sim) setMachine(name string, c config, keys ...string) {
	s.entries[name] = entry{kind: spec.KindMachine, config: c, keys: keys}
	s.save()
}

// withRack simulates a host with three empty servers, and the machine db in its directory.
func withRack(t *testing.T, test func(*sim)) {
	simulate(t, func(s *sim) {
		s.rack = &fakeRack{disks: map[string]disk{}, noNetboot: map[string]bool{}, deadDisk: map[string]bool{}}
		s.bridgeSpec, s.topSpec = "bridges: {br0: {pool: {subnet: 10.9.0.0/24, range: 10.9.0.100-10.9.0.199}}}\n", hardwareSpec()
		s.setMachine("db", "good1")
		test(s)
	})
}

// withMachine begins with db installed on the server a, and its monitor period over.
func withMachine(t *testing.T, test func(*sim)) {
	withRack(t, func(s *sim) {
		s.deploy("br0")
		s.expectResult(s.install(false, "db"), "install", "")
		s.expect(s.erased(), "a")
		time.Sleep(time.Hour)
		s.did()
		test(s)
	})
}

// stakes is the question of `deploy --install`, and install the whole command with a yes.
func (s *sim) stakes(again bool, names ...string) (opts Options) {
	s.Helper()
	opts.Names = names
	s.do("deploy", func(p *process) (err error) { opts.Installs, err = p.Installs(p.ctx, names, again); return err })
	return opts
}

func (s *sim) install(again bool, names ...string) Outcome {
	s.Helper()
	return s.outcome(installCommand, func(p *process) (_ Outcome, err error) {
		opts := Options{Names: names}
		if opts.Installs, err = p.Installs(p.ctx, names, again); err != nil {
			return Outcome{}, err
		}
		return p.Deploy(p.ctx, opts)
	})
}

// installCommand is the only one that the simulated servers may be erased by.
const installCommand = "deploy --install"

// erased returns the servers that were written since it was last called.
func (s *sim) erased() (servers []string) {
	s.locked(func() { servers, s.rack.erased = s.rack.erased, nil })
	return servers
}

// expectResult ends the test unless db had this action, and an error with these words or else none.
func (s *sim) expectResult(outcome Outcome, action, words string) {
	s.Helper()
	i := slices.IndexFunc(outcome.Workloads, func(r Result) bool { return r.Name == "db" })
	if i < 0 || outcome.Workloads[i].Action != action || !strings.Contains(outcome.Workloads[i].Error, words) || outcome.Failed() != (words != "") {
		s.Fatalf("the outcome is %+v, want %q and %q", outcome, action, words)
	}
}

// fakeInstaller is one process's driver of the rack.
type fakeInstaller struct {
	faultyDriver
	*fakeRack
	hardware spec.Hardware
}

func (d *fakeInstaller) UseHardware(hardware spec.Hardware) {
	d.process.sim.locked(func() { d.hardware = hardware })
}

func (d *fakeInstaller) List(ctx context.Context, name string) (_ []runtime.Instance, err error) {
	if d.process.sim.locked(func() { err = d.listErr }); err != nil {
		return nil, err
	}
	instances, err := d.faultyDriver.List(ctx, name)
	for i := range instances {
		if d.silent {
			instances[i].State, instances[i].UnknownReason = runtime.Unknown, "no answer to "+bmcPassword
		}
		d.process.sim.locked(func() {
			if d.listed != nil {
				d.listed(&instances[i])
			}
		})
	}
	return instances, err
}

func (d *fakeInstaller) Logs(ctx context.Context, inst runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	if inst.ID != "" {
		return d.faultyDriver.Logs(ctx, inst, opts, w)
	}
	_, err := fmt.Fprintf(w, "the reports on %s, with %s\n", inst.Name, bmcPassword)
	return err
}

func (d *fakeInstaller) NeedsInstall(rev runtime.Revision) (why string, _ error) {
	why = "it is on no server"
	d.process.sim.locked(func() {
		for _, name := range rev.Servers {
			if on := d.disks[name]; on.machine == rev.Name && on.image != rev.Definition.(*spec.Machine).Image.URL {
				why = "its image has changed"
			} else if on.machine == rev.Name {
				why = ""
			}
		}
	})
	return why, nil
}

func (d *fakeInstaller) Servers(context.Context) (servers []runtime.Server, _ error) {
	d.process.sim.locked(func() {
		for _, server := range d.hardware.Servers {
			servers = append(servers, runtime.Server{Name: server.Name, MAC: server.MAC, Disk: server.DiskSerial, Holder: d.disks[server.Name].machine})
		}
	})
	return servers, nil
}

func (d *fakeInstaller) Candidates(ctx context.Context, rev runtime.Revision) ([]runtime.Server, error) {
	servers, _ := d.Servers(ctx)
	servers = slices.DeleteFunc(servers, func(server runtime.Server) bool {
		return !slices.Contains(rev.Servers, server.Name) || cmp.Or(server.Holder, rev.Name) != rev.Name
	})
	if len(servers) == 0 {
		return nil, errors.New("no server is free")
	}
	return servers, nil
}

func (d *fakeInstaller) Stage(ctx context.Context, rev runtime.Revision) (runtime.Instance, error) {
	if why, _ := d.NeedsInstall(rev); why != "" {
		d.process.sim.Errorf("%s is staged, although %s", rev.Name, why)
		return runtime.Instance{}, runtime.ErrRefused
	}
	return d.faultyDriver.Stage(ctx, rev)
}

func (d *fakeInstaller) Activate(ctx context.Context, inst runtime.Instance) error {
	if runtime.Progress(ctx, "booting"); !wait.Sleep(ctx, d.bootTime) {
		return ctx.Err()
	}
	return d.faultyDriver.Activate(ctx, inst)
}

func (d *fakeInstaller) Stop(ctx context.Context, inst runtime.Instance) error {
	if !wait.Sleep(ctx, d.bootTime/5) {
		return ctx.Err()
	}
	if d.stopped != nil {
		d.process.sim.locked(d.stopped)
	}
	return d.faultyDriver.Stop(ctx, inst)
}

func (d *fakeInstaller) Install(ctx context.Context, rev runtime.Revision, confirmed []runtime.Server, report func(runtime.InstallReport)) (inst runtime.Instance, err error) {
	if command := d.process.config.Command; command != installCommand {
		d.process.sim.Errorf("%s installs %s", command, rev.Name)
	}
	if d.beforeInstall != nil {
		d.beforeInstall()
	}
	for _, server := range confirmed {
		report(runtime.InstallReport{Server: server.Name, Text: "booting from the network"})
		if inst, err = d.installOn(ctx, rev, server.Name); err == nil || ctx.Err() != nil {
			return inst, err
		}
		report(runtime.InstallReport{Server: server.Name, Text: err.Error(), Failed: true})
	}
	return inst, fmt.Errorf("no server took it: %w", err)
}

func (d *fakeInstaller) installOn(ctx context.Context, rev runtime.Revision, server string) (runtime.Instance, error) {
	s := d.process.sim
	old, _ := d.Driver.List(ctx, rev.Name) // which cannot fail
	for _, inst := range old {
		if err := d.faultyDriver.Stop(ctx, inst); err != nil {
			return runtime.Instance{}, err
		}
	}
	if !wait.Sleep(ctx, netbootTime) || d.noNetboot[server] {
		return runtime.Instance{}, errors.New("no network boot with the password " + bmcPassword)
	}
	err := d.effect(ctx, func() (err error) {
		s.locked(func() {
			for name, on := range d.disks {
				if on.machine == rev.Name {
					delete(d.disks, name)
				}
			}
			d.erased = append(d.erased, server)
		})
		for _, inst := range old {
			err = errors.Join(err, d.Driver.Remove(ctx, inst))
		}
		return err
	})
	if err != nil || !wait.Sleep(ctx, writeTime) || d.deadDisk[server] {
		return runtime.Instance{}, errors.New("the write failed")
	}
	s.locked(func() { d.disks[server] = disk{rev.Name, rev.Definition.(*spec.Machine).Image.URL} })
	inst, err := d.faultyDriver.Stage(ctx, rev)
	if err == nil {
		err = d.faultyDriver.Activate(ctx, inst)
	}
	return inst, err
}

func (*fakeInstaller) Inspect(context.Context, string, func(string)) (runtime.Inventory, error) {
	return runtime.Inventory{}, errors.New("the BMC refused " + bmcPassword)
}

func (d *fakeInstaller) Forget(_ context.Context, server string) error {
	d.process.sim.locked(func() { delete(d.disks, server) })
	return nil
}
