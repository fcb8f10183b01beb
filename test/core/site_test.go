// Package core tests the whole program on what refit is for: an edit reaches its workload, and nothing else moves.
package core

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, 4)) }

// service notes its config in a journal at each start, which tells the tests what ran without asking refit.
const service = `config=$(echo $(cat app.conf))$SUFFIX
mkdir -p "$JOURNAL"
echo "$config" >>"$JOURNAL/starts"
trap 'exit 0' TERM
case $config in
crash) echo "cannot read my config"; exit 7 ;;
hang) echo "still loading" ;;
deaf) trap '' TERM; echo serving ;;
*) echo serving ;;
esac
while :; do sleep 3600 & wait; done
`

// presets run the service on NAME.conf. Its containers have no network, which would only cost time.
const presets = `
presets:
  container:
    image: busybox:lab
    network_mode: none
    working_dir: /etc/app
    command: [sh, service]
    environment: {JOURNAL: /journal}
    volumes: ["%[1]s/{{ workload.name }}:/journal"]
    files:
      /etc/app/service: {source: service}
      /etc/app/app.conf: {template: "{{ workload.name }}.conf"}
    ready: {log: serving}
  process:
    command: [sh, service]
    environment: {JOURNAL: "%[1]s/{{ workload.name }}"}
    files:
      service: {source: service}
      app.conf: {template: "{{ workload.name }}.conf"}
    ready: {log: serving}
`

type site struct {
	*rig.Site
	t        *testing.T
	journals string
}

// newSite starts a parallel test, on a site that needs no engine.
func newSite(t *testing.T) *site {
	t.Parallel()
	return siteOn(t, nil)
}

func newDockerSite(t *testing.T) *site {
	lab.Docker(t)
	return newSite(t)
}

func siteOn(t *testing.T, host *lab.Host) *site {
	journals := t.TempDir() // made first, so that it is deleted after the workloads
	s := &site{Site: rig.NewOn(t, host), t: t, journals: journals}
	s.Write("service", service)
	t.Cleanup(func() { s.Remove("refit.d") })
	return s
}

// declare writes refit.yaml with the presets.
func (s *site) declare(body string) { s.Spec(fmt.Sprintf(presets, s.journals) + body) }

// services declares workloads of one preset, each with the config "one".
func (s *site) services(preset string, names ...string) {
	body := map[string]string{"container": "containers:\n", "process": "processes:\n"}[preset]
	for _, name := range names {
		body += fmt.Sprintf("  %s: {extends: %s}\n", name, preset)
	}
	s.configure("one", names...)
	s.declare(body)
}

func (s *site) configure(config string, names ...string) {
	for _, name := range names {
		s.Write(name+".conf", config)
	}
}

// agent never rescans, so whatever it notices came from an event.
func (s *site) agent() *rig.Process { return s.Agent("--rescan", "1h") }

// sh runs a script in the folder that holds the directory, which is named site.
func (s *site) sh(script string) {
	s.t.Helper()
	lab.Run(s.t, "sh", "-ec", `cd "$0"; `+script, filepath.Dir(s.Dir))
}

// starts lists the config that each start of a workload read, oldest first.
func (s *site) starts(name string) []string {
	s.t.Helper()
	journal, err := os.ReadFile(filepath.Join(s.journals, name, "starts"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	must(s.t, err)
	return strings.Split(strings.TrimSpace(string(journal)), "\n")
}

// awaitStart waits until a workload's latest start has read config.
func (s *site) awaitStart(name, config string) {
	s.t.Helper()
	lab.Eventually(s.t, fmt.Sprintf("%s to start with %q", name, config), func() bool {
		starts := s.starts(name)
		return len(starts) > 0 && starts[len(starts)-1] == config
	})
}

// expectStarts checks all the starts that a workload has had.
func (s *site) expectStarts(name string, configs ...string) {
	s.t.Helper()
	if got := s.starts(name); !slices.Equal(got, configs) {
		s.t.Fatalf("%s was started with %q, want %q", name, got, configs)
	}
}

// settle waits until nothing is left to do, so that a needless replacement has shown in the journals.
func (s *site) settle() {
	s.t.Helper()
	lab.Eventually(s.t, "every workload to be in sync", func() bool {
		return !slices.ContainsFunc(slices.Collect(maps.Values(s.Status())), func(w rig.Workload) bool {
			return !w.InSync || w.LastGood != w.Desired
		})
	})
}

// expectActions runs a command, and checks that it did exactly this, as in "app replace".
func (s *site) expectActions(command string, want ...string) {
	s.t.Helper()
	var outcome struct {
		Workloads []struct{ Name, Action string }
	}
	s.JSON(&outcome, strings.Fields(command)...)
	var got []string
	for _, w := range outcome.Workloads {
		if w.Action != "" {
			got = append(got, w.Name+" "+w.Action)
		}
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("%s did %q, want %q", command, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}
