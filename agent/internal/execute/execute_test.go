package execute

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/event"
	"refit/agent/internal/lock"
	"refit/agent/internal/network"
	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/store"
	"refit/internal/memengine"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

const password = "hunter2"

// rig is an executor with one workload, web. It is also that executor's driver.
type rig struct {
	*memengine.Driver
	t      *testing.T
	x      *Executor
	engine *memengine.Engine
	web    *renderers.Workload
	events []event.Event
	// faults make the named calls return the error, which may be nil, and do nothing.
	faults map[string]error
	// original is the foreign object, and calls are what was done to it.
	original *runtime.Original
	calls    []string
}

// program prints the secret, and then does what its hash or its command says.
func program(ctx context.Context, p memengine.Process) int {
	fmt.Fprintln(p.Output, "password", password)
	switch {
	case p.Hash == "crashes", slices.Contains(p.Command, "false"):
		return 1
	case !slices.Contains(p.Command, "true"):
		<-ctx.Done()
	}
	return 0
}

// withRig runs a subtest on a fake clock.
func withRig(t *testing.T, name string, test func(*testing.T, *rig)) {
	t.Run(name, func(t *testing.T) {
		dir := t.TempDir()
		synctest.Test(t, func(t *testing.T) {
			site := runtime.Site{Name: "lab"}
			r := &rig{t: t, engine: memengine.New(spec.KindContainer, program), faults: map[string]error{}}
			defer r.engine.PowerOff()
			r.Driver = r.engine.Driver(site)
			r.web = &renderers.Workload{
				Name: "web", Kind: spec.KindContainer, Hash: "runs", Definition: &spec.Container{Image: "web:1"},
				Rules: spec.Rules{Ready: spec.Ready{Timeout: time.Minute}}, Secrets: &renderers.Secrets{Masks: []string{password}},
			}
			st := store.Open(dir, site.Name)
			r.x = &Executor{
				Store: st, Locks: &lock.Locks{Dir: filepath.Join(dir, "run")}, Now: time.Now, Limiter: NewLimiter(),
				Drivers: map[spec.Kind]runtime.Driver{spec.KindContainer: r},
				Leases:  &network.Leases{Path: filepath.Join(dir, "leases"), LockPath: filepath.Join(dir, "leases.lock"), Site: site},
				Log:     &event.Log{Store: st, Now: time.Now, Report: func(e event.Event) { r.events = append(r.events, e) }},
			}
			test(t, r)
		})
	})
}

func (r *rig) unlessFaulty(ctx context.Context, call string, act func(context.Context, runtime.Instance) error, inst runtime.Instance) error {
	if err, faulty := r.faults[call]; faulty {
		return err
	}
	return act(ctx, inst)
}

func (r *rig) Activate(ctx context.Context, inst runtime.Instance) error {
	return r.unlessFaulty(ctx, "Activate", r.Driver.Activate, inst)
}

func (r *rig) Stop(ctx context.Context, inst runtime.Instance) error {
	return r.unlessFaulty(ctx, "Stop", r.Driver.Stop, inst)
}

func (r *rig) Remove(ctx context.Context, inst runtime.Instance) error {
	return r.unlessFaulty(ctx, "Remove", r.Driver.Remove, inst)
}

func (r *rig) record() plan.Record {
	record, err := r.x.Store.Record("web")
	r.expect(err, "")
	return record
}

func (r *rig) instances() []runtime.Instance {
	instances, err := r.List(r.t.Context(), "web")
	r.expect(err, "")
	return instances
}

// decide makes a request from the record and the instances as they are now.
func (r *rig) decide(op plan.Op) Request {
	goal := desired.Revision(r.web, nil)
	w := plan.Workload{Name: "web", Kind: r.web.Kind, Desired: goal, Record: r.record(), Instances: r.instances()}
	task := plan.Task{Op: op, Goal: goal, Change: plan.Change{Action: plan.Replace}}
	if op == plan.Await {
		task.Instance = w.Current()
	}
	return Request{Task: task, Workload: w, Content: r.web}
}

// do runs tasks until one fails.
func (r *rig) do(ops ...plan.Op) error {
	for _, op := range ops {
		if _, err := r.x.Run(r.t.Context(), r.decide(op)); err != nil {
			return err
		}
	}
	return nil
}

// expect takes "" for no error.
func (r *rig) expect(err error, want string) {
	r.t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		r.t.Fatalf("got the error %v, want %q", err, want)
	}
}

func TestTheEnginesWordIsConfirmedByAListing(t *testing.T) {
	for call, c := range map[string]struct {
		op   plan.Op
		want string
	}{
		"Remove": {plan.Delete, "reported it removed, but still lists it"},
		"Stop":   {plan.Shutdown, "reported it stopped, but it still runs"},
	} {
		withRig(t, call, func(t *testing.T, r *rig) {
			r.expect(r.do(plan.Switch, plan.Await), "")
			r.faults[call] = nil
			r.expect(r.do(c.op), c.want)
			if record := r.record(); record.LastGood().Hash != "runs" || !strings.Contains(record.LastError, c.want) {
				t.Errorf("the record is %+v", record)
			}
			clear(r.faults)
			r.expect(r.do(c.op), "")
		})
	}
}

