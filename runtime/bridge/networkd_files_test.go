//go:build linux

package bridge

import (
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

const portsNetworkFile = `# [NotASection]
[Match]
PermanentMACAddress=02:00:00:00:00:05

[Link]
RequiredForOnline=no

[Network]
DHCP = ipv4
VLAN=office
; a comment
Domains=one.test \
  two.test

[Route]
Destination=10.70.0.0/24

[Route]
Destination=10.71.0.0/24

[FairQueueing]
Pacing=yes
`

func saveFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustReadNetworkConfig(t *testing.T, path string, folders ...string) portConfig {
	t.Helper()
	config, err := readNetworkConfig(path, folders)
	if err != nil {
		t.Fatal(err)
	}
	return *config
}

// oneLine is a file as networkd understands it, without its comments.
func oneLine(sections []section) string {
	_, text, _ := strings.Cut(string(formatNetworkdFile(sections)), "\n")
	return strings.Join(strings.Fields(strings.ReplaceAll(text, "\\\n", " ")), " ")
}

func TestAPortsNetworkFileIsDividedBetweenItAndItsBridge(t *testing.T) {
	for form, content := range map[string]string{
		"plain": portsNetworkFile, "CRLF": strings.ReplaceAll(portsNetworkFile, "\n", "\r\n"), "BOM": "\ufeff" + portsNetworkFile,
	} {
		vendor, etc := t.TempDir(), t.TempDir()
		path := saveFile(t, filepath.Join(vendor, "10-lan.network"), content)
		saveFile(t, path+".d/20-dns.conf", "[Network]\nDNS=10.0.0.1")
		saveFile(t, path+".d/notes.txt", "[Network]\nDNS=10.0.0.2")
		saveFile(t, etc+"/10-lan.network.d/20-dns.conf", "[Network]\nDNS=10.0.0.3")
		saveFile(t, etc+"/10-lan.network.d/10-iaid.conf", "[DHCPv4]\nIAID=7")
		config := mustReadNetworkConfig(t, path, vendor, etc)
		config.MTU, config.Identity.ClientID = 9000, "ff0a0b0c0d0002"

		files := networkFiles("br0", &delegation{MTU: 9000, Lender: "eth0", Ports: map[string]portConfig{"eth0": config}, Addresses: []netip.Prefix{netip.MustParsePrefix("10.9.0.1/24")}})
		for name, want := range map[string]string{
			"eth0": "[Match] Name=eth0 [Link] RequiredForOnline=no [Network] VLAN=office [FairQueueing] Pacing=yes " +
				"[Network] Bridge=br0 [X-Refit] Source=" + path + " [Link] MTUBytes=9000",
			"br0": "[Match] Name=br0 [DHCPv4] IAID=0x0a0b0c0d [Network] DHCP=ipv4 Domains=one.test two.test " +
				"[Route] Destination=10.70.0.0/24 [Route] Destination=10.71.0.0/24 [DHCPv4] IAID=7 [Network] DNS=10.0.0.3 " +
				"[Network] ConfigureWithoutCarrier=yes Address=10.9.0.1/24 [DHCPv4] UseMTU=no [Link] MTUBytes=9000",
		} {
			if got := oneLine(files[name]); got != want {
				t.Errorf("%s: the file of %s is\n%s\nwant\n%s", form, name, got, want)
			}
		}

		standIn := saveFile(t, filepath.Join(etc, "0-refit.network"), string(formatNetworkdFile(files["eth0"])))
		if again := mustReadNetworkConfig(t, standIn, vendor, etc); !reflect.DeepEqual(again.Sections, config.Sections) || !again.WantsAddress {
			t.Errorf("%s: refit's own file leads to %+v", form, again)
		}
	}
}
