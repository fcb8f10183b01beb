package remote

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// sshFailed is the exit status with which ssh reports a failure of its own.
const sshFailed = 255

// connection is one run of ssh.
type connection struct {
	ssh         *exec.Cmd
	in, outFile *os.File
	out         *bufio.Reader
	stderr      tail
	exited      chan struct{}
}

func start(ssh *exec.Cmd) (*connection, error) {
	theirIn, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirIn.Close()
	out, theirOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	defer theirOut.Close()
	c := &connection{ssh: ssh, in: in, outFile: out, out: bufio.NewReader(out), exited: make(chan struct{})}
	// A connection that is kept may hold standard error open.
	ssh.Stdin, ssh.Stdout, ssh.Stderr, ssh.WaitDelay = theirIn, theirOut, &c.stderr, 100*time.Millisecond
	if err := ssh.Start(); err != nil {
		return nil, errors.Join(err, in.Close(), out.Close())
	}
	go func() {
		_ = ssh.Wait() // its state is read once it has exited
		close(c.exited)
	}()
	return c, nil
}

// nextStage passes over what a login shell prints.
func (c *connection) nextStage(ctx context.Context, timeout time.Duration) (reached stage, detail string, err error) {
	defer limit(ctx, c.outFile.SetReadDeadline, timeout)()
	for {
		line, err := c.out.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", "", err
		}
		if _, rest, found := strings.Cut(string(line), marker); found {
			word, detail, _ := strings.Cut(strings.TrimSpace(rest), " ")
			return stage(word), detail, nil
		}
	}
}

func (c *connection) send(ctx context.Context, content io.Reader) {
	defer limit(ctx, c.in.SetWriteDeadline, sendTimeout)()
	if _, err := io.Copy(c.in, content); err != nil {
		c.in.Close() // so that the host says what is wrong
	}
}

// limit sets a deadline, which the end of the context brings forward.
func limit(ctx context.Context, set func(time.Time) error, timeout time.Duration) (lift func()) {
	_ = set(time.Now().Add(timeout)) // a pipe takes one
	stop := context.AfterFunc(ctx, func() { _ = set(time.Now()) })
	return func() {
		if stop() {
			_ = set(time.Time{})
		}
	}
}

// end lets ssh finish, and ends one that does not.
func (c *connection) end() {
	c.in.Close()
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case <-c.exited:
		case <-time.After(time.Second):
			_ = c.ssh.Process.Signal(signal) // it may just have exited
		}
	}
	<-c.exited
	c.outFile.Close()
}

// complaint is what ssh or the host last said, once ssh has exited.
func (c *connection) complaint(otherwise error) string {
	switch {
	case errors.Is(otherwise, os.ErrDeadlineExceeded):
		return "no answer came in time"
	case errors.Is(otherwise, io.EOF):
		otherwise = fmt.Errorf("ssh ended with %s", c.ssh.ProcessState)
	}
	return lastWords(c.stderr.take(), otherwise)
}

// lastWords makes one line of the end of a program's error output.
func lastWords(output string, otherwise error) string {
	const most = 3
	var lines []string
	for line := range strings.Lines(output) {
		if line = strings.TrimSuffix(strings.TrimSpace(line), "."); line != "" {
			lines = append(lines, line)
		}
	}
	return cmp.Or(strings.Join(lines[max(0, len(lines)-most):], "; "), otherwise.Error())
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const most = 2048
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-most):]
	return len(p), nil
}

// take empties it.
func (t *tail) take() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := string(t.text)
	t.text = nil
	return text
}