func TestNoSecretIsReturnedReportedOrRecorded(t *testing.T) {
	leak := fmt.Errorf("bad option %s: %w", password, runtime.ErrUnavailable)
	for name, fail := range map[string]func(*rig) error{
		"a crash's output": func(r *rig) error {
			r.web.Hash = "crashes"
			return r.do(plan.Switch, plan.Await)
		},
		"a check's output": func(r *rig) error {
			r.web.Rules.Check = []string{"false"}
			return r.do(plan.Check)
		},
		"an engine's error": func(r *rig) error {
			r.faults["Activate"] = leak
			return r.do(plan.Switch)
		},
		"a refused start": func(r *rig) error {
			r.expect(r.do(plan.Switch, plan.Await), "")
			r.web.Hash, r.faults["Activate"] = "next", errors.New("bad option "+password)
			return r.do(plan.Switch)
		},
		"a warning": func(r *rig) error {
			r.faults["Remove"] = leak
			return r.do(plan.Switch, plan.Switch)
		},
	} {
		withRig(t, name, func(t *testing.T, r *rig) {
			err := fail(r)
			verdict, _ := errors.AsType[*probe.Failure](err)
			history, historyErr := r.x.Store.History("web")
			r.expect(historyErr, "")
			told := fmt.Sprintf("%v\n%#v\n%+v\n%+v\n%+v", err, verdict, r.events, r.record(), history)
			if strings.Contains(told, password) || !strings.Contains(told, "********") {
				t.Errorf("the secret is not masked in:\n%s", told)
			}
		})
	}
}

func TestATaskDecidedOnOldNewsDoesNothing(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig) error{
		"the record changed": func(r *rig) error {
			return r.x.Amend(r.t.Context(), "web", func(record *plan.Record) error { record.Paused = true; return nil })
		},
		"the instance stopped": func(r *rig) error { return r.Stop(r.t.Context(), r.instances()[0]) },
		"an instance appeared": func(r *rig) error {
			_, err := r.Stage(r.t.Context(), r.x.Store.ForDriver(r.web, nil))
			return err
		},
		"the site was paused": func(r *rig) error {
			r.x.Policy.Agent = true
			return r.x.Store.SetPaused(true)
		},
	} {
		withRig(t, name, func(t *testing.T, r *rig) {
			r.expect(r.do(plan.Switch, plan.Await), "")
			request := r.decide(plan.Delete)
			r.expect(meanwhile(r), "")
			state := func() string { return fmt.Sprintf("%+v %+v %+v", r.record(), r.instances(), r.events) }
			before := state()
			if _, err := r.x.Run(t.Context(), request); !errors.Is(err, ErrOutdated) || state() != before {
				t.Errorf("got %v, and went from\n%s to\n%s", err, before, state())
			}
		})
	}
}

func TestTryJudgesARevisionAndRecordsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		image, check, want string
		verdict            bool
	}{
		"a check that passes": {"web:1", "true", "", false},
		"a check that fails":  {"web:1", "false", "its check exited with code 1", true},
		"a check that hangs":  {"web:1", "sleep", "its check did not end within 1m0s", true},
		"a missing image":     {"other:1", "true", "no such image: web:1", false},
	} {
		withRig(t, name, func(t *testing.T, r *rig) {
			r.engine.Publish(c.image, "sha256:1")
			r.web.Rules.Check = []string{c.check}
			err := r.x.Try(t.Context(), r.web, desired.Revision(r.web, nil))
			r.expect(err, c.want)
			verdict, judged := errors.AsType[*probe.Failure](err)
			if judged != c.verdict || judged && !slices.Equal(verdict.Output, []string{"password ********"}) {
				t.Errorf("the verdict is %#v", verdict)
			}
			if !r.record().Empty() || len(r.instances()) > 0 {
				t.Errorf("it left %+v and %+v", r.record(), r.instances())
			}
		})
	}
}

func TestTheLimiterHoldsWorkBackUntilOtherWorkEndsOrHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, began := NewLimiter(), time.Now()
		admittedAt := func(want time.Duration) func() {
			t.Helper()
			release, err := limiter.acquire(t.Context())
			if err != nil || time.Since(began) != want {
				t.Fatalf("got %v after %s, want a place after %s", err, time.Since(began), want)
			}
			return release
		}
		hung := admittedAt(0)
		time.Sleep(time.Second)
		for range parallelCalls - 2 {
			admittedAt(time.Second)
		}
		time.AfterFunc(time.Second, admittedAt(time.Second))
		admittedAt(2 * time.Second)
		admittedAt(busyFor)

		hung() // whose place has gone to another
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := limiter.acquire(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a full limiter gave %v", err)
		}
	})
}
