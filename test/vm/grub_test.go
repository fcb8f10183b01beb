package vm

import (
	"regexp"
	"strings"
	"testing"
)

// noKernel takes the direct boot and the machine type out of the preset.
const noKernel = "kernel:\ninitrd:\ncmdline:\nmachine:\n"

// fromDisk has db boot as a cloud image does, with further keys.
func (s *site) fromDisk(keys string) {
	s.declare(noKernel + "disk: {base: " + s.guest.Disk + "}\n" + keys)
}

// dropVideo restarts db with the domain that refit defined before it added a video device.
func (s *site) dropVideo() {
	s.t.Helper()
	s.virsh("destroy")
	s.Write("domain.xml", regexp.MustCompile(`(?s)<video>.*</video>`).ReplaceAllString(s.virsh("dumpxml"), ""))
	s.onHost("virsh", "define", s.Path("domain.xml"))
	s.virsh("start")
}

func TestAGuestThatHangsInGRUBWithoutVideoIsToldSoAndThenBoots_Long(t *testing.T) {
	s := newSite(t, "")
	s.fromDisk("stop_grace_period: 0s\nready: {timeout: 2s}")
	s.OK("deploy", "--no-wait")
	s.dropVideo()
	s.Prints(1, "deploy", "no video device", "refit reconfigure --force db")

	s.fromDisk("stop_grace_period: 0s")
	s.OK("reconfigure", "--force", "db")
	s.expectInGuest("cat /www/index.html; test ! -e /sys/firmware/efi", "first")
	if logs := s.Prints(0, "logs db", "Loading Linux").Stdout; strings.Contains(logs, "\x1b") {
		t.Errorf("GRUB's screen controls are in the logs: %q", logs)
	}
}

func TestGRUBBootsUnderUEFI_Long(t *testing.T) {
	s := newSite(t, "")
	s.fromDisk("firmware: uefi\nmemory: 256MiB")
	s.OK("deploy")
	s.expectInGuest("cat /www/index.html; test -d /sys/firmware/efi", "first")
	s.Prints(0, "logs db", "Loading Linux")
}

func TestTheVideoDeviceMovesNoOther_Long(t *testing.T) {
	s := newSite(t, "")
	addresses := func(keys string) string {
		s.declare(strings.Replace(noKernel, "machine:", keys, 1) + "disk: {size: 8MiB}\nstop_grace_period: 0s")
		s.OK("deploy", "--no-wait")
		s.Write("domain.xml", s.virsh("dumpxml"))
		return s.onHost("xmllint", "--xpath", "//devices/*[not(self::video)]/address", s.Path("domain.xml"))
	}
	for machine := range strings.FieldsSeq("pc q35") {
		keys := "machine: " + machine
		expect(t, "addresses on "+machine, addresses(keys), addresses(keys+"\nxml: <video><model type='none'/></video>"))
	}
}
