package api

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheDaemonIsFoundAndNamed(t *testing.T) {
	for _, c := range []struct {
		name string
		// has are the host's files, and set is a variable.
		has, set string
		// want is the error when nothing listens.
		want, console string
	}{
		{"Incus", "/var/lib/incus/database", "",
			"Incus is not running at /var/lib/incus/unix.socket; start it, or set INCUS_DIR", "/var/log/incus"},
		{"Incus with its socket under /run", "/var/lib/incus/database /run/incus/unix.socket", "",
			"Incus is not running at /run/incus/unix.socket; start it, or set INCUS_DIR", "/var/log/incus"},
		{"the snap", "/var/snap/lxd/common/lxd/database", "",
			"LXD is not running at /var/snap/lxd/common/lxd/unix.socket; start it, or set LXD_DIR", "/var/snap/lxd/common/lxd/logs"},
		{"both", "/var/lib/lxd/database /var/lib/incus/unix.socket", "",
			"LXD is not running at /var/lib/lxd/unix.socket; start it, or set INCUS_DIR=/var/lib/incus to use Incus", "/var/log/lxd"},
		{"INCUS_DIR", "/var/lib/lxd/database /srv/logs/web", "INCUS_DIR=/srv",
			"Incus is not running at /srv/unix.socket; start it, or set INCUS_DIR", "/srv/logs"},
		{"INCUS_SOCKET", "/var/lib/lxd/database", "INCUS_SOCKET=/srv/socket",
			"Incus is not running at /srv/socket; start it, or set INCUS_DIR", "/var/log/incus"},
		{"Incus by LXD's variable", "", "LXD_SOCKET=/var/lib/incus/unix.socket",
			"Incus is not running at /var/lib/incus/unix.socket; start it, or set INCUS_DIR", "/var/log/incus"},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := emptyHost(t)
			for name := range strings.FieldsSeq(c.has) {
				if err := os.MkdirAll(root+name, 0o700); err != nil {
					t.Fatal(err)
				}
			}
			if name, value, found := strings.Cut(c.set, "="); found {
				t.Setenv(name, root+value)
			}
			if _, err := Version(t.Context()); err == nil || !strings.HasSuffix(strings.ReplaceAll(err.Error(), root, ""), c.want) {
				t.Errorf("got %v, want %s", err, c.want)
			}
			if got := strings.TrimPrefix(ConsoleFile("web"), root); got != c.console+"/web/console.log" {
				t.Errorf("the console is %s, want one in %s", got, c.console)
			}
		})
	}
}

func TestWithNoDaemonTheAdviceNamesBoth(t *testing.T) {
	emptyHost(t)
	if got := howToStart(); !strings.Contains(got, "install LXD or Incus") {
		t.Errorf("the advice is %q", got)
	}
}

// emptyHost clears the variables, and moves the usual places into an empty folder, which it returns.
func emptyHost(t *testing.T) string {
	root, err := os.MkdirTemp("", "host") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	was := usual
	t.Cleanup(func() { usual, _ = was, os.RemoveAll(root) })
	usual = nil
	for _, d := range was {
		usual = append(usual, d.in(filepath.Join(root, d.folder)))
	}
	for _, name := range []string{"LXD_SOCKET", "LXD_DIR", "INCUS_SOCKET", "INCUS_DIR"} {
		t.Setenv(name, "")
	}
	return root
}
