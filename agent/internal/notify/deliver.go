package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"refit/renderers"
)

// failure is a try that did not succeed. Its text never has the URL, nor any part of a secret.
type failure struct {
	text string
	// final is set if another try would fare no better.
	final      bool
	retryAfter time.Duration
}

// client follows no redirect, which would drop the body or hand the URL to another server.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func post(ctx context.Context, target renderers.NotifyTarget, body []byte) *failure {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.URL, bytes.NewReader(body))
	if err != nil {
		return &failure{text: "its URL cannot be used", final: true}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "refit")
	request.Close = true // events are rare, so no connection is kept
	response, err := client.Do(request)
	if err != nil {
		return &failure{text: describe(err, target.Secret)}
	}
	defer response.Body.Close()
	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")) // without a number, the back-off decides
	return &failure{
		text:       strings.TrimSpace(fmt.Sprintf("it answered %d %s", code, http.StatusText(code))),
		final:      code < 500 && code != http.StatusTooManyRequests && code != http.StatusRequestTimeout,
		retryAfter: time.Duration(seconds) * time.Second,
	}
}

func run(ctx context.Context, target renderers.NotifyTarget, body []byte, dir string) *failure {
	command := exec.CommandContext(ctx, target.Command[0], target.Command[1:]...)
	if _, err := os.Stat(dir); err == nil { // its loss may be the event
		command.Dir = dir
	}
	var stderr start
	command.Stdin, command.Stderr = bytes.NewReader(body), &stderr
	// The timeout also ends its children, and one that it leaves behind is not waited for.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = 100 * time.Millisecond
	err := command.Run()
	switch state := command.ProcessState; {
	case state == nil:
		return &failure{text: describe(err, target.Secret), final: errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission)}
	case state.Success():
		return nil
	case target.Secret || len(stderr) == 0:
		return &failure{text: state.String()}
	default:
		return &failure{text: state.String() + ": " + strings.Join(strings.Fields(string(stderr)), " ")}
	}
}

// start keeps the first bytes that are written to it.
type start []byte

func (s *start) Write(p []byte) (int, error) {
	const most = 300
	*s = append(*s, p[:min(len(p), most-len(*s))]...)
	return len(p), nil
}

// describe leaves out the URL. For a secret target, it gives only the kind of error, as that may name the host or the program.
func describe(err error, secret bool) string {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	switch errno, isErrno := errors.AsType[syscall.Errno](err); {
	case !secret:
		return err.Error()
	case errors.As(err, new(*net.DNSError)):
		return "its host name was not found"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "its certificate is not trusted"
	case errors.Is(err, exec.ErrNotFound):
		return "its program was not found"
	case errors.Is(err, io.EOF):
		return "it closed the connection"
	case isErrno:
		return errno.Error()
	}
	return "the cause is not shown, as it may quote a secret"
}
