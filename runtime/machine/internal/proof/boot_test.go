package proof

import (
	"crypto/rand"
	"net"
	"net/netip"
	"testing"

	"refit/internal/lab"
	"refit/runtime/internal/cloudinit"
	"refit/spec"
)

var inGuest = netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), cloudinit.ProofPort)

// runSeed runs the seed's boot hook in a lab host, without a sync of the disks or a write to the console, which it shares with the machine.
func runSeed(t *testing.T, host *lab.Host, g cloudinit.Guest, prefix string) {
	t.Helper()
	host.Sh("ln -sf /bin/true /usr/local/bin/sync; rm -rf /run/refit-seed; cp -a " + unpack(t, g) + " /run/refit-seed; " +
		"sed -i s,/dev/console,/dev/null, /run/refit-seed/boot; " +
		prefix + " sh /run/refit-seed/boot 2>/dev/null || touch /run/failed")
}

func askIn(t *testing.T, host *lab.Host, g cloudinit.Guest, address netip.AddrPort) (err error) {
	t.Helper()
	host.InNetwork(func() error { _, err = Ask(t.Context(), address, g.Key, g.Proof); return nil })
	return err
}

func TestWithBusyboxAnInstallKeepsItsOwnHostKeys(t *testing.T) {
	host, g := lab.NewBareHost(t), newGuest()
	wantError(t, askIn(t, host, g, inGuest), ErrClosed, "port 339 is closed")
	host.Sh("ip route add unreachable 192.0.2.0/24")
	wantError(t, askIn(t, host, g, netip.MustParseAddrPort("192.0.2.1:339")), ErrNoAnswer, "no route to host")

	keysOutlast := func(g cloudinit.Guest) bool {
		t.Helper()
		host.Sh("mkdir -p /etc/ssh; touch /etc/ssh/ssh_host_test_key")
		runSeed(t, host, g, "")
		return host.Sh("test ! -e /run/failed; ls /etc/ssh/ssh_host_test_key || true") != ""
	}
	host.Sh("mkdir -p /etc/ssh; touch /etc/ssh/ssh_host_test_key")
	runSeed(t, host, g, "echo false >/run/refit-seed/own-disk;")
	host.Sh("rm /run/failed /etc/ssh/ssh_host_test_key; test ! -e /var/lib/refit-guest")

	if keysOutlast(g) {
		t.Error("it kept the image's keys")
	}
	lab.Eventually(t, "the proof", func() bool { return askIn(t, host, g, inGuest) == nil })
	must(t, askIn(t, host, g, inGuest))

	g.Key, g.Files = rand.Text(), []spec.File{{Path: spec.UserDataPath, Content: []byte("#!/bin/true")}}
	if !keysOutlast(g) {
		t.Error("another seed lost the keys")
	}
	if g.Install = "4" + g.Install[1:]; keysOutlast(g) {
		t.Error("it kept the keys of the install that its image was taken from")
	}
}

func TestWithSystemdTheProofFollowsTheFilesAndOutlastsABurst(t *testing.T) {
	host, g := lab.NewSystemdHost(t), newGuest()
	g.Files = []spec.File{{Path: "/etc/site.conf", Content: []byte("text"), Mode: 0o644}}
	host.Sh("mkdir /etc/site.conf")
	runSeed(t, host, g, "booted")
	host.Sh("rm /run/failed; rmdir /etc/site.conf; test ! -e /run/systemd/system/refit-proof.socket")

	runSeed(t, host, g, "booted")
	host.Sh("test ! -e /run/failed; grep -q text /etc/site.conf")
	lab.Eventually(t, "the proof", func() bool { return askIn(t, host, g, inGuest) == nil })

	// Each sends nothing, and there are more than systemd's own limit on triggers.
	host.InNetwork(func() error {
		var burst []net.Conn
		for range 250 {
			conn, err := net.Dial("tcp", inGuest.String())
			if err != nil {
				return err
			}
			burst = append(burst, conn)
		}
		for _, conn := range burst {
			_ = conn.Close()
		}
		return nil
	})
	lab.Eventually(t, "the proof", func() bool { return askIn(t, host, g, inGuest) == nil })
	lab.Eventually(t, "its units to go", func() bool { return host.Sh("booted systemctl list-units --all --no-legend 'refit-proof@*'") == "" })
}
