package vm

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

const images = "/var/lib/libvirt/images/"

func (s *site) awaitReason(words string) {
	s.t.Helper()
	s.AwaitStatus("db", "held with: "+words, func(w rig.Workload) bool { return strings.Contains(w.Reason, words) })
}

func TestSnapshotsCommitsAndDumpsOnEveryEngineRestartNothing_Long(t *testing.T) {
	s := newSiteOnOwnHost(t, "disk: {size: 8MiB}\nready: {log: 'tiny guest: booted'}")
	s.Write("refit.d/others.yaml", `containers: {web: {image: busybox:lab, init: true, network_mode: none, command: [sleep, 3600]}}
lxd: {box: {image: `+s.Host.StartLXD()+`}}`)
	agent := s.Agent()
	inSync := func() {
		for _, name := range []string{"db", "web", "box"} {
			s.AwaitSync(name)
		}
	}
	inSync()
	sh := func(script string) string {
		t.Helper()
		return s.onHost("env", "vm="+s.domain, "web="+s.Name+"-web", "box="+s.Name+"-box", "out="+images, "sh", "-ec", script)
	}
	const starts = `docker inspect --format '{{.Id}} {{.State.StartedAt}}' $web; lxc list -f csv -c p ^$box$`
	before, sameBoot := sh(starts), s.untouched()

	count := 0
	for round := range 3 {
		for _, command := range []string{
			"virsh snapshot-create-as $vm internal$n",
			"virsh snapshot-create-as $vm --disk-only --no-metadata --diskspec vda,file=$out/top$n; virsh blockcommit $vm vda --active --pivot",
			"virsh snapshot-create-as $vm --no-metadata --memspec $out/memory --diskspec vda,file=$out/live$n; virsh blockcommit $vm vda --active --pivot; rm $out/memory",
			"virsh dump $vm $out/dump --memory-only; rm $out/dump",
			"virsh save $vm $out/saved; virsh restore $out/saved",
			"virsh managedsave $vm; virsh start $vm",
			"docker commit $web backup:$n",
			"docker export -o $out/export.tar $web",
			"lxc snapshot $box",
			"lxc export -q $box $out/export.tgz",
			"lxc copy -q $box $box-copy$n",
		} {
			sh(fmt.Sprintf("n=%d; %s", round, command))
			count++
		}
	}

	// A package upgrade restarts the daemons, and has virtlogd run itself anew.
	s.virsh("managedsave")
	s.Host.RestartLibvirt()
	s.AwaitState("db", "paused")
	s.virsh("start")
	sh("kill -USR1 $(cat /run/virtlogd.pid)")
	s.Host.RestartLibvirt()
	s.Host.KillLXD()
	s.Host.StartLXD()

	inSync()
	s.Prints(0, "deploy", "nothing to do")
	sameBoot()
	expect(t, "the containers' starts", sh(starts), before)
	for _, unwanted := range []string{"msg=start ", "msg=replace "} {
		if strings.Contains(agent.Output(), unwanted) {
			t.Errorf("the agent logged %q", unwanted)
		}
	}
	t.Logf("%d operations restarted nothing", count)
}

func TestAnEditDuringAJobWaitsForItAndThenLands_Long(t *testing.T) {
	s := newSite(t, "disk: {size: 8MiB}")
	s.Agent("--rescan", "1h")
	s.AwaitSync("db")
	same := s.untouched()

	mirror := images + s.Name + ".mirror"
	t.Cleanup(func() { _ = os.Remove(mirror) })
	s.virsh("blockcopy", "vda", mirror, "--transient-job", "--wait")
	s.Write("page", "second")
	s.awaitReason("waiting for a block copy of vda")
	same()
	s.virsh("blockjob", "vda", "--abort")
	s.AwaitSync("db")
	s.expectInGuest("cat /www/index.html", "second")

	// Between the two steps of this backup, no job runs.
	overlay := images + s.Name + ".overlay"
	t.Cleanup(func() { _ = os.Remove(overlay) })
	s.virsh("snapshot-create-as", "--disk-only", "--no-metadata", "--diskspec", "vda,file="+overlay)
	s.inGuest("echo kept >/root/data; sync")
	s.Write("page", "third")
	s.awaitReason("no longer writes to")
	s.virsh("blockcommit", "vda", "--active", "--pivot")
	s.AwaitSync("db")
	s.expectInGuest("cat /root/data /www/index.html", "kept\nthird")
}

