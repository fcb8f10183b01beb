package recipes

import (
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"refit/internal/lab"
	"refit/test/internal/page"
	"refit/test/internal/rig"
)

// An sh block must print nothing. A console block has commands after "$ ", each with what it prints.
// What comes before its first command is more output of the agent, or a Ctrl-C that ends the agent.
func TestTheTutorialPrintsWhatItShows(t *testing.T) {
	n := &newcomer{t: t, host: lab.NewHost(t), home: t.TempDir()}
	var agent *terminal
	for _, block := range page.Read(t, "../../docs/tutorial.md").Blocks {
		if block.Language == "sh" {
			n.enter(block.Text).finish("")
			continue
		}
		parts := prompt.Split(block.Text, -1)
		if shown, interrupted := strings.CutPrefix(parts[0], "^C\n"); interrupted {
			agent.interrupt()
			agent.finish(shown)
		} else if shown != "" {
			agent.await(shown)
		}
		for _, part := range parts[1:] {
			command, shown, _ := strings.Cut(part, "\n")
			if command == "refit agent" {
				agent = n.enter(command)
				agent.await(shown)
			} else {
				n.enter(command).finish(shown)
			}
		}
	}
	if agent == nil {
		t.Error("the page never starts the agent")
	}
	if left := n.host.Sh("docker ps -a --format '{{.Names}}'; ls " + n.home); left != "" {
		t.Errorf("the page leaves behind:\n%s", left)
	}
}

var prompt = regexp.MustCompile(`(?m)^\$ `)

// newcomer follows the tutorial on a host of their own.
type newcomer struct {
	t    *testing.T
	host *lab.Host
	home string
}

// enter starts a command in the folder where the last one ended. It gets a terminal, as refit and curl print more without one.
func (n *newcomer) enter(command string) *terminal {
	n.t.Helper()
	script := `cd "$(cat ~/.folder 2>/dev/null || echo ~)"; trap 'pwd >~/.folder' EXIT; PATH=` + filepath.Dir(rig.Binary) + ":$PATH\n" + command
	cmd := n.host.Command(n.t.Context(), "env", "HOME="+n.home, "TERM=xterm", "NO_COLOR=1", "GORACE=atexit_sleep_ms=0", "bash", "-c", script)
	screen, device, err := pty.Open()
	if err != nil {
		n.t.Fatal(err)
	}
	defer device.Close()
	cmd.Stdout, cmd.Stderr = device, device
	if err := cmd.Start(); err != nil {
		n.t.Fatal(err)
	}
	term := &terminal{t: n.t, command: command, cmd: cmd, ended: make(chan struct{})}
	go func() {
		defer close(term.ended)
		defer screen.Close()
		_, _ = io.Copy(&term.output, screen) // a terminal that closes gives an error
		_ = cmd.Wait()                       // some of the page's commands are meant to fail
	}()
	return term
}

// terminal is where one command runs.
type terminal struct {
	t       *testing.T
	command string
	cmd     *exec.Cmd
	output  lab.Transcript
	ended   chan struct{}
	// shown is all that the page has shown of the command's output so far.
	shown string
}

func (term *terminal) interrupt() { _ = syscall.Kill(-term.cmd.Process.Pid, syscall.SIGINT) }

// finish waits for the command's end, and compares its output.
func (term *terminal) finish(shown string) {
	term.t.Helper()
	term.shown += shown
	select {
	case <-term.ended:
	case <-time.After(lab.Patience):
		term.t.Errorf("%s did not end", term.command)
	}
	term.compare()
}

// await waits until the command has printed as many lines as the page shows, and compares them.
func (term *terminal) await(shown string) {
	term.t.Helper()
	term.shown += shown
	lab.Eventually(term.t, term.command+" to print:\n"+shown, func() bool {
		return strings.Count(term.screen(), "\n") >= strings.Count(term.shown, "\n")
	})
	term.compare()
}

func (term *terminal) compare() {
	term.t.Helper()
	pattern := strings.ReplaceAll(regexp.QuoteMeta(withoutVarying(term.shown)), `    \| \.\.\.`+"\n", `(    \| .*\n)+`)
	if screen := term.screen(); !regexp.MustCompile(`\A` + pattern + `\z`).MatchString(withoutVarying(screen)) {
		term.t.Fatalf("$ %s\n%s\nbut the page shows:\n%s", term.command, screen, term.shown)
	}
}

// erasedLine is a line of progress, with the sequence by which refit takes it off the screen.
var erasedLine = regexp.MustCompile(".*\n\r\x1b\\[1A\x1b\\[J")

// screen is what a person sees of the output.
func (term *terminal) screen() string {
	return erasedLine.ReplaceAllString(strings.ReplaceAll(term.output.String(), "\r\n", "\n"), "")
}

// varying is what differs from one run to the next. Hashes do not.
var varying = regexp.MustCompile(strings.Join([]string{
	`\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(\.\d+(Z|[-+]\d\d:\d\d))?`, // a time
	`\d+\.\d+\.\d+\.\d+( +\d+s +)?`,                                    // an address, and in status the uptime after it
	`ADDRESS +UP +`,                                                    // the widths of those columns
	`for host \S+`,
	`watching /\S+`,
}, "|"))

func withoutVarying(text string) string { return varying.ReplaceAllString(text, "<varies>") }
