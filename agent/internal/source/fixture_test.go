package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/renderers"
)

const specFile = `site: test
processes:
  app:
    command: [app]
    files:
      a.conf: {source: files/app.conf}
      b.conf: {source: config/app/override.conf, optional: true}
      c.d: {source: conf.d}
`

// newSite returns a folder that holds a directory called site, whose files read "one".
func newSite(t *testing.T) (base, dir string) {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	dir = filepath.Join(base, "site")
	write(t, dir+"/refit.yaml", specFile)
	write(t, dir+"/files/app.conf", "one")
	write(t, dir+"/conf.d/deep/empty.conf", "")
	return base, dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

func sh(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func needGit(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
}

// describe gives the contents of a load's files and the digests of its watched paths, or its error.
func describe(site *renderers.Site, err error) string {
	if busy := (*BusyError)(nil); errors.As(err, &busy) {
		return "busy: " + busy.Reason
	} else if err != nil {
		return "error: " + err.Error()
	}
	var text strings.Builder
	for _, workload := range site.Workloads {
		if workload.Err != nil {
			return "error: " + workload.Err.Error()
		}
		for _, file := range workload.Files {
			text.Write(file.Content)
		}
		for _, path := range workload.Watch {
			digest, err := Digest(path)
			if err != nil {
				return "error: " + err.Error()
			}
			text.WriteString(" " + digest)
		}
	}
	return text.String()
}

// read describes a load, or its first wait and the workloads that this holds.
func read(d *Directory) string {
	site, waits, err := d.Read()
	if len(waits) > 0 {
		return fmt.Sprintf("wait%v: %s", waits[0].Workloads, waits[0].Reason)
	}
	return describe(site, err)
}

// follower loads only when Watch says so, like an agent with no periodic rescan.
type follower struct {
	t         *testing.T
	directory *Directory

	mu   sync.Mutex
	last string
}

func follow(t *testing.T, dir string) *follower {
	d := Open(dir, "host")
	d.settleTime = 50 * time.Millisecond
	return followDirectory(t, d)
}

func followDirectory(t *testing.T, d *Directory) *follower {
	f := &follower{t: t, directory: d}
	f.load()
	startWatch(t, f.directory, f.load)
	return f
}

func startWatch(t *testing.T, d *Directory, changed func()) {
	ended := make(chan error)
	go func() { ended <- d.Watch(t.Context(), changed) }()
	t.Cleanup(func() {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("Watch ended with %v", err)
		}
	})
}

func (f *follower) load() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.last = read(f.directory)
	f.t.Logf("loaded %.200q", f.last)
}

// await waits until the last load reads so, and Watch has turned to it.
func (f *follower) await(want string) {
	f.t.Helper()
	lab.Eventually(f.t, "a load of "+want, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		prefix, partial := strings.CutSuffix(want, "*")
		matches := f.last == want || (partial && strings.HasPrefix(f.last, prefix))
		return matches && len(f.directory.loaded) == 0
	})
}
