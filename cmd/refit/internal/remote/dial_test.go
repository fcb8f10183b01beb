package remote

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"refit/spec"
)

// standIn is a host whose ssh, sudo and refit are scripts, and whose PATH and prefix are in a temporary folder.
type standIn struct {
	*Dialer
	t    *testing.T
	home string
	sent int
}

const refitScript = `[ "$1" = version ] && exit; echo "$0 $*" >"$HOME/ran"; echo refit-ssh: serving 1 v1; cat >/dev/null`

func newStandIn(t *testing.T) *standIn {
	h := &standIn{t: t, home: t.TempDir()}
	h.script("bin/id", "echo 1000")
	h.script("bin/uname", "echo Linux x86_64")
	h.script("bin/sudo", `echo "$*" >>"$HOME/sudos"; shift 2; exec "$@"`)
	for _, tool := range []string{"sh", "cat", "chmod", "head", "mktemp", "readlink", "rm", "sha256sum"} {
		path, err := exec.LookPath(tool)
		must(t, err)
		must(t, os.Symlink(path, h.path("bin/"+tool)))
	}
	h.ssh("")
	h.script("build", refitScript)
	build, err := openBinary(h.path("build"))
	must(t, err)
	t.Cleanup(func() { build.file.Close() })
	must(t, os.MkdirAll(h.path("local/bin"), 0o755))
	h.Dialer = &Dialer{
		Dir: "/site", ssh: h.path("ssh"), program: "/opt/refit", prefix: h.path("local"), folders: h.path("sbin"), sockets: "/sockets",
		binaries: map[string]*binary{"Linux x86_64": build}, Notify: func(string, string) { h.sent++ },
	}
	return h
}

func (h *standIn) path(name string) string { return filepath.Join(h.home, name) }

func (h *standIn) script(name, body string) {
	_ = os.Remove(h.path(name)) // it may be a link to the machine's own
	write(h.t, h.path(name), "#!/bin/sh\n"+body+"\n")
}

// ssh runs first before it logs in.
func (h *standIn) ssh(first string) {
	h.script("ssh", `export HOME=`+h.home+` PATH=`+h.path("bin")+`
[ "$1" = -G ] && { cat "$HOME/config" 2>/dev/null; exit 0; }
echo "$*" >>"$HOME/logins"
`+first+`
for command; do :; done
printf 'a banner\nwith no end'
exec sh -c "$command"`)
}

func (h *standIn) read(name string) string {
	content, _ := os.ReadFile(h.path(name)) // a missing one is empty
	return string(content)
}

func (h *standIn) dial() error {
	session, err := h.Dial(h.t.Context(), spec.Login{Host: "a", Address: "10.0.0.1", User: "admin", Port: 2222, KeyFile: "my key"})
	if err == nil {
		session.Close()
	}
	return err
}

func (h *standIn) expect(name string, parts ...string) {
	h.t.Helper()
	for _, part := range parts {
		if part, unwanted := strings.CutPrefix(part, "!"); strings.Contains(h.read(name), part) == unwanted {
			h.t.Errorf("%s has %q: %t\n%s", name, part, unwanted, h.read(name))
		}
	}
}

func TestRefitIsSentOnlyToAHostThatLacksIt(t *testing.T) {
	h := newStandIn(t)
	must(t, h.dial())
	h.expect("ran", "/local/bin/.refit.", "serve-ssh --brought --temporary")
	if h.read("sudos") != "-n -H sh\n" || strings.Count(h.read("logins"), "\n") != 1 {
		t.Errorf("more than one login and one sudo:\n%s%s", h.read("logins"), h.read("sudos"))
	}

	place, first := installation{h.prefix}, h.binaries["Linux x86_64"]
	_, err := place.keep(first)
	must(t, err)
	must(t, h.dial())
	if h.expect("ran", "/local/lib/refit/refit-"+first.id+" serve-ssh --brought\n"); h.sent != 1 {
		t.Errorf("it was sent %d times", h.sent)
	}

	h.binaries = nil // as on macOS
	must(t, h.dial())
	h.expect("ran", "/local/bin/refit serve-ssh --brought\n")

	h.script("upgrade", refitScript+" # newer")
	second, err := openBinary(h.path("upgrade"))
	must(t, err)
	defer second.file.Close()
	h.binaries = map[string]*binary{"Linux x86_64": second}
	must(t, h.dial())
	_, err = place.keep(second)
	must(t, err)
	if copies, _ := os.ReadDir(place.folder()); h.sent != 2 || len(copies) != 1 || h.read("local/bin/refit") != h.read("upgrade") {
		t.Errorf("after an upgrade, it was sent %d times, and the host has %v", h.sent, copies)
	}

	h.script("sbin/refit", refitScript)
	must(t, h.dial())
	h.expect("ran", "/sbin/refit serve-ssh\n")
	_, err = place.giveWay()
	if must(t, err); h.read("local/bin/refit") != "" {
		t.Error("the brought one still hides the installed one")
	}
	write(t, place.link(), "mine")
	if _, err := place.keep(second); err == nil || h.read("local/bin/refit") != "mine" {
		t.Errorf("somebody's file was not left alone: %v", err)
	}
}

