package notify

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"refit/renderers"
	"refit/spec"
)

func toURL(url string, secret bool) renderers.NotifyTarget {
	return renderers.NotifyTarget{NotifyTarget: spec.NotifyTarget{URL: url}, Secret: secret}
}

func toCommand(secret bool, words ...string) renderers.NotifyTarget {
	return renderers.NotifyTarget{NotifyTarget: spec.NotifyTarget{Command: words}, Secret: secret}
}

func TestAPostIsJSONWithTheURLsPasswordAndItsAnswerDecidesOnARetry(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if _, password, _ := r.BasicAuth(); r.Method != http.MethodPost || r.Header.Get("Content-Type") != "application/json" || string(body) != "{}" || password != "token" {
			t.Errorf("got %+v with %s", r, body)
		}
		code, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "/200")
		if code == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "30")
		}
		w.WriteHeader(code)
	}))
	defer server.Close()
	for code, want := range map[string]*failure{
		"204": nil,
		"301": {text: "it answered 301 Moved Permanently", final: true},
		"404": {text: "it answered 404 Not Found", final: true},
		"429": {text: "it answered 429 Too Many Requests", retryAfter: 30 * time.Second},
		"503": {text: "it answered 503 Service Unavailable"},
	} {
		got := post(t.Context(), toURL(strings.Replace(server.URL, "//", "//:token@", 1)+"/"+code, false), []byte("{}"))
		if (got == nil) != (want == nil) || got != nil && *got != *want {
			t.Errorf("%s: got %+v, want %+v", code, got, want)
		}
	}
}

func TestNoErrorQuotesAURLOrAnyPartOfASecret(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	if got := post(t.Context(), toURL(closed.URL+"/token", false), nil).text; strings.Contains(got, "token") || !strings.Contains(got, "refused") {
		t.Error(got)
	}
	for want, got := range map[string]*failure{
		"connection refused":             post(t.Context(), toURL(closed.URL+"/token", true), nil),
		"its certificate is not trusted": post(t.Context(), toURL(untrusted.URL+"/token", true), nil),
		"its program was not found":      run(t.Context(), toCommand(true, "no-such-token"), nil, ""),
		"exit status 3":                  run(t.Context(), toCommand(true, "sh", "-c", "echo token >&2; exit 3"), nil, ""),
		"exit status 3: no pager":        run(t.Context(), toCommand(false, "sh", "-c", "echo no pager >&2; exit 3"), nil, ""),
	} {
		if got == nil || got.text != want {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestACommandRunsInTheDirectoryAndReadsTheEvent(t *testing.T) {
	dir := t.TempDir()
	if f := run(t.Context(), toCommand(false, "sh", "-c", "cat >got"), []byte("{}\n"), dir); f != nil {
		t.Fatal(f)
	}
	if got, err := os.ReadFile(filepath.Join(dir, "got")); string(got) != "{}\n" {
		t.Errorf("got %q, %v", got, err)
	}
	if f := run(t.Context(), toCommand(false, "true"), nil, filepath.Join(dir, "gone")); f != nil {
		t.Errorf("without the directory: %v", f)
	}
}

func TestACommandThatHangsIsEnded(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if f := run(ctx, toCommand(false, "sh", "-c", "sleep 1000; true"), nil, ""); f == nil {
		t.Error("it succeeded")
	}
}
