package libvirt_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/libvirt"
)

// Procedure numbers from libvirt's remote_protocol.x.
const (
	subscribe   = 316
	unsubscribe = 317
)

// libvirtd 9.0 can crash when a client unsubscribes and hangs up. It seldom does, so this checks the calls.
func TestAWatchEndsWithoutUnsubscribing(t *testing.T) {
	host := lab.NewBareHost(t)
	host.StartLibvirt()
	uri, daemon, _ := strings.Cut(host.LibvirtURI(), "socket=")
	relay, err := new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(t.TempDir(), "sock"))
	if err != nil {
		t.Fatal(err)
	}
	defer relay.Close()
	t.Setenv("LIBVIRT_DEFAULT_URI", uri+"socket="+relay.Addr().String())
	watcher := libvirt.New(runtime.Site{Name: lab.Site(t)}).(runtime.Watcher)

	for range 200 {
		calls := make(chan []uint32, 1)
		go func() { calls <- relayOneClient(t.Context(), relay, daemon) }()
		ctx, end := context.WithCancel(t.Context())
		err := watcher.Watch(ctx, func(string) { end() })
		end()
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("the watch ended with %v", err)
		}
		if sent := <-calls; !slices.Contains(sent, subscribe) || slices.Contains(sent, unsubscribe) {
			t.Fatalf("the watch called %v, want %d and never %d", sent, subscribe, unsubscribe)
		}
	}
}

// relayOneClient returns the procedures that the client called before it hung up.
func relayOneClient(ctx context.Context, relay net.Listener, daemon string) (procedures []uint32) {
	client, err := relay.Accept()
	if err != nil {
		return nil
	}
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "unix", daemon)
	if err != nil {
		return nil
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }()

	calls := io.TeeReader(client, server)
	for {
		var head struct{ Length, Program, Version, Procedure uint32 }
		if binary.Read(calls, binary.BigEndian, &head) != nil {
			return procedures
		}
		procedures = append(procedures, head.Procedure)
		_, _ = io.CopyN(io.Discard, calls, int64(head.Length)-int64(binary.Size(head)))
	}
}
