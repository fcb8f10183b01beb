// Package agent brings a host in line with a directory. It has the commands; the packages below it do the work.
package agent

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/event"
	"refit/agent/internal/execute"
	"refit/agent/internal/lock"
	"refit/agent/internal/network"
	"refit/agent/internal/node"
	"refit/agent/internal/notify"
	"refit/agent/internal/owner"
	"refit/agent/internal/plan"
	"refit/agent/internal/source"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
	"refit/internal/checkout"
	"refit/internal/fleet"
	"refit/internal/suggest"
	"refit/runtime"
	"refit/spec"
)

// Event tells the operator what is happening to a workload or, without a Name, to the site.
type Event = event.Event

// The phases of an Event.
const (
	Working   = event.Working
	Changing  = event.Changing
	Succeeded = event.Succeeded
	Failed    = event.Failed
	Held      = event.Held
)

// Config says which site to open, and how.
type Config struct {
	// Dir and StateDir are absolute.
	Dir, StateDir string
	Host          string
	// RenameHost confirms a Host other than the one that the site was deployed as.
	RenameHost bool
	// Identity is the file with the key for secrets, or "".
	Identity string
	// Command is the refit command that runs, for the history and for those who wait on its locks.
	Command string
	Engines map[spec.Kind]func(runtime.Site) runtime.Driver
	// Bridges returns nil where there can be none.
	Bridges func(runtime.Site) runtime.Bridges
	// Report is called with each event, never concurrently.
	Report func(Event)
	// Monitor, if set, follows Run.
	Monitor *Monitor
	// PullInterval, if set, is how often Run looks for newer images under the tags in use.
	PullInterval time.Duration

	// joining is set for a fleet's agent.
	joining bool
	// sent is a folder that is read in place of Dir.
	sent string
}

// Site is one directory on this host.
type Site struct {
	name     string
	config   Config
	loader   desired.Loader
	store    *store.Store
	locks    *lock.Locks
	drivers  map[spec.Kind]runtime.Driver
	hardware *desired.Hardware
	bridges  runtime.Bridges
	leases   *network.Leases
	log      *event.Log
	// watchRecords is the store's Watch.
	watchRecords func(ctx context.Context, directory string, changed func(name string)) error
	// followGit is nil unless the agent is to follow a repository.
	followGit func(context.Context)
	// member is nil unless the agent is to follow a fleet, whose endpoints are etcd.
	member node.Member
	etcd   []string
	// otherDirectory and warnings are noted at the start, as a change makes this directory the site's.
	otherDirectory string
	warnings       []string
	// givenHost is the name that was asked for. unconfirmedHost is the same if that could change something, and so is not the one in config.
	givenHost, unconfirmedHost string
	// hostUnverified is set until a fleet has said whether it knows this machine by another name.
	hostUnverified atomic.Bool
}

// Open finds the site of a directory. One that does not parse still opens if it was deployed before.
func Open(config Config) (*Site, error) {
	sourceAs := config.sourceOf
	name, err := source.SiteName(config.readDir())
	if err != nil {
		if name = store.SiteOf(config.StateDir, config.Dir); name == "" {
			_, loadErr := sourceAs(config.Host).Load() // which lists every problem
			return nil, cmp.Or(loadErr, err)
		}
	}
	if err := owner.Check(config.StateDir, name, "--state"); err != nil {
		return nil, err
	}
	locks, err := lock.For(name, lock.Holder{Command: config.Command, Directory: config.Dir, State: config.StateDir, Host: config.Host})
	if err != nil {
		return nil, err
	}
	agent, _ := locks.RunningAgent()
	host, err := chooseHost(config, store.Open(config.StateDir, name), agent, sourceAs)
	if err != nil {
		return nil, err
	}
	given := config.Host
	config.Host = host.name
	s, err := open(config, name, host.source)
	if err != nil {
		return nil, err
	}
	if s.locks, s.givenHost, s.unconfirmedHost = locks, given, host.unconfirmed; host.warning != "" {
		s.log.Emitf(Held, "%s", host.warning)
	}
	return s, nil
}

