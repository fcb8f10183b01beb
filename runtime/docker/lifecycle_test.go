package docker

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"refit/runtime"
)

// A real engine hangs only now and then, under load.
func TestAnEngineThatHangsInAStopOrRemovalIsNamed(t *testing.T) {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		if strings.Contains(r.URL.Path, "/web") {
			<-r.Context().Done()
		}
	}))
	defer engine.Close()
	t.Setenv("DOCKER_HOST", "tcp://"+engine.Listener.Addr().String())
	d := New(runtime.Site{Name: "lab"}).(*driver)
	if _, err := d.connect(t.Context()); err != nil {
		t.Fatal(err)
	}

	for name, call := range map[string]func(context.Context, runtime.Instance) error{"Stop": d.Stop, "Remove": d.Remove} {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		if err := call(ctx, runtime.Instance{ID: "web"}); err == nil || !strings.Contains(err.Error(), "restart dockerd") {
			t.Errorf("%s: got %v", name, err)
		}
		cancel()
	}
}
