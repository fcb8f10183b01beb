package lab

import (
	"os"
	"path/filepath"
	"testing"
)

func TestNodesAreReachedBySSHAndSeeNoneOfTheOperatorsFiles_Long(t *testing.T) {
	hosts := NewSSHHosts(t, 2)
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	hosts.Operator.Run("ls", file, script())
	for login, want := range map[string]string{"node1": "admin node1 root", "root@node2": "root node2 root"} {
		if got := hosts.Operator.Run("ssh", login, "echo $USER $(hostname) $(sudo id -un 2>&1) $(ls", file, script(), "2>/dev/null)"); got != want {
			t.Errorf("%s: got %q, want %q", login, got, want)
		}
	}
	hosts.Nodes[0].Unplug()
	hosts.Operator.Sh("! ssh -o ConnectTimeout=1 node1 true")
	hosts.Nodes[0].Plug()
	hosts.Operator.Sh("ssh node1 true")
}
