package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/plan"
	"refit/agent/internal/report"
	"refit/agent/internal/view"
	"refit/internal/suggest"
	"refit/runtime"
	"refit/spec"
)

// Install is what is at stake when one machine is installed.
type Install = report.Install

// bmcTimeout bounds the questions to the BMCs of a list of servers.
const bmcTimeout = 2 * time.Minute

// Installs says which disks an install of the named machines may erase, and changes nothing. A machine that needs
// no install has none, unless again is set. Options.Installs takes the answer, once the operator has confirmed it.
func (s *Site) Installs(ctx context.Context, names []string, again bool) ([]Install, error) {
	v, err := s.validView(ctx, Options{Names: names})
	if err != nil {
		return nil, err
	}
	installs := []Install{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		install, err := s.install(ctx, v, name, again)
		if err != nil {
			return nil, s.hardware.MaskError(spec.KindMachine, err)
		}
		installs = append(installs, install)
	}
	return installs, nil
}

func (s *Site) install(ctx context.Context, v *view.Site, name string, again bool) (Install, error) {
	w := v.Workload(name)
	switch {
	case w == nil:
		return Install{}, fmt.Errorf("%s is a bridge, and --install is for machines; `refit deploy %[1]s` deploys it", name)
	case w.Spec.Err != nil:
		return Install{}, w.Spec.Err
	case w.Absent():
		return Install{}, errAbsent(name)
	}
	installer, ok := s.drivers[w.Kind].(runtime.Installer)
	if !ok {
		return Install{}, fmt.Errorf("%s is no machine, so it needs no --install; `refit deploy %[1]s` deploys it", name)
	}
	if err := observeKnown(ctx, v, name); err != nil {
		return Install{}, err
	} else if w.Desired == nil {
		return Install{}, errors.New("the directory has just changed; run the command again")
	}
	install := Install{
		Name: name, Image: w.Redact(report.ImageOf(w.Spec.Content.Definition)), Reason: w.Desired.NeedsInstall, Servers: []runtime.Server{}, Digest: w.Desired.Stakes,
	}
	if install.Reason == "" && !again {
		return install, nil
	}
	for fact := range w.Spec.Pools {
		if v.Fleet != nil && w.Desired.Facts[fact] == "" {
			return Install{}, fmt.Errorf("only the agent can take an address from a fleet's pool, and it never installs; give %s a fixed address outside the pool's range, push that, and run this again", name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, bmcTimeout)
	defer cancel()
	servers, err := installer.Candidates(ctx, s.store.ForDriver(w.Spec.Content, w.Desired.Facts))
	if err != nil {
		return Install{}, fmt.Errorf("%s cannot be installed, so nothing was changed: %w", name, err)
	}
	install.Servers = s.masked(servers)
	return install, nil
}

// confirmed returns the installs that erase a disk, as the planner takes them.
func confirmed(installs []Install) map[string]*plan.Install {
	orders := map[string]*plan.Install{}
	for _, install := range installs {
		if len(install.Servers) > 0 {
			orders[install.Name] = &plan.Install{Servers: install.Servers, Stakes: install.Digest, Again: install.Reason == ""}
		}
	}
	return orders
}

func (s *Site) masked(servers []runtime.Server) []runtime.Server {
	servers = append([]runtime.Server{}, servers...)
	for i := range servers {
		servers[i].Error = s.hardware.Mask(spec.KindMachine, servers[i].Error)
	}
	return servers
}

// installer returns the driver of machines, once that knows what the directory says of the servers.
func (s *Site) installer(ctx context.Context) (runtime.Installer, error) {
	snapshot := s.settled(ctx, settleTimeout)()
	installer, ok := s.drivers[spec.KindMachine].(runtime.Installer)
	if !ok {
		return nil, errors.New("this refit cannot drive physical machines; that needs Linux")
	}
	return installer, snapshot.Err
}

// Servers asks each server's BMC for its power. It changes nothing.
func (s *Site) Servers(ctx context.Context) ([]runtime.Server, error) {
	installer, err := s.installer(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, bmcTimeout)
	defer cancel()
	servers, err := installer.Servers(ctx)
	return s.masked(servers), s.hardware.MaskError(spec.KindMachine, err)
}

// ServersNamed is Servers for one name. It gives two where new hardware has taken the name of one that is still on record.
func (s *Site) ServersNamed(ctx context.Context, name string) ([]runtime.Server, error) {
	servers, err := s.Servers(ctx)
	if err != nil {
		return nil, err
	}
	var known []string
	for _, server := range servers {
		known = append(known, server.Name)
	}
	if slices.Contains(known, name) {
		return slices.DeleteFunc(servers, func(server runtime.Server) bool { return server.Name != name }), nil
	}
	return nil, fmt.Errorf("site %s has no server %q on this host; %s", s.name, name, suggest.Hint(name, known, "`refit servers` lists them"))
}

// ServerNames lists the directory's servers. It asks no BMC.
func (s *Site) ServerNames() (names []string) {
	site, _ := s.loader.Source.Load()
	for _, server := range site.Hardware.Servers {
		names = append(names, server.Name)
	}
	return names
}

// InspectServer boots a server from the network, lists what it has without writing, and powers it off.
func (s *Site) InspectServer(ctx context.Context, name string) (runtime.Inventory, error) {
	installer, err := s.installer(ctx)
	if err == nil {
		err = s.claimForOrder()
	}
	if err != nil {
		return runtime.Inventory{}, err
	}
	inventory, err := installer.Inspect(ctx, name, func(line string) {
		s.log.Emit(Event{Phase: Working, Name: name, Kind: spec.KindMachine, Text: s.hardware.Mask(spec.KindMachine, line)})
	})
	return inventory, s.hardware.MaskError(spec.KindMachine, err)
}

// ForgetServer drops what is stored about a server, on the operator's word that it is off for good.
func (s *Site) ForgetServer(ctx context.Context, name string) error {
	installer, err := s.installer(ctx)
	if err == nil {
		err = s.claimForOrder()
	}
	if err != nil {
		return err
	}
	return s.hardware.MaskError(spec.KindMachine, installer.Forget(ctx, name))
}
