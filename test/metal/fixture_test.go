// Package metal tests the whole program on the lab's simulated servers, through their BMCs and real network boots.
package metal

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// patience is lab.Patience for what takes an emulated boot.
const patience = 10 * time.Minute

// site has the bridge, netboot and servers of a rack. Its machines serve the file "page".
type site struct {
	*rig.Site
	t    *testing.T
	rack *lab.Rack
}

func newSite(t *testing.T) *site {
	t.Helper()
	lab.Docker(t)
	t.Parallel()
	return siteIn(t, lab.NewRack(t))
}

func siteIn(t *testing.T, rack *lab.Rack) *site {
	s := &site{Site: rig.NewOn(t, rack.Host), t: t, rack: rack}
	s.Write("page", "first")
	s.Write("refit.d/preset.yaml", fmt.Sprintf(`presets:
  tiny:
    image: %q
    interfaces: [{bridge: br-lan}]
    files:
      /www/index.html: {source: page}
`, rack.Image))
	return s
}

// add puts a server into the rack and into refit.yaml.
func (s *site) add(options ...string) *lab.Server {
	s.t.Helper()
	server := s.rack.Add(options...)
	s.Spec(s.rack.Spec())
	s.t.Cleanup(func() {
		if console := server.Console(); s.t.Failed() {
			s.t.Logf("%s: %s\nits console ends with:\n%s", server.Name, story(server.Boots()), strings.ReplaceAll(console[max(0, len(console)-2000):], "\x1b", ""))
		}
	})
	return server
}

// declare gives a machine the preset and these keys, one on each line.
func (s *site) declare(name, keys string) {
	s.Write("refit.d/"+name+".yaml", "machines:\n  "+name+":\n    extends: tiny\n    "+strings.ReplaceAll(keys, "\n", "\n    ")+"\n")
}

// netbootTimeout is for a test that has to wait it out.
func (s *site) netbootTimeout(limit string) {
	s.Edit("refit.yaml", "netboot:\n", "netboot:\n  timeout: "+limit+"\n")
}

func (s *site) prints(code int, command string, wanted ...string) rig.Result {
	s.t.Helper()
	result := s.Run(strings.Fields(command)...)
	s.check(result, code, wanted)
	return result
}

// ends is prints for a command that is under way.
func (s *site) ends(command *rig.Process, code int, wanted ...string) {
	s.t.Helper()
	s.check(command.Wait(), code, wanted)
}

func (s *site) check(result rig.Result, code int, wanted []string) {
	s.t.Helper()
	s.t.Log(result)
	if result.Code != code || slices.ContainsFunc(wanted, func(text string) bool { return !strings.Contains(result.Output(), text) }) {
		s.t.Fatalf("want exit status %d, and %q in the output", code, wanted)
	}
}

// address returns that of a machine that is ready on what the directory says.
func (s *site) address(name string) string {
	s.t.Helper()
	status := s.Status()[name]
	if status.State != "ready" || !status.InSync || len(status.Addresses) != 1 {
		s.t.Fatalf("want %s ready and in sync at one address, got %+v", name, status)
	}
	return status.Addresses[0]
}

// servers has NAME:POWER:HOLDER for each.
func (s *site) servers() string {
	s.t.Helper()
	var listed struct {
		Servers []struct{ Name, Power, Holder string }
	}
	s.JSON(&listed, "servers")
	var words []string
	for _, server := range listed.Servers {
		words = append(words, server.Name+":"+server.Power+":"+server.Holder)
	}
	return strings.Join(words, " ")
}

func (s *site) leased(address string) bool {
	s.t.Helper()
	return strings.Contains(s.Host.Sh("cat /var/lib/refit-host/leases.json 2>/dev/null || true"), `"`+address+`"`)
}

func (s *site) inGuest(address, script string) string {
	s.t.Helper()
	said, err := s.rack.Try(address, script)
	if err != nil {
		s.t.Fatal(err)
	}
	return said
}

