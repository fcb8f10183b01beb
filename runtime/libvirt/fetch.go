package libvirt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"time"

	"refit/runtime"
	"refit/spec"
)

// stallTimeout is how long a download may go without a byte.
const stallTimeout = time.Minute

// Refreshes is false: a digest never names a newer image.
func (*driver) Refreshes(runtime.Revision) bool { return false }

// downloads lists the digests of the bases that come from the web, and reports whether none is still to be fetched.
func (e *engine) downloads(m machine) (digests []string, downloaded bool) {
	for _, disk := range m.volumes() {
		if disk.Base.URL == "" {
			continue
		}
		// Fetch reports what is wrong with the pool.
		if p, err := e.pool(poolOf(disk)); err != nil || !e.hasBase(p, m, disk) {
			// A disk that has gone may be on a pool that is not mounted, and nothing must be written in its place.
			if present, _ := e.presentDisks(m); present[disk.Name].given == "" {
				return nil, false
			}
		}
		digests = append(digests, disk.Base.SHA256)
	}
	return digests, true
}

// hasBase reports whether the disk's base is in the pool. An existing disk counts too, as it keeps the base
// that it has.
func (e *engine) hasBase(p pool, m machine, disk spec.Disk) bool {
	return exists(p.path(m.volumeName(disk))) || exists(p.path(e.baseName(disk.Base.SHA256, disk.Base)))
}

func (d *driver) Fetch(ctx context.Context, rev runtime.Revision, _ bool, progress func(string)) error {
	m := newMachine(d.site, rev)
	return d.use(ctx, func(e *engine) error {
		present, err := e.presentDisks(m)
		if err != nil {
			return err
		}
		for _, disk := range m.volumes() {
			base := disk.Base
			if base.URL == "" || present[disk.Name].given != "" {
				continue
			}
			p, err := e.ensurePool(ctx, poolOf(disk))
			if err == nil && !e.hasBase(p, m, disk) {
				err = e.storeImage(ctx, p.path(e.baseName(base.SHA256, base)), base.SHA256, func() (io.ReadCloser, error) {
					return download(ctx, base.URL, progress)
				})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// download starts to fetch a URL. It never shows the whole address, which may hold a token.
func download(ctx context.Context, address string, progress func(string)) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	t := &transfer{progress: progress, cancel: cancel}
	t.stall = time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("the server sent nothing for %s", stallTimeout)) })
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	t.what = fmt.Sprintf("downloading %s from %s", path.Base(request.URL.Path), request.URL.Host)
	request.Header.Set("Accept-Encoding", "identity") // the digest is of the bytes as they are stored

	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // transfer.Close does
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.what, errors.Unwrap(err))
	}
	if t.body = response.Body; response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("%s: HTTP %s; check its url", t.what, response.Status), t.Close())
	}
	return t, nil
}

type transfer struct {
	what     string
	body     io.ReadCloser
	stall    *time.Timer
	cancel   context.CancelCauseFunc
	progress func(string)
	received int64
	reported time.Time
}

func (t *transfer) Read(p []byte) (int, error) {
	n, err := t.body.Read(p)
	t.stall.Reset(stallTimeout)
	if t.received += int64(n); time.Since(t.reported) > 200*time.Millisecond {
		t.reported = time.Now()
		t.progress(fmt.Sprintf("%s: %s", t.what, size(t.received)))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s: %w", t.what, err)
	}
	return n, err
}

func (t *transfer) Close() error {
	t.stall.Stop()
	defer t.cancel(nil)
	return t.body.Close()
}
