package metal

import (
	"strings"
	"testing"

	"refit/internal/lab"
)

// swapped returns two servers whose disks have one serial, and whose BMCs' addresses are swapped in the directory.
func (s *site) swapped() (first, second *lab.Server) {
	first, second = s.add("disk=BOOT"), s.add("disk=BOOT")
	s.fill(first)
	s.fill(second)
	s.Edit("refit.yaml", first.BMC, "other")
	s.Edit("refit.yaml", second.BMC, first.BMC)
	s.Edit("refit.yaml", `"other"`, `"`+second.BMC+`"`)
	s.declare("db", "servers: [s1]")
	return first, second
}

func TestASwappedBMCAddressWritesNoDisk_Long(t *testing.T) {
	s := newSite(t)
	first, second := s.swapped()
	s.netbootTimeout("60s")
	same := s.unwritten(first, second)

	s.prints(1, "deploy --install db --yes", second.MAC)
	same()
	s.expectBoots(first, "", false)
	s.expectBoots(second, "look", false)
}

func TestSwappedBMCAddressesWriteNoDiskWhenBothServersAreArmed_Long(t *testing.T) {
	s := newSite(t)
	first, second := s.swapped()
	s.declare("web", "servers: [s2]")
	s.netbootTimeout("3m")
	same := s.unwritten(first, second)

	s.prints(1, "deploy --install db web --yes", "wrong machine")
	same()
	s.expectBoots(first, "look", false)
	s.expectBoots(second, "look", false)
}

func TestOnlyExactlyOneDiskWithTheSerialIsWritten_Long(t *testing.T) {
	s := newSite(t)
	server := s.add("disk=DATA", "disk=TWIN", "disk=TWIN,nvme")
	s.fill(server)
	same := s.unwritten(server)
	s.declare("db", "servers: [s1]")

	s.prints(1, "deploy --install db --yes", "several disks", "vdb", "nvme0n1")
	same()

	s.Edit("refit.yaml", "serial: TWIN", "serial: DAT")
	s.prints(1, "deploy --install db --yes", "no such disk", `"DATA"`)
	same()
	s.expectBoots(server, "look look", false)
}

func TestServersAndTheirDisksAreListedWithoutAWrite_Long(t *testing.T) {
	s := newSite(t)
	first, second := s.add("disk=DATA,200M", "disk=FAST,nvme"), s.add()
	s.fill(first)
	same := s.unwritten(first, second)
	second.PowerOn()
	second.Hang() // its firmware would keep a core busy
	expect(t, "servers", s.servers(), "s1:off: s2:on:")

	s.prints(2, "servers disks s1", "--yes")
	s.expectBoots(first, "", false)
	s.prints(0, "servers disks s1 --yes", first.UUID, first.MAC, "DATA", "209.7 MB", "FAST")
	same()
	s.expectBoots(first, "look", false)
	s.expectBoots(second, "disk", true)

	s.Edit("refit.yaml", "password: secret", "password: swordfish")
	if result := s.prints(1, "servers", "password"); strings.Contains(result.Output(), "swordfish") {
		t.Fatal("the password is printed")
	}
}

func TestAnAgentNeverInstallsAndARebootWritesNothing_Long(t *testing.T) {
	s := newSite(t)
	server, spare := s.add(), s.add()
	s.fill(spare)
	same := s.unwritten(spare)
	s.declare("db", "servers: [s1, s2]")
	agent := s.Agent()
	s.agentHolds()
	s.expectBoots(server, "", false)

	s.prints(0, "deploy --install db --yes")
	address := s.address("db")
	root := s.partition(address, "vda1")
	s.inGuest(address, "echo kept >/root/data")
	s.prints(0, "deploy --install db --yes", "needs no install")

	s.declare("db", "servers: [s1, s2]\nimage: "+s.rack.GzipImage)
	s.agentHolds()
	s.expectBoots(server, "erase disk", true)
	s.declare("db", "servers: [s1, s2]")
	s.AwaitSync("db")

	// Its firmware tries the network first, with the agent running. Then only the guest writes, in its own root.
	s.OK("pause")
	server.PowerOff()
	server.PowerOnFromNetwork()
	s.OK("resume")
	s.awaitGuest(server, 2, agent)
	s.AwaitState("db", "ready")
	s.expectBoots(server, "erase disk write", true)
	expectWritesWithin(t, "the reboot", server.Boots()[2], root)
	expect(t, "the installer's boots", strings.Count(server.Console(), "refit installer: started"), 1)

	// After a power cut, the agent switches it on from its disk.
	server.PowerOff()
	s.awaitGuest(server, 3, agent)
	s.AwaitState("db", "ready")
	s.expectBoots(server, "erase disk write disk", true)
	expectWritesWithin(t, "the boot after a power cut", server.Boots()[3], root)
	s.expectInGuest(address, "cat /root/data", "kept")
	s.expectBoots(spare, "", false)
	same()
}

// agentHolds waits until the agent has acted on the directory as it is now, and checks that db waits for an install.
func (s *site) agentHolds() {
	s.t.Helper()
	s.Write("refit.d/mark.yaml", "processes: {mark: {command: [sleep, 3600], environment: {MARK: "+lab.Site(s.t)+"}, ready: {stable: 0s}}}")
	s.AwaitSync("mark")
	s.prints(0, "status", "refit deploy --install db")
}
