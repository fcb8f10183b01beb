//go:build linux

package netboot

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/mdlayher/packet"
	"github.com/pin/tftp/v3"
	"github.com/vishvananda/netns"

	"refit/internal/lab"
)

// inOwnHost runs a top-level test again in a new lab host. It returns true there, and false here once that has passed.
func inOwnHost(t *testing.T) bool {
	const mark = "NETBOOT_TEST_HOST"
	if lab.Inside() && os.Getenv(mark) != "" {
		return true
	}
	pattern := "^" + t.Name() + "$"
	if _, below, narrowed := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); narrowed {
		pattern += "/" + below
	}
	said, err := lab.NewBareHost(t).Command(t.Context(), "env", mark+"=1", os.Args[0], "-test.v", "-test.run", pattern).CombinedOutput()
	if t.Logf("%s", said); err != nil || !bytes.Contains(said, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatal(err)
	}
	return false
}

// inNamespace opens sockets in a network namespace.
func inNamespace(name string, open func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // and never unlocked, so that the thread ends with it
		namespace := must(netns.GetFromName(name))
		defer namespace.Close()
		must(0, netns.Set(namespace))
		open()
	}()
	<-done
}

func dial(namespace, network, address string) (conn net.Conn, err error) {
	inNamespace(namespace, func() { conn, err = net.DialTimeout(network, address, lab.Patience) })
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(lab.Patience))
	}
	return conn, err
}

