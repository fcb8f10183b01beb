//go:build linux

package bridge

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// watchFirewall calls changed after the tables, chains or rules of nftables have changed. Where the kernel
// does not tell, as with iptables-legacy, the next rescan finds out.
func watchFirewall(changed func()) (stop func()) {
	// A reload is many changes in a row.
	const quiet = 300 * time.Millisecond
	socket, err := nl.Subscribe(unix.NETLINK_NETFILTER, unix.NFNLGRP_NFTABLES)
	if err != nil {
		return func() {}
	}
	go func() {
		timer := time.AfterFunc(quiet, changed)
		timer.Stop()
		defer timer.Stop()
		for {
			switch messages, _, err := socket.Receive(); {
			case errors.Is(err, unix.ENOBUFS), slices.ContainsFunc(messages, concernsRules):
				timer.Reset(quiet)
			case err != nil:
				return
			}
		}
	}()
	return socket.Close
}

// concernsRules leaves out the elements of sets, which a tool such as fail2ban changes all the time.
func concernsRules(message syscall.NetlinkMessage) bool {
	return message.Header.Type&0xff <= unix.NFT_MSG_DELRULE
}
