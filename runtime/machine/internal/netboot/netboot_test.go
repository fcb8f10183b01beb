package netboot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"refit/spec"
)

const (
	serverUUID = "33221100-5544-7766-8899-aabbccddee01"
	// serverGUID is serverUUID as option 97 has it.
	serverGUID = "\x00\x00\x11\x22\x33\x44\x55\x66\x77\x88\x99\xaa\xbb\xcc\xdd\xee\x01"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func testConfig(t *testing.T) spec.Netboot {
	return spec.Netboot{Interface: "lan", Kernel: writeFile(t, "MZ kernel"), Initrd: writeFile(t, "first"), Port: 8069, Timeout: time.Minute}
}

func wantText(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q is not in: %v", part, got)
		}
	}
}

// newLAN is a responder whose loaders hold their own names.
func newLAN(t *testing.T) *responder {
	r := &responder{address: netip.MustParsePrefix("10.0.0.2/24"), port: 8069, firmwares: map[uint16]firmware{}}
	for architecture, client := range firmwares {
		client.loader.paths = []string{"/no/such/loader", writeFile(t, client.loader.name)}
		r.firmwares[architecture] = client
	}
	return r
}

// client plays a server's firmware.
type client struct {
	t       *testing.T
	lan     *responder
	armed   *Armed
	mac     net.HardwareAddr
	address netip.Addr
	lines   []string
}

func newClient(t *testing.T, lan *responder, n byte) *client {
	return &client{t: t, lan: lan, mac: net.HardwareAddr{0x52, 0x54, 0, 0, 0, n}, address: netip.AddrFrom4([4]byte{10, 0, 0, 100 + n})}
}

func (c *client) boot() Boot {
	return Boot{
		MAC: c.mac.String(), UUID: serverUUID, Parts: []Part{strings.NewReader("2nd."), strings.NewReader("the 3rd")},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "%s of %s", r.URL.Path, c.mac) }),
		Report:  func(line string) { c.lines = append(c.lines, line) },
	}
}

func (c *client) arm(changes ...func(*spec.Netboot, *Boot)) *client {
	config, boot := testConfig(c.t), c.boot()
	for _, change := range changes {
		change(&config, &boot)
	}
	c.armed = must(newArmed(config, boot))
	c.t.Cleanup(c.armed.Close)
	if err := c.lan.add(c.armed); err != nil {
		c.t.Fatal(err)
	}
	return c
}

func armedClient(t *testing.T) *client { return newClient(t, newLAN(t), 1).arm() }

func option(code dhcpv4.OptionCode, value string) dhcpv4.Modifier {
	return dhcpv4.WithGeneric(code, []byte(value))
}

func rom(class string, architecture iana.Arch, more ...dhcpv4.Modifier) dhcpv4.Modifier {
	return func(d *dhcpv4.DHCPv4) {
		d.SetBroadcast()
		d.UpdateOption(dhcpv4.OptClassIdentifier(fmt.Sprintf("%s:Arch:%05d:UNDI:003001", class, architecture)))
		d.UpdateOption(dhcpv4.OptClientArch(architecture))
		option(dhcpv4.OptionClientMachineIdentifier, serverGUID)(d)
		for _, modify := range more {
			modify(d)
		}
	}
}

var (
	bios, uefi, uefiHTTP = rom(pxeClass, 0), rom(pxeClass, 7), rom(httpClass, 16)
	asIPXE               = option(dhcpv4.OptionUserClassInformation, "iPXE")
	ipxe                 = rom(pxeClass, 0, asIPXE, option(ipxeOptions, "\x13\x01\x01\x18\x01\x01"), dhcpv4.WithBroadcast(false))
)

func (c *client) packet(kind dhcpv4.MessageType, modifiers ...dhcpv4.Modifier) []byte {
	return must(dhcpv4.New(append(modifiers, dhcpv4.WithHwAddr(c.mac), dhcpv4.WithMessageType(kind))...)).ToBytes()
}

func (c *client) discover(modifiers ...dhcpv4.Modifier) []*dhcpv4.DHCPv4 {
	offers, _ := c.lan.answerBroadcast(c.packet(dhcpv4.MessageTypeDiscover, modifiers...), c.mac)
	return offers
}

