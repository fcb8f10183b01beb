//go:build !linux

package netboot

import (
	"errors"
	"net"
	"syscall"
)

var errNeedsLinux = errors.New("network boot needs Linux")

func bindTo(*net.Interface) func(string, string, syscall.RawConn) error {
	return func(string, string, syscall.RawConn) error { return errNeedsLinux }
}

func (*responder) serveDHCP(*net.Interface) (func(), error) { return nil, errNeedsLinux }
