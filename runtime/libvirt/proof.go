package libvirt

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"refit/internal/wait"
	"refit/runtime"
)

const (
	askEvery = 100 * time.Millisecond
	// answerTimeout bounds one proof. It leaves time to a guest that is emulated on a busy host.
	answerTimeout = 3 * time.Second
)

func proofOf(id, hash string) string { return id + " " + hash }

// Prove asks the guest over its serial port, without libvirtd. QEMU keeps nothing that the guest wrote before
// the connection, so an answer on it comes from this start. The question is a bare newline, as UEFI firmware
// and boot loaders take what comes on this port for keys.
func (d *driver) Prove(ctx context.Context, inst runtime.Instance) error {
	asking, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(asking, "unix", socketFile(inst.ID))
	if err != nil {
		return errors.New("none, as its serial port cannot be reached")
	}
	go func() {
		defer conn.Close()
		for again := true; again; again = wait.Sleep(asking, askEvery) {
			_, _ = conn.Write([]byte("\n")) // a broken connection ends the reading too
		}
	}()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if strings.TrimSpace(lines.Text()) == proofOf(inst.ID, inst.Hash) {
			return nil
		}
	}
	if d.lacksVideo(ctx, inst) {
		return fmt.Errorf("none (its domain has no video device, without which GRUB may hang; `refit reconfigure --force %s` adds one)", inst.Name)
	}
	hint := "none (a guest without cloud-init needs `ready: {proof: false}`"
	if inst.Facts[runtime.FactVirtType] == kvm {
		hint += "; if its console stays silent, KVM may not work here: try `virt_type: qemu`"
	}
	return errors.New(hint + ")")
}
