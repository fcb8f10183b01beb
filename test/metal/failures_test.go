package metal

import (
	"fmt"
	"strings"
	"testing"

	"refit/internal/lab"
)

// Each part goes on from the one before it, as every boot takes many seconds.
func TestAMachineLeavesADeadDiskBehindAndNoOldInstallPassesForIt(t *testing.T) {
	s := newSite(t)
	first, second := s.add("disk=BOOT1,dead"), s.add("disk=DATA,1M", "disk=BOOT2")
	s.declare("db", "servers: [s1, s2]")

	address := s.movesOnFromADeadDisk(first, second)
	s.keepsRunningBesideANewImage(second)
	s.isOffBeforeItsAddressIsFree(second, address)
	s.isNotTheOldInstall(second, address)
	s.expectBoots(first, "erase", false)
}

func (s *site) movesOnFromADeadDisk(first, second *lab.Server) (address string) {
	data := func() string { return lab.Run(s.t, "cksum", second.Disks()[0]) }
	before := data()
	s.prints(0, "deploy --install db --yes", "BOOT1", "BOOT2", "the write failed")

	address = s.address("db")
	s.expectBoots(first, "erase", false)
	s.expectBoots(second, "erase disk", true)
	s.expectInGuest(address, identity, identityOf(second))
	s.expectInGuest(address, "cat /www/index.html", "first")
	named := "grep -rliF -e %s -e %s /run/refit-seed | wc -l"
	s.expectInGuest(address, fmt.Sprintf(named, first.MAC, first.UUID), "0")
	s.expectInGuest(address, fmt.Sprintf("grep -cF %s /run/refit-seed/network-config", second.MAC), "1")
	expect(s.t, "the other disk", data(), before)
	expect(s.t, "servers", s.servers(), "s1:off: s2:on:db")
	return address
}

func (s *site) keepsRunningBesideANewImage(server *lab.Server) {
	s.declare("db", "servers: [s1, s2]\nimage: "+s.rack.GzipImage)
	s.prints(1, "deploy", "refit deploy --install db")
	s.prints(0, "status", "refit deploy --install db")

	s.declare("db", fmt.Sprintf("servers: [s1, s2]\nimage: {path: %s, sha256: %s}", s.rack.Image, strings.Repeat("ab", 32)))
	s.prints(1, "deploy --install db --yes", strings.Repeat("ab", 32))
	s.expectBoots(server, "erase disk", true)
}

func (s *site) isOffBeforeItsAddressIsFree(server *lab.Server, address string) {
	// The guest only notes the power button, and the test decides when it goes off.
	s.inGuest(address, `printf '#!/bin/sh\necho button pressed >/dev/console\n' >/etc/acpi/PWRF/00000080`)
	removal := s.Start("destroy", "--yes")
	s.await("the power button", func() bool { return strings.Contains(server.Console(), "button pressed") }, removal)
	expect(s.t, "its address is leased while it runs", s.leased(address), true)
	s.inGuest(address, "poweroff -f -d 1 >/dev/null 2>&1 &")

	s.ends(removal, 0)
	s.expectBoots(server, "erase disk", false)
	expect(s.t, "its address is leased", s.leased(address), false)
	s.prints(0, "servers", "the data of db")
}

// The new install is to have the old one's name, address, server and files.
func (s *site) isNotTheOldInstall(server *lab.Server, address string) {
	server.BlockNetboot()
	s.netbootTimeout("90s")
	s.declare("db", "servers: [s2]")
	install := s.Start("deploy", "--install", "--reinstall", "db", "--yes")

	s.awaitGuest(server, 2, install)
	s.expectInGuest(address, identity+" $(cat /www/index.html)", identityOf(server)+" first")
	expect(s.t, "the new machine has that address", s.leased(address), true)

	s.ends(install, 1, "no network boot")
	expect(s.t, "db is ready", s.Status()["db"].State == "ready", false)
	s.expectBoots(server, "erase disk write", false) // the old install's own writes
}

func TestAnOldInstallThatBootsInPlaceOfTheNewOneGivesNoProof_Long(t *testing.T) {
	s := newSite(t)
	server := s.add("disk=NEW", "disk=OLD") // its firmware boots only the last
	s.declare("db", "servers: [s1]\nready: {timeout: 90s}")
	s.prints(0, "deploy --install db --yes")
	address := s.address("db")

	s.Edit("refit.yaml", "serial: OLD", "serial: NEW")
	install := s.Start("deploy", "--install", "db", "--yes")
	s.awaitGuest(server, 2, install)
	s.expectInGuest(address, identity+" $(grep -o '^/dev/vd..* /run/refit-seed' /proc/mounts)", identityOf(server)+" /dev/vdb64 /run/refit-seed")
	s.ends(install, 1, "no proof", "it is another install")
	s.expectBoots(server, "erase disk erase disk", false)
}
