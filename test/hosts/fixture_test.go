//go:build long

// Package hosts runs refit's .deb on hosts with a kernel of their own. `make test-hosts` builds both first.
package hosts

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
)

// A service is the script that turns it on, with its package's stock config, now and at each boot.
type service string

const (
	// netplan and networkManager each give the host's port its address by DHCP. netplan's file is as cloud-init writes it.
	netplan service = `printf 'network: {version: 2, ethernets: {` + lab.QEMUPort + `: {dhcp4: true,
			match: {macaddress: "02:00:00:00:00:05"}, set-name: ` + lab.QEMUPort + `}}}\n' |
			install -m 600 /dev/stdin /etc/netplan/50-installer.yaml
		turn_on systemd-resolved systemd-networkd; netplan apply
		/usr/lib/systemd/systemd-networkd-wait-online --timeout 600 --ipv4 --interface ` + lab.QEMUPort + `:routable`
	networkManager service = `printf '[connection]\nid=wired\ntype=ethernet\ninterface-name=` + lab.QEMUPort + `\n' |
			install -m 600 /dev/stdin /etc/NetworkManager/system-connections/wired.nmconnection
		turn_on systemd-resolved NetworkManager; nm-online --quiet --timeout 600`

	firewalld service = "turn_on firewalld"
	ufw       service = "turn_on ufw; ufw allow 22/tcp; ufw --force enable"
	docker    service = "turn_on containerd docker.socket docker"
	podman    service = "rm -f /usr/sbin/dockerd /usr/bin/docker; turn_on podman.socket" // in place of Docker
	incus     service = "turn_on lxcfs incus.socket incus-startup"
	libvirt   service = "turn_on virtlogd libvirtd libvirt-guests"
)

type host struct {
	*lab.QEMUHost
	t *testing.T
}

// newHost boots a host with these services and the .deb, beside other tests' hosts.
// If the test fails, it shows the end of the journal.
func newHost(t *testing.T, services ...service) host {
	t.Helper()
	if os.Getenv("LAB_KEEP") == "" { // there is only one kept host
		t.Parallel()
	}
	h := host{lab.NewQEMUHost(t), t}
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := h.try("journalctl --no-hostname --lines 100")
			t.Log(journal)
		}
	})
	h.enable(services...)
	debs, _ := filepath.Glob("../../dist/refit_*_amd64.deb")
	if len(debs) != 1 {
		t.Fatalf("want one .deb for amd64 in dist, and there are %d; run `make test-hosts`", len(debs))
	}
	h.Sh("dpkg --install " + h.Shared(debs[0]) + "; sync")
	return h
}

func (h host) enable(services ...service) {
	h.t.Helper()
	for _, script := range services {
		// Each reload of systemd takes seconds, and a plain enable makes several.
		h.Sh(`turn_on() { SYSTEMCTL_SKIP_SYSV=1 systemctl enable --now --no-reload "$@"; }; ` + string(script))
	}
}

// loadImages gives the lab's images to the engine whose client is named, docker or podman.
func (h host) loadImages(client string, images ...string) {
	h.t.Helper()
	archive := filepath.Join(h.t.TempDir(), "images.tar")
	lab.Run(h.t, append([]string{"docker", "save", "--output", archive}, images...)...)
	h.Sh(client + " load --input " + h.Shared(archive) + "; sync")
}

// write saves a file on the host's disk, making its folders.
func (h host) write(path, content string) {
	h.t.Helper()
	h.Run("sh", "-ec", `mkdir -p "${0%/*}"; printf %s "$1" >"$0"; sync "$0"`, path, content)
}

// try runs a script that may fail, and returns both of its streams.
func (h host) try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lab.QEMUPatience)
	defer cancel()
	said, err := h.Command(ctx, "sh", "-ec", script).CombinedOutput()
	return string(said), err
}

// prints ends the test unless the script succeeds and prints each of wanted, on either stream.
func (h host) prints(script string, wanted ...string) {
	h.t.Helper()
	got := h.Sh("exec 2>&1; " + script)
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			h.t.Fatalf("%s printed\n%s\nwant %q in that", script, got, want)
		}
	}
}

// awaits runs the script until it prints want, whether or not it succeeds.
func (h host) awaits(script, want string) {
	h.t.Helper()
	var last string
	defer func() {
		if !strings.Contains(last, want) {
			h.t.Logf("it last printed:\n%s", last)
		}
	}()
	h.Eventually(script+" to print "+want, func() bool {
		last, _ = h.try(script)
		return strings.Contains(last, want)
	})
}
