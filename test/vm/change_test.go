package vm

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"refit/test/internal/rig"
)

func TestAChangeReachesTheGuestAndKeepsItsDiskAndIdentity(t *testing.T) {
	const awkward = `/etc/it's $(a) <b> & "c"`
	keys := fmt.Sprintf(`disk: {size: 8MiB}
ready: {port: 80, path: /}
user_data: "#cloud-config\nruncmd: [one]\n"
files:
  /etc/dropped: {content: old}
  %q: {content: "$(x) 'y'", mode: "0640", owner: "33:34"}`, awkward)
	s := newSite(t, keys)
	s.OK("deploy")
	s.inGuest("echo kept >/root/data; sync")
	s.expectInGuest(`cat /www/index.html /etc/dropped /etc/it*; stat -c ' %a %u:%g %n' /etc/it*`, "firstold$(x) 'y' 640 33:34 "+awkward)
	s.expectInGuest("stat -c %a /run/refit-seed/user-data /run/refit-seed/refit | xargs", "600 700")
	identity := func() string { return s.virsh("domuuid") + s.inGuest("cat /sys/class/net/eth0/address") }
	before, same := identity(), s.untouched()

	s.Prints(0, "deploy", "nothing to do")
	if err := os.RemoveAll(s.State); err != nil {
		t.Fatal(err)
	}
	s.OK("deploy")
	same()

	s.declare(strings.Replace(keys, "[one]", "[two]", 1))
	s.Prints(0, "plan", "the guest will reboot", "runcmd included")
	s.declare(strings.Replace(keys, "  /etc/dropped: {content: old}\n", "", 1))
	s.Write("page", "second")
	s.Prints(0, "plan", "/etc/dropped removed", "+ second", "only bootcmd runs again")
	s.OK("deploy")

	s.expectInGuest("cat /root/data /www/index.html; test ! -e /etc/dropped", "kept\nsecond")
	expect(t, "UUID and MAC", identity(), before)
	expect(t, "domains", s.domains(), s.domain)
	expect(t, "addresses", fmt.Sprint(s.Status()["db"].Addresses), "["+s.bridge.IP(guestNumber)+"]")
	s.Prints(0, "logs db", "tiny guest: booted")
}

func TestARollbackGivesTheGuestItsOwnFileBack_Long(t *testing.T) {
	s := newSite(t, "disk: {size: 8MiB}")
	s.OK("deploy")
	s.inGuest("echo own >/etc/app.conf; chmod 604 /etc/app.conf; mkdir -m 751 /own; ln -s /etc /trap; chown -h 7 /trap; sync")
	s.Write("conf/a", "A")
	s.declare("disk: {size: 8MiB}\nfiles: {/etc/app.conf: {content: bad}, /own: &conf {source: conf, owner: '7:7'}, /trap: *conf}\nready: {port: 81}")
	s.OK("deploy", "--no-wait")
	s.AwaitStatus("db", "proved", func(w rig.Workload) bool { return strings.Contains(w.Reason, "port 81") })
	s.expectInGuest("cat /etc/app.conf; stat -c %u /own /etc", "bad7\n0")

	s.OK("rollback", "db")
	s.expectInGuest("cat /etc/app.conf; stat -c %a:%u /etc/app.conf /own", "own\n604:0\n751:0")
}

func TestAChangeLandsWhateverTheGuestDoes(t *testing.T) {
	s := newSite(t, "vars: {flags: fail=panic}")
	s.Prints(1, "deploy", "the guest crashed: Kernel panic")
	expect(t, "state", s.Status()["db"].State, "failed")

	s.declare("vars: {flags: fail=reboot}\nstop_grace_period: 1s")
	s.OK("deploy", "--no-wait")
	s.awaitConsole("tiny guest: rebooting")
	expect(t, "state in a boot loop", s.Status()["db"].State, "starting")

	s.declare("vars: {flags: power=ignore}\nstop_grace_period: 1s")
	s.OK("deploy")
	s.declare("") // whose grace period of a minute a paused guest must not be given
	s.OK("deploy")

	s.virsh("suspend")
	s.Write("page", "after a pause")
	s.Prints(0, "deploy", "(paused, as it was suspended")
	s.expectInGuest("cat /www/index.html", "after a pause")

	s.virsh("managedsave")
	s.Write("page", "after a managed save")
	s.OK("deploy")
	s.expectInGuest("cat /www/index.html", "after a managed save")

	s.OK("stop", "db")
	s.Prints(0, "logs db", "tiny guest: powering off")
}

