package vm

import (
	"fmt"
	"strings"
	"testing"
)

func TestARemovedVMIsGoneForRealAndKeepsItsData(t *testing.T) {
	s := newSite(t, "")
	s.declare("firmware: uefi\nmachine: q35\nmemory: 256MiB\ndisk: {size: 8MiB}\nkernel: " + s.guest.PackedKernel)
	s.OK("deploy")
	s.inGuest("test -d /sys/firmware/efi")
	expect(t, "its address answers", s.bridge.Answers(guestNumber), true)
	s.virsh("snapshot-create-as", "--disk-only", "--diskspec", "vda,file=/var/lib/libvirt/images/"+s.Name+".snapshot")
	s.virsh("managedsave")

	s.spec("")
	s.Prints(0, "deploy", "1 removed (db)")

	expect(t, "domains", s.domains(), "")
	expect(t, "its address answers", s.bridge.Answers(guestNumber), false)
	expect(t, "its disk and NVRAM", len(s.data()), 2)
	expect(t, "managed saves", s.onHost("find", "/var/lib/libvirt/qemu/save", "-name", s.Name+"*"), "")
}

func TestOtherOwnersDomainsAreNamedAndNeverTouched(t *testing.T) {
	s := newSite(t, "stop_grace_period: 0s")
	s.Write("foreign.xml", fmt.Sprintf("<domain type='qemu'><name>%s</name><memory unit='MiB'>16</memory><os><type>hvm</type></os></domain>", s.domain))
	s.onHost("virsh", "define", s.Path("foreign.xml"))
	before := s.virsh("dumpxml")
	s.Prints(1, "deploy", "domain "+s.domain+" exists and was not made by refit")
	s.OK("destroy", "--yes", "--data")
	expect(t, "the foreign domain", s.virsh("dumpxml"), before)
	s.virsh("undefine")

	// A clone has the label of its original.
	s.OK("deploy", "--no-wait")
	clone := strings.NewReplacer(s.domain+"<", s.domain+"-clone<", "<uuid>"+s.virsh("domuuid")+"</uuid>", "").Replace(s.virsh("dumpxml", "--inactive"))
	s.Write("clone.xml", clone)
	s.onHost("virsh", "define", s.Path("clone.xml"))
	s.OK("destroy", "--yes")
	expect(t, "domains", s.domains(), s.domain+"-clone")
	s.onHost("virsh", "undefine", s.domain+"-clone")
}

func TestTroubleWithLibvirtdHarmsNoGuestAndNoContainer_Long(t *testing.T) {
	s := newSiteOnOwnHost(t, "")
	container := func(word string) {
		s.Write("refit.d/web.yaml", "containers: {web: {image: busybox:lab, init: true, network_mode: none, ready: {stable: 0s}, command: [sleep, "+word+"]}}")
	}
	container("1001")
	agent := s.Agent("--rescan", "1h")
	s.AwaitSync("db")
	same := s.untouched()

	s.Host.FreezeLibvirt()
	container("1002")
	s.OK("deploy", "web")
	expect(t, "the container's command", s.onHost("docker", "inspect", "--format={{.Args}}", s.Name+"-web"), "[1002]")

	s.Host.StopLibvirt()
	s.OK("pause")
	s.spec("")
	s.Prints(1, "deploy --prune", "libvirt is not running")
	expect(t, "state without libvirtd", s.Status()["db"].State, "unknown")
	s.declare("")
	s.OK("resume")
	s.Host.StartLibvirt()
	s.AwaitSync("db")
	same()

	s.virsh("destroy")
	agent.Await("msg=start workload=db")
	s.AwaitSync("db")
}
