package lab

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const (
	// QEMUPort is a QEMUHost's only NIC, and QEMUAddress what its router's DHCP gives to it.
	QEMUPort, QEMUAddress = "enp0s9", "10.0.0.5"
	// QEMUPatience is Patience for an emulated host.
	QEMUPatience = 10 * time.Minute
)

// QEMUHost is a host with a kernel of its own: lab/guests/host, which lab/engines/qemu boots.
// Its commands go over a serial port, so they work whatever becomes of its network.
type QEMUHost struct {
	// Router runs QEMU. It is 10.0.0.1 on the bridge lan, and has 192.0.2.1 to stand for the outside.
	// It serves DHCP, HTTP on port 22, and DNS for router.lan.test and outside.test.
	Router *Host
	t      testing.TB
}

// NewQEMUHost boots a host with these words on the kernel's command line, and deletes it when the test ends.
// With LAB_KEEP set, its router is named kept and stays up, and the next test finds the host as this one left it.
func NewQEMUHost(t testing.TB, kernelArgs ...string) *QEMUHost {
	t.Helper()
	guestFolder(t, "host")
	h := &QEMUHost{t: t}
	if os.Getenv("LAB_KEEP") == "" {
		h.Router = NewBareHost(t)
	} else if h.Router = (&Host{t: t, name: "kept"}); h.Router.Command(t.Context(), "true").Run() != nil {
		h.Router.Boot()
	}
	h.Boot(kernelArgs...)
	return h
}

// Command prepares a command that runs in the host as root, in /root. When ctx ends, only the connection to it does.
func (h *QEMUHost) Command(ctx context.Context, command ...string) *exec.Cmd {
	return h.connection(ctx, append([]string{"booted"}, command...))
}

// SSH prepares a script that the user admin, who has sudo, runs by SSH from the router through the host's NIC.
func (h *QEMUHost) SSH(ctx context.Context, script string) *exec.Cmd {
	return h.connection(ctx, []string{"ssh", "admin@" + QEMUAddress, "set -e; " + script})
}

func (h *QEMUHost) connection(ctx context.Context, command []string) *exec.Cmd {
	cmd := h.Router.Command(ctx, command...)
	cmd.WaitDelay = Patience // the shared connection holds a killed command's pipes
	return cmd
}

// Run runs a command in the host and returns its trimmed standard output. A failure ends the test.
func (h *QEMUHost) Run(command ...string) string {
	h.t.Helper()
	return output(h.t, h.Command(context.Background(), command...))
}

// Sh is Run for a shell script, which ends at its first failure.
func (h *QEMUHost) Sh(script string) string { h.t.Helper(); return h.Run("sh", "-ec", script) }

// Shared is where the host sees, read-only, a file of the checkout, the temporary folder or the lab.
func (h *QEMUHost) Shared(path string) string {
	h.t.Helper()
	absolute, err := filepath.Abs(path)
	if err != nil {
		h.t.Fatal(err)
	}
	return "/mnt/lab" + absolute
}

// Copy puts such a file or folder on the host's disk, so that it outlasts a power cut.
func (h *QEMUHost) Copy(from, to string) {
	h.t.Helper()
	h.Run("sh", "-ec", `mkdir -p "${1%/*}"; cp -rT "$0" "$1"; sync`, h.Shared(from), to)
}

// CopyTinyGuest puts the tiny guest on the host's disk.
func (h *QEMUHost) CopyTinyGuest() Guest {
	h.t.Helper()
	h.Copy(guestFolder(h.t, "tiny"), filepath.Dir(tiny.Disk))
	return tiny
}

// Boot starts the host, with the disk that it had, and waits until systemd has nothing left to start.
func (h *QEMUHost) Boot(kernelArgs ...string) {
	h.t.Helper()
	h.Router.Run("env", "KERNEL_ARGS="+strings.Join(kernelArgs, " "), script(), "inside_engine", "qemu", "start")
}

// PowerCut kills QEMU. The host's page cache is lost, and its disk has only what the kernel had written out.
func (h *QEMUHost) PowerCut() { h.t.Helper(); h.Router.control("stop", "qemu") }

// PowerOff has systemd shut the host down, and waits until it is off.
func (h *QEMUHost) PowerOff() {
	h.t.Helper()
	_ = h.Command(h.t.Context(), "systemctl", "poweroff").Run() // the answer may be lost
	h.Eventually("the host to power off", func() bool {
		return h.Router.Command(h.t.Context(), "test", "-e", "/run/lab/qemu.pid").Run() != nil
	})
}

// Reboot is PowerOff and Boot.
func (h *QEMUHost) Reboot(kernelArgs ...string) { h.t.Helper(); h.PowerOff(); h.Boot(kernelArgs...) }

// Eventually is the package's Eventually, at an emulated host's pace.
func (h *QEMUHost) Eventually(what string, condition func() bool) {
	h.t.Helper()
	for began := time.Now(); !condition(); time.Sleep(min(time.Second/2+time.Since(began)/10, 5*time.Second)) {
		if time.Since(began) > QEMUPatience {
			h.t.Fatalf("gave up after %s waiting for: %s", QEMUPatience, what)
		}
	}
}
