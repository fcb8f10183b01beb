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
	stop     context.CancelFunc
	// only names the host of a hostMirror. The view then has only what concerns that host, and events tell only of shared keys.
	only string
}

func (m *mirror) span() (string, etcd.OpOption) {
	return m.fleet.prefix + m.from, etcd.WithRange(etcd.GetPrefixRangeEnd(m.fleet.prefix + m.to))
}

// mirrorOf has yet to be loaded.
func (f *Fleet) mirrorOf(folder string) *mirror { return &mirror{fleet: f, from: folder, to: folder} }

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
	m.view, m.seen = view{}, snapshot{Revision: found.Header.Revision, Keys: map[string]entry{}}
	if m.only != "" {
		m.seen.Orders = m.seen.Revision
	}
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
		m.seen = before // a part of the keys would look like a loss
		return err
	} else if !before.leadsTo(m.seen) {
		m.seen = before // as the evidence
		return errWentBack
	}
	key, span := m.span()
	if m.only != "" {
		span = etcd.WithRange(m.fleet.prefix + serviceFolder)
	}
	if m.stop != nil {
		m.stop()
	}
	ctx, m.stop = context.WithCancel(ctx)
	m.events = m.fleet.watch(ctx, key, m.seen.Revision, span)
	return nil
}

// watch tells of what is written after the revision.
func (f *Fleet) watch(ctx context.Context, key string, revision int64, opts ...etcd.OpOption) etcd.WatchChan {
	// A member that has lost its quorum would otherwise pass for one with nothing to tell.
	return f.client.Watch(etcd.WithRequireLeader(ctx), key, append(opts, etcd.WithRev(revision+1))...)
}

func (m *mirror) take(kv *mvccpb.KeyValue) error {
	key := strings.TrimPrefix(string(kv.Key), m.fleet.prefix)
	if m.only != "" && !concerns(m.only, key, string(kv.Value)) {
		return nil
	}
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

// interrupted reports whether a watch has ended for a reason that a new one may not meet.
func interrupted(err error) bool {
	return errors.Is(err, errWatchBroke) || errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, rpctypes.ErrNoLeader)
}

// absorb reads everything again if the watch broke, or if etcd has compacted away events that were not seen.
func (m *mirror) absorb(ctx context.Context, response etcd.WatchResponse, open bool) error {
	switch err := response.Err(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case !open, interrupted(err):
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
	if err != nil {
		return 0, err
	}
	return revision, m.reach(ctx, revision)
}

// reach waits until the view shows a revision at which a watched key was written.
func (m *mirror) reach(ctx context.Context, revision int64) (err error) {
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
	return err
}