func open(config Config, name string, from desired.Source) (*Site, error) {
	locks, err := lock.For(name, lock.Holder{Command: config.Command, Directory: config.Dir, State: config.StateDir})
	if err != nil {
		return nil, err
	}
	s := &Site{name: name, config: config, store: store.Open(config.StateDir, name), locks: locks, drivers: map[spec.Kind]runtime.Driver{}}
	s.store.FallBackTo(locks.Dir)
	s.log = &event.Log{Store: s.store, Command: config.Command, Now: time.Now, Report: config.Report}
	s.hardware, s.watchRecords = &desired.Hardware{Drivers: s.drivers}, s.store.Watch
	s.loader = desired.Loader{Source: from, Site: name, Store: s.store, Identity: config.Identity, Locate: config.locate, Hardware: s.hardware}
	s.noteMixUps()
	for kind, newDriver := range config.Engines {
		s.drivers[kind] = newDriver(s.forEngine(kind))
	}
	s.bridges = config.Bridges(s.forEngine(spec.KindBridge))
	s.leases = &network.Leases{
		Path: network.LeasesFile, LockPath: filepath.Join(runtime.HostRunDir, "leases.lock"),
		Site: s.forEngine(spec.KindBridge), Link: s.bridges,
	}
	if _, inFleet := checkout.HomeOf(config.Dir, checkout.Fleet); inFleet {
		s.leases.Fleet = (*fleet.Member)(nil) // which refuses, until Join has made one
	}
	return s, nil
}

func (s *Site) forEngine(kind spec.Kind) runtime.Site {
	return runtime.Site{
		Name:      s.name,
		Host:      s.config.Host,
		ConfigDir: s.config.Dir,
		StateDir:  s.store.EngineDir(string(kind)),
		RunDir:    filepath.Join(s.locks.Dir, string(kind)),
	}
}

// Name is the owner tag on everything that refit creates for the site.
func (s *Site) Name() string { return s.name }

// Names lists the workloads that the directory defines or the state folder remembers, and apart
// from them the directory's bridges. It asks no engine, and leaves out what it cannot read.
func (s *Site) Names() (workloads, bridges []string) {
	workloads, _ = s.store.Names()
	site, _ := s.loader.Source.Load()
	for _, w := range site.Workloads {
		workloads = append(workloads, w.Name)
	}
	for _, b := range site.Bridges {
		bridges = append(bridges, b.Name)
	}
	slices.Sort(workloads)
	return slices.Compact(workloads), bridges
}

// noteMixUps finds the signs that the directory is not the site that the operator takes it for.
func (s *Site) noteMixUps() {
	if dir := s.store.Directory(); dir != "" && !samePath(dir, s.config.Dir) {
		if name, _ := source.SiteName(dir); name == s.name { // one that cannot be read names no site
			s.otherDirectory = dir
			s.warnings = append(s.warnings, fmt.Sprintf("site %s was last deployed from %s; if that is another project, give this one its own `site`", s.name, dir))
		}
	}
	if earlier := store.SiteOf(s.config.StateDir, s.config.Dir); earlier != "" && earlier != s.name {
		if names, _ := store.Open(s.config.StateDir, earlier).Names(); len(names) > 0 { // it only warns
			s.warnings = append(s.warnings, fmt.Sprintf(
				"this directory was deployed as site %s, whose workloads and data stay apart; to remove them, put that name back and `refit destroy`", earlier))
		}
	}
}

// claim readies the site for changes, unless an agent would undo them.
func (s *Site) claim() error {
	agent, running := s.locks.RunningAgent()
	if running && agent.Directory != "" {
		_, fromGit := checkout.HomeOf(agent.Directory, checkout.Git)
		_, fromFleet := checkout.HomeOf(agent.Directory, checkout.Fleet)
		switch elsewhere := !samePath(agent.Directory, s.config.Dir); {
		case elsewhere && (fromGit || fromFleet): // an edit of a checkout would not last
			return fmt.Errorf("%s runs site %s from its checkout, and would undo this; push the change to its repository or fleet, pass `-c %s` to act on that checkout, or stop the agent",
				agent, s.name, runtime.ShellWord(agent.Directory))
		case elsewhere && checkout.IsSent(agent.Directory):
			return fmt.Errorf("%s runs site %s from what was sent by SSH, and would undo this; use `refit deploy --ssh`, or stop the agent", agent, s.name)
		case elsewhere:
			return fmt.Errorf("%s runs site %s from %s, and would undo this; make the change there, or stop the agent",
				agent, s.name, agent.Directory)
		case !samePath(agent.State, s.config.StateDir):
			return fmt.Errorf("%s keeps the state of site %s in %s; pass that as --state", agent, s.name, agent.State)
		}
	}
	if err := s.checkHost(s.config.Host, s.unconfirmedHost); err != nil {
		return err
	}
	return s.store.Bind(s.config.Dir)
}

