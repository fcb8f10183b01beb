package remote

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"refit/agent"
	"refit/internal/fleet"
	"refit/internal/memengine"
	"refit/runtime"
	"refit/spec"
)

// memoryHost runs the real Server and agent on an engine in memory. A container's V says how it behaves.
type memoryHost struct {
	t      *testing.T
	config agent.Config
	// release lets a container that is "slow" become ready, and ends one that is "short-lived".
	release chan struct{}
	mu      sync.Mutex
	starts  []string
}

func newMemoryHost(t *testing.T) *memoryHost {
	t.Setenv("REFIT_RUN", t.TempDir())
	t.Setenv("TMPDIR", t.TempDir())
	h := &memoryHost{t: t, release: make(chan struct{})}
	engine := memengine.New(spec.KindContainer, func(ctx context.Context, p memengine.Process) int {
		v := p.Definition.(*spec.Container).Environment["V"]
		h.mu.Lock()
		h.starts = append(h.starts, p.Name+"="+v)
		h.mu.Unlock()
		if v == "slow" {
			select {
			case <-h.release:
			case <-ctx.Done():
			}
		}
		fmt.Fprintln(p.Output, "up")
		if v == "short-lived" {
			select {
			case <-h.release:
				return 1
			case <-ctx.Done():
			}
		}
		<-ctx.Done()
		return 0
	})
	engine.Publish("x:latest", "id")
	h.config = agent.Config{
		StateDir: filepath.Join(t.TempDir(), "state"), Bridges: func(runtime.Site) runtime.Bridges { return nil },
		Engines: map[spec.Kind]func(runtime.Site) runtime.Driver{spec.KindContainer: func(site runtime.Site) runtime.Driver { return engine.Driver(site) }},
	}
	return h
}

// dir is pinned: the paths of mounts and watched files on every host depend on it.
func (h *memoryHost) dir() string { return filepath.Join(h.config.StateDir, "_ssh", "lab", "site") }

func (h *memoryHost) started() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(slices.Values(h.starts))
}

func (h *memoryHost) await(what string, done func() bool) {
	h.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.t.Fatalf("%s never came; the starts were %v", what, h.started())
		}
	}
}

func site(web, db, page string) fstest.MapFS {
	files := directory(fmt.Sprintf(`site: lab
hosts: {a: , b: }
rollout: {max_unavailable: 1}
presets: {p: {image: x, ready: {log: up, stable: 0s}}}
containers:
  web: {extends: p, environment: {V: %q}, volumes: ["./html:/html:ro"]}
  db: {extends: p, environment: {V: %q}}`, web, db))
	files["refit.yaml"].Mode, files["html"], files["html/page"] = 0o644, &fstest.MapFile{Mode: os.ModeDir | 0o755}, &fstest.MapFile{Data: []byte(page), Mode: 0o644}
	return files
}

type pipes struct {
	in     *io.PipeWriter
	out    *io.PipeReader
	served chan struct{}
}

func (p pipes) cut()                       { p.in.Close(); p.out.Close() }
func (p pipes) end()                       { p.cut(); <-p.served }
func (p pipes) complaint(err error) string { return err.Error() }

// connect opens the site as the host of that name. The session is closed at the end of the test, if it is not before.
func (h *memoryHost) connect(name string, files fstest.MapFS) (*Session, pipes, error) {
	theirIn, in := io.Pipe()
	out, theirOut := io.Pipe()
	p := pipes{in, out, make(chan struct{})}
	go func() {
		defer close(p.served)
		server := Server{Config: h.config, Prefix: h.config.StateDir, Detach: func(context.Context, string) error { return nil }}
		if err := server.Serve(context.Background(), theirIn, theirOut); err != nil {
			h.t.Error(err)
		}
	}()
	h.t.Cleanup(p.end)
	answers := bufio.NewReader(out)
	_, err := answers.ReadString('\n')
	must(h.t, err)
	bundle, err := fleet.Pack(files)
	must(h.t, err)
	s := newSession(answers, in, p)
	return s, p, s.Open(h.t.Context(), Opening{Site: "lab", Host: name, Command: "deploy", Operator: "ann"}, bundle)
}

func (h *memoryHost) open(files fstest.MapFS) *Session {
	h.t.Helper()
	s, _, err := h.connect("a", files)
	must(h.t, err)
	return s
}

func (h *memoryHost) deploy(files fstest.MapFS, except ...string) agent.Outcome {
	h.t.Helper()
	s := h.open(files)
	defer s.Close()
	outcome, err := s.Deploy(agent.Options{}, except)
	if must(h.t, err); outcome.Failed() {
		h.t.Fatalf("%+v", outcome)
	}
	return outcome
}