func fetch(namespace, url string) (string, error) {
	request := must(http.NewRequest(http.MethodGet, url, nil))
	conn, err := dial(namespace, "tcp", request.Host)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := request.Write(conn); err != nil {
		return "", err
	}
	answer, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil {
		return "", err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	return string(body), err
}

// leaseBeside gets an address from dnsmasq as a firmware does, and returns the file that refit offers.
func leaseBeside(t *testing.T, namespace string, c *client, firmware dhcpv4.Modifier) string {
	t.Helper()
	var dhcp *nclient4.Client
	inNamespace(namespace, func() { dhcp = must(nclient4.New("eth0", nclient4.WithTimeout(10*time.Second))) })
	defer dhcp.Close()
	var lease, proxy *dhcpv4.DHCPv4
	_, err := dhcp.SendAndRead(t.Context(), nclient4.DefaultServers, must(dhcpv4.NewDiscovery(c.mac, firmware)), func(offer *dhcpv4.DHCPv4) bool {
		if offer.YourIPAddr.IsUnspecified() {
			proxy = offer
		} else {
			lease = offer
		}
		return lease != nil && proxy != nil
	})
	if err != nil {
		t.Fatalf("%v, with the lease %v and refit's offer %v", err, lease, proxy)
	}
	must(dhcp.RequestFromOffer(t.Context(), lease, firmware))
	lab.Run(t, "ip", "-n", namespace, "address", "replace", lease.YourIPAddr.String()+"/24", "dev", "eth0")
	return proxy.BootFileName
}

// inVLAN tags IPv4 packets with VLAN 5.
type inVLAN struct{ net.PacketConn }

func (c inVLAN) WriteTo(frame []byte, to net.Addr) (int, error) {
	return c.PacketConn.WriteTo(append([]byte{0, 5, 8, 0}, frame...), to)
}

func TestSockets(t *testing.T) {
	if !inOwnHost(t) {
		return
	}
	lab.Run(t, "sh", "-ec", `
		ip link add lan up type bridge
		ip address add 10.0.0.2/24 dev lan
		for n in 1 2 3 4; do
			ip netns add s$n
			ip link add to$n master lan up type veth peer name eth0 netns s$n address 52:54:00:00:00:0$n
			ip -n s$n link set eth0 up
		done
		ip -n s3 address add 10.0.0.3/24 dev eth0
		ip link set to4 nomaster
		ip address add 10.4.0.1/24 dev to4
		ip -n s4 address add 10.4.0.4/24 dev eth0
		ip -n s4 route add default via 10.4.0.1
		ip link add off type bridge
		dnsmasq --conf-file=/dev/null --port=0 --interface=lan --no-ping --dhcp-range=10.0.0.200,10.0.0.249 --leasefile-ro --user=root --pid-file=`)
	config := testConfig(t)
	sockets := func() string {
		return lab.Run(t, "sh", "-c", `ss -Hlnptu0 | grep -c "pid=$0," || true`, fmt.Sprint(os.Getpid()))
	}
	check := func() {
		t.Helper()
		if warnings, err := Check(config); warnings != nil || err != nil {
			t.Error(warnings, err)
		}
	}
	check()
	release := must(Reserve(t.Context(), config, nil))
	lab.Eventually(t, "no socket while nobody is armed", func() bool { return sockets() == "0" })

	first, second := newClient(t, nil, 1), newClient(t, nil, 2)
	first.armed, second.armed = must(Arm(t.Context(), config, first.boot())), must(Arm(t.Context(), config, second.boot()))
	release()
	check()
	if open := sockets(); open != "4" {
		t.Errorf("%s sockets for two servers", open)
	}

	t.Log("a request in a VLAN is not heard, or this one would end the boot")
	inNamespace("s1", func() {
		socket := must(packet.Listen(must(net.InterfaceByName("eth0")), packet.Datagram, syscall.ETH_P_8021Q, nil))
		defer socket.Close()
		conn := nclient4.NewBroadcastUDPConn(inVLAN{socket}, &net.UDPAddr{Port: dhcpv4.ClientPort})
		must(conn.WriteTo(first.packet(dhcpv4.MessageTypeDiscover, rom(pxeClass, 27)), nclient4.DefaultServers))
	})

	t.Log("a vendor's ROM is served, and a stranger on the LAN is not")
	file := leaseBeside(t, "s1", first, uefi)
	readRequest := []byte("\x00\x01" + file + "\x00octet\x00")
	var stranger net.PacketConn
	inNamespace("s3", func() { stranger = must(net.ListenPacket("udp4", ":0")) })
	must(stranger.WriteTo(readRequest, &net.UDPAddr{IP: net.IPv4(10, 0, 0, 2), Port: tftpPort}))
	if body, err := fetch("s3", "http://10.0.0.2:8069/"); err == nil {
		t.Errorf("a stranger got %q", body)
	}
	pxe, answer := must(dial("s1", "udp", "10.0.0.2:4011")), make([]byte, maxPacket)
	must(pxe.Write(first.packet(dhcpv4.MessageTypeRequest, uefi)))
	if ack := must(dhcpv4.FromBytes(answer[:must(pxe.Read(answer))])); ack.BootFileName != file {
		t.Error(ack.Summary())
	}
	var content bytes.Buffer
	inNamespace("s1", func() { must(must(must(tftp.NewClient("10.0.0.2:69")).Receive(file, "octet")).WriteTo(&content)) })
	if !bytes.Equal(content.Bytes(), must(os.ReadFile("/usr/lib/ipxe/snponly.efi"))) {
		t.Errorf("got %d bytes that are not the package's loader", content.Len())
	}
	must(0, must(stranger.(*net.UDPConn).SyscallConn()).Control(func(fd uintptr) {
		if n, _, err := syscall.Recvfrom(int(fd), answer, 0); err == nil {
			t.Errorf("a stranger got %q", answer[:n])
		}
	}))

	t.Log("the ports are closed from another interface")
	if _, err := dial("s4", "tcp", "10.0.0.2:8069"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("HTTP: %v", err)
	}
	for _, port := range []string{"69", "4011"} {
		conn := must(dial("s4", "udp", "10.0.0.2:"+port))
		must(conn.Write(readRequest))
		if _, err := conn.Read(answer); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("port %s: %v", port, err)
		}
	}

	bootByIPXE := func(namespace string, c *client) {
		t.Helper()
		_, installer := urls(t, must(fetch(namespace, leaseBeside(t, namespace, c, ipxe))))
		wantText(t, must(fetch(namespace, installer+"/seed")), "/seed of "+c.mac.String())
		if err := c.armed.Wait(t.Context()); err != nil {
			t.Error(err)
		}
		c.armed.Close()
	}
	bootByIPXE("s1", first)
	lab.Run(t, "sh", "-ec", "ip link set lan down; ip link set lan up")
	bootByIPXE("s2", second)
	lab.Eventually(t, "no socket after the last Close", func() bool { return sockets() == "0" })

	t.Log("iPXE does without the ports that another program has")
	defer must(net.ListenPacket("udp4", ":69")).Close()
	defer must(net.ListenPacket("udp4", ":4011")).Close()
	wantText(t, must(Check(config)), "another program has UDP port 69", "another program has UDP port 4011")
	first.armed = must(Arm(t.Context(), config, first.boot()))
	bootByIPXE("s1", first)

	defer must(net.Listen("tcp4", ":8069")).Close()
	for name, want := range map[string]string{"lan": "another program has TCP port 8069", "off": "off is down", "to1": "to1 has no IPv4 address"} {
		config.Interface = name
		_, err := Check(config)
		wantText(t, err, want)
		_, err = Arm(t.Context(), config, first.boot())
		wantText(t, err, want)
	}
	if len(claims) != 0 {
		t.Errorf("still held: %v", claims)
	}
}
