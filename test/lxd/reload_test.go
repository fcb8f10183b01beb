package lxd

import (
	"strings"
	"testing"

	"refit/internal/lab"
)

func TestAnInstanceIsReloadedAndRolledBackWithoutAReboot(t *testing.T) {
	s := newSite(t)
	s.Write("app.conf", "first")
	s.declare(`files: {/etc/app.conf: {source: app.conf}}
failure_logs: [/root/app.log]
reload:
  exec: [sh, -c, 'echo "read $(cat /etc/app.conf)" | tee -a /root/app.log >/dev/console; ! grep -q bad /etc/app.conf && cp /etc/app.conf /www/loaded']
  log: ^read`)
	s.OK("deploy")
	untouched, loaded := s.untouched(), fetch(s.address("web")+"/loaded")

	s.Write("app.conf", "second")
	expect(t, "a plan that speaks of a reboot", strings.Contains(s.Prints(0, "plan", "reload").Stdout, "reboot"), false)
	s.OK("deploy")
	expect(t, "what it has loaded", s.sh(loaded), "second")

	s.Write("app.conf", "bad")
	said := s.Prints(1, "deploy", "| /root/app.log: read bad", "rolled back").Output()
	expect(t, "an old line in the failure", strings.Contains(said, "app.log: read second"), false)
	expect(t, "its file", s.inGuest("cat /etc/app.conf"), "second")

	s.Write("app.conf", "second")
	s.sh("rm -r " + s.State)
	s.OK("deploy")
	s.Write("app.conf", "third")
	s.OK("deploy")
	expect(t, "what it has loaded after the state folder was lost", s.sh(loaded), "third")
	untouched()
}

func TestSystemdReloadsAServiceAndCloudInitDoesNotRunAgain_Long(t *testing.T) {
	s, _ := newSiteOnLAN(t, lab.NewBareHost)
	s.copyExample(s.Host.ImportDebianIntoLXD())
	s.Edit("refit.yaml", "    cpus: 1\n", `    cpus: 1
    ready: {exec: [test, -e, /run/cloud-init/result.json], port: 22}
    reload: {exec: [systemctl, reload, ssh]}
`)
	s.OK("deploy")
	untouched := s.untouched()
	s.Edit("refit.yaml", "Hello", "Goodbye")
	s.OK("deploy")
	greeting := "Goodbye from refit, at " + s.address("web")
	expect(t, "its greeting", s.inGuest("cat /etc/motd"), greeting)
	expect(t, "reloads of sshd", s.inGuest("journalctl --sync; journalctl -u ssh | grep -c Reloaded"), "1")
	untouched()

	s.sh("lxc stop --force $web")
	s.OK("deploy")
	expect(t, "its greeting after a new start", s.inGuest("cat /etc/motd"), greeting)
	expect(t, "runs of runcmd", s.inGuest("wc -l </var/log/setup.log"), "1")
}
