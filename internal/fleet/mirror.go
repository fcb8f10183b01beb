package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
)

// mirror keeps a view up to date. Its owner receives from events, and hands each to absorb.
type mirror struct {
	view
	// seen has the keys that the view was made of.
	seen  snapshot
	fleet *Fleet
	// from and to are the first and the last folder that it covers.
	from, to string
	events   etcd.WatchChan
}

func (m *mirror) span() (string, etcd.OpOption) {
	return m.fleet.prefix + m.from, etcd.WithRange(etcd.GetPrefixRangeEnd(m.fleet.prefix + m.to))
}

func (f *Fleet) read(ctx context.Context, from string) (*mirror, error) {
	m := &mirror{fleet: f, from: from, to: liveFolder}
	return m, m.load(ctx)
}

// follow is read, with events until the context ends.
func (f *Fleet) follow(ctx context.Context, from string) (*mirror, error) {
	m := &mirror{fleet: f, from: from, to: liveFolder}
	return m, m.restart(ctx)
}

func (m *mirror) load(ctx context.Context) error {
	key, span := m.span()
	found, err := m.fleet.get(ctx, key, span)
	if err != nil {
		return err
	}
	m.view, m.seen = view{}, snapshot{found.Header.Revision, map[string]entry{}}
	for _, kv := range found.Kvs {
		if err := m.take(kv); err != nil {
			return err
		}
	}
	return nil
}

// restart reads everything, and watches from there. It fails if that cannot have come of what was seen before.
func (m *mirror) restart(ctx context.Context) error {
	before := m.seen
	if err := m.load(ctx); err != nil {
		return err
	} else if !before.leadsTo(m.seen) {
		return errWentBack
	}
	key, span := m.span()
	// A member that has lost its quorum would otherwise pass for one with nothing to tell.
	m.events = m.fleet.client.Watch(etcd.WithRequireLeader(ctx), key, span, etcd.WithRev(m.seen.Revision+1))
	return nil
}

func (m *mirror) take(kv *mvccpb.KeyValue) error {
	key := strings.TrimPrefix(string(kv.Key), m.fleet.prefix)
	if err := m.apply(key, kv.Value, kv.ModRevision); err != nil {
		return damaged(kv.Key, err)
	}
	if delete(m.seen.Keys, key); kv.Value != nil {
		m.seen.Keys[key] = entry{string(kv.Value), kv.ModRevision, kv.CreateRevision}
	}
	return nil
}

func damaged(key []byte, err error) error {
	return fmt.Errorf("the key %s in etcd is damaged (%w); put its value back from a backup, as deleting it may free an address or move a replica", key, err)
}

// absorb reads everything again if the watch broke, or if etcd has compacted away events that were not seen.
func (m *mirror) absorb(ctx context.Context, response etcd.WatchResponse, open bool) error {
	switch err := response.Err(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case !open, errors.Is(err, errWatchBroke), errors.Is(err, rpctypes.ErrCompacted), errors.Is(err, rpctypes.ErrNoLeader):
		return m.restart(ctx)
	case err != nil:
		return m.fleet.explain(err)
	}
	for _, event := range response.Events {
		if err := m.take(event.Kv); err != nil {
			return err
		}
		m.seen.Revision = event.Kv.ModRevision
	}
	return nil
}

// commit makes a change to watched keys, waits until the view shows it, and returns its revision. If a
// condition did not hold, it returns 0, and the event that tells why is on its way.
func (m *mirror) commit(ctx context.Context, c change) (int64, error) {
	revision, err := m.fleet.commit(ctx, c)
	deadline, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for err == nil && m.seen.Revision < revision {
		select {
		case response, open := <-m.events:
			err = m.absorb(ctx, response, open)
		case <-deadline.Done():
			err = m.fleet.explain(deadline.Err())
		}
	}
	return revision, err
}
