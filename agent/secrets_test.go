package agent

import (
	"os"
	"path/filepath"
	"testing"

	"refit/agent/internal/desired"
	"refit/runtime"
)

// A change to it would replace every workload that has a secret, on every host that upgrades.
func TestTheDigestOfSecretsNeverChanges(t *testing.T) {
	t.Setenv("REFIT_RUN", t.TempDir())
	dir := t.TempDir() // as git may hold its lock on the checkout
	if err := os.CopyFS(dir, os.DirFS("testdata/secret")); err != nil {
		t.Fatal(err)
	}
	site, err := Open(Config{
		Dir: dir, StateDir: t.TempDir(), Host: "any", Identity: filepath.Join(dir, "key.txt"),
		Bridges: func(runtime.Site) runtime.Bridges { return nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	if got := site.loader.Load().Workloads["api"]; got.Facts[desired.SecretsFact] != "5d15cebe60b9fa3f51742b26a55cec4d" {
		t.Errorf("got %v, %v", got.Facts, got.Err)
	}
}
