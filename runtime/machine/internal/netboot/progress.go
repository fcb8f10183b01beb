package netboot

import (
	"fmt"
	"slices"
	"strings"
)

// stage is how far a boot has got.
type stage int

const (
	silent stage = iota
	offered
	leased
	loaderAsked
	loaderSent
	loaderRuns
	scriptSent
	filesSent
	reported
)

// progress is what has been seen of a boot, for its error.
type progress struct {
	// stage is the furthest, as a firmware that fails goes on to try other ways.
	stage    stage
	firmware firmware
	// failure is why the boot cannot succeed, and obstacle why one of the firmware's ways cannot.
	failure, obstacle error
	// otherUUID is what the MAC gave as its UUID, if that is not the expected one.
	otherUUID string
	// sibling is another MAC that asked with the expected UUID, and stranger the last to ask that is not armed.
	sibling, stranger string
	// ordinaryDHCP is set once the MAC has asked for an address and not for a boot.
	ordinaryDHCP bool
	said         []string
}

// booting reports whether the firmware is still answered. It and the next three need a.mu.
func (a *Armed) booting() bool {
	return a.open.Err() == nil && a.stage != reported && a.failure == nil
}

// say reports a line once.
func (a *Armed) say(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	if a.open.Err() == nil && len(a.said) < cap(a.lines) && !slices.Contains(a.said, line) {
		a.said = append(a.said, line)
		a.lines <- line
	}
}

func (a *Armed) reach(next stage) {
	if !a.booting() {
		return
	}
	a.stage = max(a.stage, next)
	if next == reported {
		close(a.settled)
	}
}

func (a *Armed) fail(cause error) {
	if a.booting() {
		a.failure = cause
		close(a.settled)
	}
}

// note is reach for a caller that does not hold a.mu.
func (a *Armed) note(next stage) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reach(next)
}

func (a *Armed) explain(headline error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stage == reported {
		return nil
	}
	text := a.cause()
	if a.otherUUID != "" {
		text += fmt.Sprintf("; also, its firmware gave the UUID %s and not %s, so check that `mac` and `bmc` are of one server", a.otherUUID, a.boot.UUID)
	}
	return fmt.Errorf("%w: %s", headline, text)
}

func (a *Armed) cause() string {
	r := a.responder
	switch {
	case a.failure != nil:
		return a.failure.Error()
	case a.stage == silent:
		return a.causeOfSilence()
	case a.obstacle != nil && a.stage < loaderAsked:
		return a.obstacle.Error()
	case a.stage == offered:
		return fmt.Sprintf("%s asked for one and was answered, but took no address; refit gives out none, "+
			"so check that a DHCP server on the LAN of %s has one for it", a.mac, a.config.Interface)
	case !r.address.Contains(a.leased):
		return fmt.Sprintf("%s leased the address %s, but refit answers at %s, the first address of %s; "+
			"have the DHCP server give it one in that subnet", a.mac, a.leased, r.address, a.config.Interface)
	case a.stage == leased:
		return fmt.Sprintf("%s asked for one and leased %s, but fetched nothing; check that this host's firewall lets in UDP ports %d and %d "+
			"and TCP port %d on %s, and that no other boot server answers it", a.mac, a.leased, tftpPort, pxePort, r.port, a.config.Interface)
	case a.stage == loaderAsked:
		return fmt.Sprintf("%s asked for iPXE, but did not fetch all of it; check the link, and that no firewall drops the transfer, "+
			"which TFTP makes from a UDP port of its own", a.mac)
	case a.stage == loaderSent && a.firmware.uefi:
		return fmt.Sprintf("%s fetched iPXE, which did not start; if Secure Boot is on, turn it off, as iPXE is not signed", a.mac)
	case a.stage == loaderSent:
		return fmt.Sprintf("%s fetched iPXE, which then asked for nothing; see the server's console, and try a boot by UEFI", a.mac)
	case a.stage == loaderRuns:
		return fmt.Sprintf("iPXE started on %s, but did not fetch its script; check that this host's firewall lets in TCP port %d on %s",
			a.mac, r.port, a.config.Interface)
	case a.stage == scriptSent:
		return fmt.Sprintf("%s fetched iPXE's script, but not all of the kernel and the initrd; check the link, or raise netboot.timeout if it is slow", a.mac)
	}
	return fmt.Sprintf("%s fetched the kernel and the initrd, but the installer did not report; check that the initrd is that kernel's and has "+
		"the driver for this network card, and that the server has the memory to unpack it; its console may say more", a.mac)
}

func (a *Armed) causeOfSilence() string {
	text := []string{fmt.Sprintf("%s did not ask for one on %s", a.mac, a.config.Interface)}
	switch {
	case a.sibling != "":
		text = append(text, fmt.Sprintf("%s did, with this server's UUID, so first check that `bmc` is not another server's, "+
			"and only then whether `mac` names the wrong port", a.sibling))
	case a.ordinaryDHCP:
		text = append(text, "it asked only for an address, so it seems to have booted from a disk",
			"check that its firmware has network boot turned on for that port, in the mode that the BMC is asked for (UEFI or BIOS)")
	default:
		text = append(text, "check that this port is on that LAN and has network boot turned on, and raise netboot.timeout if the server is slow to start")
		if a.stranger != "" {
			text = append(text, a.stranger+" did ask, in case `mac` is mistyped")
		}
	}
	return strings.Join(text, "; ")
}
