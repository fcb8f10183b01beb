package remote

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"refit/runtime"
	"refit/spec"
)

// loginCommand means the same to sh, fish and csh, and holds nothing from the directory. It has a root shell read standard input.
const loginCommand = `sh -c 'echo; echo refit-ssh: login; test "$(id -u)" = 0 && exec sh; ` +
	`command -v sudo >/dev/null && exec sudo -n -H sh; echo refit-ssh: no-sudo'`

const systemFolders = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

//go:embed login.sh
var loginScript string

const (
	// loginTimeout is for each stage of a login that asks nothing, and sendTimeout for sending refit or answering a prompt.
	loginTimeout = time.Minute
	sendTimeout  = 30 * time.Minute
)

// Dialer connects to hosts. It is safe for concurrent use.
type Dialer struct {
	// Dir is the directory.
	Dir string
	// Prompts says that a person is there to answer ssh.
	Prompts bool
	// Notify is told of what takes time.
	Notify func(host, text string)

	ssh, program, sockets string
	// prefix and folders are on the host, where the latter are added to the PATH.
	prefix, folders string
	binaries        map[string]*binary
	prompting       sync.Mutex
}

// NewDialer returns one that runs the ssh on the PATH, and brings this program.
func NewDialer() (*Dialer, error) {
	ssh, err := exec.LookPath("ssh")
	if err != nil {
		return nil, errors.New("--ssh runs the program ssh, which is not on the PATH; install OpenSSH's client")
	}
	program, err := os.Executable()
	return &Dialer{ssh: ssh, program: program, prefix: Prefix, folders: systemFolders, sockets: socketFolder(), binaries: binariesBeside(program)}, err
}

// UnreachableError says that ssh did not get as far as a shell on the host.
type UnreachableError struct{ Reason string }

func (e *UnreachableError) Error() string { return e.Reason }

// Dial returns a session with a refit that runs as root on the host. The first attempt cannot prompt, so that
// any number can run at once. Where that fails and a person is there, a second can, for one host at a time.
func (d *Dialer) Dial(ctx context.Context, login spec.Login) (*Session, error) {
	args, kept, err := d.arguments(ctx, login)
	if err != nil {
		return nil, err
	}
	args, began := append(args, loginCommand), time.Now()
	c, err := d.connectQuietly(ctx, args)
	if errors.As(err, new(*UnreachableError)) && d.Prompts && time.Since(began) < connectTimeout {
		// An ssh that shares a connection ends at Ctrl-C, unless it is away from the terminal.
		if c, err = d.connectAsking(ctx, args); err == nil && kept {
			c.end()
			c, err = d.connectQuietly(ctx, args)
		}
	}
	if err != nil {
		return nil, err
	}
	session, err := d.startRefit(ctx, c, login.Host)
	if err != nil {
		c.end()
		return nil, cmp.Or(ctx.Err(), err)
	}
	session.logInAgain, session.unattended = func() error { return d.logInAgain(args) }, kept && !d.Prompts
	return session, nil
}

// logInAgain goes as far as a root shell, and shares no connection.
func (d *Dialer) logInAgain(args []string) error {
	ctx := context.Background() // it belongs to a turn, which Ctrl-C lets finish
	c, err := d.connectQuietly(ctx, append([]string{"-o", "ControlPath=none"}, args...))
	if err != nil {
		return err
	}
	fmt.Fprintln(c.in, "echo", marker+string(stageRoot))
	reached, _, err := c.nextStage(ctx, loginTimeout)
	if c.end(); reached != stageRoot {
		return errors.New(c.complaint(cmp.Or(err, errors.New("the host has no sudo"))))
	}
	return nil
}

func (d *Dialer) connectQuietly(ctx context.Context, args []string) (*connection, error) {
	ssh := exec.Command(d.ssh, append([]string{"-o", "BatchMode=yes"}, args...)...)
	// Without a terminal, a jump host's ssh cannot prompt either, and Ctrl-C does not cut the connection.
	ssh.SysProcAttr, ssh.Env = &syscall.SysProcAttr{Setsid: true}, append(os.Environ(), "SSH_ASKPASS_REQUIRE=never")
	return connect(ctx, ssh, loginTimeout)
}

