package netboot

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"refit/runtime/machine/internal/smbios"
)

const (
	pxePort   = 4011
	maxPacket = 1500

	pxeClass, httpClass = "PXEClient", "HTTPClient"

	// The rest are iPXE's own options, which lie inside that one.
	ipxeOptions  = dhcpv4.GenericOptionCode(175)
	ipxePriority = 1
	ipxeHTTP     = 19
	ipxeBzImage  = 24
	ipxeEFI      = 36
)

// bootAtOnce is PXE's discovery control with bit 3 set: fetch the offer's file, with no menu and no further request.
var bootAtOnce = dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, []byte{6, 1, 8, 255})

var everyone = net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// answerBroadcast takes a packet for port 67 and the source of its frame. It returns the offers, and the MAC to send them to.
func (r *responder) answerBroadcast(packet []byte, source net.HardwareAddr) (offers []*dhcpv4.DHCPv4, to net.HardwareAddr) {
	request := parseRequest(packet)
	if request == nil || !slices.Equal(source, request.ClientHWAddr) {
		return nil, nil
	}
	a := r.find(func(a *Armed) bool { return a.has(source) })
	if a == nil {
		r.noteStranger(request)
		return nil, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case !a.booting():
	case bootClass(request) == "":
		a.ordinaryDHCP = true
	case request.MessageType() == dhcpv4.MessageTypeRequest:
		a.noteLease(request)
	case request.MessageType() == dhcpv4.MessageTypeDiscover:
		offers = a.offers(request)
	}
	if request.IsBroadcast() {
		return offers, everyone
	}
	return offers, source
}

