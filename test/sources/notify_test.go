package sources

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"refit/internal/lab"
)

type notification struct{ Text, Event, Site, Host, Workload, Hash, Reason string }

// hook is a server that keeps what is posted to its one path.
type hook struct {
	url string
	mu  sync.Mutex
	got []notification
}

func newHook(t *testing.T) *hook {
	h, mux := &hook{}, http.NewServeMux()
	mux.HandleFunc("POST /s3cret-token", func(_ http.ResponseWriter, r *http.Request) {
		var n notification
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil {
			t.Error(err)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.got = append(h.got, n)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	h.url = server.URL + "/s3cret-token"
	return h
}

// await returns the events so far, once there are that many.
func (h *hook) await(t *testing.T, count int) (got []notification, events string) {
	t.Helper()
	lab.Eventually(t, "notifications", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		got = slices.Clone(h.got)
		return len(got) >= count
	})
	for _, n := range got {
		events += n.Event + " "
	}
	return got, strings.TrimSpace(events)
}

func TestASecretURLAndACommandAreToldOnceAndTheURLIsNeverPrinted(t *testing.T) {
	s, h, paged := newSite(t), newHook(t), filepath.Join(t.TempDir(), "paged")
	key := s.newKey()
	s.setPassword(h.url)
	s.Spec(`vars_files: [passwords.yml]
notify:
  - url: "{{ word }}"
  - url: "{{ word }}/wrong"
  - {command: [sh, -c, "cat >>` + paged + `"], on: changed}
processes:
  app: {command: [sh, run], files: {run: {template: run}}, ready: {log: up}}
`)
	s.Write("run", "echo up; exec sleep 3600")
	for _, command := range []string{"validate", "render", "plan", "diff " + s.copyAside()} {
		s.prints(0, command)
		s.prints(0, command+" --identity "+key)
	}
	s.prints(0, "deploy", "a notify target needs a secret (word)")
	var created notification
	content, _ := os.ReadFile(paged)
	expect(t, "reading what the command got", json.Unmarshal(content, &created), nil)
	expect(t, "that event", created.Event+" "+created.Workload+" "+created.Reason, "changed app new")

	s.Write("run", "exit 3")
	s.prints(1, "deploy --identity "+key, "missed the event failed of app: it answered 404 Not Found")
	got, events := h.await(t, 2)
	expect(t, "events of a deploy", events, "failed rolled_back")
	expect(t, "the site and the good hash", got[1].Site+got[1].Hash, s.Name+created.Hash)
	expect(t, "whether the text has the exit code", strings.Contains(got[0].Text, "code 3"), true)

	agent := s.Agent("--identity", key)
	s.Write("run", "exit 4")
	h.await(t, 4)
	s.Edit("refit.yaml", `  - url: "{{ word }}/wrong"`, `  - {url: "{{ word }}?again", on: changed}`)
	s.Write("run", "echo up; exec sleep 3601")
	s.prints(0, "deploy --identity "+key)
	agent.Signal(syscall.SIGTERM)
	s.said.WriteString(agent.Wait().Output())
	_, events = h.await(t, 5)
	expect(t, "events of the agent, and of a deploy beside it", events, "failed rolled_back failed rolled_back changed")
	expect(t, "whether the URL was printed", strings.Contains(s.said.String(), "s3cret"), false)
}