func (s *site) expectInGuest(address, script, want string) {
	s.t.Helper()
	expect(s.t, script, s.inGuest(address, script), want)
}

// identity prints which server a guest runs on, as identityOf does.
const identity = "echo $(cat /sys/class/net/eth0/address /sys/class/dmi/id/product_uuid)"

func identityOf(server *lab.Server) string { return server.MAC + " " + server.UUID }

// partition returns where one lies on its disk, such as vda1.
func (s *site) partition(address, name string) lab.Extent {
	s.t.Helper()
	var start, size int64
	if _, err := fmt.Sscan(s.inGuest(address, "cd /sys/class/block/"+name+" && cat start size"), &start, &size); err != nil {
		s.t.Fatal(err)
	}
	return lab.Extent{Start: start * 512, End: (start + size) * 512}
}

// await is lab.Eventually for what takes a boot. It gives up early if one of the commands ends.
func (s *site) await(what string, condition func() bool, commands ...*rig.Process) {
	s.t.Helper()
	for began := time.Now(); !condition(); time.Sleep(200 * time.Millisecond) {
		if time.Since(began) > patience || slices.ContainsFunc(commands, (*rig.Process).Ended) {
			s.t.Fatalf("gave up after %s waiting for: %s", time.Since(began).Round(time.Second), what)
		}
	}
}

// awaitGuest waits until the tiny guest has booted on the server for the nth time.
func (s *site) awaitGuest(server *lab.Server, n int, command *rig.Process) {
	s.t.Helper()
	s.await("the guest to boot", func() bool { return strings.Count(server.Console(), "tiny guest: booted") == n }, command)
}

// fill puts somebody's data on all of a server's disks, so that a write of zeros shows too.
func (s *site) fill(server *lab.Server) {
	s.t.Helper()
	for _, disk := range server.Disks() {
		info, err := os.Stat(disk)
		if err == nil {
			err = os.WriteFile(disk, bytes.Repeat([]byte("data"), int(info.Size()/4)), 0o600)
		}
		if err != nil {
			s.t.Fatal(err)
		}
	}
}

// unwritten returns a check that the servers have written nothing since, and that each disk has the same bytes.
func (s *site) unwritten(servers ...*lab.Server) func() {
	s.t.Helper()
	state := func() (all string) {
		for _, server := range servers {
			writes := 0
			for _, boot := range server.Boots() {
				writes += len(boot.Writes)
			}
			all += fmt.Sprintf("%s: %d writes, %s\n", server.Name, writes, server.Digests())
		}
		return all
	}
	before := state()
	return func() { s.t.Helper(); expect(s.t, "the disks", state(), before) }
}

// story has a word for each boot: "disk", or what a boot from the network did.
// That is "look" without a write, "erase" if it wrote the disk's start, and else "write".
func story(boots []lab.Boot) string {
	var words []string
	for _, boot := range boots {
		switch {
		case boot.From == "disk":
			words = append(words, "disk")
		case len(boot.Writes) == 0:
			words = append(words, "look")
		case slices.ContainsFunc(boot.Writes, func(w lab.Extent) bool { return w.Start == 0 }):
			words = append(words, "erase")
		default:
			words = append(words, "write")
		}
	}
	return strings.Join(words, " ")
}

func (s *site) expectBoots(server *lab.Server, want string, on bool) {
	s.t.Helper()
	expect(s.t, "the boots of "+server.Name, story(server.Boots()), want)
	expect(s.t, server.Name+" is on", server.IsOn(), on)
}

func expectWritesWithin(t *testing.T, what string, boot lab.Boot, allowed lab.Extent) {
	t.Helper()
	for _, write := range boot.Writes {
		if write.Start < allowed.Start || write.End > allowed.End {
			t.Fatalf("%s wrote %+v, outside %+v", what, write, allowed)
		}
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}
