//go:build long

package hosts

import (
	"bufio"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"refit/internal/lab"
)

func TestANetplanHostWithDockerIsBridgedThroughItsDHCPPort(t *testing.T) {
	h := newHost(t, netplan, docker, libvirt)
	h.loadImages("docker", "busybox:1.37")
	h.staysBridged(h.deployBridgedExample(), "docker", "netplan apply", "systemctl restart systemd-networkd")
}

func TestANetworkManagerHostWithFirewalldAndPodmanIsBridgedThroughItsDHCPPort(t *testing.T) {
	h := newHost(t, networkManager, firewalld, podman, libvirt)
	h.loadImages("podman", "busybox:1.37")
	h.staysBridged(h.deployBridgedExample(), "podman", "nmcli connection reload", "systemctl restart NetworkManager", "firewall-cmd --reload")
}

// deployBridgedExample does by SSH what the docs tell a new user, while another connection stays open.
func (h host) deployBridgedExample() connection {
	h.t.Helper()
	h.Copy("../../examples/bridged-host", "/etc/refit")
	h.Sh(fmt.Sprintf(`sed -i 's|^  uplink: .*|  uplink: %s|; s|^  base_image: .*|  base_image: %s|' /etc/refit/refit.yaml
		sed -i 's|^    disk: .*|&\n    ready: {timeout: 15m}|' /etc/refit/refit.yaml # for a guest in an emulated host
		virsh capabilities >/dev/null # the first answer is slow
		systemd-run --property StandardOutput=file:/run/link-events ip -oneline monitor link`, lab.QEMUPort, h.CopyTinyGuest().Disk))
	answers := h.keepConnectionOpen()
	h.t.Log(h.asUser("sudo refit plan; sudo refit deploy"))
	return answers
}

// staysBridged follows the host through renewals, each command of upkeep, and a reboot.
func (h host) staysBridged(answers connection, client string, upkeep ...string) {
	h.t.Helper()
	answers("the deploy")
	h.isBridged("the deploy", client)
	h.udevKeptTheMACs("br-lan", "br-private")
	h.asUser("sudo systemctl enable --now refit")
	running := h.bridgedInstances(client)

	h.awaitRenewals("br-lan", 2)
	answers("two renewals")
	h.isBridged("two renewals", client)
	for _, script := range upkeep {
		h.asUser("sudo " + script)
		h.awaitRenewals("br-lan", 1)
		answers(script)
		h.isBridged(script, client)
	}
	if now := h.bridgedInstances(client); now != running {
		h.t.Errorf("a guest was restarted; there were\n%s\nand there are\n%s", running, now)
	}

	h.Reboot()
	h.awaits("refit status --exit-code && echo all in sync", "all in sync")
	h.awaitRenewals("br-lan", 1)
	h.isBridged("a reboot", client)
	h.doctorPasses()
	h.t.Log(h.asUser("sudo refit status; sudo journalctl --boot --unit refit-bridges --unit refit"))
}

// doctorPasses allows for the trial of KVM, which an emulated host on a busy machine does not finish in time.
func (h host) doctorPasses() {
	h.t.Helper()
	findings := h.asUser("sudo refit doctor || true")
	h.t.Log(findings)
	for line := range strings.Lines(findings) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "failure" && words[1] != "kvm" {
			h.t.Errorf("doctor found: %s", line)
		}
	}
}

// asUser runs a script by SSH, which must succeed, and returns both of its streams.
func (h host) asUser(script string) string {
	h.t.Helper()
	said, err := h.SSH(h.t.Context(), script).CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s: %v\n%s", script, err, said)
	}
	return string(said)
}

// A connection is one TCP connection from the router. Calling it ends the test unless it still answers.
type connection func(after string)