// lease returns the file on offer, after it has asked the LAN's DHCP server for its address.
func (c *client) lease(firmware dhcpv4.Modifier) string {
	c.t.Helper()
	offers := c.discover(firmware)
	if offers == nil {
		c.t.Fatal("no offer")
	}
	request := c.packet(dhcpv4.MessageTypeRequest, firmware, dhcpv4.WithOption(dhcpv4.OptRequestedIPAddress(c.address.AsSlice())))
	if answers, _ := c.lan.answerBroadcast(request, c.mac); answers != nil {
		c.t.Errorf("the request for an address was answered: %v", answers)
	}
	return offers[0].BootFileName
}

// get returns "" for a refusal.
func (c *client) get(url string) string {
	request, answer := httptest.NewRequest(http.MethodGet, url, nil), httptest.NewRecorder()
	request.RemoteAddr = c.address.String() + ":1024"
	c.lan.ServeHTTP(answer, request)
	if answer.Code != http.StatusOK {
		return ""
	}
	if size := answer.Header().Get("Content-Length"); size != "" && size != fmt.Sprint(answer.Body.Len()) {
		c.t.Errorf("%d bytes were sent as %s", answer.Body.Len(), size)
	}
	return answer.Body.String()
}

func (c *client) tftp(name string) string {
	var content bytes.Buffer
	_ = c.lan.sendLoader(name, c.address, &content)
	return content.String()
}

// urls returns the two that a script has.
func urls(t *testing.T, script string) (files, installer string) {
	t.Helper()
	found := regexp.MustCompile(`(\S+)/kernel .* refit\.url=(\S+)`).FindStringSubmatch(script)
	if found == nil {
		t.Fatalf("no script: %q", script)
	}
	return found[1], found[2]
}

func (c *client) script() (files, installer string) {
	c.t.Helper()
	return urls(c.t, c.get(c.lease(ipxe)))
}

func TestOffers(t *testing.T) {
	const token = `http://10\.0\.0\.2:8069/[A-Z2-7]{26}`
	for name, test := range map[string]struct {
		firmware    dhcpv4.Modifier
		class, file string
		// atOnce has an entry for each offer.
		atOnce            []bool
		unicast, priority bool
	}{
		"BIOS":      {firmware: bios, class: pxeClass, file: "undionly.kpxe", atOnce: []bool{true}},
		"UEFI":      {firmware: uefi, class: pxeClass, file: "snponly.efi", atOnce: []bool{true, false}},
		"UEFI as 9": {firmware: rom(pxeClass, 9), class: pxeClass, file: "snponly.efi", atOnce: []bool{true, false}},
		"UEFI HTTP": {firmware: uefiHTTP, class: httpClass, file: token + "/snponly.efi", atOnce: []bool{false}},
		"iPXE":      {firmware: ipxe, class: pxeClass, file: token, atOnce: []bool{true}, unicast: true, priority: true},
		"iPXE without HTTP": {
			firmware: rom(pxeClass, 0, asIPXE, option(ipxeOptions, "\x18\x01\x01")), class: pxeClass, file: "undionly.kpxe", atOnce: []bool{true}, priority: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := armedClient(t)
			packet := c.packet(dhcpv4.MessageTypeDiscover, test.firmware)
			offers, to := c.lan.answerBroadcast(packet, c.mac)
			if slices.Equal(to, c.mac) != test.unicast {
				t.Errorf("sent to %s", to)
			}
			var atOnce []bool
			for _, offer := range offers {
				offer = must(dhcpv4.FromBytes(offer.ToBytes()))
				atOnce = append(atOnce, string(offer.GetOneOption(dhcpv4.OptionVendorSpecificInformation)) == "\x06\x01\x08\xff")
				if !offer.YourIPAddr.IsUnspecified() || offer.MessageType() != dhcpv4.MessageTypeOffer || offer.ClassIdentifier() != test.class ||
					offer.TransactionID != must(dhcpv4.FromBytes(packet)).TransactionID ||
					offer.ServerIPAddr.String() != "10.0.0.2" || offer.ServerIdentifier().String() != "10.0.0.2" ||
					string(offer.GetOneOption(dhcpv4.OptionClientMachineIdentifier)) != serverGUID ||
					offer.Options.Has(ipxeOptions) != test.priority || !regexp.MustCompile("^"+test.file+"$").MatchString(offer.BootFileName) {
					t.Error(offer.Summary())
				}
			}
			if !slices.Equal(atOnce, test.atOnce) {
				t.Errorf("offers with PXE's options: %v", atOnce)
			}
		})
	}
}