func (d *Dialer) connectAsking(ctx context.Context, args []string) (*connection, error) {
	d.prompting.Lock()
	defer d.prompting.Unlock()
	return connect(ctx, exec.Command("sh", append([]string{"-c", `trap "" INT; exec "$@"`, "sh", d.ssh}, args...)...), sendTimeout)
}

func connect(ctx context.Context, ssh *exec.Cmd, timeout time.Duration) (*connection, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	c, err := start(ssh)
	if err != nil {
		return nil, err
	}
	if _, _, err := c.nextStage(ctx, timeout); err != nil {
		c.end()
		if ssh.ProcessState.ExitCode() == sshFailed || errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, cmp.Or[error](ctx.Err(), &UnreachableError{c.complaint(err)})
		}
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("the login ran no shell: %s; use an account that may run commands", c.complaint(err)))
	}
	return c, nil
}

// script is login.sh with what it needs to know.
func (d *Dialer) script() string {
	var builds strings.Builder
	for platform, b := range d.binaries {
		fmt.Fprintf(&builds, "%s) echo %s ;; ", runtime.ShellWord(platform), b.id)
	}
	return fmt.Sprintf("prefix=%s folders=%s serve=%s\nbuild() { case $1 in %s*) ;; esac; }\n%s",
		runtime.ShellWord(d.prefix), runtime.ShellWord(d.folders), ServeCommand, &builds, loginScript)
}

// startRefit follows login.sh until a refit answers.
func (d *Dialer) startRefit(ctx context.Context, c *connection, host string) (*Session, error) {
	_, _ = io.WriteString(c.in, d.script()) // a shell that has gone shows as the end of its output
	var sending *binary
	var path string
	for reached := stageLogin; ; {
		next, detail, err := c.nextStage(ctx, loginTimeout)
		if err != nil {
			c.end()
			return nil, failureAt(reached, path, c, err)
		}
		switch reached = next; reached {
		case stageNoSudo:
			return nil, errors.New("the user is not root, and the host has no sudo; log in as root, or install sudo")
		case stageMissing:
			if sending = d.binaries[detail]; sending == nil {
				return nil, d.noBinaryFor(detail)
			}
			sum, err := sending.sum()
			if err != nil {
				return nil, err
			}
			fmt.Fprintln(c.in, sending.size, sum)
		case stageWaiting:
			if sending != nil {
				d.prompting.Lock() // or the line would land in a prompt
				d.Notify(host, fmt.Sprintf("sending refit (%d MiB)", sending.size>>20))
				d.prompting.Unlock()
				c.send(ctx, sending.content())
			}
		case stageRunning:
			path = detail
		case stageServing:
			number, version, _ := strings.Cut(detail, " ")
			if number != strconv.Itoa(protocol) {
				return nil, fmt.Errorf("%s is refit %s, which cannot work with this one; install the same version on both machines", path, version)
			}
			c.stderr.take() // which is the login's, and would explain no later failure
			s := newSession(c.out, c.in, c)
			s.Version, s.Path = version, path
			return s, nil
		}
	}
}

// failureAt explains the end of a login by how far it had come.
func failureAt(reached stage, path string, c *connection, err error) error {
	switch complaint := c.complaint(err); {
	case c.ssh.ProcessState.ExitCode() == sshFailed:
		return &UnreachableError{complaint}
	case reached == stageLogin:
		return fmt.Errorf("sudo gave no root shell: %s; let the user run sudo without a password or a terminal, or log in as root", complaint)
	case reached == stageRunning && path != "":
		return fmt.Errorf("%s does not serve --ssh: %s; upgrade it, or remove it so that this refit can bring its own", path, complaint)
	default:
		return fmt.Errorf("refit could not be brought to it: %s; mend that, or install refit there", complaint)
	}
}

func (d *Dialer) noBinaryFor(platform string) error {
	if !strings.HasPrefix(platform, "Linux ") {
		return fmt.Errorf("it runs %s, and refit deploys only to Linux; leave it out with --limit", platform)
	}
	if arch := platforms[platform]; arch != "" {
		return fmt.Errorf("it has no refit, and this one does not run on linux/%s; install refit there, or save that build as %s", arch, siblingFor(d.program, arch))
	}
	return fmt.Errorf("it has no refit, and this one does not run on %s; install refit there", platform)
}
