package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
)

var errWentBack = errors.New("etcd has lost some of what it held, as after a restore or a wipe")

// recovery says that hosts have put back what etcd had lost.
type recovery struct {
	// Epoch counts the losses. etcd's revisions can be compared only within one.
	Epoch int `json:"epoch"`
	// From is the moment of the latest memory that has been put back.
	From moment `json:"from"`
	// Began is etcd's revision when the first host found the loss.
	Began int64 `json:"began"`
}

// moment orders memories, also across losses.
type moment struct {
	Epoch    int   `json:"epoch"`
	Revision int64 `json:"revision"`
}

func (m moment) after(other moment) bool {
	return cmp.Or(cmp.Compare(m.Epoch, other.Epoch), cmp.Compare(m.Revision, other.Revision)) > 0
}

func (s snapshot) recovery() (r recovery) {
	_ = json.Unmarshal([]byte(s.Keys[recoveryKey].Value), &r) // it is missing, or the view has read it
	return r
}

// holdings are the keys that say which host has what: placements, kept slots, halts, drains and addresses.
type holdings map[string]string

func holdingsOf(live, addresses snapshot) holdings {
	all := holdings{}
	for key, e := range addresses.Keys {
		all[key] = e.Value
	}
	for key, e := range live.Keys {
		if slices.ContainsFunc([]string{placementFolder, keptSlotFolder, haltFolder}, func(folder string) bool { return strings.HasPrefix(key, folder) }) {
			all[key] = e.Value
		}
	}
	v := live.view()
	for _, host := range slices.AppendSeq(slices.Collect(maps.Keys(v.drains)), maps.Keys(v.recalledDrains)) {
		if v.drained(host) {
			all[recalledDrainFolder+url.PathEscape(host)] = "true"
		}
	}
	return all
}

// recollection is what one host writes to an etcd that has gone back.
type recollection struct {
	recovery recovery
	// recalled is all that the host remembers, and changes the keys to write. An empty value deletes one.
	recalled, changes holdings
}

// remains is what an etcd that has gone back holds.
type remains struct {
	live, addresses snapshot
	kept            []Revision
	// recalled is what the last host put back, if any has.
	recalled holdings
}

// version is that of one of the holdings.
func (r remains) version(key string) int64 {
	order := strings.Replace(key, recalledDrainFolder, drainFolder, 1)
	return max(r.live.Keys[key].Version, r.live.Keys[order].Version, r.addresses.Keys[key].Version)
}

func (m memory) moment() moment {
	return moment{m.Live.recovery().Epoch, max(m.Live.latest(), m.Addresses.Revision)}
}

// recall returns false if a memory as late as this one has been put back already. The first host makes
// etcd agree with its memory. One that remembers a later moment adds what changed between the two. Neither
// undoes what the fleet has decided since the loss.
func (m memory) recall(left remains) (recollection, bool) {
	own, known, last := m.moment(), m.Live.recovery(), left.live.recovery()
	r := recollection{recovery{last.Epoch, own, last.Began}, holdingsOf(m.Live, m.Addresses), holdings{}}
	first, sameEpoch := last.Epoch <= own.Epoch, last.From.Epoch == own.Epoch
	if first {
		r.recovery.Epoch, r.recovery.Began = own.Epoch+1, left.live.Revision
		sameEpoch = last.Epoch == known.Epoch && last.Began == known.Began
	} else if !own.after(last.From) {
		return recollection{}, false
	}
	now := holdingsOf(left.live, left.addresses)
	// Unless etcd has a revision from before the loss, it was wiped, and all that it holds is new.
	restored := slices.ContainsFunc(left.kept, func(kept Revision) bool { return kept.checkout() == m.Taken.checkout() || m.supersedes(kept) })
	decidedSince := func(key string) bool {
		switch version := left.version(key); now[key] {
		case left.recalled[key]:
			return false
		case "":
			return !first
		default:
			return !restored || version > r.recovery.Began || sameEpoch && version > own.Revision
		}
	}
	// Where replicas have been built since, a host that was away for long speaks only for itself.
	for built, p := range left.live.view().placements {
		if p.value.Stage == Built && decidedSince(built.in(placementFolder)) {
			maps.DeleteFunc(r.recalled, func(key, _ string) bool {
				return strings.HasPrefix(key, pair{first: built.first}.in(placementFolder)) && key != pair{built.first, m.Host}.in(placementFolder) && now[key] == ""
			})
		}
	}
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(now)), maps.Keys(r.recalled)) {
		if now[key] == r.recalled[key] || decidedSince(key) {
			continue
		}
		if r.changes[key] = r.recalled[key]; strings.HasPrefix(key, recalledDrainFolder) {
			r.changes[key] = cmp.Or(r.recalled[key], "false")
		}
	}
	maps.Copy(r.changes, left.slotsBehind(r))
	return r, true
}

