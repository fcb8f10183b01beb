// Package signals turns the names of signals into this host's numbers.
package signals

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The real-time signals, as glibc and Docker count them.
const (
	firstRealTime = 34
	lastRealTime  = 64
)

// Parse takes a number, or a name such as SIGHUP, hup or SIGRTMIN+3.
func Parse(name string) (syscall.Signal, error) {
	short := strings.TrimPrefix(strings.ToUpper(name), "SIG")
	if signal := unix.SignalNum("SIG" + short); signal != 0 {
		return signal, nil
	}
	base := 0
	if offset, ok := strings.CutPrefix(short, "RTMIN"); ok {
		base, short = firstRealTime, offset
	} else if offset, ok := strings.CutPrefix(short, "RTMAX"); ok {
		base, short = lastRealTime, offset
	}
	if n, err := strconv.Atoi(short); (err == nil || short == "") && base+n > 0 && base+n <= lastRealTime {
		return syscall.Signal(base + n), nil
	}
	return 0, fmt.Errorf("unknown signal %q", name)
}
