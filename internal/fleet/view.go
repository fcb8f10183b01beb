package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
)

// stored is a value with its version, which is 0 if there is none.
type stored[T any] struct {
	value   T
	version int64
}

func (s stored[T]) exists() bool { return s.version != 0 }

// view is a site's keys at one moment. An agent's lacks those of hosts.
type view struct {
	// revision is etcd's.
	revision  int64
	head      stored[Revision]
	scheduled stored[int]

	slots      map[pair]stored[slot]
	halts      map[pair]stored[Halt]
	placements map[pair]stored[Placement]
	services   map[pair]stored[service]

	drains   map[string]stored[order]
	alive    map[string]stored[string]
	contacts map[string]stored[contact]
	reports  map[string]stored[Report]
}

// apply takes in one key, whose value is nil if it was deleted. It passes over keys that a later release may add.
func (v *view) apply(key string, value []byte, version int64) error {
	in := func(folder string) bool { return strings.HasPrefix(key, folder) }
	parts := strings.Split("/"+key, "/")
	var end pair
	end.first, _ = url.PathUnescape(parts[len(parts)-2]) // refit wrote it
	end.second, _ = url.PathUnescape(parts[len(parts)-1])
	switch {
	case key == headKey:
		return v.head.set(value, version)
	case key == scheduledKey:
		return v.scheduled.set(value, version)
	case in(slotFolder):
		return setIn(&v.slots, end, value, version)
	case in(haltFolder):
		return setIn(&v.halts, end, value, version)
	case in(placementFolder):
		return setIn(&v.placements, end, value, version)
	case in(serviceFolder):
		return setIn(&v.services, end, value, version)
	case in(drainFolder):
		return setIn(&v.drains, end.second, value, version)
	case in(hostFolder) && end.second == aliveKey:
		return setIn(&v.alive, end.first, value, version)
	case in(hostFolder) && end.second == contactKey:
		return setIn(&v.contacts, end.first, value, version)
	case in(hostFolder) && end.second == reportKey:
		return setIn(&v.reports, end.first, value, version)
	}
	return nil
}

func (s *stored[T]) set(value []byte, version int64) error {
	if *s = (stored[T]{}); value == nil {
		return nil
	}
	s.version = version
	return json.Unmarshal(value, &s.value)
}

func setIn[K comparable, T any](all *map[K]stored[T], key K, value []byte, version int64) error {
	var s stored[T]
	if err := s.set(value, version); err != nil || !s.exists() {
		delete(*all, key)
		return err
	}
	if *all == nil {
		*all = map[K]stored[T]{}
	}
	(*all)[key] = s
	return nil
}

// mirror keeps a view up to date. Its owner receives from events, and hands each to absorb.
type mirror struct {
	view
	fleet *Fleet
	// from is the first folder that it covers; the last is live/.
	from   string
	events etcd.WatchChan
}

func (m *mirror) span() (string, etcd.OpOption) {
	return m.fleet.prefix + m.from, etcd.WithRange(etcd.GetPrefixRangeEnd(m.fleet.prefix + liveFolder))
}

func (f *Fleet) read(ctx context.Context, from string) (*mirror, error) {
	m := &mirror{fleet: f, from: from}
	return m, m.load(ctx)
}

// follow is read, with events until the context ends.
func (f *Fleet) follow(ctx context.Context, from string) (*mirror, error) {
	m := &mirror{fleet: f, from: from}
	return m, m.restart(ctx)
}

func (m *mirror) load(ctx context.Context) error {
	key, span := m.span()
	found, err := m.fleet.get(ctx, key, span)
	if err != nil {
		return err
	}
	m.view = view{revision: found.Header.Revision}
	for _, kv := range found.Kvs {
		if err := m.take(kv); err != nil {
			return err
		}
	}
	return nil
}

func (m *mirror) restart(ctx context.Context) error {
	if err := m.load(ctx); err != nil {
		return err
	}
	key, span := m.span()
	// A member that has lost its quorum would otherwise pass for one with nothing to tell.
	m.events = m.fleet.client.Watch(etcd.WithRequireLeader(ctx), key, span, etcd.WithRev(m.revision+1))
	return nil
}

func (m *mirror) take(kv *mvccpb.KeyValue) error {
	if err := m.apply(strings.TrimPrefix(string(kv.Key), m.fleet.prefix), kv.Value, kv.ModRevision); err != nil {
		return damaged(kv.Key, err)
	}
	return nil
}

func damaged(key []byte, err error) error {
	return fmt.Errorf("the key %s in etcd is damaged (%w); delete it", key, err)
}

// absorb reads everything again if etcd has compacted away events that were not seen.
func (m *mirror) absorb(ctx context.Context, response etcd.WatchResponse, open bool) error {
	switch err := response.Err(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case !open, errors.Is(err, rpctypes.ErrCompacted), errors.Is(err, rpctypes.ErrNoLeader):
		return m.restart(ctx)
	case err != nil:
		return m.fleet.explain(err)
	}
	for _, event := range response.Events {
		if err := m.take(event.Kv); err != nil {
			return err
		}
		m.revision = event.Kv.ModRevision
	}
	return nil
}

// commit makes a change to watched keys, and waits until the view shows it. If a condition did not
// hold, it returns false, and the event that tells why is on its way.
func (m *mirror) commit(ctx context.Context, c change) (bool, error) {
	revision, err := m.fleet.commit(ctx, c)
	deadline, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for err == nil && m.revision < revision {
		select {
		case response, open := <-m.events:
			err = m.absorb(ctx, response, open)
		case <-deadline.Done():
			err = m.fleet.explain(deadline.Err())
		}
	}
	return revision != 0, err
}