// work returns the names that a deploy would be run for.
func (h *memoryHost) work(files fstest.MapFS, opts agent.Options) string {
	h.t.Helper()
	s := h.open(files)
	defer s.Close()
	survey, err := s.Plan(h.t.Context(), opts)
	must(h.t, err)
	if slices.ContainsFunc(survey.Plan.Warnings, func(p *spec.Problem) bool { return strings.Contains(p.Message, "etcd") }) {
		h.t.Errorf("it warns: %v", survey.Plan.Warnings)
	}
	staying, leaving := work(survey)
	return strings.Join(append(staying, leaving...), " ")
}

func (h *memoryHost) page() string {
	content, _ := os.ReadFile(filepath.Join(h.dir(), "html", "page")) // a missing one is empty
	return string(content)
}

func TestAPlanLeavesTheHostAsItWas(t *testing.T) {
	h := newMemoryHost(t)
	if got := h.work(site("1", "1", "old"), agent.Options{}); got != "db web" {
		t.Errorf("the first plan has %q", got)
	}
	if _, err := os.Stat(h.config.StateDir); err == nil {
		t.Error("it made the state folder")
	}
	h.deploy(site("1", "1", "old"))
	commented := site("1", "1", "old")
	commented["README"] = &fstest.MapFile{}
	for _, c := range []struct {
		files fstest.MapFS
		opts  agent.Options
		want  string
	}{
		{site("1", "1", "old"), agent.Options{}, ""},
		{commented, agent.Options{}, ""},
		{site("1", "1", "new"), agent.Options{}, "web"},
		{site("2", "2", "old"), agent.Options{Names: []string{"db", "elsewhere"}}, "db"},
		{site("2", "2", "old"), agent.Options{Names: []string{"elsewhere"}}, ""},
		{site("1", "1", "old"), agent.Options{Pull: true}, "db web"},
	} {
		if got := h.work(c.files, c.opts); got != c.want {
			t.Errorf("%+v: there is work for %q, want %q", c.opts, got, c.want)
		}
	}
	if left, _ := os.ReadDir(os.TempDir()); h.page() != "old" || len(left) > 0 {
		t.Errorf("the page is %q, and %v is left", h.page(), left)
	}
	if followed := agent.FollowedDirectories(h.config.StateDir); !slices.Equal(followed, []string{h.dir()}) {
		t.Errorf("commands on the host find %v", followed)
	}
}

func TestTheDirectoryIsSentOnlyIfTheHostLacksIt(t *testing.T) {
	h := newMemoryHost(t)
	h.deploy(site("1", "1", "old"))
	version := func() string {
		s := h.open(site("1", "1", "old"))
		defer s.Close()
		must(t, s.Settle(true))
		target, _ := os.Readlink(h.dir())
		return target
	}
	first := version()
	if version() != first {
		t.Error("it was replaced by the same")
	}
	write(t, filepath.Join(h.dir(), "html", "page"), "edited on the host")
	if version() == first || h.page() != "old" {
		t.Errorf("the page is %q", h.page())
	}
}

func TestAnAgentKeepsToTheOrder(t *testing.T) {
	h := newMemoryHost(t)
	h.deploy(site("1", "1", ""))
	config := h.config
	config.Dir, config.Host = h.dir(), "a"
	held := make(chan struct{})
	sawWeb, watching := sync.OnceFunc(func() { close(held) }), make(chan struct{}, 1)
	config.Report = func(e agent.Event) {
		if e.Name == "web" && e.Action == "replace" {
			sawWeb()
		} else if e.Name == "" && len(watching) == 0 {
			watching <- struct{}{}
		}
	}
	own, err := agent.Open(config)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = own.Run(ctx, time.Minute) })
	defer running.Wait()
	defer cancel()
	<-watching

	outcome := h.deploy(site("2", "2", ""), "web")
	if <-held; !outcome.AgentPaused || !slices.Equal(h.started(), []string{"db=1", "db=2", "web=1"}) {
		t.Fatalf("paused: %t, with the starts %v", outcome.AgentPaused, h.started())
	}
	h.deploy(site("2", "2", ""), "db")
	if status, err := own.Status(ctx); err != nil || status.Paused || !slices.Contains(h.started(), "web=2") {
		t.Fatalf("after the last turn: %+v, %v", status, err)
	}

	h.deploy(site("3", "3", ""), "web")
	must(t, own.Pause(ctx, ""))
	if !h.deploy(site("3", "3", "")).AgentPaused {
		t.Error("an operator's pause was lifted")
	}
}

