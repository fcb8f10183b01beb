package remote

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"refit/agent"
	"refit/cmd/refit/internal/facts"
	"refit/internal/checkout"
	"refit/internal/fleet"
	"refit/spec"
)

// Server is the host's end of a connection.
type Server struct {
	// Config has the host's own settings. The operator names the host and the command.
	Config  agent.Config
	Version string
	// Program is this refit's file if it was brought, and is to be kept under Prefix.
	Program, Prefix string
	// Detach is called before the first change. It keeps the process alive when the login ends.
	Detach func(ctx context.Context, site string) error

	answers chan answer
	// present ends when the operator has gone.
	present  context.Context
	receiver *agent.Receiver
	opening  Opening
	unlock   func()
	// bundle and sent, a temporary folder with its files, are set until the host's directory is the operator's.
	bundle   fleet.Bundle
	sent     string
	detached bool
}

// Serve answers requests until the operator has gone. It finishes the one under way, whatever becomes of the connection.
func (s *Server) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	if _, err := fmt.Fprintln(out, marker+string(stageServing), protocol, s.Version); err != nil {
		return err
	}
	s.answers = make(chan answer, 1024)
	written := make(chan struct{})
	go func() {
		defer close(written)
		encoder := json.NewEncoder(out)
		for a := range s.answers {
			_ = encoder.Encode(a) // an operator who has gone is no reason to stop
		}
	}()
	s.answerAll(ctx, in)
	if s.unlock != nil {
		s.unlock()
	}
	err := s.dropSent()
	close(s.answers)
	select {
	case <-written:
	case <-time.After(time.Second):
	}
	return err
}

func (s *Server) answerAll(ctx context.Context, in io.Reader) {
	present, leave := context.WithCancel(ctx)
	defer leave()
	silence := time.AfterFunc(silenceLimit, leave)
	defer silence.Stop()
	s.present = present
	requests := make(chan request, 1)
	go func() {
		defer leave()
		for decoder := json.NewDecoder(listener{in, silence}); ; {
			var r request
			if decoder.Decode(&r) != nil {
				return
			} else if r.Op != opPing {
				requests <- r
			}
		}
	}()
	for {
		select {
		case <-present.Done():
			return
		case r := <-requests:
			a, err := s.answer(ctx, r)
			if errors.As(err, new(*spec.Problem)) {
				a.Problems = spec.Problems(err)
			} else if err != nil {
				a.Error = err.Error()
			}
			s.answers <- a
		}
	}
}

// listener counts every read as a sign of life, as a large directory may be on its way for long.
type listener struct {
	io.Reader
	silence *time.Timer
}

func (l listener) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	l.silence.Reset(silenceLimit)
	return n, err
}

// report drops an event rather than let a dead connection hold up a change. It leaves room for the answer.
func (s *Server) report(e agent.Event) {
	if len(s.answers) < cap(s.answers)/2 {
		s.answers <- answer{Event: &e}
	}
}

func (s *Server) answer(ctx context.Context, r request) (a answer, err error) {
	switch {
	case r.Op == opFacts:
		a.Facts, err = facts.Gather(ctx)
	case r.Op == opOpen && r.Opening != nil && s.receiver == nil:
		a.NeedsFiles, err = s.open(ctx, *r.Opening)
	case s.receiver == nil:
		err = fmt.Errorf("%q came before a site was opened", r.Op)
	case r.Op == opFiles:
		err = s.receive(fleet.BundleOf(r.Archive))
	case r.Op == opPlan:
		a.Survey, err = s.plan(ctx, r.Options)
	case r.Op == opStatus:
		a.Status, err = s.status(ctx)
	case r.Op == opDeploy && s.unlock != nil:
		a.Outcome, err = s.deploy(ctx, r)
	case r.Op == opRecheck:
		a.Outcome.Workloads, err = s.receiver.Recheck(ctx)
	case r.Op == opReject && s.unlock != nil:
		a.Outcome, err = s.receiver.Reject(ctx, r.Options.Names, r.Reason)
	case r.Op == opSettle && s.unlock != nil:
		if err = s.keepProgram(); err == nil && r.Whole {
			err = s.receiver.Settle(ctx, s.activate)
		}
	default:
		err = fmt.Errorf("refit %s on this host cannot answer %q; install the same version on both machines", s.Version, r.Op)
	}
	return a, err
}

