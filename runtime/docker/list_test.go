package docker

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"refit/internal/lab"
	"refit/runtime"
)

// A real engine cannot be made to hang on one container, nor to age the others by hours.
func TestListInspectsOnlyTheYoungAndSurvivesAHang(t *testing.T) {
	var listed []container.Summary
	for id, status := range []string{"Up 3 hours (healthy)", "Up About a minute (healthy)", "Up 2 minutes (health: starting)", "Up 9 days", "Up 59 seconds"} {
		name := fmt.Sprint("web", id)
		listed = append(listed, container.Summary{ID: name, Names: []string{"/" + name}, State: "running", Status: status,
			Labels: map[string]string{labelSite: "lab", labelContainer: name}})
	}
	var mu sync.Mutex
	var calls []string
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		calls = append(calls, r.URL.Path)
		mu.Unlock()
		w.Header().Set("Api-Version", "1.41")
		if strings.Contains(r.URL.Path, "/web") {
			<-r.Context().Done()
		}
		fmt.Fprint(w, toJSON(listed))
	}))
	t.Setenv("DOCKER_HOST", "tcp://"+engine.Listener.Addr().String())

	instances, err := New(runtime.Site{Name: "lab"}).List(t.Context(), "")
	engine.Close()
	var got []string
	for _, inst := range instances {
		got = append(got, string(inst.State)+" "+string(inst.Health))
	}
	if want := []string{"running healthy", "running healthy", "running starting", "running ", "unknown "}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if want := []string{"/_ping", "/v1.41/containers/json", "/v1.41/containers/web4/json", "/debug/pprof/goroutine"}; !slices.Equal(calls, want) {
		t.Errorf("the calls were %q, want %q", calls, want)
	}
}

// A real engine is in this state for only a moment of `docker rm -f`.
func TestListLeavesOutAContainerWhoseRemovalIsEnding(t *testing.T) {
	var removed atomic.Bool
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		switch {
		case strings.HasSuffix(r.URL.Path, "/containers/json"):
			fmt.Fprint(w, toJSON([]container.Summary{{ID: "c1", Names: []string{"/web"}, State: "removing",
				Labels: map[string]string{labelSite: "lab", labelName: "web", labelContainer: "web"}}}))
		case strings.HasSuffix(r.URL.Path, "/c1/json") && removed.Swap(true):
			http.NotFound(w, r)
		default:
			fmt.Fprint(w, `{"Id": "c1", "Name": "/web", "State": {"Status": "removing"}, "Config": {}, "NetworkSettings": {}, "HostConfig": {"RestartPolicy": {"Name": "always"}}}`)
		}
	}))
	defer engine.Close()
	t.Setenv("DOCKER_HOST", "tcp://"+engine.Listener.Addr().String())

	if instances, err := New(runtime.Site{Name: "lab"}).List(t.Context(), "web"); err != nil || len(instances) > 0 {
		t.Errorf("got %+v, %v", instances, err)
	}
}

func TestTheCurrentContextNamesTheEngine(t *testing.T) {
	lab.Docker(t)
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("DOCKER_HOST", "")
	socket := "unix://" + filepath.Join(dir, "rootless.sock")
	lab.Run(t, "docker", "context", "create", "rootless", "--docker", "host="+socket)
	lab.Run(t, "docker", "context", "use", "rootless")
	if _, err := New(runtime.Site{}).List(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "not running at "+socket) {
		t.Errorf("got %v", err)
	}
}

func TestAnAddressThatRefitCannotUseGetsTrueAdvice(t *testing.T) {
	for address, want := range map[string]string{
		"ssh://ann:hunter2@localhost": "run refit on that machine, or unset DOCKER_HOST",
		"/nonexistent/docker.sock":    "write unix:///nonexistent/docker.sock",
		"npipe:////./pipe/docker":     "no address that refit can use",
		"fd://":                       "no address that refit can use",
	} {
		t.Setenv("DOCKER_HOST", address)
		_, err := New(runtime.Site{}).List(t.Context(), "")
		if !errors.Is(err, runtime.ErrUnavailable) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
	for address, want := range map[string]string{"tcp://docker.example:2376": "run refit there", "tcp://127.0.0.1:2375": "is not running"} {
		if err := unavailable(address, client.ErrorConnectionFailed(address)); !strings.Contains(err.Error(), want) { //nolint:staticcheck // the only way to make this error
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
}
