package lab

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Bridge is a bridge and a /24 that one test has to itself. The host is number 1 on it.
// Docker's firewall keeps guests from reaching each other.
type Bridge struct {
	Name    string
	t       testing.TB
	subnet  int
	command func(ctx context.Context, command ...string) *exec.Cmd
}

// NewBridge adds a bridge to the shared host, until the test ends.
func NewBridge(t testing.TB) *Bridge {
	t.Helper()
	Docker(t)
	b := newBridge(t, func(ctx context.Context, command ...string) *exec.Cmd {
		return exec.CommandContext(ctx, command[0], command[1:]...)
	})
	t.Cleanup(func() { Run(t, "ip", "link", "delete", b.Name) })
	return b
}

// NewBridge adds a bridge to the host, until PowerCut. The first one after Boot is always the same.
func (h *Host) NewBridge() *Bridge { h.t.Helper(); return newBridge(h.t, h.Command) }

func newBridge(t testing.TB, command func(context.Context, ...string) *exec.Cmd) *Bridge {
	t.Helper()
	var said []byte
	// The name is the claim on the subnet, also against the tests of other packages.
	for subnet := range 256 {
		b := &Bridge{Name: fmt.Sprintf("labbr%d", subnet), t: t, subnet: subnet, command: command}
		// Without a MAC of its own, a bridge's changes whenever a guest comes or goes.
		mac := fmt.Sprintf("02:00:c6:12:%02x:01", subnet)
		var err error
		if said, err = command(t.Context(), "ip", "link", "add", b.Name, "address", mac, "up", "type", "bridge").CombinedOutput(); err == nil {
			output(t, command(t.Context(), "ip", "address", "add", b.CIDR(1), "dev", b.Name))
			return b
		}
	}
	t.Fatalf("cannot add a bridge: %s", said)
	return nil
}

// IP is the nth address of the subnet, which lies in the range set aside for tests.
func (b *Bridge) IP(n int) string { return fmt.Sprintf("198.18.%d.%d", b.subnet, n) }

// CIDR is IP with the subnet's length.
func (b *Bridge) CIDR(n int) string { return b.IP(n) + "/24" }

// Answers reports whether anything on the bridge has the nth address.
func (b *Bridge) Answers(n int) bool {
	return b.command(context.Background(), "busybox", "arping", "-f", "-c", "2", "-w", "2", "-I", b.Name, b.IP(n)).Run() == nil
}

// Try runs a shell script in the tiny guest at the nth address, and returns its trimmed output.
func (b *Bridge) Try(n int, script string) (string, error) {
	return tryInGuest(b.command, b.IP(n), script)
}

func tryInGuest(command func(context.Context, ...string) *exec.Cmd, address, script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cmd := command(ctx, "busybox", "wget", "-Y", "off", "-qO-", "--post-data", script, "http://"+address+"/cgi-bin/run")
	cmd.WaitDelay = time.Second
	answer, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("reaching the guest at %s: %w: %s", address, err, answer)
	}
	status, said, _ := strings.Cut(string(answer), "\n")
	if status != "0" {
		err = fmt.Errorf("in the guest, `%s` exited with %s: %s", script, status, said)
	}
	return strings.TrimSpace(said), err
}

// Run is Try, where a failure ends the test.
func (b *Bridge) Run(n int, script string) string {
	b.t.Helper()
	said, err := b.Try(n, script)
	if err != nil {
		b.t.Fatal(err)
	}
	return said
}
