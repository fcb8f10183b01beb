package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"time"

	"refit/internal/checkout"
	"refit/internal/statefile"
	"refit/internal/wait"
)

const reconnectDelay = 500 * time.Millisecond

// Member is one host's agent in a fleet.
type Member struct {
	options Options
	host    string
	home    checkout.Home

	status atomic.Pointer[NodeStatus]
	wake   chan struct{}
	// addresses is nil while there is no session.
	addresses atomic.Pointer[addressBook]

	// The rest belongs to Run.
	hooks Hooks
	self  identity
	// memory is the latest, and saved the one on disk.
	memory, saved memory
	// coordinated is what the host saw as the coordinator in its last session. Only that shows the loss of another's slot.
	coordinated snapshot
	// sound is set once the checkout that the agent started with has been checked, or replaced.
	sound      bool
	assignment Assignment
}

// Hooks are how a Member reaches its host.
type Hooks struct {
	// Changed is called with each new Assignment, once Dir shows its checkout.
	Changed func(Assignment)
	// Mended is called when files of the checkout may have been put back, before the next Changed.
	Mended func()
	// Leased lists the addresses that the host has set aside for the site.
	Leased func() ([]netip.Addr, error)
	// Present lists the workloads that the host's engines have. It waits until they have been asked.
	Present func(context.Context) []string
}

// identity is kept on disk.
type identity struct {
	Machine string `json:"machine"`
	// Lease is the last that held the host's name, so that a restart need not wait for its end.
	Lease int64 `json:"lease,omitempty"`
}

const identityFile = "member.json"

// Join makes the host a member. It needs etcd only if no checkout is left from before. It then waits for one, saying once why.
func Join(ctx context.Context, options Options, stateDir, host string, waiting func(why error)) (*Member, error) {
	if _, err := options.config(); err != nil {
		return nil, err
	}
	m := &Member{options: options, host: host, wake: make(chan struct{}, 1)}
	if homes := checkout.Homes(stateDir, checkout.Fleet); options.Site == "" && len(homes) == 1 {
		m.options.Site = filepath.Base(string(homes[0]))
	}
	for said := ""; ; {
		m.home = checkout.Home(filepath.Join(stateDir, checkout.Fleet, m.options.Site))
		if m.options.Site != "" && m.relink() {
			return m, nil
		}
		if err := m.fetchFirst(ctx, stateDir); err != nil {
			if ctx.Err() == nil && err.Error() != said {
				said = err.Error()
				waiting(err)
			}
			if !wait.Sleep(ctx, reconnectDelay) {
				return nil, ctx.Err()
			}
		}
	}
}

// relink reports whether the host has a checkout. It puts back the link to it, if only that is missing.
func (m *Member) relink() bool {
	if m.home.Current() != "" {
		return true
	}
	taken := readMemory(m.home).Taken
	return taken.Number != 0 && m.home.Switch(taken.checkout(), func(string) error { return fs.ErrNotExist }) == nil
}

// readMemory starts afresh if the file is damaged, as it only repeats what etcd has.
func readMemory(home checkout.Home) memory {
	m, _ := statefile.Read[memory](home.Path(memoryFile))
	if current := home.Current(); current != "" && current != m.Taken.checkout() { // a release that keeps no memory took it
		m = m.taking(revisionOf(current), nil)
	}
	return m
}

func (m *Member) fetchFirst(ctx context.Context, stateDir string) error {
	f, err := Connect(ctx, m.options)
	if err != nil {
		return err
	}
	defer f.Close()
	now, err := f.read(ctx, liveFolder)
	if err != nil {
		return err
	} else if !now.head.exists() {
		return f.noRevision()
	}
	m.options.Site = f.Site()
	home := checkout.Home(filepath.Join(stateDir, checkout.Fleet, f.Site()))
	if last := readMemory(home); last.refuses(now.head.value, now.repeat.value) {
		return errors.New(lossText(last.Taken.Number, now.head.value))
	}
	return f.checkOut(ctx, now.head.value, home)
}

func (f *Fleet) checkOut(ctx context.Context, r Revision, home checkout.Home) error {
	if home.Current() == r.checkout() {
		return nil
	}
	return home.Switch(r.checkout(), func(dir string) error {
		bundle, err := f.bundleOf(ctx, r)
		if err != nil {
			return err
		}
		return bundle.unpack(dir)
	})
}

// mend puts back the files of a checkout that have been damaged or deleted.
func (s *session) mend(ctx context.Context, r Revision, home checkout.Home) error {
	if found, err := Pack(os.DirFS(home.Dir())); err == nil && found.digest == r.Digest {
		return nil
	}
	bundle, err := s.fleet.bundleOf(ctx, r)
	if err != nil {
		return err
	}
	defer s.hooks.Mended()
	return bundle.unpack(home.Dir())
}

// Dir shows the latest revision that the host has.
func (m *Member) Dir() string { return m.home.Dir() }

// SetStatus replaces the loop's status, which must not change afterwards.
func (m *Member) SetStatus(status *NodeStatus) {
	m.status.Store(status)
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// Run keeps in touch until the context ends. It gives up only if a host that has never been a
// member finds its name taken.
func (m *Member) Run(ctx context.Context, last Assignment, hooks Hooks) error {
	m.assignment, m.hooks, m.memory = last, hooks, readMemory(m.home)
	if m.memory.Host != m.host {
		m.memory.Host, m.memory.Contact = m.host, 0
	}
	// If the file is damaged or missing, the memory has the machine too. mayClaim does without both.
	if m.self, _ = statefile.Read[identity](m.home.Path(identityFile)); m.self.Machine == "" {
		m.self.Machine = cmp.Or(m.memory.Machine, rand.Text())
		if err := statefile.Write(m.home.Path(identityFile), m.self); err != nil {
			return err
		}
	}
	m.memory.Machine = m.self.Machine
	for going := true; going; going = wait.Sleep(ctx, reconnectDelay) {
		err := m.attend(ctx)
		if errors.As(err, new(nameTaken)) && m.self.Lease == 0 && m.assignment.Revision == 0 {
			return err
		} else if ctx.Err() == nil {
			m.interrupt(err)
		}
	}
	return nil
}

// interrupt tells the loop why its assignment may be out of date.
func (m *Member) interrupt(why error) {
	cut := m.assignment
	cut.Trouble = why.Error()
	if m.announce(cut) != nil { // the loop must hear of this, even with a full disk
		m.assignment = cut
		m.hooks.Changed(cut)
	}
}

// rewrite stores all that the host keeps beside its checkouts.
func (m *Member) rewrite() error {
	return errors.Join(statefile.Write(m.home.Path(identityFile), m.self), statefile.Write(m.home.Path(memoryFile), m.memory),
		statefile.Write(m.home.Path(assignmentFile), m.assignment))
}

func (m *Member) announce(assignment Assignment) error {
	if reflect.DeepEqual(assignment, m.assignment) {
		return nil
	}
	if err := statefile.Write(m.home.Path(assignmentFile), assignment); err != nil {
		return err
	}
	m.assignment = assignment
	m.hooks.Changed(assignment)
	return nil
}
