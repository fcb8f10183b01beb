package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"refit/internal/memengine"
	"refit/runtime"
	"refit/spec"
)

const timeout = time.Minute

var redact = strings.NewReplacer("hunter2", "***").Replace

// start runs a program as an instance that lasts until the test ends.
func start(t *testing.T, restart string, rules spec.Rules, program memengine.Program) Subject {
	t.Helper()
	driver := memengine.New(spec.KindProcess, program).Driver(runtime.Site{Name: "lab"})
	definition := &spec.Process{Lifecycle: spec.Lifecycle{Restart: restart}}
	inst, err := driver.Stage(t.Context(), runtime.Revision{Tag: runtime.Tag{Name: "web"}, Definition: definition})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = driver.Stop(context.Background(), inst) })
	rules.Ready.Timeout = timeout
	s := Subject{Driver: driver, Instance: inst, Rules: rules, Redact: redact}
	activate(t, &s)
	return s
}

// activate starts the instance afresh.
func activate(t *testing.T, s *Subject) {
	t.Helper()
	if err := s.Driver.Activate(t.Context(), s.Instance); err != nil {
		t.Fatal(err)
	}
	instances, err := s.Driver.List(t.Context(), "web")
	if err != nil {
		t.Fatal(err)
	}
	s.Instance = instances[0]
}

func idle(ctx context.Context, _ memengine.Process) int {
	<-ctx.Done()
	return 0
}

func exitsAfter(d time.Duration, code int) memengine.Program {
	return func(ctx context.Context, p memengine.Process) int {
		fmt.Fprintln(p.Output, "password hunter2")
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
		return code
	}
}

// outcome is how a wait ends: ready, with a verdict, or with an error that is none.
type outcome struct {
	verdict, err string
	after        time.Duration
}

// expect awaits the subject. The end may be noticed as late as the next observation.
func expect(t *testing.T, s Subject, want outcome) {
	t.Helper()
	began := time.Now()
	_, err := Await(t.Context(), s, nil)
	got := outcome{after: time.Since(began)}
	if failure, failed := errors.AsType[*Failure](err); failed {
		got.verdict = failure.Reason
	} else if err != nil {
		got.err = err.Error()
	}
	if late := got.after - want.after; got.verdict != want.verdict || got.err != want.err || late < 0 || late > observeEvery+longestPause {
		t.Fatalf("got %+v after %s, want %+v after %s", got, got.after, want, want.after)
	}
}

// altered lets a test change what the engine lists. It has none of the optional abilities.
type altered struct {
	runtime.Driver
	alter func(*runtime.Instance) error
}

func (d altered) List(ctx context.Context, name string) ([]runtime.Instance, error) {
	instances, err := d.Driver.List(ctx, name)
	return instances, errors.Join(err, d.alter(&instances[0]))
}

type proving struct {
	runtime.Driver
	prove func() error
}

func (d proving) Prove(context.Context, runtime.Instance) error { return d.prove() }

func TestAWaitEndsAsTheInstanceBehaves(t *testing.T) {
	const s = time.Second
	logs := spec.Rules{Ready: spec.Ready{Log: "^listening$"}}
	execs := spec.Rules{Ready: spec.Ready{Exec: []string{"ping", "--password=hunter2"}}}
	job := spec.Rules{Job: spec.JobOnce}
	listens := func(ctx context.Context, p memengine.Process) int {
		fmt.Fprintln(p.Output, "not listening yet")
		time.Sleep(5 * s)
		fmt.Fprint(p.Output, "listening\r\n")
		return idle(ctx, p)
	}
	refuses := func(times int) memengine.Program {
		return func(ctx context.Context, p memengine.Process) int {
			if p.Command == nil {
				return idle(ctx, p)
			}
			time.Sleep(s)
			if times--; times < 0 {
				return 0
			}
			fmt.Fprintln(p.Output, "connecting\n  hunter2 is refused")
			return 7
		}
	}
	for name, c := range map[string]struct {
		restart string
		rules   spec.Rules
		program memengine.Program
		want    outcome
	}{
		"without a probe it has to stay up": {"", spec.Rules{}, idle, outcome{after: 2 * s}},
		"a log line makes it ready":         {"", logs, listens, outcome{after: 5 * s}},
		"stable is an extra condition": {"", spec.Rules{Ready: spec.Ready{Log: "^listening$", Stable: new(20 * s)}}, listens,
			outcome{after: 20 * s}},
		"a command is repeated until it succeeds": {"", execs, refuses(2), outcome{after: 3 * s}},
		"a timeout names the log line": {"", logs, idle,
			outcome{verdict: `not ready after 1m0s of waiting for output that matches "^listening$"; last answer: no such line yet`, after: timeout}},
		"a timeout names the command but no secret": {"", execs, refuses(1000),
			outcome{verdict: "not ready after 1m0s of waiting for `ping` to succeed; last answer: exit code 7 (*** is refused)", after: timeout}},
		"a crash ends the wait":        {"", logs, exitsAfter(20*s, 3), outcome{verdict: "crash-looping, exit code 3", after: 20 * s}},
		"a crash between two looks":    {"", spec.Rules{}, exitsAfter(1600*time.Millisecond, 3), outcome{verdict: "crash-looping, exit code 3", after: 2 * s}},
		"a clean exit fails a service": {"no", logs, exitsAfter(5*s, 0), outcome{verdict: "exited with code 0", after: 5 * s}},
		"a clean exit completes a job": {"no", job, exitsAfter(5*s, 0), outcome{after: 5 * s}},
		"any other exit fails a job":   {"no", job, exitsAfter(5*s, 1), outcome{verdict: "exited with code 1", after: 5 * s}},
		"a job that runs on is not judged": {"no", job, idle,
			outcome{err: "the job has not ended after 1m0s, and runs on; `ready: {timeout: ...}` sets how long refit waits", after: timeout}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { expect(t, start(t, c.restart, c.rules, c.program), c.want) })
		})
	}
}

