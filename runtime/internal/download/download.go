// Package download fetches disk images, and stores them only with the digest that they must have.
package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"time"

	"github.com/docker/go-units"
)

// stallTimeout is how long a download may go without a byte.
const stallTimeout = time.Minute

// Open starts to fetch a URL. It never shows the whole address, which may hold a token.
func Open(ctx context.Context, address string, progress func(string)) (io.ReadCloser, error) {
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
		t.progress(fmt.Sprintf("%s: %s", t.what, units.BytesSize(float64(t.received))))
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