func samePath(a, b string) bool {
	realA, errA := filepath.EvalSymlinks(a)
	realB, errB := filepath.EvalSymlinks(b)
	return a == b || errA == nil && errB == nil && realA == realB
}

// settleTimeout is how long a load waits for the directory to be written, where a command can do without it.
const settleTimeout = time.Second

// settled returns a load that waits so long for the directory to be written.
func (s *Site) settled(ctx context.Context, timeout time.Duration) func() desired.Snapshot {
	return func() desired.Snapshot {
		return s.loader.LoadSettled(ctx, timeout, func(why error) { s.log.Emitf(Working, "waiting for the directory: %v", why) })
	}
}

// newView reads the state folder and the directory, and asks no engine. The node is nil outside a fleet.
func (s *Site) newView(policy plan.Policy, first func() desired.Snapshot) (*view.Site, *node.Node, error) {
	assignment, err := fleet.AssignmentOf(s.config.Dir)
	if err != nil {
		return nil, nil, err
	}
	v, err := view.New(view.Config{
		Name: s.name, Dir: s.config.Dir, Policy: policy, Store: s.store, Drivers: s.drivers, Hardware: s.hardware, Now: s.log.Now, Load: s.loader.Load,
		Bridges:        &network.Bridges{Manager: s.bridges, Leases: s.leases, Log: s.log, Verify: s.etcd},
		OtherDirectory: s.otherDirectory, Warnings: slices.Clone(s.warnings),
		AgentRuns: func() bool { _, running := s.locks.RunningAgent(); return running },
	}, first)
	if err != nil {
		return nil, nil, err
	}
	var n *node.Node
	if assignment != nil {
		n = node.New(node.Config{Host: s.config.Host, Member: s.member, Executor: s.executor(policy), Log: s.log, Leased: s.leases.Pooled}, *assignment)
		n.Update(v)
	}
	v.Refresh()
	return v, n, nil
}

// observe returns a view that has asked every engine, and decided.
func (s *Site) observe(ctx context.Context, policy plan.Policy) (*view.Site, error) {
	v, _, err := s.newView(policy, s.settled(ctx, settleTimeout))
	if err != nil {
		return nil, err
	}
	return v, v.Observe(ctx)
}

func (s *Site) executor(policy plan.Policy) *execute.Executor {
	return &execute.Executor{
		Store: s.store, Locks: s.locks, Drivers: s.drivers, Hardware: s.hardware, Leases: s.leases,
		Log: s.log, Now: s.log.Now, Policy: policy, Limiter: execute.NewLimiter(),
	}
}

// notifying sends notifications to the targets of the directory, as the view loads it. Its end waits briefly for those under way.
func (s *Site) notifying(v *view.Site) (end func()) {
	n := notify.New(notify.Config{
		Site: s.name, Host: s.config.Host, Dir: s.config.Dir, SentDir: filepath.Join(s.locks.Dir, "notified"), Agent: v.Policy.Agent, Log: s.log,
	})
	n.Loaded(v.Desired.Snapshot)
	load := v.Load
	v.Load = func() desired.Snapshot {
		snapshot := load()
		n.Loaded(snapshot)
		return snapshot
	}
	return n.Close
}

// checkNames refuses a name that is no workload of the view.
func (s *Site) checkNames(v *view.Site, names ...string) error {
	for _, name := range names {
		if v.Workload(name) == nil {
			var known []string
			for _, w := range v.Workloads() {
				known = append(known, w.Name)
			}
			return s.noSuchWorkload(name, known)
		}
	}
	return nil
}

func (s *Site) noSuchWorkload(name string, known []string) error {
	hint := suggest.Hint(name, known, "`refit status` lists them")
	return fmt.Errorf("site %s has no workload %q on this host; %s", s.name, name, hint)
}
