package lxd

import (
	"strings"
	"testing"

	"refit/internal/lab"
)

func TestDebiansCloudInitSetsUpTheNetworkAndRunsUserDataOnceForEachChange_Long(t *testing.T) {
	s, _ := newSiteOnLAN(t, lab.NewBareHost)
	s.copyExample(s.Host.ImportDebianIntoLXD())
	s.Edit("refit.yaml", "    cpus: 1\n", "    cpus: 1\n    ready: {exec: [test, -e, /run/cloud-init/result.json], port: 22}\n")
	// Published images have templates that write this other seed.
	s.Edit("refit.yaml", "    files:\n", `    files:
      /var/lib/cloud/seed/nocloud-net/meta-data: {content: "instance-id: decoy"}
      /var/lib/cloud/seed/nocloud-net/user-data: {content: "#cloud-config"}
`)
	const setUps = "wc -l </var/log/setup.log"
	s.OK("deploy")
	expect(t, "its datasource", s.inGuest("grep -o DataSource.*seed=[a-z/-]* /run/cloud-init/result.json"), "DataSourceNoCloud [seed=/var/lib/cloud/seed/nocloud")
	expect(t, "its host name", s.inGuest("hostname"), "web")
	expect(t, "its route", s.inGuest("ip route show default | cut -d\" \" -f3"), "10.61.0.1")
	keys := s.inGuest("cat /etc/ssh/ssh_host_*.pub")

	s.Edit("refit.yaml", "Hello", "Goodbye")
	s.OK("deploy")
	expect(t, "its greeting", s.inGuest("cat /etc/motd"), "Goodbye from refit, at "+s.address("web"))
	expect(t, "runs of runcmd after a file changed", s.inGuest(setUps), "1")

	s.Edit("templates/cloud-config.j2", "was set up", "was set up again")
	s.Edit("refit.yaml", "address: auto", `address: [10.61.0.7/32, "2001:db8::7/64"], gateway: [10.61.0.1, "2001:db8:1::1"]`)
	s.Prints(0, "plan", "all of its user_data again")
	s.OK("deploy")
	expect(t, "its addresses", strings.Join(s.Status()["web"].Addresses, " "), "10.61.0.7 2001:db8::7")
	expect(t, "its routes by gateways outside its subnets",
		s.inGuest(`for family in 4 6; do ip -$family route show default | cut -d" " -f3; done`), "10.61.0.1\n2001:db8:1::1")
	expect(t, "runs of runcmd after user_data changed", s.inGuest(setUps), "2")

	s.OK("rollback", "web")
	expect(t, "runs of runcmd after a rollback", s.inGuest(setUps), "3")
	expect(t, "its host keys", s.inGuest("cat /etc/ssh/ssh_host_*.pub"), keys)
}
