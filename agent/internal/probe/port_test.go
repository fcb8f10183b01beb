package probe

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"refit/runtime"
	"refit/spec"
)

const loopback = "127.0.0.1"

func listen(t *testing.T) (*net.TCPListener, int) {
	t.Helper()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

// serve returns a port whose connections are handled and then closed.
func serve(t *testing.T, handle func(net.Conn)) int {
	listener, port := listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			handle(conn)
			conn.Close()
		}
	}()
	return port
}

func ask(t *testing.T, inst runtime.Instance, ready spec.Ready) error {
	inst.State = runtime.Running
	return Once(t.Context(), Subject{Instance: inst, Rules: spec.Rules{Ready: ready}})
}

// expectAnswer takes "" for a probe that passes.
func expectAnswer(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func publishing(port int) runtime.Instance {
	return runtime.Instance{Tag: runtime.Tag{Claims: []string{fmt.Sprintf("port %d/tcp", port)}}}
}

func TestAPortIsAskedOnlyWhereTheAnswerIsTheInstancesOwn(t *testing.T) {
	listener, port := listen(t)
	inst := runtime.Instance{Addresses: []string{loopback}}
	expectAnswer(t, ask(t, inst, spec.Ready{Port: port}), "")
	expectAnswer(t, ask(t, inst, spec.Ready{Port: port, Host: loopback}), "it does not publish that port")
	expectAnswer(t, ask(t, runtime.Instance{}, spec.Ready{Port: port}), "it has no address")
	listener.Close()
	expectAnswer(t, ask(t, inst, spec.Ready{Port: port}), fmt.Sprintf("port %d on 127.0.0.1; last answer: connection refused", port))
}

func TestAPublishedPortPassesUnlessItsProxyHangsUp(t *testing.T) {
	greets := serve(t, func(conn net.Conn) { fmt.Fprintln(conn, "hello") })
	waits := serve(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	for _, port := range []int{greets, waits} {
		expectAnswer(t, ask(t, publishing(port), spec.Ready{Port: port, Host: loopback}), "")
	}

	hangsUp := serve(t, func(net.Conn) {})
	var err error
	for try := 0; try < 20 && err == nil; try++ { // a busy machine may hang up too late
		err = ask(t, publishing(hangsUp), spec.Ready{Port: hangsUp, Host: loopback})
	}
	expectAnswer(t, err, "closed at once")
}

func TestAnHTTPProbeFailsOnErrorsAndFollowsNoRedirect(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/ok", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/moved", http.RedirectHandler("/missing", http.StatusFound))
	mux.HandleFunc("/busy", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	mux.HandleFunc("/abort", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	listener, port := listen(t)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux}}
	server.Start()
	defer server.Close()
	for path, want := range map[string]string{
		"/ok":      "",
		"/moved":   "",
		"/missing": "HTTP 404 Not Found",
		"/busy":    fmt.Sprintf("GET /busy on 127.0.0.1:%d; last answer: HTTP 503 Service Unavailable", port),
		"/abort":   "last answer: EOF",
	} {
		expectAnswer(t, ask(t, runtime.Instance{Addresses: []string{loopback}}, spec.Ready{Port: port, Path: path}), want)
	}
}
