package metal

import (
	"strings"
	"testing"

	"refit/internal/lab"
)

func TestThreeServersOfThreeFirmwaresInstallSideBySide_Long(t *testing.T) {
	lab.Docker(t)
	s := siteIn(t, lab.NewRack(t)) // alone, as it keeps the cores busy
	servers := map[string]*lab.Server{"bios": s.add(), "uefi": s.add("firmware=uefi"), "pxe": s.add("firmware=uefi-pxe")}
	for name, server := range servers {
		s.declare(name, "servers: ["+server.Name+"]\nfiles: {/etc/name: {content: "+name+"}}")
	}

	install := s.Start("deploy", "--install", "bios", "uefi", "pxe", "--yes")
	s.await("all three to be in their first boot at once", func() bool {
		for _, server := range servers {
			if boots := server.Boots(); len(boots) != 1 || boots[0].Ended {
				return false
			}
		}
		return true
	}, install)
	s.ends(install, 0)

	for name, server := range servers {
		address := s.address(name)
		s.expectInGuest(address, identity+" $(cat /etc/name)", identityOf(server)+" "+name)
		expect(t, name+" has booted by UEFI", strings.Contains(s.inGuest(address, "ls /sys/firmware"), "efi"), name != "bios")
		s.expectBoots(server, "erase disk", true)
	}
	s.prints(0, "destroy --yes")
	expect(t, "servers", s.servers(), "s1:off: s2:off: s3:off:")
}