func TestOnlyAnArmedFirmwareIsAnswered(t *testing.T) {
	c := armedClient(t)
	other := newClient(t, c.lan, 2)
	if other.discover(ipxe) != nil {
		t.Error("another MAC was answered")
	}
	if c.discover() != nil {
		t.Error("a request for an address alone was answered")
	}
	if c.discover(ipxe, dhcpv4.WithGatewayIP(net.IPv4(10, 1, 0, 1))) != nil {
		t.Error("a request from another LAN was answered")
	}
	if offers, _ := c.lan.answerBroadcast(other.packet(dhcpv4.MessageTypeDiscover, ipxe), c.mac); offers != nil {
		t.Error("a request in another MAC's name was answered")
	}
	whole := c.packet(dhcpv4.MessageTypeDiscover, ipxe)
	if offers, _ := c.lan.answerBroadcast(whole, other.mac); offers != nil {
		t.Error("a request from another MAC was answered")
	}
	for n := range whole {
		c.lan.answerBroadcast(whole[:n], c.mac)
	}
	c.lease(ipxe)
	twice := must(newArmed(testConfig(t), c.boot()))
	defer twice.Close()
	wantText(t, c.lan.add(twice), "is being booted from the network already")
}

func TestPort4011(t *testing.T) {
	c := armedClient(t)
	c.lease(uefi)
	request := c.packet(dhcpv4.MessageTypeRequest, uefi)
	ack := c.lan.answerPXE(request, c.address)
	if ack == nil || ack.MessageType() != dhcpv4.MessageTypeAck || ack.BootFileName != "snponly.efi" || !ack.YourIPAddr.IsUnspecified() {
		t.Errorf("answered with %v", ack)
	}
	other := newClient(t, c.lan, 2)
	if c.lan.answerPXE(request, other.address) != nil || c.lan.answerPXE(other.packet(dhcpv4.MessageTypeRequest, uefi), c.address) != nil {
		t.Error("another address or MAC was answered")
	}
}

func TestTFTPHasOnlyTheLoader(t *testing.T) {
	c := armedClient(t)
	if c.tftp("snponly.efi") != "" {
		t.Error("served before the server had an address")
	}
	if file := c.lease(uefi); c.tftp(file) != "snponly.efi" {
		t.Error("the loader was not served")
	}
	for _, name := range []string{"", "undionly.kpxe", "kernel", "autoexec.ipxe", c.armed.config.Kernel, "../snponly.efi"} {
		if c.tftp(name) != "" {
			t.Errorf("%q was served", name)
		}
	}
	if newClient(t, c.lan, 2).tftp("snponly.efi") != "" {
		t.Error("another address was served")
	}
}

func TestScriptAndFiles(t *testing.T) {
	c := newClient(t, newLAN(t), 1).arm(func(config *spec.Netboot, _ *Boot) { config.Cmdline = "console=ttyS1\r\n  a=\"b c\" d=$e|f\n" })
	script := c.get(c.lease(ipxe))
	files, installer := urls(t, script)
	wantText(t, script, "#!ipxe\n", files+"/kernel initrd=initrd rdinit=/refit refit.url="+installer+
		` refit.mac=52:54:00:00:00:01 refit.ip=10.0.0.101/${netX/netmask} quiet console=ttyS1 a="b c" d=$e|f || goto failed`+"\n")
	if err := os.Rename(writeFile(t, "a newer one"), c.armed.config.Kernel); err != nil {
		t.Fatal(err)
	}
	if got := c.get(files + "/kernel"); got != "MZ kernel" {
		t.Errorf("the kernel is %q", got)
	}
	if got := strings.ReplaceAll(c.get(files+"/initrd"), "\x00", "_"); got != "first_______2nd.____the 3rd_____" {
		t.Errorf("the initrd is %q", got)
	}
}