func (h host) keepConnectionOpen() (answers connection) {
	h.t.Helper()
	echo := h.SSH(h.t.Context(), "cat")
	to, _ := echo.StdinPipe() // these fail only after Start
	from, _ := echo.StdoutPipe()
	if err := echo.Start(); err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() { _ = echo.Wait() }) // the test's end kills it
	lines := bufio.NewScanner(from)
	answers = func(after string) {
		h.t.Helper()
		if fmt.Fprintln(to, after); !lines.Scan() || lines.Text() != after {
			h.t.Fatalf("the connection is broken after %s", after)
		}
	}
	answers("its start")
	return answers
}

// isBridged checks the host's address, route and DNS, and that each of the example's guests is on its network.
func (h host) isBridged(after, client string) {
	h.t.Helper()
	h.t.Log("checking after " + after)
	h.prints("ip -oneline link show "+lab.QEMUPort, "master br-lan")
	if holders := h.Sh("ip -brief address show to " + lab.QEMUAddress + " | cut -d ' ' -f 1"); holders != "br-lan" {
		h.t.Fatalf("the host's address is on %q, want br-lan alone", holders)
	}
	h.prints("resolvectl flush-caches; getent ahostsv4 router.lan.test; busybox wget -qO- http://outside.test:22", "10.0.0.1")

	var status struct {
		Workloads []struct {
			Name      string   `json:"name"`
			Addresses []string `json:"addresses"`
		} `json:"workloads"`
	}
	if err := json.Unmarshal([]byte(h.Sh("refit status --exit-code -o json")), &status); err != nil {
		h.t.Fatal(err)
	}
	addresses := map[string]string{}
	for _, w := range status.Workloads {
		if len(w.Addresses) > 0 {
			addresses[w.Name] = w.Addresses[0]
		}
	}
	for name, page := range map[string]string{"web": "web on host", "db": "tiny guest"} {
		h.Eventually(name+" to answer the router at "+addresses[name], func() bool {
			said, _ := h.Router.Command(h.t.Context(), "timeout", "20", "busybox", "wget", "-Y", "off", "-qO-", "http://"+addresses[name]).Output()
			return strings.Contains(string(said), page)
		})
	}
	h.prints(fmt.Sprintf("%[1]s exec $(%[1]s ps --quiet --filter name=worker) wget -qO- http://192.0.2.1:22", client), "router")
}

// bridgedInstances is a text that changes when one of the example's guests starts again.
func (h host) bridgedInstances(client string) string {
	h.t.Helper()
	return h.Sh(fmt.Sprintf("%[1]s inspect --format '{{.Name}} {{.State.Pid}}' $(%[1]s ps --quiet) | sort; pidof qemu-system-x86_64", client))
}

// awaitRenewals watches the lifetime of the host's address, as the server's answer may never reach the client.
func (h host) awaitRenewals(link string, count int) {
	h.t.Helper()
	lifetime, last := regexp.MustCompile(`valid_lft (\d+)sec`), 0
	h.Eventually("the lease on "+link+" to be renewed", func() bool {
		shown, _ := h.try("ip address show dev " + link + " to " + lab.QEMUAddress)
		if found := lifetime.FindStringSubmatch(shown); found != nil {
			left, _ := strconv.Atoi(found[1])
			if last != 0 && left > last {
				count--
			}
			last = left
		}
		return count == 0
	})
}

// udevKeptTheMACs checks that each bridge has had one MAC from its start, while udev replaces that of a plain bridge.
func (h host) udevKeptTheMACs(bridges ...string) {
	h.t.Helper()
	events := h.Sh("ip link add plain type bridge; udevadm settle; ip link delete plain; cat /run/link-events")
	macsOf := func(link string) (macs []string) {
		for _, found := range regexp.MustCompile(`(?m)^\d+: `+link+`: .* link/ether (\S+)`).FindAllStringSubmatch(events, -1) {
			macs = append(macs, found[1])
		}
		return slices.Compact(macs)
	}
	if len(macsOf("plain")) < 2 {
		h.t.Errorf("udev gives no bridge a MAC here, so this shows nothing:\n%s", events)
	}
	for _, bridge := range bridges {
		if macs := macsOf(bridge); len(macs) != 1 {
			h.t.Errorf("%s has had the MACs %v, want one", bridge, macs)
		}
	}
}
