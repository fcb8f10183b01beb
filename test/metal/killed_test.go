package metal

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
)

// imageEnd is the size of the tiny guest's image. The installer writes the seed, further on, once it has the whole image.
const imageEnd = 44 << 20

func wroteAt(boot lab.Boot, from, to int64) bool {
	return slices.ContainsFunc(boot.Writes, func(w lab.Extent) bool { return w.Start < to && from < w.End })
}

func TestAnInstallIsFinishedOrReportedAfterRefitIsKilled_Long(t *testing.T) {
	for _, stage := range []struct {
		name    string
		reached func(boots []lab.Boot) bool
		// finishes is set if the installer needs refit no longer.
		finishes bool
		// erases counts the boots that do, in all.
		erases int
	}{
		{"at power-on", func(boots []lab.Boot) bool { return len(boots) > 0 }, false, 1},
		{"at the first write", func(boots []lab.Boot) bool { return len(boots) > 0 && len(boots[0].Writes) > 0 }, false, 2},
		{"before it hears that all is written", func(boots []lab.Boot) bool { return len(boots) > 0 && wroteAt(boots[0], imageEnd, 90<<20) }, true, 1},
		{"before the proof", func(boots []lab.Boot) bool { return len(boots) > 1 }, true, 1},
	} {
		t.Run(stage.name, func(t *testing.T) {
			s := newSite(t)
			server := s.add("disk=BOOT1,slow")
			s.declare("db", "servers: [s1]")
			install := s.Start("deploy", "--install", "db", "--yes")
			s.await("that stage", func() bool { return stage.reached(server.Boots()) }, install)
			install.Signal(syscall.SIGKILL)
			s.ends(install, -1)
			if stage.finishes {
				s.await("the partition table", func() bool {
					writes := server.Boots()[0].Writes
					return writes[len(writes)-1].Start == 0
				})
			}

			s.prints(0, "status")
			s.prints(0, "servers")
			before := strings.Count(story(server.Boots()), "erase")
			plain := s.Run("deploy")
			t.Log(plain)
			expect(t, "erases after a plain deploy", strings.Count(story(server.Boots()), "erase"), before)
			if plain.Code != 0 && !strings.Contains(plain.Output(), "refit deploy --install db") {
				t.Fatal("it has neither finished the install, nor said how to")
			}

			s.prints(0, "deploy --install db --yes")
			s.expectInGuest(s.address("db"), identity+" $(cat /www/index.html)", identityOf(server)+" first")
			expect(t, "erases in "+story(server.Boots()), strings.Count(story(server.Boots()), "erase"), stage.erases)
		})
	}
}

func TestAHalfWrittenSeedIsWrittenAgain_Long(t *testing.T) {
	s := newSite(t)
	server := s.add("disk=BOOT1,slow")
	s.declare("db", "servers: [s1]")
	s.prints(0, "deploy --install db --yes")
	s.inGuest(s.address("db"), "echo kept >/root/data")

	s.Write("page", "second")
	change := s.Start("deploy")
	s.await("a write to the seed", func() bool { return story(server.Boots()) == "erase disk write" }, change)
	change.Signal(syscall.SIGKILL)
	server.PowerOff()
	s.ends(change, -1)

	// The seed on the disk is now neither the old one nor the new.
	s.Write("page", "first")
	s.prints(0, "deploy")
	s.expectInGuest(s.address("db"), "cat /root/data /www/index.html", "kept\nfirst")
	s.expectBoots(server, "erase disk write write disk", true)
}