func TestADiskThatAnswersWithoutThisRevisionIsNotReadyAndIsRolledBack_Long(t *testing.T) {
	s := newSite(t, "disk: {size: 8MiB}")
	s.OK("deploy")
	good := s.Status()["db"].Running

	s.Write("page", "second")
	deaf := "disk: {size: 16MiB}\nvars: {flags: seed=ignore}\nready: {port: 80, path: /, %s}"
	s.declare(fmt.Sprintf(deaf, "proof: false"))
	s.OK("deploy", "--no-wait")
	s.awaitConsole("tiny guest: booted")
	s.expectInGuest("cat /www/index.html", "first")
	expect(t, "state without proof", s.Status()["db"].State, "ready")

	s.declare(fmt.Sprintf(deaf, "timeout: 2s"))
	s.Prints(1, "deploy", "waiting for it to prove this start and this hash", "| tiny guest: booted", "rolled back to "+good[:8])
	s.expectInGuest("cat /sys/block/vda/size", fmt.Sprint(16<<20/512))
}

func TestKVMThatCannotWorkFailsAtOnceAndQEMURepairsIt(t *testing.T) {
	s := newSiteOnOwnHost(t, "virt_type: kvm")
	s.onHost("sh", "-c", `sed -E 's/ (vmx|svm)\b//' /proc/cpuinfo >/run/cpuinfo && mount --bind /run/cpuinfo /proc/cpuinfo`)
	s.Prints(1, "deploy", "no vmx or svm flag", "write `virt_type: qemu`")
	expect(t, "state", s.Status()["db"].State, "failed")
	expect(t, "domains", s.domains(), "")

	s.declare("virt_type: qemu")
	s.OK("deploy")
	status, same := s.Status()["db"], s.untouched()
	expect(t, "status", status.State+" "+status.VirtType, "ready qemu")

	s.declare("virt_type: kvm")
	s.Prints(0, "plan", "virt_type: qemu -> kvm", "kvm cannot work")
	s.Prints(1, "deploy", "kvm cannot work", "it keeps running revision")
	same()

	s.declare("")
	s.Prints(0, "plan", "virt_type auto is qemu", "no vmx or svm flag")
	s.Prints(0, "status", "vm/qemu", "no vmx or svm flag")

	s.onHost("sed", "-i", "s/^flags.*/& vmx/", "/run/cpuinfo")
	s.onHost("sh", "-c", "umount /proc/cpuinfo && mount --bind /run/cpuinfo /proc/cpuinfo")
	s.Prints(0, "plan", "virt_type auto is qemu", "libvirt cannot use /dev/kvm")
}

func TestALibvirtNetworkGivesAnAddressThatIsProbed_Long(t *testing.T) {
	s := newSiteOnOwnHost(t, "interfaces: [{network: default}]\nready: {port: 80}")
	s.Prints(1, "deploy", `network "default" is not active`)

	s.Write("network.xml", `<network><name>closed</name><dns enable='no'/>
		<ip address='198.19.0.1' prefix='24'><dhcp><range start='198.19.0.7' end='198.19.0.7'/></dhcp></ip></network>`)
	s.onHost("virsh", "net-create", s.Path("network.xml"))
	s.Edit("refit.yaml", "network: default", "network: closed")
	s.OK("deploy")
	expect(t, "addresses", fmt.Sprint(s.Status()["db"].Addresses), "[198.19.0.7]")
}