func (s *Server) open(ctx context.Context, opening Opening) (needsFiles bool, err error) {
	if !filepath.IsLocal(opening.Site) || strings.Contains(opening.Site, "/") {
		return false, fmt.Errorf("%q cannot name a site", opening.Site)
	}
	s.opening = opening
	s.Config.Host, s.Config.Command, s.Config.RenameHost, s.Config.Report = opening.Host, opening.Command, opening.RenameHost, s.report
	receiver, err := agent.NewReceiver(s.Config, opening.Site)
	if err != nil {
		return false, err
	}
	if opening.Operator != "" {
		unlock, err := receiver.Lock(ctx, opening.Operator)
		if err != nil {
			return false, err
		}
		s.unlock = sync.OnceFunc(unlock)
		context.AfterFunc(s.present, s.unlock) // so the next operator can take over from a deploy that goes on
	}
	s.receiver = receiver
	// The files are read, so that an edit on the host does not pass for the operator's directory.
	digest, err := fleet.DigestOf(os.DirFS(receiver.Dir()))
	return err != nil || digest != opening.Digest, nil
}

func (s *Server) receive(bundle fleet.Bundle) error {
	private, err := os.MkdirTemp("", "refit-sent-")
	if err != nil {
		return err
	}
	s.bundle, s.sent = bundle, private
	return bundle.Extract(private)
}

func (s *Server) dropSent() error {
	sent := s.sent
	s.bundle, s.sent = fleet.Bundle{}, ""
	return os.RemoveAll(sent)
}

// activate makes the directory that was sent the host's, in one step.
func (s *Server) activate() error {
	if s.sent == "" {
		return nil
	}
	home, _ := checkout.HomeOf(s.receiver.Dir(), checkout.SSH)
	// The name is new each time, as an earlier folder with this digest may have been edited.
	var suffix [4]byte
	_, _ = rand.Read(suffix[:]) // it cannot fail
	if err := home.Switch(fmt.Sprintf("%.12s-%x", s.opening.Digest, suffix), s.bundle.Extract); err != nil {
		return err
	}
	return s.dropSent()
}

func (s *Server) plan(ctx context.Context, opts agent.Options) (agent.Survey, error) {
	if _, err := s.receiver.Rival(); err != nil {
		return agent.Survey{}, err
	}
	return s.receiver.Survey(ctx, s.sent, opts)
}

// status is about the host's own directory where that is not one that --ssh keeps.
func (s *Server) status(ctx context.Context) (status agent.Status, err error) {
	var site *agent.Site
	own, _ := s.receiver.Rival()
	if own == "" {
		site, err = s.receiver.Open(s.sent)
	} else {
		config := s.Config
		config.Dir = own
		site, err = agent.Open(config)
	}
	if err != nil {
		return status, err
	}
	if status, err = site.Status(ctx); own != "" {
		status.Warnings = append(status.Warnings, &spec.Problem{
			Pos: spec.Pos{File: "refit.yaml"}, Message: "the status is that of " + own + " on the host, from which it runs the site",
		})
	}
	return status, err
}

func (s *Server) deploy(ctx context.Context, r request) (agent.Outcome, error) {
	if !s.detached {
		if err := s.Detach(ctx, s.opening.Site); err != nil {
			s.report(agent.Event{Phase: agent.Held, Text: "this deploy and its processes stay in the login's session, and end if systemd ends that: " + err.Error()})
		}
		s.detached = true
	}
	if err := s.keepProgram(); err != nil {
		return agent.Outcome{}, err
	}
	return s.receiver.Deploy(ctx, r.Options, r.Except, s.activate)
}

// keepProgram leaves the host with one refit, which is the one that has written its state.
func (s *Server) keepProgram() error {
	place := installation{s.Prefix}
	if s.Program == "" {
		changed, err := place.giveWay()
		if changed && err == nil {
			s.report(agent.Event{Phase: agent.Succeeded, Text: "removed " + place.link() + ", as refit has been installed since"})
		}
		return err
	}
	b, err := openBinary(s.Program)
	if err != nil {
		return err
	}
	defer b.file.Close()
	text := fmt.Sprintf("installed refit %s as %s", s.Version, place.link())
	if place.linked() != "" {
		text += ", in place of the one that was brought before"
	}
	changed, err := place.keep(b)
	if changed && err == nil {
		s.report(agent.Event{Phase: agent.Succeeded, Text: text})
	}
	return err
}