func TestAnEventShowsACrashAtOnceWithItsMaskedOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began, changed := start(t, "no", spec.Rules{}, exitsAfter(100*time.Millisecond, 3)), time.Now(), make(chan struct{}, 1)
		time.AfterFunc(101*time.Millisecond, func() { changed <- struct{}{} })
		_, err := Await(t.Context(), s, changed)
		failure, failed := errors.AsType[*Failure](err)
		if !failed || !slices.Equal(failure.Output, []string{"password ***"}) || time.Since(began) != 101*time.Millisecond {
			t.Errorf("got %#v after %s", err, time.Since(began))
		}
	})
}

func TestALineFromAnEarlierStartDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		line := "listening"
		s := start(t, "", spec.Rules{Ready: spec.Ready{Log: "listening"}}, func(ctx context.Context, p memengine.Process) int {
			fmt.Fprintln(p.Output, line)
			line = "hanging"
			return idle(ctx, p)
		})
		synctest.Wait()
		if err := Once(t.Context(), s); err != nil {
			t.Fatalf("the first start: %v", err)
		}
		activate(t, &s)
		if err := Once(t.Context(), s); !errors.Is(err, errNoSuchLine) {
			t.Errorf("the second start: %v", err)
		}
	})
}

func TestAWaitFollowsWhatTheEngineReports(t *testing.T) {
	for name, c := range map[string]struct {
		later runtime.Instance
		err   error
		want  outcome
	}{
		"healthy is ready": {later: runtime.Instance{State: runtime.Running, Health: runtime.Healthy}, want: outcome{after: 5 * time.Second}},
		"unhealthy is quoted": {later: runtime.Instance{State: runtime.Running, Health: runtime.Unhealthy, HealthOutput: "bad hunter2\n"},
			want: outcome{verdict: "not ready after 1m0s of waiting for its health check; last answer: unhealthy (bad ***)", after: timeout}},
		"paused is neither ready nor a verdict": {later: runtime.Instance{State: runtime.Paused, Health: runtime.Healthy},
			want: outcome{err: ErrPaused.Error(), after: timeout}},
		"a stop from outside is no verdict": {later: runtime.Instance{State: runtime.Stopped},
			want: outcome{err: "stopped from outside before it was ready", after: 5 * time.Second}},
		"an unknown state is no verdict": {later: runtime.Instance{State: runtime.Unknown},
			want: outcome{err: "the engine does not answer about it", after: timeout}},
		"an engine that is down is no verdict": {err: runtime.ErrUnavailable, want: outcome{err: "engine unavailable", after: timeout}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := start(t, "", spec.Rules{}, idle)
				s.Instance.Health = runtime.Unhealthy
				s.Driver = altered{s.Driver, func(inst *runtime.Instance) error {
					if inst.Health = runtime.Unhealthy; time.Since(inst.StartedAt) < 5*time.Second {
						return nil
					}
					inst.State, inst.Health, inst.HealthOutput = c.later.State, c.later.Health, c.later.HealthOutput
					return c.err
				}}
				expect(t, s, c.want)
			})
		})
	}
}

func TestEachStartProvesItselfOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, proofs := start(t, "", spec.Rules{Ready: spec.Ready{Stable: new(10 * time.Second)}}, idle), 0
		driver, inst := s.Driver, s.Instance
		s.Driver = proving{driver, func() error { proofs++; return nil }}
		time.AfterFunc(5*time.Second, func() { _ = driver.Activate(t.Context(), inst) })
		if expect(t, s, outcome{after: 15 * time.Second}); proofs != 2 {
			t.Errorf("two starts were asked %d times", proofs)
		}
	})
}