func TestARecheckFindsWhatHasDiedSinceItsTurn(t *testing.T) {
	h := newMemoryHost(t)
	s := h.open(site("short-lived", "1", ""))
	_, err := s.Deploy(agent.Options{}, nil)
	must(t, err)
	failed, err := s.Recheck()
	if must(t, err); failed != nil {
		t.Fatalf("while all is well: %+v", failed)
	}
	close(h.release)
	h.await("the failure", func() bool {
		failed, err = s.Recheck()
		return failed != nil || err != nil
	})
	if must(t, err); len(failed) != 1 || failed[0].Name != "web" || failed[0].Error == "" {
		t.Errorf("got %+v", failed)
	}
}

// abandon cuts the connection while the host waits for web.
func (h *memoryHost) abandon() pipes {
	s, p, err := h.connect("a", site("slow", "1", ""))
	must(h.t, err)
	go func() { _, _ = s.Deploy(agent.Options{}, nil) }()
	h.await("the start", func() bool { return slices.Contains(h.started(), "web=slow") })
	if _, _, err := h.connect("a", site("1", "1", "")); err == nil || !strings.Contains(err.Error(), "deploy --ssh by ann") {
		h.t.Errorf("a second operator is told: %v", err)
	}
	p.cut()
	return p
}

func TestTheHostFinishesWithoutTheOperator(t *testing.T) {
	h := newMemoryHost(t)
	p := h.abandon()
	close(h.release)
	<-p.served
	if got := h.work(site("slow", "1", ""), agent.Options{}); got != "" {
		t.Errorf("%s has no verdict", got)
	}
}

func TestAFixTakesOverFromAnAbandonedDeploy(t *testing.T) {
	h := newMemoryHost(t)
	p := h.abandon()
	h.deploy(site("fixed", "2", ""), "db")
	<-p.served
	if got := h.started(); !slices.Equal(got, []string{"db=1", "web=fixed", "web=slow"}) {
		t.Errorf("the starts were %v", got)
	}
}

func TestAHostThatIsRunOtherwiseIsRefused(t *testing.T) {
	h := newMemoryHost(t)
	config := h.config
	config.Dir, config.Host = filepath.Join(t.TempDir(), "etc"), "a"
	must(t, os.CopyFS(config.Dir, site("1", "1", "")))
	own, err := agent.Open(config)
	must(t, err)
	_, err = own.Deploy(t.Context(), agent.Options{})
	must(t, err)

	if _, _, err := h.connect("b", site("1", "1", "")); err == nil || !strings.Contains(err.Error(), "as a, not b") {
		t.Errorf("under another name: %v", err)
	}
	s := h.open(site("2", "2", ""))
	_, planErr := s.Plan(t.Context(), agent.Options{})
	_, deployErr := s.Deploy(agent.Options{}, nil)
	if both := errors.Join(planErr, deployErr); both == nil || strings.Count(both.Error(), "move that directory away") != 2 {
		t.Errorf("got %v", both)
	}
	if status, err := s.Status(t.Context()); err != nil || !status.Workloads[0].InSync {
		t.Errorf("the status is not that of the host's directory: %+v, %v", status, err)
	}
	must(t, os.RemoveAll(config.Dir))
	_, err = s.Plan(t.Context(), agent.Options{})
	must(t, err)
}

// A host's refit may be of another release, so what protocol 1 has must keep its names.
func TestProtocolOneIsStillRead(t *testing.T) {
	decoder := json.NewDecoder(strings.NewReader(`{"op": "deploy", "archive": "", "except": ["db"], "whole": true, "reason": "r",
		"opening": {"site": "s", "host": "h", "command": "c", "operator": "o", "rename_host": true, "digest": "d"},
		"options": {"Names": ["web"], "ExistingOnly": true, "Force": true, "Pull": true, "Prune": true, "Adopt": true, "LeaveData": true}}
		{"event": {"Phase": 3, "Name": "web", "Text": ""}, "error": "", "problems": [], "needs_files": true, "status": {}, "facts": {}, "outcome": {},
		"survey": {"plan": {}, "known": [], "unsettled": [], "settled": [], "keyless": true}}`))
	decoder.DisallowUnknownFields()
	var a answer
	if must(t, errors.Join(decoder.Decode(new(request)), decoder.Decode(&a))); a.Event.Phase != agent.Failed || protocol != 1 {
		t.Errorf("protocol %d reads %+v", protocol, a.Event)
	}
}