func TestTokens(t *testing.T) {
	c := armedClient(t)
	other := newClient(t, c.lan, 2).arm()
	other.lease(ipxe)

	offer := c.lease(ipxe)
	if again := c.lease(ipxe); again != offer {
		t.Error("a repeated request ended the first offer, which the firmware may have taken")
	}
	if other.get(offer) != "" {
		t.Error("another address got the script")
	}
	files, first := urls(t, c.get(offer))
	if c.get(offer) != "" || c.get(offer+"/seed") != "" || c.get(files+"/seed") != "" {
		t.Error("the offer's URL worked twice, or a URL that the console shows led to the seed")
	}
	if other.get(first+"/seed") != "" || other.get(files+"/kernel") != "" || c.get(first[:len(first)-1]+"/seed") != "" || c.get("/") != "" {
		t.Error("a wrong address or token was served")
	}

	c.address = c.address.Next().Next() // it starts over, with another lease
	_, second := c.script()
	if c.get(first+"/seed") != "" {
		t.Error("the token of the last script still works")
	}
	unused := c.lease(ipxe)
	if c.armed.Explain() == nil {
		t.Error("a refused request counted as the report")
	}
	if got := c.get(second + "/seed"); got != "/seed of 52:54:00:00:00:01" {
		t.Errorf("the installer got %q", got)
	}
	if err := c.armed.Wait(t.Context()); err != nil {
		t.Error(err)
	}
	if c.discover(ipxe) != nil || c.discover(bios) != nil || c.get(unused) != "" || c.tftp("undionly.kpxe") != "" {
		t.Error("it could boot again after the report")
	}
	if c.get(second+"/again") == "" {
		t.Error("the installer was served only once")
	}

	c.armed.Close()
	if c.get(second+"/seed") != "" {
		t.Error("the token outlived Close")
	}
	if _, installer := other.script(); other.get(installer+"/seed") != "/seed of 52:54:00:00:00:02" {
		t.Error("the other server was disturbed")
	}
	if want := []string{"iPXE asks for a network boot (BIOS)", "fetching the kernel and the initrd, at 10.0.0.101", "fetching the kernel and the initrd, at 10.0.0.103"}; !slices.Equal(c.lines, want) {
		t.Errorf("reported %q", c.lines)
	}
}

func TestCloseEndsAStalledRequest(t *testing.T) {
	began, ended := make(chan struct{}), false
	c := newClient(t, newLAN(t), 1).arm(func(_ *spec.Netboot, boot *Boot) {
		boot.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			close(began)
			for block := make([]byte, 1<<16); !ended; {
				_, err := w.Write(block)
				ended = err != nil
			}
		})
	})
	c.address = netip.MustParseAddr("127.0.0.1")
	_, installer := c.script()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer c.lan.serveHTTP(listener)()
	conn := must(net.Dial("tcp", listener.Addr().String()))
	defer conn.Close()
	fmt.Fprintf(conn, "GET %s/image HTTP/1.0\r\n\r\n", installer)
	<-began
	c.armed.Close()
	if !ended {
		t.Error("Close returned before the handler")
	}
}

type peerConn struct {
	net.Conn
	peer netip.Addr
}

func (c peerConn) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(c.peer, 1024))
}

func TestConnectionThatOvertakesItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := armedClient(t)
		c.discover(ipxe)
		listener := armedListener{responder: c.lan}
		var both sync.WaitGroup
		for _, peer := range []netip.Addr{c.address, c.address.Next()} {
			both.Go(func() {
				if admitted := listener.admits(peerConn{peer: peer}); admitted != (peer == c.address) {
					t.Errorf("%s admitted: %t", peer, admitted)
				}
			})
		}
		synctest.Wait()
		c.lease(ipxe)
		both.Wait()
	})
}

type brokenTransfer struct{}

func (brokenTransfer) ReadFrom(io.Reader) (int64, error) { return 0, io.ErrClosedPipe }

