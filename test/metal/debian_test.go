package metal

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
)

const debianUserData = `#cloud-config
ssh_authorized_keys: [%s]
runcmd: [echo %s >>/root/runs]
`

func TestDebianIsInstalledAndKeepsItsIdentityThroughAChange_Long(t *testing.T) {
	s := siteIn(t, lab.NewDebianRack(t))
	server := s.add("firmware=uefi", "memory=1G", "disk=DATA", "disk=BOOT1,sata,3G")
	data := lab.Run(t, "cksum", server.Disks()[0])
	// With the race detector, the emulated installer would unpack the image for an hour.
	own := t.TempDir()
	s.Binary = filepath.Join(own, "refit")
	lab.Run(t, "env", "CGO_ENABLED=0", "go", "build", "-race=false", "-o", s.Binary, "refit/cmd/refit")
	s.Edit("refit.yaml", " refit.settle=500ms", "")
	s.Patience = 4 * patience

	key := filepath.Join(own, "key")
	lab.Run(t, "ssh-keygen", "-qt", "ed25519", "-N", "", "-C", "", "-f", key)
	// It refuses a host key that has changed.
	ssh := func(script string) string {
		t.Helper()
		return s.Host.Run("ssh", "-F", "/dev/null", "-i", key, "-o", "IdentityAgent=none", "-o", "BatchMode=yes", "-o", "ConnectionAttempts=60",
			"-o", "UserKnownHostsFile="+own+"/known", "-o", "StrictHostKeyChecking=accept-new", "debian@"+s.address("db"), "sudo sh -ec '"+script+"'")
	}
	deploy := func(command, word string) {
		t.Helper()
		s.Write("page", word)
		s.Write("user-data", fmt.Sprintf(debianUserData, lab.Run(t, "cat", key+".pub"), word))
		s.prints(0, command)
		expect(t, "cloud-init", ssh("cloud-init status --wait | tail -n 1"), "status: done")
		expect(t, "its name and page", ssh("hostname; cat /www/index.html"), "db\n"+word)
	}
	s.declare("db", "servers: [s1]\nimage: "+s.rack.GzipImage+"\nuser_data: {source: user-data}\nstop_grace_period: 5m\nready: {port: 22}")

	deploy("deploy --install db --yes", "one")
	var rootMiB int
	if _, err := fmt.Sscan(ssh("df -m --output=size / | tail -n 1"), &rootMiB); err != nil || rootMiB < 2800 {
		t.Fatalf("its root has %d MiB of a disk of 3 GiB (%v)", rootMiB, err)
	}
	const kept = "cat /etc/ssh/ssh_host_*.pub /etc/machine-id /root/data"
	before := ssh("echo kept >/root/data; " + kept)

	deploy("deploy", "two")
	expect(t, "its identity and data", ssh(kept), before)
	expect(t, "runs of user_data", ssh("xargs </root/runs"), "one two")
	expect(t, "clean shutdowns", strings.Count(server.Console(), "systemd-shutdown[1]: Powering off"), 1)
	expect(t, "the other disk", lab.Run(t, "cksum", server.Disks()[0]), data)
}
