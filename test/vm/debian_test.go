package vm

import (
	"fmt"
	"strings"
	"testing"

	"refit/internal/lab"
)

// The unit serves what lab.Bridge.Run needs. It starts after cloud-init has ended.
const debianKeys = `memory: 512MiB
machine: q35
disk: {base: %s, size: 3GiB}
ready: {port: 80, path: /, timeout: 15m}
stop_grace_period: 3m
user_data: {template: user-data.j2}
files:
  /etc/systemd/system/shell.service:
    content: |
      [Unit]
      After=cloud-final.service
      [Service]
      Environment=PAGE={{ page_name }}
      ExecStart=/bin/busybox httpd -f -h /www
      [Install]
      WantedBy=cloud-init.target
  /www/cgi-bin/run:
    mode: "0755"
    content: !raw |
      #!/bin/sh
      output=$(sh -c "$(head -c "$CONTENT_LENGTH")" 2>&1)
      printf 'Content-Type: text/plain\r\n\r\n%%s\n%%s' $? "$output"
%s`

const debianUserData = `#cloud-config
write_files: [{path: /etc/from-user-data, content: %[1]s}]
runcmd:
  - echo %[1]s >>/root/runs
  - systemctl enable --now --no-block shell.service
`

func TestDebianFollowsChangesAndKeepsItsIdentity_Long(t *testing.T) {
	guest := lab.Debian(t)
	s := siteOn(t, nil, guest, lab.NewBridge(t), "")
	deploy := func(page, userData, files string) {
		t.Helper()
		s.Write("page", page)
		s.Write("user-data.j2", fmt.Sprintf(debianUserData, userData))
		s.declare(fmt.Sprintf(debianKeys, guest.Disk, files) + "\nvars: {page_name: " + page + "}")
		t.Log(s.OK("deploy"))
		s.expectInGuest("cat /www/index.html; echo \" $PAGE\" $(cat /etc/from-user-data)", page+" "+page+" "+userData)
	}
	identity := func() string {
		return s.virsh("domuuid") + s.inGuest("cat /etc/ssh/ssh_host_*.pub /etc/machine-id /sys/class/net/eth0/address /root/data")
	}

	deploy("first", "one", `  /etc/app/secret: {content: a, mode: "0600", owner: "33:34"}`+"\n  /etc/app/dropped: {content: b}")
	s.expectInGuest("stat -c '%a %u:%g' /etc/app/secret /etc/app/dropped; hostname", "600 33:34\n644 0:0\ndb")
	s.expectInGuest("cloud-init status; su nobody -s /bin/sh -c 'ls /run/refit-seed' 2>/dev/null | wc -l", "status: done\n0")
	s.inGuest("echo kept >/root/data")
	before := identity()

	deploy("second", "one", `  /etc/app/secret: {content: c, mode: "0640", owner: "0:33"}`)
	s.expectInGuest("stat -c '%a %u:%g' /etc/app/secret; cat /etc/app/*; xargs </root/runs", "640 0:33\ncone")
	expect(t, "identity after a change of files", identity(), before)

	deploy("third", "two", "")
	s.expectInGuest("xargs </root/runs; ls /etc/app", "one two")
	expect(t, "identity after a change of user_data", identity(), before)

	deploy("fourth", "one", "")
	s.expectInGuest("xargs </root/runs", "one two one")
}

func TestDebianReachesBothFamiliesThroughGatewaysOutsideItsSubnets_Long(t *testing.T) {
	guest := lab.Debian(t)
	s := siteOn(t, nil, guest, lab.NewBridge(t), "")
	// The host is the router, and has the far addresses too.
	s.onHost("sh", "-ec", `ip address add 203.0.113.1 dev $0; ip address add 192.0.2.1 dev $0
		for address in 2001:db8:1::1 fe80::1/64 2001:db8:2::1; do ip address add $address dev $0 nodad; done
		ip route add 198.51.100.7 dev $0; ip route add 2001:db8::7 dev $0`, s.bridge.Name)
	s.Write("user-data.j2", fmt.Sprintf(debianUserData, "one"))
	for _, c := range []struct{ ipv6, gateway string }{{"2001:db8::7/128", "2001:db8:1::1"}, {"2001:db8::7/64", "fe80::1"}} {
		s.declare(fmt.Sprintf(debianKeys, guest.Disk, "") + fmt.Sprintf(`vars: {page_name: first}
interfaces:
  - {bridge: %s, address: [198.51.100.7/32, "%s"], gateway: [203.0.113.1, "%s"]}
  - "{{ link }}"`, s.bridge.Name, c.ipv6, c.gateway))
		t.Log(s.OK("deploy"))
		for far, gateway := range map[string]string{"192.0.2.1": "203.0.113.1", "2001:db8:2::1": c.gateway} {
			if route := s.inGuest("busybox ping -c 1 -w 30 " + far + " >/dev/null && ip route get " + far); !strings.Contains(route, "via "+gateway+" dev eth0") {
				t.Errorf("the route to %s is %s", far, route)
			}
		}
		s.expectInGuest("cloud-init status", "status: done")
		expect(t, "addresses", fmt.Sprint(s.Status()["db"].Addresses), "[198.51.100.7 2001:db8::7 "+s.bridge.IP(guestNumber)+"]")
	}
}
