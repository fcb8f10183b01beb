package agent

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"refit/runtime"
)

// Run lasts until its context ends. Its files must stay as they were for that long.
func (d faultyDriver) Run(ctx context.Context, id string, rev runtime.Revision, _ runtime.Command) (int, error) {
	s := d.process.sim
	s.locked(func() { s.actions = append(s.actions, "run "+rev.Name+" "+string(configOf(rev))) })
	<-ctx.Done()
	if content, err := os.ReadFile(filepath.Join(rev.Dir, "app.conf")); config(content) != configOf(rev) {
		s.Errorf("run %s has the file %q, with the error %v", id, content, err)
	}
	return 0, ctx.Err()
}

func (d faultyDriver) RemoveRun(ctx context.Context, _ string) error {
	s := d.process.sim
	return d.effect(ctx, func() error {
		s.locked(func() { s.actions = append(s.actions, "remove a run") })
		return nil
	})
}

// beginRun starts `refit run`, and returns once its command runs.
func (s *sim) beginRun(name string, c config) (p *process, interrupt func()) {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	p = s.start("run", func(p *process) {
		defer context.AfterFunc(p.ctx, cancel)()
		_, _ = p.RunCommand(ctx, name, false, runtime.Command{}) // it only ever ends by an interrupt or a kill
	})
	time.Sleep(time.Second)
	s.expect(s.did(), "run "+name+" "+string(c))
	return p, func() { cancel(); <-p.ended }
}

func TestDeploysAndTheAgentLeaveALiveRunAlone(t *testing.T) {
	withWeb(t, func(s *sim) {
		_, interrupt := s.beginRun("web", "good1")
		s.set("web", "good2")
		s.expect(s.deploy(), "stop web good1", "start web good2")
		s.do("destroy", func(p *process) error {
			if _, err := p.Destroy(p.ctx, true); err == nil || !strings.Contains(err.Error(), "`refit run` is still using") {
				s.Errorf("destroy gave the error %v", err)
			}
			return nil
		})
		s.expect(s.runAgent(time.Minute))
		interrupt()
		s.expect(s.runAgent(time.Minute), "remove a run")
	})
}

func TestTheRunOfAKilledRefitIsRemovedOnce(t *testing.T) {
	for name, next := range map[string]func(*sim) []string{
		"by a deploy":  func(s *sim) []string { return s.deploy() },
		"by the agent": func(s *sim) []string { return s.runAgent(10 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				p, _ := s.beginRun("web", "good1")
				p.kill()
				<-p.ended
				s.expect(s.did())
				s.expect(next(s), "remove a run")
				s.expect(next(s))
			})
		})
	}
}