// answerPXE takes a packet for port 4011, where a firmware that has its address may ask for the file's name again.
func (r *responder) answerPXE(packet []byte, source netip.Addr) *dhcpv4.DHCPv4 {
	request, a := parseRequest(packet), r.bootingAt(source)
	if request == nil || a == nil || !a.has(request.ClientHWAddr) || bootClass(request) != pxeClass {
		return nil
	}
	if kind := request.MessageType(); kind != dhcpv4.MessageTypeRequest && kind != dhcpv4.MessageTypeInform {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	file := a.bootFile(request)
	if file == "" {
		return nil
	}
	return r.reply(request, dhcpv4.MessageTypeAck, file)
}

// parseRequest returns nil for all but a client's request on this LAN.
func parseRequest(packet []byte) *dhcpv4.DHCPv4 {
	request, err := dhcpv4.FromBytes(packet)
	if err != nil || request.OpCode != dhcpv4.OpcodeBootRequest || !request.GatewayIPAddr.IsUnspecified() {
		return nil
	}
	return request
}

func (r *responder) noteStranger(request *dhcpv4.DHCPv4) {
	if bootClass(request) == "" {
		return
	}
	r.find(func(a *Armed) bool {
		a.stranger = request.ClientHWAddr.String()
		if smbios.Same(uuidOf(request), a.boot.UUID) {
			a.sibling = a.stranger
		}
		return false
	})
}

// noteLease learns the server's address from its request to the LAN's DHCP server, which is broadcast.
func (a *Armed) noteLease(request *dhcpv4.DHCPv4) {
	if address, ok := netip.AddrFromSlice(request.RequestedIPAddress().To4()); ok && a.stage >= offered {
		a.leased, a.leasing = address, false
		a.reach(leased)
		if !a.responder.address.Contains(address) { // the installer gets no gateway
			a.say("%s", a.cause())
		}
	}
}

func (a *Armed) offers(request *dhcpv4.DHCPv4) []*dhcpv4.DHCPv4 {
	a.reach(offered)
	if given := uuidOf(request); given != "" && a.boot.UUID != "" && !smbios.Same(given, a.boot.UUID) {
		a.otherUUID = given
	}
	file := a.bootFile(request)
	if file == "" {
		return nil
	}
	a.leasing = true
	offer := a.responder.reply(request, dhcpv4.MessageTypeOffer, file)
	if a.firmware.http && !isIPXE(request) {
		return []*dhcpv4.DHCPv4{offer}
	}
	offer.UpdateOption(bootAtOnce)
	if !a.firmware.uefi || isIPXE(request) {
		return []*dhcpv4.DHCPv4{offer}
	}
	// Older EDK2 drops a proxy's offer that has PXE's options. It takes a plain one, and then asks port 4011.
	return []*dhcpv4.DHCPv4{offer, a.responder.reply(request, dhcpv4.MessageTypeOffer, file)}
}

// bootFile returns what the client is to fetch, or notes why there is nothing and returns "".
func (a *Armed) bootFile(request *dhcpv4.DHCPv4) string {
	r := a.responder
	var architecture uint16 // a BIOS may leave it out
	if given := request.ClientArch(); len(given) > 0 {
		architecture = uint16(given[0])
	}
	client, ok := r.firmwares[architecture]
	if !ok {
		a.fail(fmt.Errorf("%s has firmware of the architecture %d (%s), which cannot run the installer, as that needs x86-64",
			a.mac, architecture, iana.Arch(architecture)))
		return ""
	}
	a.firmware = client
	if runsScript(request) {
		if a.stage >= loaderAsked {
			a.reach(loaderRuns)
		}
		a.say("iPXE asks for a network boot (%s)", client.name)
		a.scriptToken = cmp.Or(a.scriptToken, rand.Text())
		return r.url(a.scriptToken)
	}
	a.say("the firmware asks for a network boot (%s)", client.name)
	if _, err := client.loader.find(); err != nil {
		a.fail(fmt.Errorf("%s needs iPXE, but %w", a.mac, err))
		return ""
	}
	if client.http {
		return r.url(a.filesToken) + "/" + client.loader.name
	}
	if r.noTFTP != nil {
		a.obstacle = fmt.Errorf("%s needs iPXE by TFTP, but %w", a.mac, r.noTFTP)
		if client.uefi { // it may go on to HTTP
			a.say("%v", a.obstacle)
		} else {
			a.fail(a.obstacle)
		}
		return ""
	}
	return client.loader.name
}

func (r *responder) reply(request *dhcpv4.DHCPv4, kind dhcpv4.MessageType, file string) *dhcpv4.DHCPv4 {
	self := net.IP(r.address.Addr().AsSlice())
	reply := &dhcpv4.DHCPv4{
		OpCode: dhcpv4.OpcodeBootReply, HWType: request.HWType, TransactionID: request.TransactionID, Flags: request.Flags,
		ClientHWAddr: request.ClientHWAddr, ClientIPAddr: request.ClientIPAddr, YourIPAddr: net.IPv4zero, ServerIPAddr: self, BootFileName: file,
		Options: dhcpv4.OptionsFromList(dhcpv4.OptMessageType(kind), dhcpv4.OptServerIdentifier(self), dhcpv4.OptClassIdentifier(bootClass(request))),
	}
	dhcpv4.WithOptionCopied(request, dhcpv4.OptionClientMachineIdentifier)(reply)
	if isIPXE(request) { // without this, it prefers a file that the LAN's DHCP server names
		reply.UpdateOption(dhcpv4.OptGeneric(ipxeOptions, []byte{ipxePriority, 1, 1}))
	}
	return reply
}

// bootClass is empty for a request that is not for a network boot.
func bootClass(request *dhcpv4.DHCPv4) string {
	for _, class := range []string{pxeClass, httpClass} {
		if strings.HasPrefix(request.ClassIdentifier(), class) {
			return class
		}
	}
	return ""
}

func isIPXE(request *dhcpv4.DHCPv4) bool { return slices.Contains(request.UserClass(), "iPXE") }

// runsScript reports whether the client is an iPXE that can fetch and start Linux. Some cards' ROMs are builds that cannot.
func runsScript(request *dhcpv4.DHCPv4) bool {
	features := dhcpv4.Options{}
	if !isIPXE(request) || features.FromBytes(request.GetOneOption(ipxeOptions)) != nil {
		return false
	}
	return features[ipxeHTTP] != nil && (features[ipxeBzImage] != nil || features[ipxeEFI] != nil)
}

// uuidOf reads option 97, in the byte order of most firmware. It returns "" if that names no server.
func uuidOf(request *dhcpv4.DHCPv4) string {
	option := request.GetOneOption(dhcpv4.OptionClientMachineIdentifier)
	if len(option) != 17 || option[0] != 0 {
		return ""
	}
	if id := smbios.Swap(uuid.UUID(option[1:])); id != uuid.Nil && id != uuid.Max {
		return id.String()
	}
	return ""
}

// servePXE answers on port 4011 until conn is closed.
func (r *responder) servePXE(conn net.PacketConn) {
	packet := make([]byte, maxPacket)
	for {
		n, peer, err := conn.ReadFrom(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		if reply := r.answerPXE(packet[:n], addressOf(peer.String())); reply != nil {
			_, _ = conn.WriteTo(reply.ToBytes(), peer) // the firmware asks again
		}
	}
}
