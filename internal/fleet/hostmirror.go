package fleet

import (
	"context"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	etcd "go.etcd.io/etcd/client/v3"
)

// hostMirror follows what one host needs of live/: the shared keys, the orders and its own slots. So a host
// hears nothing of the others' part in a rollout. The shared keys come as events, and the rest is read when it has changed.
// Its owner also receives from changed, hands each key to hear, and calls complete before it uses the view.
type hostMirror struct {
	*mirror
	changed chan string
	// watched has the keys whose next write will come on changed.
	watched map[string]bool
	// recovered is the version of the recovery key when all slots were last read.
	recovered int64
}

// newHostMirror loads all of live/, until narrow is called.
func newHostMirror(f *Fleet) *hostMirror {
	return &hostMirror{mirror: f.mirrorOf(liveFolder), changed: make(chan string), watched: map[string]bool{}}
}

// concerns reports whether a host follows a key of live/. A deleted key's value is empty.
func concerns(host, key, value string) bool {
	return shared(key) || strings.HasPrefix(key, orderFolder) ||
		strings.HasPrefix(key, slotFolder) && (value == "" || value == string(encode(slot{host})))
}

// narrow begins to follow the host's part.
func (m *hostMirror) narrow(ctx context.Context, host string) error {
	m.only = host
	err := m.restart(ctx)
	m.recovered = m.recovery.version
	return err
}

// complete brings the rest of the view up to the shared keys.
func (m *hostMirror) complete(ctx context.Context) error {
	if m.recovered != m.recovery.version { // another host may have put back a slot of this one
		if err := m.narrow(ctx, m.only); err != nil {
			return err
		}
	}
	// The end of a halt must not be seen before the push that ended it, nor a resume before the slot that it freed.
	behind := m.seen.Orders < m.seen.Revision
	keys := []string{orderFolder}
	for key := range m.slots {
		keys = append(keys, key.in(slotFolder))
	}
	for _, key := range keys {
		if behind || !m.watched[key] {
			if err := m.reread(ctx, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// hear takes a key that came on changed.
func (m *hostMirror) hear(key string) { delete(m.watched, key) }

// reread replaces one slot, or all of orderFolder, with what etcd has.
func (m *hostMirror) reread(ctx context.Context, key string) error {
	var span []etcd.OpOption
	if key == orderFolder {
		span = append(span, etcd.WithPrefix())
	}
	found, err := m.fleet.get(ctx, m.fleet.prefix+key, span...)
	if err != nil {
		return err
	} else if found.Header.Revision < m.seen.latest() {
		return errWentBack
	}
	var deleted []*mvccpb.KeyValue
	for had := range m.seen.Keys {
		if had == key || key == orderFolder && strings.HasPrefix(had, key) {
			deleted = append(deleted, &mvccpb.KeyValue{Key: []byte(m.fleet.prefix + had)})
		}
	}
	for _, kv := range append(deleted, found.Kvs...) {
		if err := m.take(kv); err != nil {
			return err
		}
	}
	if key == orderFolder {
		m.seen.Orders = found.Header.Revision
	}
	if _, held := m.seen.Keys[key]; (held || key == orderFolder) && !m.watched[key] {
		m.watched[key] = true
		go m.awaitWrite(ctx, key, found.Header.Revision, span)
	}
	return nil
}

// awaitWrite sends the key on changed once it has been written after the revision, or its watch has broken.
func (m *hostMirror) awaitWrite(ctx context.Context, key string, revision int64, span []etcd.OpOption) {
	watching, stop := context.WithCancel(ctx)
	<-m.fleet.watch(watching, m.fleet.prefix+key, revision, span...)
	stop()
	select {
	case m.changed <- key:
	case <-ctx.Done():
	}
}
