package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"refit/agent/internal/plan"
	"refit/runtime"
	"refit/spec"
)

// steadyEngine has one instance, and counts how often it is asked for that.
type steadyEngine struct {
	runtime.Driver
	inst     runtime.Instance
	listings int
	// before and since are the output of earlier starts, and of this one.
	before, since string
}

func (e *steadyEngine) List(context.Context, string) ([]runtime.Instance, error) {
	e.listings++
	return []runtime.Instance{e.inst}, nil
}

func (e *steadyEngine) Logs(_ context.Context, _ runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	text := e.before + e.since
	if opts.ThisStart {
		text = e.since
	}
	lines := slices.Collect(strings.Lines(text))
	_, err := io.WriteString(w, strings.Join(lines[max(0, len(lines)-opts.Tail):], ""))
	return err
}

func (e *steadyEngine) subject(ready spec.Ready) Subject {
	e.inst.State, e.inst.Addresses = runtime.Running, []string{loopback}
	return Subject{Driver: e, Instance: e.inst, Rules: spec.Rules{Ready: ready}, Redact: strings.NewReplacer("hunter2", "***").Replace}
}

func TestOnlyAProbeThatFailsAsksTheEngineOrLooksForTheAddressAgain(t *testing.T) {
	listener, port := listen(t)
	engine := &steadyEngine{}
	r := Repeater{Subject: engine.subject(spec.Ready{Port: port})}
	expectAnswer(t, r.Ask(t.Context(), time.Minute), "")
	r.Instance.Addresses, engine.inst.Addresses = nil, nil
	if expectAnswer(t, r.Ask(t.Context(), time.Minute), ""); engine.listings != 0 {
		t.Errorf("the engine was asked %d times", engine.listings)
	}
	listener.Close()
	expectAnswer(t, r.Ask(t.Context(), time.Minute), "connection refused")
	expectAnswer(t, r.Ask(t.Context(), time.Minute), "it has no address")
	engine.inst.StartedAt = time.Now()
	expectAnswer(t, r.Ask(t.Context(), time.Minute), ErrNoVerdict.Error())
}

func TestAFailedProbeNamesItsTimeoutAndNoSecret(t *testing.T) {
	_, hung := listen(t)
	r := Repeater{Subject: new(steadyEngine).subject(spec.Ready{Port: hung, Path: "/"})}
	if err := r.Ask(t.Context(), 50*time.Millisecond); err == nil || !strings.Contains(err.Error(), "none in time") { // as on a busy machine
		expectAnswer(t, err, "last answer: none within 50ms")
	}
	r.Rules.Ready.Port = serve(t, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 4096))
		fmt.Fprint(conn, "HTTP/1.1 401 hunter2 is wrong\r\n\r\n")
	})
	expectAnswer(t, r.Ask(t.Context(), time.Minute), "HTTP 401 *** is wrong")
}

func TestAServiceThatHangsBeforeAReloadIsSaidToGiveNoAnswer(t *testing.T) {
	_, hung := listen(t)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	err := Serving(ctx, new(steadyEngine).subject(spec.Ready{Port: hung, Path: "/"}))
	expectAnswer(t, err, "last answer: none in time")
}

func TestAHangIsFoundWellWithinTheMonitorPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, period := range []time.Duration{5 * time.Second, time.Minute, time.Hour} {
			for _, failures := range []int{1, 3} {
				r := Repeater{Monitor: plan.Monitor{Since: time.Now(), Until: time.Now().Add(period)}}
				r.Rules.Ready.Failures = failures
				if interval, timeout := r.pace(); interval+time.Duration(failures)*max(interval, timeout) > period*3/4 {
					t.Errorf("%d failures in %s: every %s, for %s", failures, period, interval, timeout)
				}
			}
		}
	})
}

func TestProbesAreSpreadOverTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		together := map[time.Duration]int{}
		for i := range 500 {
			together[untilSlot(fmt.Sprint("web", i), defaultInterval)]++
		}
		for at, probes := range together {
			if at <= 0 || at > defaultInterval || probes > 35 {
				t.Errorf("%d probes after %s", probes, at)
			}
		}
	})
}

func TestACrashsOutputLeavesOutTheStartAfterIt(t *testing.T) {
	for _, since := range []string{"", "starting\n", strings.Repeat("starting\nloading\n", 100)} {
		engine := &steadyEngine{before: "starting\nbad password hunter2\n", since: since}
		if got := CrashOutput(t.Context(), engine.subject(spec.Ready{})); !slices.Equal(got, []string{"starting", "bad password ***"}) {
			t.Errorf("got %q", got)
		}
	}
}

func TestNoGoroutineWaitsBetweenProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workloads = 200
		ctx, cancel := context.WithCancel(t.Context())
		before, ended := goruntime.NumGoroutine(), make(chan error)
		for range workloads {
			r := Repeater{Subject: new(steadyEngine).subject(spec.Ready{})}
			r.Start(ctx, false, func(err error) { t.Error(err) }, func(_ plan.Unready, err error) { ended <- err })
		}
		time.Sleep(3 * defaultInterval)
		synctest.Wait()
		if added := goruntime.NumGoroutine() - before; added > workloads/2 {
			t.Errorf("%d workloads have %d goroutines", workloads, added)
		}
		cancel()
		for range workloads {
			if err := <-ended; !errors.Is(err, context.Canceled) {
				t.Errorf("the probes ended with %v", err)
			}
		}
	})
}
