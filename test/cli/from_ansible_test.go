package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"refit/internal/lab"
	"refit/test/internal/page"
	"refit/test/internal/rig"
)

// The page's own refit.yaml and commands must give the file that Ansible wrote. The deploy is left out.
func TestFromAnsibleWorksAsWritten(t *testing.T) {
	repository, err := txtar.ParseFile("testdata/from-ansible.repository")
	if err != nil {
		t.Fatal(err)
	}
	script := `
ssh() { echo '{"ansible_system": "Linux", "ansible_processor_vcpus": 2}'; }
scp() { cp ../web1.conf "$2"; }
sudo() { :; }
`
	for _, block := range page.Read(t, "../../docs/from-ansible.md").Blocks {
		switch block.Language {
		case "yaml":
			repository.Files = append(repository.Files, txtar.File{Name: "shop/refit.yaml", Data: []byte(block.Text)})
		case "sh":
			script += block.Text
		}
	}
	dir := t.TempDir()
	if err := txtar.Write(repository, dir); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-exc", script)
	cmd.Dir, cmd.Env = dir+"/shop", append(lab.Env(), "PATH="+filepath.Dir(rig.Binary)+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "+ diff ") {
		t.Errorf("%v:\n%s", err, output)
	}
}
