package netboot

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"

	"github.com/pin/tftp/v3"
)

const (
	tftpPort = 69
	// maxTransfers bounds the sockets that one server's requests can take.
	maxTransfers = 8
)

var errNoFile = errors.New("no such file")

// serveTFTP answers on conn until stop, which frees the port at once.
func (r *responder) serveTFTP(conn net.PacketConn) (stop func()) {
	server := tftp.NewServer(func(name string, transfer io.ReaderFrom) error {
		peer := transfer.(tftp.OutgoingTransfer).RemoteAddr()
		return r.sendLoader(name, addressOf(peer.String()), transfer)
	}, nil)
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = server.Serve(armedOnly{conn, r}) // it fails only for a conn without an address
	}()
	return func() {
		go server.Shutdown() // it waits for transfers to servers that are off by now
		conn.Close()
		<-served
	}
}

// armedOnly drops all but an armed server's read requests, so that others do not even get an error.
type armedOnly struct {
	net.PacketConn
	responder *responder
}

func (c armedOnly) ReadFrom(packet []byte) (int, net.Addr, error) {
	for {
		n, peer, err := c.PacketConn.ReadFrom(packet)
		if err != nil || bytes.HasPrefix(packet[:n], []byte{0, 1}) && c.responder.bootingAt(addressOf(peer.String())) != nil {
			return n, peer, err
		}
	}
}

func (r *responder) sendLoader(name string, peer netip.Addr, transfer io.ReaderFrom) error {
	a := r.bootingAt(peer)
	if a == nil {
		return errNoFile
	}
	a.mu.Lock()
	a.transfers++
	crowded := a.transfers > maxTransfers
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.transfers--
	}()
	if crowded {
		return errors.New("too many transfers")
	}
	content := a.openLoader(strings.TrimPrefix(name, "/"))
	if content == nil {
		return errNoFile
	}
	// UEFI first asks only for the size, and ends that transfer with an error.
	if _, err := transfer.ReadFrom(bytes.NewReader(content)); err != nil {
		return err
	}
	a.note(loaderSent)
	return nil
}