// slotsBehind has the slots follow the changes to their kept copies. It leaves those that were taken since the loss.
func (r remains) slotsBehind(changed recollection) holdings {
	slots := holdings{}
	for key, value := range changed.changes {
		if end, isCopy := strings.CutPrefix(key, keptSlotFolder); isCopy {
			version := r.live.Keys[slotFolder+end].Version
			if value != "" && version <= changed.recovery.Began || value == "" && version <= r.live.Keys[key].Version {
				slots[slotFolder+end] = value
			}
		}
	}
	return slots
}

// lostSlots lists the host's own slots that etcd lacks, or shows with an earlier holder. No other host remembers them.
func (m memory) lostSlots(now *view) (lost []pair) {
	for key, had := range m.Live.view().slots {
		if is := now.slots[key]; had.value.Host == m.Host && is.value.Host != m.Host && is.version <= min(had.version, now.recovery.value.Began) {
			lost = append(lost, key)
		}
	}
	return lost
}

// recover loads the session's views. If etcd has gone back, it first puts back what the host remembers,
// and reports that.
func (s *session) recover(ctx context.Context) (wentBack bool, err error) {
	f := s.fleet
	for range mostTries {
		found, err := f.get(ctx, f.prefix+s.own(contactKey))
		if err != nil {
			return false, err
		}
		var ownContact int64
		for _, kv := range found.Kvs {
			ownContact = kv.ModRevision
		}
		if err := s.load(ctx); err != nil {
			return false, err
		}
		if err := s.pool.load(ctx); err != nil {
			return false, err
		}
		if !wentBack && !s.memory.wentBack(s.seen, s.pool.seen, ownContact) && s.coordinated.leadsTo(s.seen) {
			return false, nil
		}
		wentBack = true
		left, err := s.remains(ctx)
		if err != nil {
			return true, err
		}
		r, due := s.memory.recall(left)
		if !due {
			return true, nil
		}
		switch done, err := f.commit(ctx, s.putBack(r)); {
		case errors.Is(err, rpctypes.ErrTooManyOps), errors.Is(err, rpctypes.ErrRequestTooLarge):
			return true, fmt.Errorf("%w, and does not take back %d keys at once; raise etcd's --max-txn-ops and --max-request-bytes", errWentBack, len(r.changes))
		case done != 0, err != nil:
			return true, err
		}
	}
	return true, errKeptChanging
}

func (s *session) remains(ctx context.Context) (left remains, err error) {
	left.live, left.addresses = s.seen, s.pool.seen
	if left.kept, err = s.fleet.Revisions(ctx); err != nil {
		return left, err
	}
	found, err := s.fleet.get(ctx, s.fleet.prefix+recalledKey)
	if err == nil && len(found.Kvs) > 0 {
		if err = json.Unmarshal(found.Kvs[0].Value, &left.recalled); err != nil {
			err = damaged(found.Kvs[0].Key, err)
		}
	}
	return left, err
}

// putBack is one transaction, so that nobody acts on a part of it.
func (s *session) putBack(r recollection) change {
	f := s.fleet
	ops := []etcd.Op{f.put(recoveryKey, r.recovery), f.put(recalledKey, r.recalled)}
	for key, value := range r.changes {
		if value == "" {
			ops = append(ops, f.remove(key))
		} else {
			ops = append(ops, etcd.OpPut(f.prefix+key, value))
		}
	}
	return change{[]etcd.Cmp{f.unwrittenSince(liveFolder, s.seen.Revision), f.unwrittenSince(addressFolder, s.pool.seen.Revision)}, nest(ops)}
}

// retakeSlots goes with the claim to the name, as the coordinator takes that for the host's return.
func (s *session) retakeSlots() change {
	var ops []etcd.Op
	for _, key := range s.memory.lostSlots(&s.view) {
		c := s.fleet.swap(key.in(slotFolder), s.slots[key].version, slot{s.host})
		ops = append(ops, etcd.OpTxn(c.conditions, c.ops, nil))
	}
	return change{ops: nest(ops)}
}

// nest makes room for more operations. etcd takes 128 in one transaction, and 64 times 64 in nested ones.
func nest(ops []etcd.Op) (nested []etcd.Op) {
	for part := range slices.Chunk(ops, 64) {
		nested = append(nested, etcd.OpTxn(nil, part, nil))
	}
	return nested
}
