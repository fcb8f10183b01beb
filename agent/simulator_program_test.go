package agent

import (
	"context"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"refit/internal/memengine"
	"refit/internal/wait"
	"refit/runtime"
)

// config is what a simulated workload's app.conf holds, such as "good12". Its word says how the workload
// behaves when it starts or reloads, and its number how new it is.
type config string

const (
	good     = "good"
	crash    = "crash"    // exits at once
	hang     = "hang"     // does not serve, until it reloads another config
	stuck    = "stuck"    // does not serve, and takes no more signals
	ignored  = "ignored"  // exits at a start, and at a reload keeps the config that it has
	brief    = "brief"    // serves, and exits after briefRun
	rejected = "rejected" // fails its check
	slow     = "slow"     // becomes ready after slowStart
	long     = "long"     // as a job, completes after longRun
	busy     = "busy"     // as a job, completes after busyRun
	client   = "client"   // exits until the workload db has run for listenDelay

	briefRun    = 3 * time.Second
	slowStart   = 20 * time.Minute
	longRun     = 150 * time.Minute
	busyRun     = 20 * time.Second
	listenDelay = 6 * time.Second
	// loadTime is how long a start or a reload takes.
	loadTime = 50 * time.Millisecond
)

func (c config) is(behaviour string) bool { return strings.HasPrefix(string(c), behaviour) }

// fails reports whether it passes its check and does not work.
func (c config) fails() bool { return !c.is(good) && !c.is(rejected) }

func (c config) version() int {
	version, _ := strconv.Atoi(strings.TrimLeft(string(c), "abcdefghijklmnopqrstuvwxyz")) // 0 for none
	return version
}

func configOf(rev runtime.Revision) config { return config(rev.Files[0].Content) }

// service is one run of an instance. Its fields are under the sim's mutex.
type service struct {
	// config is the one that it has loaded.
	config config
	// booted is set once it has started, and hung makes it fail its probes and take no signals.
	booted, hung bool
	// errorLog is its file /error.log, which outlasts the run.
	errorLog string
}

func (run *service) works() bool {
	return run.booted && !run.hung && (run.config.is(good) || run.config.is(brief))
}

// program is what instances and their commands do.
func (s *sim) program(ctx context.Context, p memengine.Process) int {
	if p.Command != nil {
		return s.command(ctx, p)
	}
	key, run := p.Site+" "+p.Name+" "+string(p.Definition.Kind()), &service{config: s.readConfig(p)}
	c, boot := run.config, loadTime
	s.locked(func() {
		if last := s.volumes[key]; last != "" && last != p.Volume {
			s.Errorf("%s lost its data", key)
		}
		if last := s.services[p.Instance]; last != nil {
			run.errorLog = last.errorLog
		}
		s.volumes[key], s.services[p.Instance] = p.Volume, run
		s.starts[p.Site+" "+p.Name]++
	})
	if c.is(slow) {
		boot = slowStart
	}
	switch {
	case !wait.Sleep(ctx, boot):
		return 137
	case c == "":
		fmt.Fprintln(p.Output, "no config")
		return 127
	case c.is(crash), c.is(ignored), p.Facts[runtime.FactImage] == "broken":
		return s.refuse(p, run, c)
	case c.is(client) && time.Since(s.instances("db")[0].StartedAt) < listenDelay:
		fmt.Fprintln(p.Output, "connection refused")
		return 1
	case p.Job:
		if fmt.Fprintln(p.Output, "working", c); c.is(long) && !wait.Sleep(ctx, longRun) || c.is(busy) && !wait.Sleep(ctx, busyRun) {
			return 137
		}
		fmt.Fprintln(p.Output, "done")
		return 0
	case !c.is(hang) && !c.is(stuck):
		fmt.Fprintln(p.Output, "serving", c)
	}
	s.locked(func() { run.booted = true })
	return s.serve(ctx, p, run, c)
}

