// Package soak hits one site with seeded random faults, and checks refit's promises after each.
package soak

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

var (
	faultCount = flag.Int("faults", 0, "how many random faults to inject; by default, each fault once")
	seed       = flag.Uint64("seed", 1, "chooses the faults, their victims and their delays")
	only       = flag.String("only", "", "the `names` of the faults to choose from, with commas between them; by default, all")
	kinds      = flag.String("kinds", "container,process,lxd,vm", "the `kinds` of workload that the site has")
	patience   = flag.Duration("patience", 2*lab.Patience, "how long to wait for what should happen")
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

type soak struct {
	*rig.Site
	t         *testing.T
	random    *rand.Rand
	workloads []*workload
	edits     int
	guest     lab.Guest
	// leaks counts the ports that Docker has leaked.
	leaks int

	agent *rig.Process
	// endedAgents is what the agents before this one logged, and faultBegan is where the present fault begins in the whole log.
	endedAgents strings.Builder
	faultBegan  int

	lan         lab.LAN
	bridgeEdits int
	badBridge   string
}

func TestRefitKeepsItsPromisesThroughRandomFaults_Long(t *testing.T) {
	s := newSoak(t)
	schedule, present := s.schedule(), "the first deploy"
	took := map[string][]time.Duration{}
	defer func() {
		s.summarize(took)
		if t.Failed() {
			s.diagnose(present)
		}
	}()

	before, soakBegan := s.converged(), time.Now()
	for i, f := range schedule {
		victim := s.victim(f)
		present = fmt.Sprintf("fault %d of %d, %s on %s", i+1, len(schedule), f.name, victim.name)
		t.Logf("%8s  %s", time.Since(soakBegan).Round(time.Second), present)
		began, leaks := time.Now(), s.leaks
		s.faultBegan = len(s.wholeLog())
		f.inject(s, victim)
		after := s.converged()
		if s.compare(before, after, f.reach, victim, s.leaks-leaks); t.Failed() {
			return
		}
		took[f.name] = append(took[f.name], time.Since(began))
		before = after
	}
}

// summarize prints how often each fault was survived, and how long it took on average.
func (s *soak) summarize(took map[string][]time.Duration) {
	var table strings.Builder
	for _, name := range slices.Sorted(maps.Keys(took)) {
		var sum time.Duration
		for _, one := range took[name] {
			sum += one
		}
		fmt.Fprintf(&table, "%4d %5.1fs  %s\n", len(took[name]), sum.Seconds()/float64(len(took[name])), name)
	}
	s.t.Logf("times, mean duration and fault:\n%s%4d ports leaked by Docker", &table, s.leaks)
}

// diagnose prints what it takes to understand a violation without a second run.
func (s *soak) diagnose(present string) {
	s.t.Logf("FAILED in %s. Repeat it with: -seed %d -faults %d -only '%s' -kinds %s", present, *seed, *faultCount, *only, *kinds)
	s.t.Logf("the agent's log before that fault:\n%s", lastLines(s.wholeLog()[:s.faultBegan], 20))
	s.t.Logf("the agent's log during it:\n%s", lastLines(s.faultLog(), 100))
	for _, w := range s.workloads {
		s.t.Logf("expected: %+v", *w)
	}
	s.t.Logf("status:\n%s", s.Run("status").Output())
	s.t.Logf("history:\n%s", lastLines(s.Run("history").Output(), 30))
	s.t.Logf("the engines:\n%s", s.Host.Run("sh", "-c", `exec 2>&1; docker ps --all; virsh list --all; lxc list -c ns; tail -n 8 "$REFIT_LAB"/*.log || true`))
}

func lastLines(text string, count int) string {
	lines := slices.Collect(strings.Lines(text))
	return strings.Join(lines[max(0, len(lines)-count):], "")
}

func (s *soak) wholeLog() string { return s.endedAgents.String() + s.agent.Output() }

// faultLog is what the agents have logged since the present fault began.
func (s *soak) faultLog() string { return s.wholeLog()[s.faultBegan:] }

func (s *soak) startAgent() {
	next := s.Start("agent")
	if s.agent != nil {
		s.endedAgents.WriteString(s.agent.Output())
	}
	s.agent = next
	s.agent.Await("watching")
}

func (s *soak) restartAgent() {
	s.agent.Signal(syscall.SIGKILL)
	s.agent.Wait()
	s.startAgent()
}

// await waits until nothing is amiss, and otherwise ends the test with what is.
func (s *soak) await(amiss func() string) {
	s.t.Helper()
	// The pause grows, as asking takes processor time from a guest that boots.
	for began := time.Now(); ; time.Sleep(min(40*time.Millisecond+time.Since(began)/10, time.Second)) {
		what := amiss()
		if what == "" {
			return
		}
		if time.Since(began) > *patience {
			s.t.Fatalf("after %s, %s", *patience, what)
		}
	}
}

// unless returns the complaint if the condition does not hold.
func unless(condition bool, format string, args ...any) string {
	if condition {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func (s *soak) awaitLog(text string) {
	s.t.Helper()
	s.await(func() string {
		return unless(strings.Contains(s.faultLog(), text), "the agent has not logged %q", text)
	})
}

// awaitReason waits until `status` gives a reason for the workload that contains text.
func (s *soak) awaitReason(w *workload, text string) {
	s.t.Helper()
	s.await(func() string {
		got := s.Status()[w.name]
		return unless(strings.Contains(got.Reason, text), "status does not say %q: %+v", text, got)
	})
}

// letPass lets a random time pass, up to longest. It places a fault or gives it a length, and so waits for nothing.
func (s *soak) letPass(longest time.Duration) {
	time.Sleep(time.Duration(s.random.Int64N(int64(longest))))
}

func (s *soak) pick(choices ...string) string { return choices[s.random.IntN(len(choices))] }

// sh runs a script in the host, and returns the lines of its output.
func (s *soak) sh(script string) []string {
	s.t.Helper()
	return strings.FieldsFunc(s.Host.Sh(script), func(r rune) bool { return r == '\n' })
}

// shOn is sh for a script in which $it is the workload's name on its engine.
func (s *soak) shOn(w *workload, script string) []string {
	s.t.Helper()
	return s.sh(s.about(w, script))
}

func (s *soak) about(w *workload, script string) string {
	return fmt.Sprintf("it=%s-%s; %s", s.Name, w.name, script)
}

func (s *soak) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
