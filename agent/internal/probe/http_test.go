package probe

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"refit/runtime"
	"refit/spec"
)

var onLoopback = runtime.Instance{Addresses: []string{loopback}}

func portOf(server *httptest.Server) int { return server.Listener.Addr().(*net.TCPAddr).Port }

func TestAnHTTPSProbeSendsItsHeadersAndNamesTheServerByHost(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Host != "shop.example:8443" || r.TLS.ServerName != "shop.example":
			w.WriteHeader(http.StatusMisdirectedRequest)
		case r.Header.Get("Authorization") != "Bearer open":
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	ready := spec.Ready{Port: portOf(server), Path: "/", HTTPS: true, Headers: map[string]string{}}
	expectAnswer(t, ask(t, onLoopback, ready), "HTTP 421")
	ready.Headers["Host"] = "shop.example:8443"
	expectAnswer(t, ask(t, onLoopback, ready), "HTTP 401")
	ready.Headers["Authorization"] = "Bearer open"
	expectAnswer(t, ask(t, onLoopback, ready), "")
}

func TestAnHTTPSProbeOfAPlainPortSaysSo(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	expectAnswer(t, ask(t, onLoopback, spec.Ready{Port: portOf(server), Path: "/", HTTPS: true}), "it does not speak TLS there")
}
