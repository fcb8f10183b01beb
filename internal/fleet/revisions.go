package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
)

const (
	keptRevisions = 10
	// chunkSize is a third of etcd's default limit on a request.
	chunkSize = 512 << 10
)

// The parts of an upload.
const (
	filesPart    = "files"
	manifestPart = "manifest"
)

func (r Revision) uploads() string { return numbered(uploadFolder, r.Number) + "/" + r.Upload + "/" }

// publish makes a revision the head, unless that is no longer base. Its chunks go first, where
// nothing reads them; those of a push that was cut short are collected with its number.
func (f *Fleet) publish(ctx context.Context, base stored[Revision], r Revision, files Bundle, m manifest) (Revision, error) {
	r.Time, r.Digest, r.Upload = time.Now().UTC(), files.digest, rand.Text()[:8]
	kept, err := f.Revisions(ctx)
	if err != nil {
		return r, err
	}
	for part, content := range map[string][]byte{filesPart: files.archive, manifestPart: encode(m)} {
		for i, chunk := range slices.Collect(slices.Chunk(content, chunkSize)) {
			put := etcd.OpPut(f.prefix+numbered(r.uploads()+part+"/", i), string(chunk))
			if _, err := f.commit(ctx, change{ops: []etcd.Op{put}}); err != nil {
				f.discard(ctx, r)
				return r, err
			}
		}
	}
	ops := []etcd.Op{f.put(headKey, r), f.put(numbered(revisionFolder, r.Number), r), etcd.OpPut(sitesPrefix+f.Site(), "")}
	if kept = slices.DeleteFunc(kept, func(k Revision) bool { return k.Number >= r.Number }); len(kept) >= keptRevisions {
		oldest := kept[len(kept)-keptRevisions+1].Number // numbers have gaps where etcd lost some
		for _, folder := range []string{revisionFolder, uploadFolder} {
			ops = append(ops, f.remove(folder, etcd.WithRange(f.prefix+numbered(folder, oldest))))
		}
	}
	switch done, err := f.commit(ctx, change{[]etcd.Cmp{f.unchanged(headKey, base.version)}, ops}); {
	case err != nil:
		return r, fmt.Errorf("%w; `refit fleet status` shows whether revision %d was published", err, r.Number)
	case done == 0:
		return r, f.lostRace(ctx, r)
	}
	return r, nil
}

// discard removes the chunks of a revision that was not published.
func (f *Fleet) discard(ctx context.Context, r Revision) {
	_, _ = f.commit(context.WithoutCancel(ctx), change{ops: []etcd.Op{f.remove(r.uploads(), etcd.WithPrefix())}}) // or they are collected later
}

func (f *Fleet) lostRace(ctx context.Context, mine Revision) error {
	f.discard(ctx, mine)
	now, err := f.read(ctx, liveFolder)
	if err != nil {
		return err
	} else if !now.head.exists() {
		return fmt.Errorf("%w, so nothing was published; push again", errWentBack)
	}
	return fmt.Errorf("%s pushed revision %d meanwhile, so nothing was published; bring that change into this directory, and push again",
		now.head.value.By, now.head.value.Number)
}

func (f *Fleet) download(ctx context.Context, r Revision, part string) ([]byte, error) {
	const page = 4
	var content []byte
	folder := f.prefix + r.uploads() + part + "/"
	for from, more, at := folder, true, int64(0); more; {
		found, err := f.get(ctx, from, etcd.WithRange(etcd.GetPrefixRangeEnd(folder)), etcd.WithLimit(page), etcd.WithRev(at))
		if err != nil {
			return nil, err
		}
		if len(found.Kvs) == 0 {
			return nil, fmt.Errorf("etcd no longer has the %s of revision %d", part, r.Number)
		}
		for _, kv := range found.Kvs {
			content, from = append(content, kv.Value...), string(kv.Key)+"\x00"
		}
		if more = found.More; at == 0 {
			at = found.Header.Revision
		}
	}
	return content, nil
}

func (f *Fleet) bundleOf(ctx context.Context, r Revision) (Bundle, error) {
	archive, err := f.download(ctx, r, filesPart)
	return Bundle{archive, r.Digest}, err
}

// manifestOf reads a revision's manifest. It is empty for no revision.
func (f *Fleet) manifestOf(ctx context.Context, r Revision) (m manifest, err error) {
	if r.Number == 0 {
		return m, nil
	}
	content, err := f.download(ctx, r, manifestPart)
	if err == nil {
		err = json.Unmarshal(content, &m)
	}
	return m, err
}

// Revisions lists those that are kept, the oldest first.
func (f *Fleet) Revisions(ctx context.Context) ([]Revision, error) {
	found, err := f.get(ctx, f.prefix+revisionFolder, etcd.WithPrefix())
	if err != nil {
		return nil, err
	}
	all := make([]Revision, len(found.Kvs))
	for i, kv := range found.Kvs {
		if err := json.Unmarshal(kv.Value, &all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}
