package rig

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"refit/internal/lab"
)

// commandPatience outlasts every timeout that a test's spec leaves at its default.
const commandPatience = 10 * time.Minute

// Result is how a refit command ended.
type Result struct {
	Args           []string
	Code           int
	Stdout, Stderr string
}

// Output is both streams.
func (r Result) Output() string { return r.Stdout + r.Stderr }

func (r Result) String() string {
	return fmt.Sprintf("refit %s exited with %d:\n%s", strings.Join(r.Args, " "), r.Code, r.Output())
}

// Process is a refit command under way.
type Process struct {
	site           *Site
	args           []string
	cmd            *exec.Cmd
	stdout, stderr lab.Transcript
	ended          chan struct{}
}

// Start runs refit in the background. It is killed when the test ends, and its output shown if that failed.
func (s *Site) Start(args ...string) *Process {
	s.t.Helper()
	p := s.start(args)
	s.t.Cleanup(func() {
		p.Signal(syscall.SIGKILL)
		if result := p.Wait(); s.t.Failed() && !s.Quiet {
			s.t.Log(result)
		}
	})
	return p
}

func (s *Site) start(args []string) *Process {
	s.t.Helper()
	// The race detector would otherwise sleep for a second at each exit.
	env := append([]string{"env", "REFIT_CONFIG=" + s.Dir, "REFIT_STATE=" + s.State, "GORACE=atexit_sleep_ms=0"}, s.Env...)
	line := slices.Concat(env, []string{cmp.Or(s.Binary, Binary)}, args)
	p := &Process{site: s, args: args, ended: make(chan struct{})}
	if s.Host != nil {
		p.cmd = s.Host.Command(context.Background(), line...)
	} else {
		p.cmd = exec.Command(line[0], line[1:]...)
		p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	s.must(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // Wait reports the exit code
		close(p.ended)
	}()
	return p
}

// Run runs refit to its end.
func (s *Site) Run(args ...string) Result {
	s.t.Helper()
	return s.start(args).Wait()
}

// Exits runs refit, and ends the test unless it exits with code and prints each of wanted.
func (s *Site) Exits(code int, args []string, wanted ...string) Result {
	s.t.Helper()
	result := s.Run(args...)
	if result.Code != code {
		s.t.Fatalf("want exit status %d, but %s", code, result)
	}
	for _, text := range wanted {
		if !strings.Contains(result.Output(), text) {
			s.t.Fatalf("want %q in the output, but %s", text, result)
		}
	}
	return result
}

// Prints is Exits for a command whose arguments have no spaces.
func (s *Site) Prints(code int, command string, wanted ...string) Result {
	s.t.Helper()
	return s.Exits(code, strings.Fields(command), wanted...)
}

// OK runs refit, and ends the test unless it succeeds.
func (s *Site) OK(args ...string) Result {
	s.t.Helper()
	return s.Exits(0, args)
}

// Agent starts the site's agent, and waits until it holds the site.
func (s *Site) Agent(args ...string) *Process {
	s.t.Helper()
	p := s.Start(append([]string{"agent"}, args...)...)
	p.Await("watching")
	return p
}

// Output is what the command has printed so far.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Await waits until the command has printed text.
func (p *Process) Await(text string) {
	p.site.t.Helper()
	lab.Eventually(p.site.t, fmt.Sprintf("refit %s to print %q", p.args[0], text), func() bool {
		return strings.Contains(p.Output(), text)
	})
}

// PID is refit's own unless it runs on a Host.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ended reports whether the command has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Signal goes to the command's process group, as a terminal's would, unless it has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if !p.Ended() {
		_ = syscall.Kill(-p.PID(), signal) // it may be ending just now
	}
}

// Wait returns once the command has ended. A data race or a panic in it fails the test.
func (p *Process) Wait() Result {
	t := p.site.t
	t.Helper()
	select {
	case <-p.ended:
	case <-time.After(cmp.Or(p.site.Patience, commandPatience)):
		p.Signal(syscall.SIGQUIT)
		<-p.ended
		t.Errorf("refit %s did not end", p.args[0])
	}
	result := Result{p.args, p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
	if strings.Contains(result.Stderr, "DATA RACE") || strings.Contains(result.Stderr, "\ngoroutine ") {
		t.Error(result)
	}
	return result
}
