package metal

import (
	"strings"
	"testing"
)

func TestAChangeOfFilesRewritesOnlyTheSeed_Long(t *testing.T) {
	s := newSite(t)
	server := s.add()
	const keys = "servers: [s1]\nstop_grace_period: 20s\nready: {port: 80, path: /, timeout: 90s}\n"
	s.declare("db", keys)
	s.prints(0, "deploy --install db --yes")
	address := s.address("db")
	seed := s.partition(address, "vda64")
	s.inGuest(address, "echo kept >/root/data")
	expectPage := func(page string, changes int) {
		t.Helper()
		s.expectInGuest(address, "cat /root/data /www/index.html", "kept\n"+page)
		s.expectBoots(server, "erase disk"+strings.Repeat(" write disk", changes), true)
		for _, boot := range server.Boots()[2:] {
			if boot.From == "network" {
				expectWritesWithin(t, "a change", boot, seed)
			}
		}
	}

	s.Write("page", "second")
	s.prints(0, "plan", "/www/index.html")
	s.prints(0, "deploy")
	expectPage("second", 1)
	expect(t, "clean shutdowns", strings.Count(server.Console(), "tiny guest: powering off"), 1)

	server.Hang()
	s.Write("page", "third")
	s.prints(0, "deploy")
	expectPage("third", 2)
	expect(t, "its address", s.address("db"), address)

	// This one boots and proves itself, and then fails its probe.
	s.Write("page", "fourth")
	s.declare("db", strings.Replace(keys, "path: /,", "path: /missing,", 1))
	s.prints(1, "deploy", "rolled back")
	expectPage("third", 4)
	s.prints(0, "logs db", "seed")
}
