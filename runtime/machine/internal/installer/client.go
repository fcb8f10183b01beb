package installer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"refit/internal/wait"
)

const (
	// requestTimeout is how long the host may take to answer, or to send more of a file.
	requestTimeout = 30 * time.Second
	retryInterval  = time.Second
)

var (
	errNoHost  = errors.New("no answer from refit")
	errRefused = errors.New("refit refused")
)

// client is the installer's end of the protocol. Its errors leave out the URL, which has the token.
type client struct {
	transport http.RoundTripper
	url, boot string
}

// retry repeats a request until the host has answered or refused it, or patience is over.
func retry(ctx context.Context, request func() error) error {
	for start := time.Now(); ; {
		err := request()
		if err == nil || errors.Is(err, errRefused) {
			return err
		}
		if time.Since(start) >= patience || !wait.Sleep(ctx, retryInterval) {
			return fmt.Errorf("%w: %w", errNoHost, err)
		}
	}
}

// post sends a message once, and decodes the answer into reply unless that is nil.
func (c client) post(ctx context.Context, path string, message, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	body, err := c.request(ctx, http.MethodPost, path, data, 0)
	if err != nil {
		return err
	}
	defer body.Close()
	if reply == nil {
		return nil
	}
	return json.NewDecoder(io.LimitReader(body, maxMessageSize)).Decode(reply)
}

// request returns the answer's body from that offset on.
func (c client) request(ctx context.Context, method, path string, data []byte, offset int64) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(data))
	if err != nil {
		return nil, errors.New("refit.url is no URL")
	}
	request.Header.Set(bootHeader, c.boot)
	want := http.StatusOK
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
		want = http.StatusPartialContent
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == want {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxTextLength))
	if response.StatusCode >= http.StatusInternalServerError {
		return nil, errors.New(response.Status)
	}
	return nil, fmt.Errorf("%w: %s", errRefused, printable(string(text), maxTextLength))
}

// download reads a file from the host. After a broken connection, it goes on from where it was.
type download struct {
	ctx    context.Context
	client client
	path   string
	offset int64
	ended  bool
	body   io.ReadCloser
	cancel context.CancelFunc
}

func (c client) download(ctx context.Context, path string) *download {
	return &download{ctx: ctx, client: c, path: path}
}

func (d *download) Read(p []byte) (n int, err error) {
	if d.ended {
		return 0, io.EOF
	}
	err = retry(d.ctx, func() (err error) {
		n, err = d.readOnce(p)
		d.offset += int64(n)
		if err != nil {
			d.Close()
		}
		if n > 0 || d.ended {
			return nil
		}
		return err
	})
	return n, err
}

func (d *download) readOnce(p []byte) (n int, err error) {
	var ctx context.Context
	if d.body == nil {
		ctx, d.cancel = context.WithCancel(d.ctx)
	}
	defer time.AfterFunc(requestTimeout, d.cancel).Stop()
	if d.body == nil {
		if d.body, err = d.client.request(ctx, http.MethodGet, d.path, nil, d.offset); err != nil {
			return 0, err
		}
	}
	n, err = d.body.Read(p)
	d.ended = errors.Is(err, io.EOF)
	return n, err
}

func (d *download) Close() {
	if d.cancel != nil {
		d.cancel()
	}
	if d.body != nil {
		d.body.Close()
	}
	d.body, d.cancel = nil, nil
}