func TestWhyThereWasNoBoot(t *testing.T) {
	taken := errors.New("another program has UDP port 69")
	for name, test := range map[string]struct {
		play   func(*client)
		want   string
		atOnce bool
	}{
		"silence":      {play: func(*client) {}, want: "within 1m0s: 52:54:00:00:00:01 did not ask for one on lan; check that this port"},
		"from a disk":  {play: func(c *client) { c.discover() }, want: "seems to have booted from a disk"},
		"another port": {play: func(c *client) { newClient(c.t, c.lan, 2).discover(bios) }, want: "52:54:00:00:00:02 did, with this server's UUID"},
		"another server": {play: func(c *client) {
			newClient(c.t, c.lan, 2).discover(bios, option(dhcpv4.OptionClientMachineIdentifier, serverGUID[:16]+"\x02"))
		}, want: "52:54:00:00:00:02 did ask, in case"},
		"another UUID": {play: func(c *client) {
			c.lease(rom(pxeClass, 0, option(dhcpv4.OptionClientMachineIdentifier, serverGUID[:16]+"\x02")))
		}, want: "gave the UUID 33221100-5544-7766-8899-aabbccddee02 and not " + serverUUID},
		"no DHCP server":   {play: func(c *client) { c.discover(bios) }, want: "took no address"},
		"another subnet":   {play: func(c *client) { c.address = netip.MustParseAddr("10.9.0.5"); c.lease(ipxe) }, want: "leased the address 10.9.0.5, but refit answers at 10.0.0.2/24"},
		"firewall":         {play: func(c *client) { c.lease(bios) }, want: "firewall lets in UDP ports 69 and 4011 and TCP port 8069"},
		"broken transfer":  {play: func(c *client) { _ = c.lan.sendLoader(c.lease(bios), c.address, brokenTransfer{}) }, want: "did not fetch all of it"},
		"Secure Boot":      {play: func(c *client) { c.tftp(c.lease(uefi)); c.lease(uefiHTTP) }, want: "Secure Boot"},
		"the same by HTTP": {play: func(c *client) { c.get(c.lease(uefiHTTP)) }, want: "Secure Boot"},
		"a dead loader":    {play: func(c *client) { c.tftp(c.lease(bios)) }, want: "which then asked for nothing"},
		"only TFTP let in": {play: func(c *client) { c.tftp(c.lease(uefi)); c.lease(ipxe) }, want: "did not fetch its script; check that this host's firewall"},
		"no initrd":        {play: func(c *client) { files, _ := c.script(); c.get(files + "/kernel") }, want: "not all of the kernel and the initrd"},
		"no report":        {play: func(c *client) { files, _ := c.script(); c.get(files + "/initrd") }, want: "the driver for this network card"},
		"a bad kernel":     {play: func(c *client) { files, _ := c.script(); c.get(files + "/failed?errno=0x2e008081") }, want: "https://ipxe.org/2e008081", atOnce: true},
		"architecture":     {play: func(c *client) { c.discover(rom(pxeClass, 11)) }, want: "architecture 11 (EFI ARM64)", atOnce: true},
		"no loader": {play: func(c *client) {
			c.lan.firmwares[0].loader.paths[1] = "/nor/this"
			c.discover(bios)
		}, want: "this host has no undionly.kpxe (at /no/such/loader or /nor/this); install the package ipxe", atOnce: true},
		"no TFTP for BIOS": {play: func(c *client) { c.lan.noTFTP = taken; c.discover(bios) }, want: taken.Error(), atOnce: true},
		"no TFTP for UEFI": {play: func(c *client) { c.lan.noTFTP = taken; c.discover(uefi) }, want: taken.Error()},
		"HTTP without TFTP": {play: func(c *client) {
			c.lan.noTFTP = taken
			c.discover(uefi)
			c.get(c.lease(uefiHTTP))
			c.script()
		}, want: "fetched iPXE's script"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, start := armedClient(t), time.Now()
				test.play(c)
				err := c.armed.Wait(t.Context())
				wantText(t, err, test.want)
				if !errors.Is(err, ErrNoBoot) || (time.Since(start) == 0) != test.atOnce || regexp.MustCompile(`[A-Z2-7]{26}`).MatchString(err.Error()) ||
					strings.Contains(err.Error(), "gave the UUID") != (name == "another UUID") {
					t.Errorf("after %s: %v", time.Since(start), err)
				}
			})
		})
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(io.EOF)
	if err := armedClient(t).armed.Wait(ctx); !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}

func TestCheckNamesEachFault(t *testing.T) {
	warnings, err := Check(spec.Netboot{Interface: "no-such-lan", Kernel: "/no/kernel"})
	wantText(t, err, "this host has no interface no-such-lan", "netboot.kernel: open /no/kernel: no such file")
	if _, err := Check(spec.Netboot{Interface: "no-such-lan", Kernel: writeFile(t, "MZ"), Initrd: t.TempDir()}); !strings.Contains(err.Error(), "netboot.initrd") {
		t.Error(err)
	}
	unpacked, _ := Check(spec.Netboot{Interface: "no-such-lan", Kernel: writeFile(t, "\x7fELF"), Initrd: writeFile(t, "initrd")})
	if len(unpacked) != len(warnings)+1 || !strings.Contains(unpacked[0], "use a vmlinuz") {
		t.Error(unpacked)
	}
}
