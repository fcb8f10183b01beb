package lxd_test

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	"refit/runtime"
)

// afterHeaders sends HTTP 200 before it knows how the operation ends.
func afterHeaders(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		fmt.Fprint(w, body)
	}
}

func asEnvelope(code int, message string) http.HandlerFunc {
	return afterHeaders(fmt.Sprintf(`{"type": "error", "status_code": 0, "error_code": %d, "error": %q, "metadata": null}`, code, message))
}

func asOperation(code int, message string) http.HandlerFunc {
	return afterHeaders(fmt.Sprintf(`{"type": "sync", "status_code": 200, "metadata": {"status_code": %d, "err": %q}}`, code, message))
}

// failures are the answers to a wait for an operation that did not succeed.
var failures = []struct {
	name   string
	answer http.HandlerFunc
	says   string
	// unknown is set if the answer does not tell how the operation ended.
	unknown bool
}{
	{"in the operation", asOperation(400, "No space left"), "No space left", false},
	{"in the envelope", asEnvelope(500, "No space left"), "No space left", false},
	{"in the envelope, as something not found", asEnvelope(404, "Storage volume not found"), "Storage volume not found", false},
	{"in the envelope, with no reason", asEnvelope(500, ""), "no reason", false},
	{"in the operation, with no reason", asOperation(400, ""), "no reason", false},
	{"cancelled, in the operation", asOperation(401, ""), "cancelled", false},
	{"cancelled, in the envelope", asEnvelope(500, "context canceled"), "context canceled", false},
	{"timed out, in the envelope", asEnvelope(500, "context deadline exceeded"), "deadline exceeded", false},
	{"timed out, in the operation", asOperation(103, ""), "before it had ended", true},
	{"forgotten", notFound, "lost track", true},
	{"with no body", afterHeaders(""), "EOF", true},
	{"with half a body", afterHeaders(`{"type": "sync", "metadata": {"status_code": 200`), "EOF", true},
	{"with the connection cut", func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}, "EOF", true},
}

// lifeOfAnInstance uses each sort of operation, and returns the first error with the call that gave it.
func (f *fixture) lifeOfAnInstance() (call string, err error) {
	ctx := f.Context()
	inst, err := f.driver.Stage(ctx, f.revision())
	if err != nil {
		return "Stage", err
	}
	if err := f.driver.Activate(ctx, inst); err != nil {
		return "Activate", err
	}
	if _, err := f.driver.(runtime.Executor).Exec(ctx, inst, []string{"true"}); err != nil {
		return "Exec", err
	}
	if err := f.driver.Stop(ctx, inst); err != nil {
		return "Stop", err
	}
	if err := f.driver.Remove(ctx, inst); err != nil {
		return "Remove", err
	}
	_, err = f.driver.(runtime.Purger).Purge(ctx, true)
	return "Purge", err
}

func TestAFailedOperationIsAnErrorInEveryForm(t *testing.T) {
	if call, err := newMock(t).lifeOfAnInstance(); err != nil {
		t.Fatalf("with no failure, %s gave %v", call, err)
	}
	for sort, want := range map[string]string{"create": "Stage", "update": "Activate", "start": "Activate", "exec": "Exec", "stop": "Stop", "delete": "Purge"} {
		for _, failure := range failures {
			t.Run(sort+" "+failure.name, func(t *testing.T) {
				m := newMock(t)
				m.fail(sort, math.MaxInt, failure.answer)
				call, err := m.lifeOfAnInstance()
				if call != want || err == nil || !strings.Contains(err.Error(), failure.says) || errors.Is(err, runtime.ErrUnavailable) != failure.unknown {
					t.Errorf("%s gave %v; want an error from %s that says %q, with the daemon unavailable: %t", call, err, want, failure.says, failure.unknown)
				}
			})
		}
	}
}

func TestARefusedUpdateNeverGetsTheNewHash(t *testing.T) {
	for _, failure := range failures {
		t.Run(failure.name, func(t *testing.T) {
			m := newMock(t)
			m.must(m.driver.Stop(t.Context(), m.start()))
			next := m.revision()
			next.Hash, m.definition.CPUs = "2", 2
			staged, err := m.driver.Stage(t.Context(), next)
			m.must(err)

			m.fail("update", 1, failure.answer)
			err = m.driver.Activate(t.Context(), staged)
			if c := m.containers[m.name]; err == nil || c.Config["user.refit.hash"] != "1" || c.Status != "Stopped" {
				t.Fatalf("Activate gave %v, and left %+v", err, c)
			}
			m.must(m.driver.Activate(t.Context(), staged))
			if c := m.containers[m.name]; c.Config["user.refit.hash"] != "2" || c.Config["limits.cpu"] != "2" {
				t.Fatalf("the next try left %+v", c)
			}
		})
	}
}

func TestACommandWithNoExitCodeHasNotPassed(t *testing.T) {
	m := newMock(t)
	m.fail("exec", 1, asOperation(200, ""))
	if call, err := m.lifeOfAnInstance(); call != "Exec" {
		t.Errorf("%s gave %v", call, err)
	}
}

func TestACommandThatFailsItsOperationStillGivesItsOutput(t *testing.T) {
	m := newMock(t)
	inst := m.start()
	m.fail("exec", 1, asEnvelope(400, "Command not found"))
	result, err := m.driver.(runtime.Executor).Exec(t.Context(), inst, []string{"sh", "-c", "nginx"})
	if err == nil || result != (runtime.Result{ExitCode: 127, Output: "sh: nginx: not found"}) || m.recorded {
		t.Errorf("got %+v and the error %v, with the record left: %t", result, err, m.recorded)
	}
}
