package agent

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"refit/agent/internal/store"
	"refit/runtime"
	"refit/spec"
)

// openAs opens a site that was deployed as "old" under the name "new". It returns the name that
// engines derive MACs from, and what is wrong with the directory.
func openAs(t *testing.T, body string, rename bool) (engineHost, problem string) {
	t.Helper()
	dir, state := t.TempDir(), t.TempDir()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	must(os.WriteFile(filepath.Join(dir, "refit.yaml"), []byte("site: renamed\n"+body), 0o600))
	must(store.Open(state, "renamed").BindHost(dir, "old"))
	s, err := Open(Config{
		Dir: dir, StateDir: state, Host: "new", RenameHost: rename, Engines: map[spec.Kind]func(runtime.Site) runtime.Driver{},
		Bridges: func(site runtime.Site) runtime.Bridges { engineHost = site.Host; return nil },
	})
	must(err)
	if err := s.loader.Load().Err; err != nil {
		problem = err.Error()
	}
	return engineHost, problem
}

func TestEnginesKeepTheOldHostNameWhileANewOneWouldChangeSomething(t *testing.T) {
	const external, byHost = "bridges: {br0: {external: true}}\n", "hosts: {old: {vars: {v: 1400}}, new: {vars: {v: 1500}}}\n"
	for body, want := range map[string]string{
		"vms: {db: {kernel: /vmlinuz, memory: 128m}}":                                                 "give db another MAC or UUID",
		external + "containers: {web: {image: a, interfaces: [{bridge: br0, address: 10.0.0.2/24}]}}": "give web another MAC or UUID",
		"bridges: {br0: {}}": "give the bridge br0 another MAC",
		byHost + "bridges: {br0: {ports: [eth0], mtu: '{{ v }}'}}":        "change the bridge br0",
		byHost + "containers: {web: {image: a, watch: ['/srv/{{ v }}']}}": "replace web",
	} {
		if host, problem := openAs(t, body, false); host != "old" || !strings.Contains(problem, want) {
			t.Errorf("%s\ngives the host %q and the problem %q, want old and %q", body, host, problem, want)
		}
		if host, problem := openAs(t, body, true); host != "new" || problem != "" {
			t.Errorf("%s\nonce confirmed, gives the host %q and the problem %q", body, host, problem)
		}
	}
}

func TestAHostNameThatChangesNothingIsTaken(t *testing.T) {
	body := "bridges: {br0: {ports: [eth0]}}\ncontainers: {web: {image: a, interfaces: [{bridge: br0, address: 10.0.0.2/24, mac: '02:00:00:00:00:01'}]}}"
	if host, problem := openAs(t, body, false); host != "new" || problem != "" {
		t.Errorf("got the host %q and the problem %q", host, problem)
	}
}

func TestAnOrderForAnotherHostIsRefusedEvenIfBothHaveTheSameConfig(t *testing.T) {
	dir, state := t.TempDir(), t.TempDir()
	err := errors.Join(
		os.WriteFile(filepath.Join(dir, "refit.yaml"), []byte("site: alike\nbridges: {br0: {ports: [eth0]}}"), 0o600),
		store.Open(state, "alike").BindHost(dir, "node1"),
	)
	s, openErr := Open(Config{
		Dir: dir, StateDir: state, Host: "node2", Engines: map[spec.Kind]func(runtime.Site) runtime.Driver{},
		Bridges: func(runtime.Site) runtime.Bridges { return nil },
	})
	if err = errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	_, resumeErr := s.Resume(t.Context(), "")
	pauseErr := s.Pause(t.Context(), "")
	_, destroyErr := s.Destroy(t.Context(), true)
	for command, err := range map[string]error{"resume": resumeErr, "pause": pauseErr, "destroy": destroyErr} {
		if err == nil || !strings.Contains(err.Error(), "as node1, not node2") {
			t.Errorf("%s gave %v", command, err)
		}
	}
}
