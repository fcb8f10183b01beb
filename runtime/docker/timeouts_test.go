package docker_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"refit/runtime"
	"refit/runtime/docker"
	"refit/spec"
)

// expiring is a context whose deadline passes when it is cancelled.
type expiring struct{ context.Context }

func (e expiring) Value(any) any { return nil } // or its children would follow the inner context

func (e expiring) Err() error {
	if e.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestAQueryThatTimesOutSaysWhatItWaitedFor(t *testing.T) {
	for path, want := range map[string]string{
		"/containers/json":    "Podman did not answer in time when asked for its containers",
		"/containers/c1/json": "Podman did not answer in time when asked about the container of web",
		"/images/nginx/json":  "Podman did not answer in time when asked about the image nginx",
	} {
		ctx, expire := context.WithCancel(t.Context())
		podman := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Api-Version", "1.41")
			w.Header().Set("Docker-Experimental", "true")
			w.Header().Set("Libpod-Api-Version", "4.3.1")
			if strings.HasSuffix(r.URL.Path, path) {
				expire()
				<-r.Context().Done()
			}
			fmt.Fprint(w, `[{"Id": "c1", "Names": ["/shop-web"], "Labels": {"refit.site": "shop", "refit.name": "web", "refit.container": "shop-web"}}]`)
		}))
		driver := docker.NewAt("tcp://"+podman.Listener.Addr().String(), runtime.Site{Name: "shop"}).(fullDriver)
		_, err := driver.Facts(expiring{ctx}, []runtime.Revision{{Definition: &spec.Container{Image: "nginx"}}})
		if ctx.Err() == nil {
			_, err = driver.List(expiring{ctx}, "")
		}
		if err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
		podman.Close()
	}
}
