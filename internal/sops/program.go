package sops

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"sync"
	"time"
)

const (
	deadline = 20 * time.Second
	// keptFor is how long a result stays after its last use.
	keptFor = time.Hour
	// A failure stands for retryFactor times as long as it took, so that a key service which hangs holds up few loads.
	retryFactor = 10
)

// ErrNotInstalled says that there is no sops on PATH.
var ErrNotInstalled = errors.New("sops is not on PATH")

// Program runs sops, and keeps what it gave in memory. It is safe for concurrent use.
type Program struct {
	// KeyFile has age keys, which are offered beside those that sops finds itself. It may be "".
	KeyFile string

	deadline time.Duration // for tests
	mu       sync.Mutex
	results  map[request]*result
}

type request struct {
	sum           [sha256.Size]byte
	input, output Format
}

type result struct {
	once    sync.Once
	printed []byte
	values  func() (Values, error)
	err     error
	// These are guarded by the Program's mutex. retry is zero unless it has failed.
	used, retry time.Time
}

// Values decrypts a file of variables.
func (p *Program) Values(f *File) (Values, error) {
	r := p.result(f, JSON)
	if r.err != nil {
		return nil, r.err
	}
	return r.values()
}

// Whole returns what `sops decrypt` prints for the file.
func (p *Program) Whole(f *File) ([]byte, error) {
	r := p.result(f, f.Format)
	return r.printed, r.err
}

func (p *Program) result(f *File, output Format) *result {
	r := p.entry(request{sha256.Sum256(f.Data), f.Format, output})
	r.once.Do(func() {
		began := time.Now()
		r.values = sync.OnceValues(func() (Values, error) { return f.match(r.printed) })
		if r.printed, r.err = p.run(f, output); r.err != nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			r.retry = time.Now().Add(retryFactor * time.Since(began))
		}
	})
	return r
}

func (p *Program) entry(key request) *result {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	r := p.results[key]
	if r == nil || !r.retry.IsZero() && !now.Before(r.retry) {
		r = new(result)
	}
	if p.results == nil {
		p.results = map[request]*result{}
	}
	r.used, p.results[key] = now, r
	maps.DeleteFunc(p.results, func(_ request, r *result) bool { return now.Sub(r.used) > keptFor })
	return r
}

// The exit codes of sops.
const (
	exitBadMAC      = 24
	exitBadValue    = 25
	exitMACMismatch = 51
	exitNoMAC       = 52
	exitNoKey       = 128
)

// run drops what sops says on standard error, which may have a value or an unkeyed digest of them all.
func (p *Program) run(f *File, output Format) ([]byte, error) {
	limit := cmp.Or(p.deadline, deadline)
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	// A .sops.yaml above the working folder could change how the output is indented.
	command := exec.CommandContext(ctx, "sops", "--config", os.DevNull, "--decrypt", "--input-type", string(f.Format), "--output-type", string(output), "/dev/stdin")
	var printed bytes.Buffer
	command.Stdin, command.Stdout, command.Env, command.WaitDelay = bytes.NewReader(f.Data), &printed, p.environment(), time.Second
	err := command.Run()
	switch code := command.ProcessState.ExitCode(); {
	case err == nil:
		return printed.Bytes(), nil
	case errors.Is(err, exec.ErrNotFound):
		return nil, ErrNotInstalled
	case ctx.Err() != nil:
		return nil, fmt.Errorf("sops did not decrypt this file in %v; check that its key service answers, and that its key needs no passphrase", limit)
	case code == exitNoKey:
		return nil, errors.New("sops has no key that opens this file; name one with --identity, or give refit the environment that sops needs; `sops decrypt` on the file lists what it tried")
	case code == exitBadMAC, code == exitBadValue, code == exitMACMismatch, code == exitNoMAC:
		return nil, errors.New("this file fails the integrity check of sops, as after an edit or a merge by hand; restore it, and change it with `sops edit`")
	}
	return nil, fmt.Errorf("sops failed on this file (%w); `sops decrypt` on the file says why", err)
}

func (p *Program) environment() []string {
	const file, text = "SOPS_AGE_KEY_FILE", "SOPS_AGE_KEY"
	if p.KeyFile == "" {
		return nil
	} else if os.Getenv(file) == "" {
		return append(os.Environ(), file+"="+p.KeyFile)
	}
	keys, _ := os.ReadFile(p.KeyFile) // without them, sops may still have a key of its own
	return append(os.Environ(), text+"="+os.Getenv(text)+"\n"+string(keys))
}