// serve runs a started service to its end, and reloads it at each signal.
func (s *sim) serve(ctx context.Context, p memengine.Process, run *service, c config) int {
	for {
		var dies <-chan time.Time
		if c.is(brief) {
			dies = time.After(briefRun)
		}
		select {
		case <-ctx.Done():
			return 137
		case <-dies:
			fmt.Fprintln(p.Output, "out of memory")
			return 2
		case <-p.Signals:
		}
		hung := false
		if s.locked(func() { hung = run.hung }); hung || c.is(stuck) {
			continue
		}
		switch next := s.readConfig(p); {
		case !wait.Sleep(ctx, loadTime):
			return 137
		case next.is(crash):
			return s.refuse(p, run, next)
		case next.is(ignored):
			s.refuse(p, run, next)
		default:
			c = next
			if s.locked(func() { run.config = c }); !c.is(hang) && !c.is(stuck) {
				fmt.Fprintln(p.Output, "reloaded", c)
			}
		}
	}
}

// refuse logs that a config is bad, and returns the exit code for that.
func (s *sim) refuse(p memengine.Process, run *service, c config) int {
	fmt.Fprintln(p.Output, "bad config", c)
	s.locked(func() { run.errorLog += fmt.Sprintln("unknown directive in", c) })
	return 1
}

// readConfig returns "" if the files are gone. Each that is called app.conf must be whole, and say the same.
// A watched file that holds a config takes their place.
func (s *sim) readConfig(p memengine.Process) (c config) {
	for fact := range p.Facts {
		if file, watched := strings.CutPrefix(fact, runtime.FactWatch); watched {
			if content, _ := os.ReadFile(file); config(content).version() > 0 {
				return config(content)
			}
		}
	}
	for _, file := range p.Files {
		if path.Base(file.Path) != "app.conf" && c != "" {
			continue
		}
		content, err := p.ReadFile(file.Path)
		if err != nil {
			return ""
		} else if len(content) == 0 || c != "" && c != config(content) {
			s.Errorf("%s reads %q from %s, after %q from its other files", p.Name, content, file.Path, c)
		}
		c = config(content)
	}
	return c
}

// command is a check, a probe, a reload or the reading of a file. Any other succeeds.
func (s *sim) command(ctx context.Context, p memengine.Process) int {
	run := service{config: configOf(p.Revision)}
	s.locked(func() {
		if latest := s.services[p.Instance]; latest != nil {
			run = *latest
		}
	})
	failed := false
	switch p.Command[0] {
	case "check":
		failed = run.config.is(rejected)
	case "probe":
		failed = !run.works()
	case "reload":
		failed = s.driver(p.Definition.Kind()).Signal(ctx, runtime.Instance{ID: p.Instance}, "SIGHUP") != nil
	case "cat":
		failed = p.Command[1] != "/error.log" || run.errorLog == ""
		fmt.Fprint(p.Output, run.errorLog)
	case "false":
		failed = true
	}
	if failed {
		fmt.Fprintln(p.Output, "no")
		return 1
	}
	return 0
}

// runs counts the starts of a workload, those by its engine too.
func (s *sim) runs(name string) (count int) {
	s.locked(func() { count = s.starts[siteName+" "+name] })
	return count
}

// setHung makes a workload's present runs fail their probes, or pass them again. A restart ends it.
func (s *sim) setHung(name string, hung bool) {
	for _, inst := range s.instances(name) {
		s.locked(func() {
			if run := s.services[inst.ID]; run != nil {
				run.hung = hung
			}
		})
	}
}

// serves returns the config that a client finds under a workload's name, or "" if it gets no answer. Any goroutine may call it.
func (s *sim) serves(name string) (c config) {
	for _, inst := range s.instances(name) {
		if inst.State == runtime.Running && s.driver(inst.Kind).Named(name) == inst.ID {
			s.locked(func() {
				if run := s.services[inst.ID]; run != nil && run.works() {
					c = run.config
				}
			})
		}
	}
	return c
}