// newSiteWithPool has db's disk in a pool that is a file system of its own. Its files stay in /run/volume while it is unmounted.
func newSiteWithPool(t *testing.T, size string) (s *site, mount func()) {
	s = newSiteOnOwnHost(t, "disk: {size: 64MiB, pool: data}")
	s.Host.Sh("mkdir /run/volume /var/lib/pool; mount -t tmpfs -o mode=711,size=" + size + " volume /run/volume")
	mount = func() { s.onHost("mount", "--bind", "/run/volume", "/var/lib/pool") }
	mount()
	s.onHost("virsh", "pool-define-as data dir --target /var/lib/pool; pool-start data")
	return s, mount
}

func TestAVMWaitsForItsPoolAndStartsEmptyOnlyWhenTold_Long(t *testing.T) {
	s, mount := newSiteWithPool(t, "128M")
	s.Agent()
	s.AwaitSync("db")
	s.inGuest("echo kept >/root/data; sync")
	unmount := func() {
		s.OK("stop", "db")
		s.onHost("umount", "/var/lib/pool")
		s.OK("resume", "db")
		s.awaitReason("refit resume --empty-storage db")
		s.Prints(1, "deploy", "/var/lib/pool, which is not mounted")
		expect(t, "what is on the bare mount point", s.onHost("ls", "/var/lib/pool"), "")
		expect(t, "its domain", s.virsh("domstate"), "shut off")
	}

	unmount()
	mount()
	s.AwaitSync("db")
	s.expectInGuest("cat /root/data", "kept")

	unmount()
	s.OK("resume", "--empty-storage", "db")
	s.AwaitSync("db")
	s.expectInGuest("ls /root", "")
}

func TestAGuestThatHasFilledItsPoolStaysPaused_Long(t *testing.T) {
	s, _ := newSiteWithPool(t, "16M")
	s.Agent()
	s.AwaitSync("db")
	same := s.untouched()
	s.inGuest("setsid sh -c 'sleep 1; dd if=/dev/zero of=/root/big bs=1M count=20' >/dev/null 2>&1 </dev/null &")
	s.awaitReason("full file system")
	s.onHost("mount", "-o", "remount,size=128M", "/run/volume")
	s.virsh("resume")
	s.AwaitSync("db")
	same()
}

func TestAGuestThatWasMigratedAwayIsNotStartedAgain_Long(t *testing.T) {
	s := newSiteOnOwnHost(t, "interfaces: []")
	other := lab.NewBareHost(t)
	other.StartLibvirt()
	other.StopLibvirt()
	s.Agent()
	s.AwaitSync("db")

	// The hosts share /tmp.
	shared, err := os.MkdirTemp("", "migration")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(shared) }()
	s.Host.Sh("chmod 777 " + shared + "; cp -r /var/lib/libvirt/refit " + shared)
	other.Sh("cp -r " + shared + "/refit /var/lib/libvirt; chmod 711 /var/lib/libvirt/refit")
	other.Sh(`printf '%s\n' 'unix_sock_dir = "` + shared + `"' 'host_uuid = "6ba7b810-9dad-11d1-80b4-00c04fd430c8"' >>/etc/libvirt/libvirtd.conf
		libvirtd --daemon >/dev/null 2>&1`)
	there := "qemu+unix:///system?socket=" + shared + "/libvirt-sock"
	s.virsh("migrate", there, "--live", "--unsafe", "--migrateuri", "unix://"+shared+"/memory")

	s.awaitReason("was migrated to another host")
	s.Host.RestartLibvirt()
	s.Write("page", "second")
	s.Prints(1, "deploy", "was migrated to another host")
	s.virsh("undefine") // as --undefinesource does
	s.Prints(1, "deploy", "was migrated to another host")
	expect(t, "domains here", s.domains(), "")
	expect(t, "the guest there", s.onHost("virsh", "-c", there, "domstate", s.domain), "running")

	s.onHost("virsh", "-c", there, "destroy", s.domain)
	s.onHost("rm", "/var/log/libvirt/qemu/"+s.domain+".log")
	s.OK("deploy")
}
