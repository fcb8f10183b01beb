package lxd_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pkg/sftp"

	"refit/runtime"
	"refit/runtime/lxd"
	"refit/runtime/lxd/internal/api"
	"refit/spec"
)

// mock is a daemon in memory that answers as releases do which the lab lacks. Its fixture's instance is lab-web.
type mock struct {
	*fixture
	sync.Mutex
	containers map[string]*api.Container
	profiles   map[string]api.Profile
	disk       sftp.Handlers
	// others is the JSON of other clients' operations.
	others string
	// The next times operations of the sort failing do nothing, and failure answers the wait for them.
	failing string
	times   int
	failure http.HandlerFunc
	// recorded is set while the daemon keeps the output of a command that failed.
	recorded bool
}

func newMock(t *testing.T) *mock {
	folder, err := os.MkdirTemp("", "mock") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	t.Setenv("LXD_SOCKET", filepath.Join(folder, "unix.socket"))
	site := runtime.Site{Name: "lab", StateDir: filepath.Join(folder, "state"), RunDir: filepath.Join(folder, "run")}
	m := &mock{
		fixture:    &fixture{t, site, lxd.New(site), &spec.LXD{Image: "image", StopGracePeriod: new(time.Duration(0))}, "lab-web"},
		containers: map[string]*api.Container{},
		profiles:   map[string]api.Profile{"default": {Devices: map[string]map[string]string{"root": {"type": "disk", "path": "/", "pool": "default"}}}},
		disk:       sftp.InMemHandler(),
	}
	m.disk.FileCmd = withoutOwners{m.disk.FileCmd.(sftp.PosixRenameFileCmder)}
	m.must(os.MkdirAll(filepath.Join(folder, "logs", m.name), 0o700))
	listener, err := net.Listen("unix", os.Getenv("LXD_SOCKET"))
	m.must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: m.routes()}}
	server.Start()
	t.Cleanup(server.Close)
	return m
}

// withoutOwners ignores modes and owners, which the files in memory do not have.
type withoutOwners struct{ sftp.PosixRenameFileCmder }

func (w withoutOwners) Filecmd(r *sftp.Request) error {
	if r.Method == "Setstat" {
		return nil
	}
	return w.PosixRenameFileCmder.Filecmd(r)
}

func (m *mock) fail(sort string, times int, failure http.HandlerFunc) {
	m.Lock()
	defer m.Unlock()
	m.failing, m.times, m.failure = sort, times, failure
}

func answer(w http.ResponseWriter, metadata any) {
	text, _ := json.Marshal(metadata) // plain values, which always encode
	fmt.Fprintf(w, `{"type": "sync", "status_code": 200, "metadata": %s}`, text)
}

func notFound(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusNotFound)
	fmt.Fprint(w, `{"type": "error", "error": "Not found", "error_code": 404}`)
}

func (m *mock) routes() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, handler http.HandlerFunc) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			m.Lock()
			defer m.Unlock()
			handler(w, r)
		})
	}
	decode := func(r *http.Request, into any) {
		if err := json.NewDecoder(r.Body).Decode(into); err != nil {
			m.Error(err)
		}
	}
	operate := func(w http.ResponseWriter, sort string, effect func()) {
		id := "done"
		if sort == m.failing && m.times > 0 {
			id, m.times = "failed", m.times-1
		} else {
			effect()
		}
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprintf(w, `{"type": "async", "status_code": 100, "operation": "/1.0/operations/%s"}`, id)
	}
	for path, metadata := range map[string]string{
		"/1.0":                        `{"environment": {"server": "incus", "server_version": "6.0.4"}}`,
		"/1.0/storage-pools/default":  `{"driver": "zfs"}`,
		"/1.0/images/aliases/image":   `{"target": "abc"}`,
		"/1.0/images/abc":             `{"fingerprint": "abc", "type": "container"}`,
		"/1.0/instances/{n}/metadata": `{}`,
		"/1.0/instances/{n}/state":    `{}`,
		"/1.0/operations/failed":      `{"status_code": 400, "metadata": {"return": 127, "output": {"2": "/record"}}}`,
		"/1.0/operations/done/wait":   `{"status_code": 200, "metadata": {"return": 0}}`,
	} {
		handle("GET "+path, func(w http.ResponseWriter, _ *http.Request) { answer(w, json.RawMessage(metadata)) })
	}
	handle("/", notFound)
	handle("GET /1.0/operations/failed/wait", func(w http.ResponseWriter, r *http.Request) { m.failure(w, r) })
	handle("GET /1.0/operations", func(w http.ResponseWriter, r *http.Request) {
		others := m.others
		if r.FormValue("recursion") != "2" {
			others = strings.ReplaceAll(others, "children", "left out")
		}
		answer(w, json.RawMessage(`{"running": [`+others+`]}`))
	})

	handle("GET /1.0/profiles", func(w http.ResponseWriter, _ *http.Request) {
		var addresses []string
		for name := range m.profiles {
			addresses = append(addresses, "/1.0/profiles/"+name+"?project=default") // as from LXD 5.21 on
		}
		answer(w, addresses)
	})
	handle("POST /1.0/profiles", func(w http.ResponseWriter, r *http.Request) {
		var p api.Profile
		decode(r, &p)
		m.profiles[p.Name] = p
		answer(w, nil)
	})
	handle("/1.0/profiles/{n}", func(w http.ResponseWriter, r *http.Request) {
		p, found := m.profiles[r.PathValue("n")]
		if !found {
			notFound(w, r)
			return
		} else if r.Method == http.MethodDelete {
			delete(m.profiles, p.Name)
		}
		answer(w, p)
	})

	handle("GET /1.0/instances", func(w http.ResponseWriter, _ *http.Request) { answer(w, slices.Collect(maps.Values(m.containers))) })
	handle("POST /1.0/instances", func(w http.ResponseWriter, r *http.Request) {
		c := &api.Container{Status: api.Stopped, ExpandedDevices: m.profiles["default"].Devices}
		decode(r, c)
		operate(w, "create", func() { m.containers[c.Name] = c })
	})
	handle("/1.0/instances/{n}", func(w http.ResponseWriter, r *http.Request) {
		switch c := m.containers[r.PathValue("n")]; {
		case c == nil:
			notFound(w, r)
		case r.Method == http.MethodPut:
			var settings api.Settings
			decode(r, &settings)
			operate(w, "update", func() { c.Settings = settings })
		case r.Method == http.MethodDelete:
			operate(w, "delete", func() { delete(m.containers, c.Name) })
		default:
			answer(w, c)
		}
	})
	handle("PUT /1.0/instances/{n}/state", func(w http.ResponseWriter, r *http.Request) {
		var change struct{ Action string }
		decode(r, &change)
		operate(w, change.Action, func() {
			c := m.containers[r.PathValue("n")]
			if c.Status = api.Stopped; change.Action == "start" {
				c.Status, c.LastUsedAt = "Running", time.Now()
			}
		})
	})
	handle("POST /1.0/instances/{n}/exec", func(w http.ResponseWriter, _ *http.Request) { operate(w, "exec", func() {}) })
	handle("/record", func(w http.ResponseWriter, r *http.Request) {
		if m.recorded = r.Method != http.MethodDelete; m.recorded {
			fmt.Fprint(w, "sh: nginx: not found")
		} else {
			answer(w, nil)
		}
	})
	mux.HandleFunc("GET /1.0/instances/{n}/sftp", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			m.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: sftp\r\nConnection: Upgrade\r\n\r\n")
		_ = sftp.NewRequestServer(conn, m.disk).Serve() // it ends when the client hangs up
	})
	return mux
}
