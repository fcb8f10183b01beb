// Package api is as much of LXD's REST API as refit needs. Incus has the same.
package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"

	"refit/runtime/internal/engineerr"
)

// origin stands in the place of a host name, which a Unix socket does not need.
const origin = "http://lxd"

// Each request has a connection of its own, so a restart of the daemon needs no handling.
var client = &http.Client{Transport: &http.Transport{
	DisableKeepAlives: true,
	DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
}}

func dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", Locate().Socket)
}

// Error is the daemon's own refusal.
type Error struct {
	// Status is HTTP's, or 0 for an operation that failed.
	Status  int
	Message string
}

func (e *Error) Error() string { return Locate().Name + ": " + e.Message }

// failed is the error of an operation. It has no status, as what an operation did not find need not be what
// the request named.
func failed(reason string) error {
	return &Error{Message: cmp.Or(reason, "the operation failed, and gave no reason")}
}

// IsAboutTheRequest reports whether another try would meet the same refusal.
func (e *Error) IsAboutTheRequest() bool { return e.Status == http.StatusBadRequest }

// IsNotFound reports whether the daemon said that there is no such thing.
func IsNotFound(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Status == http.StatusNotFound
}

func unlessGone(err error) error {
	if IsNotFound(err) {
		return nil
	}
	return err
}

func unavailable(ctx context.Context, cause error) error {
	cause = cmp.Or(ctx.Err(), cause)
	call, inSyscall := errors.AsType[*os.SyscallError](cause)
	d := Locate()
	return engineerr.Unavailable(d.Name, d.Socket, cause, inSyscall && call.Syscall == "connect", howToStart())
}

// reply is the envelope of every answer in JSON.
type reply struct {
	// Type is "sync", "async" or "error".
	Type      string          `json:"type"`
	Operation string          `json:"operation"`
	Error     string          `json:"error"`
	Metadata  json.RawMessage `json:"metadata"`
}

// open returns the body of an answer that is no refusal. A body that is nil is not sent.
func open(ctx context.Context, method, path string, header http.Header, body any) (io.ReadCloser, error) {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, origin+path, &content)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	if response.StatusCode < http.StatusBadRequest {
		return response.Body, nil
	}
	defer response.Body.Close()
	var refusal reply
	_ = json.NewDecoder(response.Body).Decode(&refusal) // the status then speaks for it
	if response.StatusCode == http.StatusServiceUnavailable {
		return nil, unavailable(ctx, errors.New(cmp.Or(refusal.Error, response.Status)))
	}
	return nil, &Error{response.StatusCode, cmp.Or(refusal.Error, response.Status)}
}

func send(ctx context.Context, method, path string, body any) (answer reply, err error) {
	content, err := open(ctx, method, path, nil, body)
	if err != nil {
		return answer, err
	}
	defer content.Close()
	if err := json.NewDecoder(content).Decode(&answer); err != nil {
		return answer, unavailable(ctx, err)
	}
	// From LXD 5.0.3 on, a wait sends HTTP 200 at once, and then this if its operation fails.
	if answer.Type == "error" {
		return answer, failed(answer.Error)
	}
	return answer, nil
}

func get[T any](ctx context.Context, path string) (value T, err error) {
	answer, err := send(ctx, http.MethodGet, path, nil)
	if err == nil {
		err = json.Unmarshal(answer.Metadata, &value)
	}
	return value, err
}

// do sends a request, and waits for the operation that it began, if any. Releases differ in which requests begin one.
func do(ctx context.Context, method, path string, body any) error {
	answer, err := send(ctx, method, path, body)
	if err == nil && answer.Operation != "" {
		_, err = await(ctx, answer.Operation)
	}
	return err
}