// Without secure_path, sudo passes on the PATH of the user who logs in.
func TestRootRunsNothingFromAnotherUsersFolder(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a folder to another user")
	}
	h := newStandIn(t)
	h.script("theirs/refit", refitScript)
	h.script("theirs/uname", "echo Plan9")
	must(t, os.Chown(h.path("theirs"), 1000, 1000))
	h.ssh("PATH=$HOME/theirs:$PATH")
	must(t, h.dial())
	h.expect("ran", "--brought")
}

func TestAFailedLoginIsExplained(t *testing.T) {
	for _, c := range []struct{ file, script, want string }{
		{"ssh", "echo Connection refused. >&2; exit 255", "Connection refused"},
		{"ssh", "exit 1", "the login ran no shell"},
		{"bin/sudo", "echo a password is required >&2; exit 1", "a password is required; let the user run sudo without"},
		{"bin/sudo", "", "the host has no sudo"},
		{"bin/uname", "echo Linux aarch64", "save that build as /opt/refit-linux-arm64"},
		{"bin/uname", "echo FreeBSD amd64", "refit deploys only to Linux"},
		{"bin/sha256sum", "echo 00 -", "has another checksum"},
		{"local/bin/refit", "echo unknown command >&2; exit 2", "/local/bin/refit does not serve --ssh: unknown command; upgrade it"},
		{"local/bin/refit", "echo refit-ssh: serving 2 v9", "is refit v9, which cannot work with this one"},
	} {
		h := newStandIn(t)
		if c.file == "ssh" {
			h.ssh(c.script)
		} else if c.script == "" {
			must(t, os.Remove(h.path(c.file)))
		} else {
			h.script(c.file, c.script)
		}
		err := h.dial()
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.As(err, new(*UnreachableError)) != (c.want == "Connection refused") {
			t.Errorf("got %v, want %q", err, c.want)
		}
		if left, _ := filepath.Glob(h.path("local/bin/.refit.*")); left != nil {
			t.Errorf("%s: %v is left", c.want, left)
		}
	}
}

func TestTheUsersConfigWins(t *testing.T) {
	h := newStandIn(t)
	write(t, h.path("config"), "connecttimeout none\nserveraliveinterval 0\n")
	must(t, h.dial())
	h.expect("logins", "BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=10", "ControlPath=/sockets/", "!StrictHostKeyChecking", "!RemoteCommand",
		"-l admin -p 2222 -i /site/my key -- 10.0.0.1 sh -c")

	h = newStandIn(t)
	write(t, h.path("config"), "connecttimeout 3\nserveraliveinterval 60\ncontrolpath /mine\nremotecommand tmux\n")
	must(t, h.dial())
	h.expect("logins", "!ConnectTimeout", "!ServerAlive", "!Control", "RemoteCommand=none")
}

func TestSSHMayPromptOnlyWhereAPersonIs(t *testing.T) {
	h := newStandIn(t)
	h.sockets = ""
	h.ssh(`case $* in *BatchMode*) exit 255 ;; esac`)
	if err := h.dial(); !errors.As(err, new(*UnreachableError)) {
		t.Fatal(err)
	}
	h.Prompts = true
	must(t, h.dial())
}
