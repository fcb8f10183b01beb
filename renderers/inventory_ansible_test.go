package renderers_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aymanbagabas/go-udiff"

	"refit/renderers"
	"refit/spec"
)

// One play renders a template with an inventory, roles, extra variables and the facts that it caches. refit must give the same.
func TestInventoryAgainstAnsible(t *testing.T) {
	if _, err := exec.LookPath("ansible-playbook"); err != nil {
		t.Skip("ansible-playbook is not on PATH; this test needs Debian's ansible-core")
	}
	archive, err := os.ReadFile("testdata/inventory.txtar")
	equal(t, err, nil)
	dir := t.TempDir()
	equal(t, os.CopyFS(dir, directory(string(archive))), nil)
	ansible := func(program string, args ...string) []byte {
		var stderr bytes.Buffer
		cmd := exec.CommandContext(t.Context(), program, append([]string{"-i", "inventory/first", "-i", "cloud", "-i", "other/late.yml"}, args...)...)
		cmd.Dir, cmd.Stderr = dir, &stderr
		cmd.Env = append(os.Environ(), "ANSIBLE_HOME="+dir, "ANSIBLE_LOCAL_TEMP="+dir, "ANSIBLE_REMOTE_TEMP="+dir, "LC_ALL=C.UTF-8",
			"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=1", "ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3", "ANSIBLE_PIPELINING=1",
			"ANSIBLE_CACHE_PLUGIN=jsonfile", "ANSIBLE_CACHE_PLUGIN_CONNECTION="+filepath.Join(dir, "facts"))
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s%s", program, err, output, &stderr)
		}
		return output
	}

	var listed map[string]struct{ Hosts []string }
	equal(t, json.Unmarshal(ansible("ansible-inventory", "--list"), &listed), nil)
	hosts := map[string]bool{}
	for _, group := range listed {
		for _, host := range group.Hosts {
			hosts[host] = true
		}
	}
	equal(t, slices.Sorted(slices.Values(spec.Hosts(os.DirFS(dir)))), slices.Sorted(maps.Keys(hosts)))

	ansible("ansible-playbook", "-e", "@extra.yml", "play/site.yml")
	want, err := os.ReadFile(filepath.Join(dir, "out"))
	equal(t, err, nil)
	site, err := renderers.Render(os.DirFS(dir), "web01")
	equal(t, lines(append(problemsOf(site, err), site.Warnings...)), "")
	if diff := udiff.Unified("Ansible", "refit", string(want), contents(find(t, site, "web"))["/out"]); diff != "" {
		t.Error(diff)
	}
}
