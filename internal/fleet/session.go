package fleet

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"refit/internal/statefile"
)

const (
	// silence is how long a host may go unheard before it counts as silent.
	silence = 10 * time.Second
	// heartbeat is how often an idle host writes its time and free memory.
	heartbeat = 30 * time.Second
)

// session is a member's time in touch with etcd. Any error ends it, and the next starts from what etcd holds.
type session struct {
	*Member
	*hostMirror
	// pool follows the addresses, which the host only remembers.
	pool *mirror
	// queue follows the host's own requests for slots.
	queue *mirror
	lease *concurrency.Session
	// manifest is that of the checkout named loaded.
	manifest manifest
	loaded   string
	// ahead is set while the host has a later revision than the head.
	ahead bool
	// reported is the report that etcd has.
	reported []byte
	// told has the health and the services that the host has put on its lease. Nobody else writes those keys.
	told view
}

var (
	errLeaseLost = errors.New("etcd has not heard from this host for too long")
	errNameLost  = errors.New("etcd no longer has this host as a member")
)

func (m *Member) attend(parent context.Context) error {
	// The connection outlasts the context, to hand the name back.
	f, err := Connect(context.WithoutCancel(parent), m.options)
	if err != nil {
		return err
	}
	var leading sync.WaitGroup
	defer leading.Wait() // after the close, which ends a resignation that etcd does not answer
	defer f.Close()
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)

	s := &session{Member: m, hostMirror: newHostMirror(f), pool: f.mirrorOf(addressFolder), queue: f.mirrorOf(pair{first: m.host}.in(requestFolder))}
	wentBack, err := s.recover(ctx)
	if err != nil {
		return err
	}
	if err := s.claimName(ctx, wentBack); err != nil {
		return err
	} else if wentBack { // only now, or a host that is refused would say both things by turns
		m.interrupt(errWentBack)
	}
	defer func() {
		if parent.Err() != nil {
			f.revoke(context.WithoutCancel(parent), s.lease.Lease())
		}
	}()
	book, err := f.openAddresses(ctx, m.host)
	if err != nil {
		return err
	}
	m.addresses.Store(book)
	defer m.addresses.Store(nil)
	standFor := func(office func(context.Context) error) func() {
		return sync.OnceFunc(func() { leading.Go(func() { cancel(office(ctx)) }) })
	}
	err = s.serve(ctx, standFor(s.lead), standFor(s.coordinate))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *session) serve(ctx context.Context, standForLeader, standForCoordinator func()) error {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for err := cmp.Or(s.narrow(ctx, s.host), s.pool.restart(ctx), s.queue.restart(ctx)); ; {
		if err != nil {
			return err
		}
		if err = s.catchUp(ctx); err != nil {
			return err
		}
		if !s.ahead {
			if standForCoordinator(); len(s.placements) > 0 || len(s.manifest.replicated()) > 0 {
				standForLeader()
			}
		}
		var acted bool
		if acted, err = s.answer(ctx); acted || err != nil {
			continue
		}
		select {
		case response, open := <-s.events:
			err = s.absorb(ctx, response, open)
		case response, open := <-s.pool.events:
			err = s.pool.absorb(ctx, response, open)
			s.addresses.Load().contestAgain()
		case response, open := <-s.queue.events:
			err = s.queue.absorb(ctx, response, open)
		case key := <-s.changed:
			s.hear(key)
		case <-s.wake:
		case <-beat.C:
			err = s.write(ctx)
		case <-s.lease.Done():
			err = errLeaseLost
		}
	}
}

// catchUp has the host follow the view, unless its head is older than what the host has.
func (s *session) catchUp(ctx context.Context) error {
	if err := s.complete(ctx); err != nil {
		return err
	}
	if err := s.remember(ctx); err != nil {
		return err
	}
	head := s.head.value
	if s.ahead = s.memory.refuses(head, s.repeat.value); s.ahead {
		return s.announce(s.standstill(s.host, s.assignment, s.memory.Taken))
	}
	if s.loaded != head.checkout() || s.loaded != s.home.Current() {
		if err := s.takeHead(ctx); err != nil {
			return err
		}
	}
	s.memory = s.memory.noting(s.repeat.value)
	return s.announce(s.schedule().assignment(s.host))
}

func (s *session) takeHead(ctx context.Context) (err error) {
	head, deleted := s.head.value, s.home.Current() == ""
	if s.manifest, err = s.fleet.manifestOf(ctx, head); err != nil {
		return err
	}
	kept, err := s.fleet.Revisions(ctx)
	if err != nil {
		return err
	}
	take := s.fleet.checkOut
	if !s.sound && s.home.Current() == head.checkout() {
		take = s.mend
	}
	if err := take(ctx, head, s.home); err != nil {
		err = fmt.Errorf("taking revision %d: %w", head.Number, err)
		return cmp.Or(s.write(ctx, s.fleet.put(s.own(reportKey), Report{Revision: head.Number, Error: err.Error()})), err)
	}
	if s.loaded, s.sound, s.memory = head.checkout(), true, s.memory.taking(head, kept); deleted {
		return s.rewrite()
	}
	return s.save()
}

