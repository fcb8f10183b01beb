package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// The page's own refit.yaml and commands must give the file that Ansible wrote. The deploy is left out.
func TestFromAnsibleWorksAsWritten(t *testing.T) {
	page, err := os.ReadFile("../../docs/from-ansible.md")
	if err != nil {
		t.Fatal(err)
	}
	repository, err := txtar.ParseFile("testdata/from-ansible.repository")
	if err != nil {
		t.Fatal(err)
	}
	script := `
ssh() { echo '{"ansible_system": "Linux", "ansible_processor_vcpus": 2}'; }
scp() { cp ../web1.conf "$2"; }
sudo() { :; }
`
	for _, block := range regexp.MustCompile("(?s)```(yaml|sh)\n(.*?)```").FindAllSubmatch(page, -1) {
		if string(block[1]) == "yaml" {
			repository.Files = append(repository.Files, txtar.File{Name: "shop/refit.yaml", Data: block[2]})
		} else {
			script += string(block[2])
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
