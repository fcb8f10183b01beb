package remote

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/go-multierror"

	"refit/agent"
	"refit/cmd/refit/internal/facts"
	"refit/internal/fleet"
)

const (
	// A host gives up its lock when an operator has been silent for silenceLimit.
	pingEvery    = 10 * time.Second
	silenceLimit = time.Minute
	// mostAnswered bounds what one host can make the operator's machine read.
	mostAnswered = 256 << 20
)

// Session is the operator's end of a connection. It takes one request at a time.
type Session struct {
	// Version is that of the host's refit, and Path its file unless it was sent just now.
	Version, Path string
	// Report gets the host's events.
	Report func(agent.Event)

	// logInAgain makes a connection of its own, and cannot prompt. unattended says that this has been known to work.
	logInAgain func() error
	unattended bool

	link    link
	answers *json.Decoder
	writing sync.Mutex
	out     *json.Encoder
	closed  chan struct{}
}

// link is what carries a session.
type link interface {
	// end may be called more than once, and concurrently.
	end()
	complaint(otherwise error) string
}

// LostError says that the connection ended before the answer came.
type LostError struct{ Reason string }

func (e *LostError) Error() string { return "the connection was lost: " + e.Reason }

func newSession(from io.Reader, to io.Writer, l link) *Session {
	s := &Session{
		Report: func(agent.Event) {}, link: l, answers: json.NewDecoder(io.LimitReader(from, mostAnswered)), out: json.NewEncoder(to), closed: make(chan struct{}),
	}
	go func() {
		for {
			select {
			case <-s.closed:
				return
			case <-time.After(pingEvery):
				_ = s.write(request{Op: opPing}) // the next request finds out
			}
		}
	}()
	return s
}

// Close returns when the host has let go of its lock, or does not answer.
func (s *Session) Close() {
	close(s.closed)
	s.link.end()
}

func (s *Session) write(r request) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.out.Encode(r)
}

func (s *Session) ask(ctx context.Context, r request) (answer, error) {
	defer context.AfterFunc(ctx, s.link.end)()
	var a answer
	err := s.write(r)
	for err == nil {
		a = answer{}
		if err = s.answers.Decode(&a); a.Event == nil {
			break
		}
		s.Report(*a.Event)
	}
	switch {
	case ctx.Err() != nil:
		return a, ctx.Err()
	case err != nil:
		s.link.end()
		return a, &LostError{s.link.complaint(err)}
	case a.Error != "":
		return a, errors.New(a.Error)
	}
	var problems *multierror.Error
	for _, problem := range a.Problems {
		problems = multierror.Append(problems, problem)
	}
	return a, problems.ErrorOrNil()
}

// Open gives the host the directory, unless it has that. It stays out of use until Deploy or Settle.
func (s *Session) Open(ctx context.Context, opening Opening, bundle fleet.Bundle) error {
	opening.Digest = bundle.Digest()
	a, err := s.ask(ctx, request{Op: opOpen, Opening: &opening})
	if err == nil && a.NeedsFiles {
		_, err = s.ask(ctx, request{Op: opFiles, Archive: bundle.Archive()})
	}
	return err
}

// Plan is the host's own, for the directory that was sent.
func (s *Session) Plan(ctx context.Context, opts agent.Options) (agent.Survey, error) {
	a, err := s.ask(ctx, request{Op: opPlan, Options: opts})
	return a.Survey, err
}

// Status is the host's own, for the directory that was sent.
func (s *Session) Status(ctx context.Context) (agent.Status, error) {
	a, err := s.ask(ctx, request{Op: opStatus})
	return a.Status, err
}

// Facts needs no Open.
func (s *Session) Facts(ctx context.Context) (facts.Facts, error) {
	a, err := s.ask(ctx, request{Op: opFacts})
	return a.Facts, err
}

// Deploy puts the directory in place, and runs the host's deploy. Nothing here can interrupt that.
func (s *Session) Deploy(opts agent.Options, except []string) (agent.Outcome, error) {
	a, err := s.ask(context.Background(), request{Op: opDeploy, Options: opts, Except: except})
	return a.Outcome, err
}

// Recheck returns what Deploy has changed, and has failed since.
func (s *Session) Recheck() ([]agent.Result, error) {
	a, err := s.ask(context.Background(), request{Op: opRecheck})
	return a.Outcome.Workloads, err
}

// Settle has the host keep this refit and, if it matches the whole of it, the directory.
func (s *Session) Settle(whole bool) error {
	_, err := s.ask(context.Background(), request{Op: opSettle, Whole: whole})
	return err
}
