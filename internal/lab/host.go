package lab

import (
	"bytes"
	"context"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// Host is a lab host that one test has to itself. It shares the checkout and the temporary
// folder with the test; its /run, /var, /etc, processes and network are its own.
type Host struct {
	t    testing.TB
	name string
	// engines are started at each Boot.
	engines []string
	// libvirt is set once StartLibvirt has been called.
	libvirt bool
}

// NewHost boots a host with Docker and deletes it when the test ends. It skips as Docker does.
func NewHost(t testing.TB) *Host { t.Helper(); return newHost(t, "docker") }

// NewBareHost is NewHost without an engine.
func NewBareHost(t testing.TB) *Host { t.Helper(); return newHost(t) }

// NewSystemdHost is NewHost with systemd in place of Docker. There, `booted COMMAND` runs a command beside systemd.
func NewSystemdHost(t testing.TB) *Host { t.Helper(); return newHost(t, "systemd") }

// NewSystemdHostWith is NewSystemdHost with "docker" or "podman" beside systemd.
func NewSystemdHostWith(t testing.TB, engine string) *Host {
	t.Helper()
	return newHost(t, "systemd", engine)
}

func newHost(t testing.TB, engines ...string) *Host {
	t.Helper()
	Docker(t)
	h := &Host{t: t, name: Site(t), engines: engines}
	// The first TempDir registers the removal of them all, which so comes after the host's last write.
	t.TempDir()
	t.Cleanup(func() { h.control("down") })
	h.Boot()
	return h
}

// Command prepares a command that runs in the host. When ctx ends, it is killed with SIGKILL.
// Its Process is a wrapper, so send any other signal to the group: -cmd.Process.Pid.
func (h *Host) Command(ctx context.Context, command ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, script(), append([]string{"run", h.name}, command...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// Run runs a command in the host and returns its trimmed standard output. A failure ends the test.
func (h *Host) Run(command ...string) string {
	h.t.Helper()
	return output(h.t, h.Command(context.Background(), command...))
}

// Sh is Run for a shell script, which ends at its first failure.
func (h *Host) Sh(script string) string { h.t.Helper(); return h.Run("sh", "-ec", script) }

// DockerHost is the DOCKER_HOST by which the test itself reaches the host's engine, until PowerCut.
func (h *Host) DockerHost() string {
	h.t.Helper()
	return "unix:///proc/" + h.control("pid") + "/root/run/docker.sock"
}

// StopDocker shuts dockerd down, which stops its containers.
func (h *Host) StopDocker() { h.t.Helper(); h.control("stop", "docker") }

// StartDocker starts dockerd and waits until it answers.
func (h *Host) StartDocker() { h.t.Helper(); h.control("start", "docker") }

// RestartDocker is StopDocker and StartDocker.
func (h *Host) RestartDocker() { h.t.Helper(); h.control("restart", "docker") }

// PowerCut kills every process in the host at once, and loses its /run.
func (h *Host) PowerCut() { h.t.Helper(); h.control("halt") }

// Boot starts the host, with the disk that it had, and waits until its engines answer.
func (h *Host) Boot() { h.t.Helper(); h.BootWith("") }

// BootWith is Boot with a shell script that runs before any engine starts, as the mounts of an fstab would.
func (h *Host) BootWith(script string) {
	h.t.Helper()
	h.control("up")
	if script != "" {
		h.Sh(script)
	}
	for _, engine := range h.engines {
		h.control("start", engine)
	}
	if h.libvirt {
		h.StartLibvirt()
	}
}

func (h *Host) control(verb string, args ...string) string {
	h.t.Helper()
	return output(h.t, exec.Command(script(), append([]string{verb, h.name}, args...)...))
}

// Run runs a command beside the test and returns its trimmed standard output. A failure ends the test.
func Run(t testing.TB, command ...string) string {
	t.Helper()
	return output(t, exec.Command(command[0], command[1:]...))
}

func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// MakeWebImages is the command that gives the host where it runs the stand-ins that only examples/web needs.
func MakeWebImages() []string {
	return []string{filepath.Join(filepath.Dir(script()), "images"), "docker", "postgres", "python"}
}

func script() string {
	_, thisFile, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(thisFile), "..", "..", "lab", "labhost")
}
