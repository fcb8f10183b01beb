// Package monitor shows a running agent to Prometheus, to health checks and to systemd.
package monitor

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"refit/agent"
)

// timeout is how long a request waits for the agent's loop. Prometheus gives a scrape 10 s by default.
const timeout = 5 * time.Second

// NewServer returns a server whose routes only read.
func NewServer(monitor *agent.Monitor, metrics *Metrics) *http.Server {
	routes := http.NewServeMux()
	route := func(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
		routes.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), timeout)
			defer cancel()
			w.Header().Set("X-Content-Type-Options", "nosniff")
			if err := serve(w, r.WithContext(ctx)); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		})
	}
	route("/{$}", func(w http.ResponseWriter, _ *http.Request) error {
		fmt.Fprintln(w, "refit agent: /metrics /healthz /status")
		return nil
	})
	route("/healthz", func(w http.ResponseWriter, r *http.Request) error {
		err := monitor.Alive(r.Context())
		if err == nil {
			fmt.Fprintln(w, "ok")
		}
		return err
	})
	route("/status", func(w http.ResponseWriter, r *http.Request) error {
		snapshot, err := monitor.Snapshot(r.Context())
		if err == nil {
			w.Header().Set("Content-Type", "application/json")
			encoder := json.NewEncoder(w)
			encoder.SetIndent("", "  ")
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(snapshot.Status) // the client may have gone
		}
		return err
	})
	route("/metrics", func(w http.ResponseWriter, r *http.Request) error {
		snapshot, err := monitor.Snapshot(r.Context())
		if err == nil {
			promhttp.HandlerFor(prometheus.Gatherers{metrics.registry, gathererOf(snapshot)}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
		}
		return err
	})
	return &http.Server{Handler: routes, ReadTimeout: timeout, WriteTimeout: 4 * timeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10}
}
