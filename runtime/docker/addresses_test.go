package docker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/docker"
	"refit/spec"
)

func addressesOf(inst runtime.Instance) string { return strings.Join(inst.Addresses, " ") }

// stranger starts a container that is not the site's on its default network.
func (s *site) stranger(options ...string) {
	s.Helper()
	id := s.docker(slices.Concat([]string{"run", "--detach", "--stop-signal=KILL", "--network", s.name + "_default"}, options, []string{"busybox:lab", "sleep", "3600"})...)
	s.Cleanup(func() { s.docker("rm", "--force", id) })
}

func TestAddressesOnPodman_Long(t *testing.T) {
	if inPodmanHost(t) {
		t.Run("together", TestContainersThatAreReplacedTogetherKeepTheirAddresses)
		t.Run("stopped", TestNobodyIsGivenTheAddressOfAStoppedContainer_Long)
		t.Run("taken", TestAContainerStartsAlthoughItsAddressWasTaken_Long)
		t.Run("failed", TestAFailedStartKeepsTheAddressForTheNextTry_Long)
		t.Run("networks", TestAddressesAreKeptOnEachOpenNetworkAndUnderAnotherName_Long)
	}
}

func TestContainersThatAreReplacedTogetherKeepTheirAddresses(t *testing.T) {
	s := newSite(t)
	a, b := s.revision("a", idle()), s.revision("b", idle())
	oldA, oldB := s.start(a), s.start(b)
	s.must(s.Stop(t.Context(), oldA))
	s.equal(addressesOf(s.start(b, oldB)), addressesOf(oldB))
	s.equal(addressesOf(s.start(a, oldA)), addressesOf(oldA))
}

func TestNobodyIsGivenTheAddressOfAStoppedContainer_Long(t *testing.T) {
	s := newSite(t)
	// These names have one checksum, so each would pick the same address.
	first, second := s.revision("plumless", idle()), s.revision("buckeroo", idle())
	old := s.start(first)
	s.must(s.Stop(t.Context(), old))
	s.stranger()
	s.start(second)
	if output := s.check(first, "ip -4 address"); strings.Contains(output, old.Addresses[0]+"/") {
		t.Errorf("a check has %s:\n%s", old.Addresses[0], output)
	}

	// A driver that remembers nothing replaces it, and then goes back.
	s.fullDriver = docker.New(runtime.Site{Name: s.name, StateDir: t.TempDir(), RunDir: t.TempDir()}).(fullDriver)
	next := s.start(first)
	s.equal(addressesOf(next), addressesOf(old))
	s.must(s.Stop(t.Context(), next))
	s.must(s.Activate(t.Context(), old))
	s.equal(addressesOf(s.observe(old)), addressesOf(next))
}

func TestContainersThatAreStagedAtOnceGetAnAddressEach_Long(t *testing.T) {
	s := newSite(t)
	rev := s.revision("app", idle())
	rev.Beside = true
	staged := make([]runtime.Instance, 6)
	var group errgroup.Group
	for i := range staged {
		group.Go(func() (err error) {
			staged[i], err = s.Stage(t.Context(), rev)
			return err
		})
	}
	s.must(group.Wait())
	asked := map[string]bool{}
	for _, inst := range staged {
		asked[s.inspect(inst.ID, "{{range .NetworkSettings.Networks}}{{.IPAMConfig.IPv4Address}}{{end}}")] = true
	}
	s.equal(fmt.Sprint(len(asked)), fmt.Sprint(len(staged)))
}

func TestAContainerStartsAlthoughItsAddressWasTaken_Long(t *testing.T) {
	s := newSite(t)
	rev := s.revision("app", idle())
	client, old := s.start(s.revision("client", idle())), s.start(rev)
	next := s.stage(rev)
	s.must(s.Stop(t.Context(), old))
	s.stranger("--ip", old.Addresses[0])
	s.must(s.Activate(t.Context(), next))
	s.must(s.Remove(t.Context(), old))
	next = s.observe(next)
	s.equal(next.Stale, "")
	s.resolves(client, "app", next)

	// Its successor gets one that it can keep.
	next = s.start(rev, next)
	s.equal(addressesOf(s.start(rev, next)), addressesOf(next))
}

func TestAFailedStartKeepsTheAddressForTheNextTry_Long(t *testing.T) {
	s := newSite(t)
	old := s.start(s.revision("app", idle()))
	c := idle(spec.Mount{Type: "bind", Source: t.TempDir(), Target: "/tools"})
	c.Command[0] = "/tools/sleep"
	next := s.stage(s.revision("app", c))
	s.must(s.Stop(t.Context(), old))
	s.failsWith(s.Activate(t.Context(), next), "/tools/sleep")
	lab.Run(t, "cp", "/bin/busybox", c.Mounts[0].Source+"/sleep")
	s.must(s.Activate(t.Context(), next))
	s.equal(addressesOf(s.observe(next)), addressesOf(old))
}

func TestAddressesAreKeptOnEachOpenNetworkAndUnderAnotherName_Long(t *testing.T) {
	s := newSite(t)
	c := idle()
	c.Networks = []spec.Attachment{{Network: spec.Network{Name: s.name + "_a"}}, {Network: spec.Network{Name: s.name + "_b", Internal: true}}}
	rev := s.revision("app", c)
	first := s.start(rev)
	rev.Beside = true
	old := s.start(rev, first)
	if slices.ContainsFunc(old.Addresses, func(address string) bool { return slices.Contains(first.Addresses, address) }) {
		t.Errorf("instances that were to overlap have %v and %v", first.Addresses, old.Addresses)
	}
	const macs = "cat /sys/class/net/*/address | sort"
	before := s.sh(old, macs)
	c.ContainerName = s.name
	next := s.start(s.revision("app", c), old)
	s.equal(addressesOf(next), addressesOf(old))
	if engineCommand() == "podman" { // Docker tells the neighbours of a new MAC
		s.equal(s.sh(next, macs), before)
	}
}

func TestANetworkWithASubnetOfItsOwnIsMadeAsWritten_Long(t *testing.T) {
	s := newSite(t)
	c := idle()
	c.Networks = []spec.Attachment{{Network: spec.Network{Name: s.name + "_own", Subnets: []spec.Subnet{{Subnet: "10.213.7.0/24"}}}}}
	s.equal(addressesOf(s.start(s.revision("app", c))), "10.213.7.2")
	s.equal(s.inspect(s.name+"_own", "{{range .IPAM.Config}}{{.Subnet}} {{.IPRange}}{{end}}"), "10.213.7.0/24")
}

func TestAScratchNetworkThatWasLeftBehindIsUsedUp_Long(t *testing.T) {
	s := newSite(t)
	s.docker("network", "create", "--label", "refit.site="+s.name, s.name+"_default-refit-scratch-subnet")
	s.start(s.revision("app", idle()))
	s.equal(s.docker("network", "ls", "--format={{.Name}}", "--filter=label=refit.site="+s.name), s.name+"_default")
	s.equal(s.docker("network", "ls", "--format={{.Name}}", "--filter=label=refit.kept", "--filter=name="+s.name), s.name+"_default")
}
