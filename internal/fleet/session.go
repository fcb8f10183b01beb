package fleet

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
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
	*mirror
	lease *concurrency.Session
	// manifest is that of the checkout named loaded.
	manifest manifest
	loaded   string
	// reported is the report that etcd has.
	reported []byte
	// turns are when each free slot may be tried for.
	turns map[string]time.Time
}

var errLeaseLost = errors.New("etcd has not heard from this host for too long")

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

	s := &session{Member: m, mirror: &mirror{fleet: f, from: liveFolder}, turns: map[string]time.Time{}}
	if err := s.claimName(ctx); err != nil {
		return err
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
	err = s.serve(ctx, sync.OnceFunc(func() { leading.Go(func() { cancel(f.lead(ctx, s.lease)) }) }))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *session) serve(ctx context.Context, standForLeader func()) error {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for err := s.restart(ctx); ; {
		if err != nil {
			return err
		}
		if err = s.catchUp(ctx); err != nil {
			return err
		}
		if len(s.placements) > 0 || len(s.manifest.replicated()) > 0 {
			standForLeader()
		}
		var acted bool
		if acted, err = s.answer(ctx); acted || err != nil {
			continue
		}
		select {
		case response, open := <-s.events:
			err = s.absorb(ctx, response, open)
		case <-s.wake:
		case <-s.nextTurn():
		case <-beat.C:
			err = s.write(ctx)
		case <-s.lease.Done():
			err = errLeaseLost
		}
	}
}

// catchUp has the host follow the view.
func (s *session) catchUp(ctx context.Context) (err error) {
	head := s.head.value
	if !s.head.exists() {
		return s.fleet.noRevision()
	}
	if s.loaded != head.checkout() {
		if s.manifest, err = s.fleet.manifestOf(ctx, head); err != nil {
			return err
		}
		if err := s.fleet.checkOut(ctx, head, s.home); err != nil {
			err = fmt.Errorf("taking revision %d: %w", head.Number, err)
			return cmp.Or(s.write(ctx, s.fleet.put(s.own(reportKey), Report{Revision: head.Number, Error: err.Error()})), err)
		}
		s.loaded = head.checkout()
	}
	return s.announce(s.schedule().assignment(s.host))
}

// answer does one of the host's duties or, if none is left, reports.
func (s *session) answer(ctx context.Context) (acted bool, err error) {
	status := s.status.Load()
	if status == nil || status.Checkout != s.loaded {
		clear(s.turns)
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
		duty.ops = append(duty.ops, news...)
		duty.conditions = append(duty.conditions, s.holdsName(), s.fleet.unchanged(headKey, s.head.version))
		acted, err = s.commit(ctx, duty)
	}
	if !acted && err == nil && news != nil {
		err = s.write(ctx, news...)
	}
	s.reported = report
	return acted, err
}

func (s *session) schedule() schedule { return schedule{&s.view, s.manifest} }

func (s *session) own(key string) string { return pair{s.host, key}.in(hostFolder) }

func (s *session) holdsName() etcd.Cmp {
	return etcd.Compare(etcd.LeaseValue(s.fleet.prefix+s.own(aliveKey)), "=", s.lease.Lease())
}

// write puts the heartbeat, and whatever else is the host's own.
func (s *session) write(ctx context.Context, ops ...etcd.Op) error {
	done, err := s.fleet.commit(ctx, change{[]etcd.Cmp{s.holdsName()}, append(ops, s.putContact())})
	if err == nil && done == 0 {
		return errLeaseLost
	}
	return err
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
