package metal

import (
	"path/filepath"
	"testing"

	"refit/internal/lab"
)

func TestTheExampleWorksWithTheLabsAddresses_Long(t *testing.T) {
	s := newSite(t)
	first, second := s.add("firmware=uefi", "disk=SERIAL-OF-A"), s.add("firmware=uefi", "disk=SERIAL-OF-B")
	s.Remove("refit.d")
	lab.Run(t, "cp", "-RT", "../../examples/metal", s.Dir)
	guest := filepath.Dir(s.rack.Image)
	for from, to := range map[string]string{
		"ipmi://198.51.100.7":    first.BMC,
		"redfish://198.51.100.8": second.BMC,
		"change-me":              "secret",
		"00:00:5e:00:53:01":      first.MAC,
		"00:00:5e:00:53:02":      second.MAC,
		"192.0.2.":               "10.0.0.",
		"/srv/boot/vmlinuz":      guest + "/vmlinuz",
		"/srv/boot/initrd.img":   guest + "/installer-initrd",

		"/srv/images/debian-13-generic-amd64.raw": s.rack.Image,
	} {
		s.Edit("refit.yaml", from, to)
	}

	s.prints(0, "validate")
	s.prints(0, "doctor")
	expect(t, "servers", s.servers(), "rack1-a:off: rack1-b:off:")
	s.prints(1, "deploy", "refit deploy --install db")
	s.prints(0, "plan --install db", "SERIAL-OF-A", "SERIAL-OF-B")
	s.prints(2, "deploy --install db", "--yes")
	s.expectBoots(first, "", false)

	s.prints(0, "deploy --install db --yes")
	s.expectInGuest(s.address("db"), "cat /etc/motd", "Hello from refit")
	s.prints(0, "status")
	s.prints(0, "logs db", "SERIAL-OF-A", "tiny guest: booted")

	s.prints(0, "destroy --yes")
	s.expectBoots(first, "erase disk", false)
	s.expectBoots(second, "", false)
}