func TestAMissingProofFailsUnlessItIsWaived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, "", spec.Rules{}, idle)
		s.Driver = proving{s.Driver, func() error { return errors.New("an older hash") }}
		expect(t, s, outcome{verdict: "not ready after 1m0s of waiting for it to prove this start and this hash; last answer: an older hash", after: timeout})
		s.Rules.Ready.NoProof = true
		expect(t, s, outcome{})
	})
}

func TestAResumedWaitGetsTheRestOfTheTimeoutButNeverNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const verdict = "not ready after 1m0s of waiting for it to stay up for 1h0m0s"
		s := start(t, "", spec.Rules{Ready: spec.Ready{Stable: new(time.Hour)}}, idle)
		s.Since = time.Now().Add(-45 * time.Second)
		expect(t, s, outcome{verdict: verdict, after: 15 * time.Second})
		s.Since = time.Now().Add(time.Millisecond - timeout)
		expect(t, s, outcome{verdict: verdict, after: time.Second})
		s.Since = time.Now().Add(-timeout - 3*time.Second)
		expect(t, s, outcome{verdict: verdict, after: 3 * time.Second})
		s.Since = time.Now().Add(-2 * timeout)
		expect(t, s, outcome{verdict: verdict, after: 10 * time.Second})
	})
}

func TestACancelledWaitIsNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, err := Await(ctx, start(t, "", spec.Rules{}, idle), nil); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestLastLinesAreFewShortAndNotRepeated(t *testing.T) {
	long := "a" + strings.Repeat("é", 400) + "z"
	for text, want := range map[string][]string{
		"":                         nil,
		"one \r\n\n  two":          {"one", "  two"},
		"up\nboom\n\nboom\nboom\n": {"up", "boom"},
		"1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n": strings.Fields("3 4 5 6 7 8 9 10 11 12"),
		long: {"a" + strings.Repeat("é", 124) + " ... " + strings.Repeat("é", 124) + "z"},
	} {
		if got := LastLines(text); !slices.Equal(got, want) {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestAHealthCheckThatIsNotDueYetIsRunByTheWait(t *testing.T) {
	for name, c := range map[string]struct {
		healthyAfter time.Duration
		want         outcome
	}{
		"it passes": {0, outcome{}},
		"it fails":  {time.Hour, outcome{verdict: "not ready after 1m0s of waiting for its health check; last answer: exit code 1 (no ***)", after: timeout}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				s := start(t, "", spec.Rules{}, func(ctx context.Context, p memengine.Process) int {
					if p.Command == nil {
						return idle(ctx, p)
					} else if time.Since(began) < c.healthyAfter {
						fmt.Fprintln(p.Output, "no hunter2")
						return 1
					}
					return 0
				})
				starting := func(inst *runtime.Instance) error {
					inst.Health, inst.HealthCommand = runtime.HealthStarting, []string{"health"}
					return nil
				}
				_ = starting(&s.Instance)
				s.Driver = struct {
					altered
					runtime.Executor
				}{altered{s.Driver, starting}, s.Driver.(runtime.Executor)}
				expect(t, s, c.want)
			})
		})
	}
}

func TestOnlyACrashBeforeTheDependenciesHaveSettledIsExcused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := start(t, "", spec.Rules{}, idle), time.Now()
		s.CrashesUntil = began.Add(10 * time.Second)
		// Each start ends so soon that it is never seen running.
		s.Driver = altered{s.Driver, func(inst *runtime.Instance) error {
			inst.State, inst.ExitCode, inst.Restarts = runtime.Restarting, 1, 1+int(time.Since(began)/(8*time.Second))
			return nil
		}}
		expect(t, s, outcome{verdict: "crash-looping, exit code 1", after: 16 * time.Second})
	})
}

// slowToAnswer is as a machine's driver, which lists it as unknown shortly before the deadline if its BMC is still silent.
type slowToAnswer struct{ runtime.Driver }

func (d slowToAnswer) List(ctx context.Context, name string) ([]runtime.Instance, error) {
	const takes = 7 * time.Second
	instances, err := d.Driver.List(ctx, name)
	if deadline, _ := ctx.Deadline(); time.Until(deadline) < takes {
		instances[0].State = runtime.Unknown
		return instances, err
	}
	select {
	case <-ctx.Done():
	case <-time.After(takes):
	}
	return instances, err
}

func TestTheEndOfTheWaitIsNotBlamedOnASlowEngine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, "", spec.Rules{Ready: spec.Ready{Stable: new(time.Hour)}}, idle)
		s.Driver = slowToAnswer{s.Driver}
		expect(t, s, outcome{verdict: "not ready after 1m0s of waiting for it to stay up for 1h0m0s", after: timeout})
	})
}