// remember takes the views into the host's memory. Where that changes anything that lasts, it first makes
// sure that etcd has not gone back: to a watch, a wipe looks like any other deletion.
func (s *session) remember(ctx context.Context) error {
	now := s.memory
	now.Live, now.Addresses = s.seen.clone(), s.pool.seen.clone()
	if !now.differsFrom(s.saved) {
		s.memory = now
		return nil
	}
	if done, err := s.fleet.commit(ctx, change{conditions: s.holdsName()}); err != nil || done == 0 {
		return cmp.Or(err, errNameLost)
	}
	// Each change to what the host holds is followed by a heartbeat, whose loss tells of the change's.
	if s.memory = now; s.drained(s.host) != s.saved.Live.view().drained(s.host) {
		if err := s.write(ctx); err != nil {
			return err
		}
	}
	return s.save()
}

func (s *session) save() error {
	err := statefile.Write(s.home.Path(memoryFile), s.memory)
	if err == nil {
		s.saved = s.memory
	}
	return err
}

// reportAhead tells the fleet what the host runs. An earlier release reads the Error, and not AheadOf.
func (s *session) reportAhead(ctx context.Context, status *NodeStatus) error {
	var report Report
	if status != nil && status.Checkout == s.assignment.Checkout {
		report = status.Report
	}
	report.Revision, report.Error, report.AheadOf = s.assignment.Revision, s.assignment.Trouble, s.head.value.checkout()
	if bytes.Equal(encode(report), s.reported) {
		return nil
	}
	s.reported = encode(report)
	return s.write(ctx, s.fleet.put(s.own(reportKey), report))
}

// answer does one of the host's duties or, if none is left, reports.
func (s *session) answer(ctx context.Context) (acted bool, err error) {
	status := s.status.Load()
	if s.ahead {
		return false, s.reportAhead(ctx, status)
	} else if status == nil || status.Checkout != s.loaded {
		return false, nil
	}
	// Addresses go first, so that a placement that has ended holds none.
	if err := s.addresses.Load().settle(ctx, status, s.hooks.Leased); err != nil {
		return false, err
	}
	// The report goes with a duty, so that nobody sees the one without the other.
	var news []etcd.Op
	report := encode(status.Report)
	if !bytes.Equal(report, s.reported) {
		news = []etcd.Op{s.fleet.put(s.own(reportKey), status.Report)}
	}
	if duty, due := s.duty(status); due {
		duty.ops = append(append(duty.ops, news...), s.putContact())
		duty.conditions = append(s.holdsName(), append(duty.conditions, s.fleet.unchanged(headKey, s.head.version))...)
		var done int64
		if done, err = s.commit(ctx, duty); done != 0 {
			acted, s.memory.Contact = true, done
		}
	}
	if !acted && err == nil && news != nil {
		err = s.write(ctx, news...)
	}
	s.reported = report
	return acted, err
}

// commit makes a change, and has the session's views show it. It returns 0 if a condition did not hold.
func (s *session) commit(ctx context.Context, c change) (int64, error) {
	done, err := s.fleet.commit(ctx, c)
	for _, op := range c.ops {
		if done == 0 || err != nil {
			break
		}
		switch key := strings.TrimPrefix(string(op.KeyBytes()), s.fleet.prefix); {
		case shared(key):
			err = s.reach(ctx, done)
		case strings.HasPrefix(key, requestFolder):
			err = s.queue.reach(ctx, done)
		case strings.HasPrefix(key, slotFolder):
			err = s.reread(ctx, key)
		case strings.HasPrefix(key, healthFolder), strings.HasPrefix(key, serviceFolder):
			err = s.told.apply(key, op.ValueBytes(), done)
		}
	}
	return done, err
}

func (s *session) schedule() schedule { return schedule{&s.view, s.manifest} }

func (s *session) own(key string) string { return pair{s.host, key}.in(hostFolder) }

// holdsName holds while etcd has the host's lease, and its last heartbeat.
func (s *session) holdsName() []etcd.Cmp {
	return []etcd.Cmp{
		etcd.Compare(etcd.LeaseValue(s.fleet.prefix+s.own(aliveKey)), "=", s.lease.Lease()),
		etcd.Compare(etcd.ModRevision(s.fleet.prefix+s.own(contactKey)), ">", s.memory.Contact-1),
	}
}

// write puts the heartbeat, and whatever else is the host's own.
func (s *session) write(ctx context.Context, ops ...etcd.Op) error {
	switch done, err := s.fleet.commit(ctx, change{s.holdsName(), append(ops, s.putContact())}); {
	case err != nil:
		return err
	case done == 0:
		return errNameLost
	case done <= s.seen.latest(): // a proxy can keep a watch open while etcd is restored
		return errWentBack
	default:
		s.memory.Contact = done
		return nil
	}
}

func (s *session) putContact() etcd.Op {
	beat := contact{Machine: s.self.Machine, Time: time.Now().UTC()}
	if proc, err := procfs.NewDefaultFS(); err == nil { // without it, only replicas of no stated size come here
		if memory, err := proc.Meminfo(); err == nil && memory.MemAvailableBytes != nil {
			beat.FreeMemory = int64(*memory.MemAvailableBytes)
		}
	}
	return s.fleet.put(s.own(contactKey), beat)
}
