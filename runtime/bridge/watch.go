//go:build linux

package bridge

import (
	"context"
	"errors"
	"strings"

	"github.com/vishvananda/netlink"
)

func (*manager) Watch(ctx context.Context, changed func()) error {
	linkEvents, addressEvents := make(chan netlink.LinkUpdate), make(chan netlink.AddrUpdate)
	done := make(chan struct{})
	defer close(done)
	if err := netlink.LinkSubscribe(linkEvents, done); err != nil {
		return err
	}
	defer drain(linkEvents)
	if err := netlink.AddrSubscribe(addressEvents, done); err != nil {
		return err
	}
	defer drain(addressEvents)
	defer watchFirewall(changed)()
	for open, matters := true, true; open; {
		if matters {
			changed()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case event, more := <-linkEvents:
			open, matters = more, more && !isContainers(event.Attrs().Name)
		case event, more := <-addressEvents:
			open, matters = more, more && !event.LinkAddress.IP.IsLinkLocalUnicast()
		}
	}
	return errors.New("the kernel's events were lost")
}

// isContainers reports whether a link has Docker's name for a container's veth. Those come and go with every
// container.
func isContainers(name string) bool {
	return strings.HasPrefix(name, "veth") && len(name) == len("veth1234567")
}

// drain lets a subscription end that is about to deliver an event.
func drain[T any](events <-chan T) {
	go func() {
		for range events {
		}
	}()
}
