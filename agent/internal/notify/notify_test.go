package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/event"
	"refit/renderers"
	"refit/spec"
)

// host has refits that share a folder of what was sent, and targets that answer as the last word of their URL says.
type host struct {
	*testing.T
	sentDir string

	mu       sync.Mutex
	tries    map[string]int
	received []message
	logged   []string
}

type refit struct {
	*Notifier
	*event.Log
}

func onHost(t *testing.T, test func(*host)) {
	synctest.Test(t, func(t *testing.T) { test(&host{T: t, sentDir: t.TempDir(), tries: map[string]int{}}) })
}

func (h *host) start(agent bool, yaml string) refit {
	log := &event.Log{Now: time.Now, Report: func(e event.Event) {
		if h.mu.Lock(); e.Name == "" {
			h.logged = append(h.logged, e.Text)
		}
		h.mu.Unlock()
	}}
	r := refit{New(Config{Site: "shop", Host: "node1", SentDir: h.sentDir, Agent: agent, Log: log}), log}
	r.outbox.deliver = h.deliver
	r.load(yaml)
	h.Cleanup(r.Close)
	return r
}

func (h *host) deliver(ctx context.Context, target renderers.NotifyTarget, body []byte) *failure {
	behaviour := strings.TrimPrefix(target.URL, "http://")
	h.mu.Lock()
	h.tries[behaviour]++
	tries := h.tries[behaviour]
	h.mu.Unlock()
	switch {
	case behaviour == "hangs":
		<-ctx.Done()
		return &failure{}
	case behaviour == "down", behaviour == "flaky" && tries < 3:
		return &failure{text: "it answered 503"}
	case behaviour == "gone":
		return &failure{text: "it answered 404", final: true}
	case behaviour == "limits" && tries == 1:
		return &failure{retryAfter: 30 * time.Second}
	}
	var m message
	if err := json.Unmarshal(body, &m); err != nil {
		h.Error(err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.received = append(h.received, m)
	return nil
}

// load returns the hash of the workload web.
func (r refit) load(yaml string) string {
	site, err := renderers.Render(fstest.MapFS{"refit.yaml": {Data: []byte("site: shop\n" + yaml)}}, "node1")
	snapshot := desired.Snapshot{Site: site, Err: err, Workloads: map[string]desired.Workload{}}
	site.Commit = "c0ffee"
	for _, w := range site.Workloads {
		snapshot.Workloads[w.Name] = desired.Workload{Content: w, Err: w.Err}
	}
	r.Loaded(snapshot)
	return r.hashes["web"]
}

// after returns what has arrived by then, and since the last call.
func (h *host) after(d time.Duration) (received []message) {
	time.Sleep(d)
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	received, h.received = h.received, nil
	return received
}

// expect waits out every retry, and wants one message that has each of the words.
func (h *host) expect(words ...string) {
	h.Helper()
	if got := h.after(time.Hour); !slices.EqualFunc(got, words, func(m message, words string) bool { return strings.Contains(m.Text, words) }) {
		h.Fatalf("got %+v, want %q", got, words)
	}
}

func (h *host) expectLogged(words ...string) {
	h.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.EqualFunc(h.logged, words, strings.Contains) {
		h.Fatalf("logged %q, want %q", h.logged, words)
	}
}

const (
	toOne   = "notify: [{url: 'http://works'}]\n"
	withWeb = "containers: {web: {image: 'app:1'}}\n"
)

func notice(kind event.Notice, text string) event.Event {
	return event.Event{Name: "web", To: "3fa9c2d17b", Text: text, Notice: kind, Output: []string{"password=hunter2"}}
}

func TestAnEventBecomesOneObjectWithOneLineForPeople(t *testing.T) {
	onHost(t, func(h *host) {
		reason := "it answered\n<!channel>"
		h.start(true, toOne).Emit(notice(event.NoticeFailed, reason))
		want := message{
			Text: "shop on node1: web (3fa9c2d1) failed: it answered ‹!channel>", Event: "failed", Time: time.Now().UTC(),
			Site: "shop", Host: "node1", Workload: "web", Hash: "3fa9c2d17b", Reason: reason, Commit: "c0ffee",
		}
		if got := h.after(0); len(got) != 1 || got[0] != want {
			h.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestALongReasonIsCutToWhatChatServicesTake(t *testing.T) {
	m := message{Reason: strings.Repeat("é", 5000)}
	if m.setText("x"); len(m.Text) > longestText+len("…") || !strings.HasSuffix(m.Text, "é…") {
		t.Error(m.Text)
	}
}

func TestATargetGetsTheEventsThatItAsksForAsLastEdited(t *testing.T) {
	onHost(t, func(h *host) {
		r := h.start(true, toOne)
		emitAll := func() {
			r.Emit(event.Event{Phase: event.Changing, Name: "web", To: "3fa9c2d17b", Action: "reload", Reasons: []string{"a changed", "b changed"}})
			for _, kind := range []event.Notice{"", event.NoticeFailed, event.NoticeRolledBack, event.NoticeUnready, event.NoticeRecovered, event.NoticeChanged} {
				r.Emit(notice(kind, "why"))
			}
		}
		emitAll()
		h.expect("failed: why", "web was rolled back to 3fa9c2d1", "is unready: why", "recovered: why")
		r.load("notify: [{url: 'http://works', on: [changed]}]")
		emitAll()
		h.expect("was reloaded: a changed; b changed")
		r.load("")
		emitAll()
		h.expect()
	})
}

func TestTriesAreBoundedAndOneTargetDelaysNoOther(t *testing.T) {
	onHost(t, func(h *host) {
		r := h.start(true, "notify:\n- url: http://hangs\n- url: http://down\n- url: http://gone\n- url: http://flaky\n- url: http://limits\n- url: http://works\n")
		r.Emit(notice(event.NoticeFailed, "why"))
		if at0, at29, at30 := len(h.after(0)), len(h.after(29*time.Second)), len(h.after(time.Second)); at0 != 1 || at29 != 1 || at30 != 1 {
			h.Errorf("%d arrived at once, %d after retries, and %d after Retry-After", at0, at29, at30)
		}
		h.expect()
		if got := fmt.Sprint(h.tries); got != "map[down:7 flaky:3 gone:1 hangs:7 limits:2 works:1]" {
			h.Error(got)
		}
		h.expectLogged("refit.yaml:5:3 missed the event failed of web: it answered 404", "503", "did not answer in time")
	})
}

func TestAFullQueueKeepsTheLatestEventsInOrder(t *testing.T) {
	onHost(t, func(h *host) {
		r := h.start(true, "notify: {url: 'http://flaky'}")
		for i := range longestQueue + 11 {
			r.Emit(notice(event.NoticeFailed, fmt.Sprint(i)))
			synctest.Wait()
		}
		if got := h.after(time.Hour); len(got) != longestQueue+1 || got[0].Reason != "0" || got[1].Reason != "11" || got[longestQueue].Reason != "110" {
			h.Errorf("got %+v", got)
		}
		h.expectLogged("missed 10 more")
	})
}

func TestACommandThatEndsWaitsOnlyBriefly(t *testing.T) {
	onHost(t, func(h *host) {
		r, began := h.start(false, "notify: {url: 'http://hangs'}"), time.Now()
		r.Emit(notice(event.NoticeFailed, "why"))
		r.Emit(notice(event.NoticeRolledBack, "ready"))
		if r.Close(); time.Since(began) != closeTimeout {
			h.Errorf("it took %s", time.Since(began))
		}
		h.expectLogged("did not answer in time", "missed 1 more")
	})
}

func TestAnErrorThatLastsIsToldOnceByAllRefitsUntilItEnds(t *testing.T) {
	onHost(t, func(h *host) {
		agent := h.start(true, toOne+withWeb)
		hash := agent.load(toOne + withWeb)
		meet := func(r refit, times int) {
			for range times {
				r.Emit(event.Event{Phase: event.Failed, Name: "web", To: hash, Action: "replace", Text: "no such image"})
			}
		}
		meet(agent, lastingErrors-1)
		h.expect()
		meet(agent, 20)
		h.expect("failed: no such image")
		meet(h.start(false, toOne+withWeb), 1)
		meet(h.start(true, toOne+withWeb), 20)
		h.expect()

		agent.Emit(event.Event{Phase: event.Succeeded, Name: "web", To: hash})
		meet(h.start(false, toOne+withWeb), 1)
		h.expect("no such image")

		agent.load(toOne + "containers: {web: {image: 'app:2'}}")
		agent.load(toOne + withWeb)
		meet(agent, lastingErrors)
		h.expect("no such image")
	})
}

func TestACrashLoopIsNoFailedChange(t *testing.T) {
	onHost(t, func(h *host) {
		r := h.start(true, toOne+withWeb)
		for range 20 {
			r.Emit(event.Event{Phase: event.Failed, Name: "web", Text: "exited with code 1"})
		}
		h.expect()
	})
}

func TestAFailedBridgeIsToldAtOnceAndOnce(t *testing.T) {
	onHost(t, func(h *host) {
		r, failed := h.start(true, toOne+"bridges: {br0: {ports: [eth9]}}"), event.Event{Phase: event.Failed, Name: "br0", Kind: spec.KindBridge, Text: "no eth9"}
		r.Notify(failed)
		h.expect("br0 failed: no eth9")
		r.Notify(failed)
		h.expect()
	})
}

func TestAnInvalidDirectoryIsToldOnceToItsLastValidTargets(t *testing.T) {
	onHost(t, func(h *host) {
		r := h.start(true, toOne)
		r.load("containers: {")
		time.Sleep(invalidFor / 2)
		r.load(toOne)
		r.Loaded(desired.Snapshot{Site: &renderers.Site{}, Err: errors.New("being written"), Busy: true})
		h.expect()

		for range 2 {
			r.load("containers: {")
			h.expect("the directory is invalid: refit.yaml:")
			r.load("notify: [{url: 'http://gone'}]\nunknown: 1")
			h.expect()
			r.load(toOne)
		}
	})
}

func TestWorkloadsThatBecomeInvalidTogetherAreOneEvent(t *testing.T) {
	onHost(t, func(h *host) {
		const two = "containers:\n  a: {image: '{{ missing }}'}\n  b: {image: '{{ missing }}'}\n"
		r := h.start(true, toOne+two)
		h.expect("(and 1 more")
		r.load(toOne + two + "  c: {imag: x}")
		h.expect("c is invalid")
	})
}
