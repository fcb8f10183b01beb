package lxd

import (
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestFilesChangeAndRollBackOnARootDiskThatLasts(t *testing.T) {
	s := newSite(t)
	const odd = `/etc/it's a "$(file)"?&#`
	s.Write("conf/a", "A")
	s.declare("cpus: 1\nmemory: 64MiB\nconfig: {environment.WORD: hello}\nuser_data: \"#cloud-config\\npassword: hush-hush\"\n" +
		"files:\n  /etc/passwd: {content: \"root:x:0:0:ours:/root:/bin/sh\"}\n  /etc/app: {source: conf, owner: '7:8', mode: '0640'}\n  " +
		"? '" + strings.ReplaceAll(odd, "'", "''") + "'\n  : {content: odd}")
	s.Prints(0, "deploy", "1 created")
	address, mac := s.address("web"), s.inGuest("echo kept >/root/data; cat /sys/class/net/eth0/address")
	expect(t, "its page", s.sh(fetch(address)), "first")
	expect(t, "what it was given", s.inGuest(`echo $WORD $(nproc) $(stat -c "%a %u:%g" /etc/app/a) $(cat /etc/it*) $(cut -d: -f5 /etc/passwd)`), "hello 1 640 7:8 odd ours")
	expect(t, "its limit", s.sh("lxc config get $web limits.memory"), "67108864")
	expect(t, "user_data in the guest", s.inGuest("grep -c hush /var/lib/cloud/seed/nocloud/user-data"), "1")
	expect(t, "user_data in LXD's config", s.sh("lxc config show --expanded $web | grep -c hush || true"), "0")
	expect(t, "steps after a deploy", len(s.Plan()), 0)

	s.Write("page", "second")
	s.declare("ready: {exec: [grep, -q, second, /www/index.html]}\nfiles: {/etc/app: {content: 'a file now '}}")
	s.Prints(0, "plan", "/etc/passwd removed", "the guest will reboot, on the same root disk")
	s.Prints(0, "deploy", "1 replaced")
	isSecond := func() {
		t.Helper()
		expect(t, "its page", s.sh(fetch(address)), "second")
		expect(t, "what lasts", s.inGuest("cat /root/data /sys/class/net/eth0/address"), "kept\n"+mac)
		expect(t, "dropped files", s.inGuest("cat /etc/app; ls -d /etc/it* /etc/new 2>/dev/null || true; cut -d: -f5 /etc/passwd; echo ${WORD:-none}"), "a file now \nnone")
	}
	isSecond()

	s.Write("page", "third")
	s.Write("boot", "echo broken; poweroff -f")
	s.declare("files: {/etc/new: {content: new}, /etc/app/deep/er: {content: new}}")
	s.Prints(1, "deploy", "its init ended", "| broken", "rolled back")
	isSecond()
}

func TestFilesWinOverTemplatesAndUsersLinksAndLeaveTheGuestsFoldersAsTheyWere(t *testing.T) {
	s := newSite(t)
	s.OK("deploy")
	s.sh(`lxc config template create $web page.tpl </dev/null; echo templated | lxc config template edit $web page.tpl
		echo '{architecture: x86_64, templates: {/www/index.html: {when: [start], template: page.tpl}}}' | lxc config metadata edit $web`)
	s.inGuest(`echo edits >/www/index.html; mkdir -m 751 /srv; mkdir -p /home/app /data; ln -s /etc /home/app/trap; ln -s /data /home/app/own
		chown -h 1000 /home/app/* /data`)
	s.Write("conf/a", "A")
	s.declare("files:\n  /srv: &conf {source: conf, owner: '1000:1000', mode: '0600'}\n  /home/app/trap: *conf\n  /home/app/own: *conf")
	s.OK("deploy")
	expect(t, "what the guest has", s.inGuest(`echo $(cat /www/index.html) $(stat -c %u /etc /srv) $(ls /etc/a /data/a /home/app/trap/a 2>/dev/null)`),
		"first 0 1000 /data/a /home/app/trap/a")

	s.declare("")
	s.OK("deploy")
	expect(t, "its own folder", s.inGuest(`ls /srv; stat -c "%a %u" /srv`), "751 0")
}

func TestAnotherNameForTheImageStaysAcceptedOnceThatNameHasGone(t *testing.T) {
	s := newSite(t)
	s.OK("deploy")
	s.sh("lxc image alias create $web $(lxc config get $web volatile.base_image)")
	s.declare("image: " + s.Name + "-web")
	s.OK("deploy")
	s.sh("lxc image alias delete $web")
	s.Write("page", "second")
	s.Prints(0, "deploy", "1 replaced")
}

func TestAStartThatFailsInLXCSaysWhereToLook(t *testing.T) {
	s := newSite(t)
	s.declare("config: {raw.lxc: lxc.init.cmd = /missing}")
	s.Prints(1, "deploy", "`lxc info --show-log "+s.Name+"-web` says why")
	expect(t, "the log names the cause", strings.Contains(s.sh("lxc info --show-log $web"), "/missing"), true)
}

func TestWhatWouldLoseTheDiskOrCannotStartIsRefusedBeforeAnythingStops(t *testing.T) {
	s := newSite(t)
	s.sh("lxc init --empty -q $web")
	s.Prints(1, "deploy", "exists and was not made by refit")
	s.OK("destroy", "--yes", "--data")
	s.sh("lxc delete $web")

	s.OK("deploy")
	s.inGuest("echo kept >/root/data")
	untouched := s.untouched()
	for keys, words := range map[string]string{
		"image: other":                 "would lose that disk",
		"storage_pool: other":          `is in the pool "default"`,
		"profiles: [none]":             `no profile "none"`,
		"config: {limits.cpus: 2}":     "Unknown configuration key: limits.cpus",
		"devices: {d: {type: floppy}}": "Unsupported device type",
		"user_data: 'runcmd: []'":      "start it with the line #cloud-config",
		"devices: {d: {type: disk, source: /none, path: /mnt, required: true}}": "does not exist on this host",
	} {
		s.declare(keys)
		s.Prints(1, "deploy", words)
	}

	// A copy inherits the tags, and is not the site's all the same.
	s.sh("lxc copy -q $web $web-copy")
	t.Cleanup(func() { s.sh("lxc delete $web-copy") })
	s.declare("cpus: 1")
	s.Prints(1, "deploy", "lxc config device remove "+s.Name+"-web-copy eth0")
	s.sh("lxc config device remove $web-copy eth0")
	untouched()

	s.spec("")
	s.Prints(0, "deploy --prune", "1 removed")
	expect(t, "what LXD has", s.containers(), "web,STOPPED\nweb-copy,STOPPED")
	expect(t, "doctor names the disk", strings.Contains(s.Run("doctor").Stdout, "`lxc delete "+s.Name+"-web`"), true)
	s.declare("profiles: []\nstorage_pool: default")
	s.Prints(0, "plan", "has kept")
	s.OK("deploy")
	expect(t, "its data", s.inGuest("cat /root/data"), "kept")
	s.Prints(0, "destroy --yes --data", "removed root disk "+s.Name+"-web")
	expect(t, "what LXD has", s.containers(), "web-copy,STOPPED")
}

func TestTheAgentRestartsACrashedInstanceReportsItsLoopAndLandsAFix(t *testing.T) {
	s := newSite(t)
	s.Write("boot", "[ ! -e /root/doomed ] || { echo doomed; poweroff -f; }\n"+goodBoot)
	agent := s.Agent("--rescan", "1h")
	good := s.AwaitSync("web")

	s.inGuest(`trap "" TERM; touch /root/doomed; poweroff`) // the shutdown may reach this shell before it has ended
	looping := s.AwaitState("web", "crash-looping")
	expect(t, "what it runs", looping.Running, good.Running)
	s.Prints(0, "logs web", "doomed")
	agent.Await("crash-looping, 2 restarts")

	s.Write("boot", goodBoot)
	s.AwaitStatus("web", "fixed", func(w rig.Workload) bool { return w.InSync && w.Running != good.Running })
	expect(t, "its page", s.sh(fetch(good.Addresses[0])), "first")

	// A reboot from inside passes through a stop, which is no crash.
	const starts = "it is not running"
	before := strings.Count(agent.Output(), starts)
	s.inGuest("setsid reboot -f >/dev/null 2>&1 &")
	lab.Eventually(t, "the reboot", func() bool { return strings.Count(s.OK("logs", "web").Stdout, "served") == 2 })
	s.AwaitSync("web")
	expect(t, "starts by refit", strings.Count(agent.Output(), starts), before)
}
