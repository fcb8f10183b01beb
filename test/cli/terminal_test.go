package cli

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestAShellGetsTheTerminalAndGivesItBack(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Spec("processes: {app: {command: [sleep, '1000']}}")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	screen, terminal, err := pty.Open()
	must(err)
	defer screen.Close()
	defer terminal.Close()
	must(pty.Setsize(screen, &pty.Winsize{Rows: 31, Cols: 97}))
	before, err := term.GetState(int(terminal.Fd()))
	must(err)

	refit := exec.CommandContext(t.Context(), rig.Binary, "run", "app", "-c", s.Dir, "--", "sh")
	refit.Env = append(lab.Env(), "PATH="+os.Getenv("PATH"), "REFIT_STATE="+t.TempDir(), "REFIT_RUN="+t.TempDir(), "GORACE=atexit_sleep_ms=0")
	refit.Stdin, refit.Stdout, refit.Stderr = terminal, terminal, terminal
	refit.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(refit.Start())
	defer time.AfterFunc(lab.Patience, func() { _, _ = terminal.WriteString("gave up") }).Stop()
	var seen bytes.Buffer
	typeUntil := func(keys, want string) {
		t.Helper()
		_, err := screen.WriteString(keys)
		must(err)
		for chunk := make([]byte, 4096); !strings.Contains(seen.String(), want); {
			n, err := screen.Read(chunk)
			if seen.Write(chunk[:n]); err != nil || strings.Contains(seen.String(), "gave up") {
				t.Fatalf("waiting for %q: %v\n%s", want, err, &seen)
			}
		}
	}

	typeUntil("stty size; until [ \"$(stty size)\" = '40 120' ]; do sleep 0.05; done; echo re''sized > note; tail -f note\n", "31 97")
	must(pty.Setsize(screen, &pty.Winsize{Rows: 40, Cols: 120}))
	typeUntil("", "resized")
	typeUntil("\x03", "^C") // which must end tail, and not refit
	typeUntil("echo al$((1))ve; exit 9\n", "al1ve")
	if err := refit.Wait(); refit.ProcessState.ExitCode() != 9 {
		t.Errorf("got %v, want exit status 9", err)
	}
	if after, err := term.GetState(int(terminal.Fd())); err != nil || *after != *before {
		t.Errorf("the terminal was left as %v (%v), and was %v", after, err, before)
	}
}
