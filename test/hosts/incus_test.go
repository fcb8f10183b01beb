//go:build long

package hosts

import (
	"testing"

	"refit/internal/lab"
)

func TestANewUserRunsTheExampleOnIncusThroughAFailedStartAndAReboot(t *testing.T) {
	folder := t.TempDir()
	lab.Run(t, "lxc", "image", "export", "--quiet", lab.LXD(t), folder+"/image")
	lab.Run(t, "env", "CGO_ENABLED=0", "go", "test", "-c", "-o", folder+"/driver.test", "../../runtime/lxd")
	h := newHost(t, incus)
	// Incus's own network needs a resolver, and under emulation its first start outlasts refit's patience.
	h.Sh("systemctl enable --now systemd-resolved; systemctl start incus")
	h.Copy(folder, "/root/lab")
	h.Copy("../../examples/lxd", "/etc/refit")

	// A new user is told of each step that is missing, in Incus's words.
	h.prints("cd /etc/refit; ! refit deploy", "`incus admin init`")
	h.Sh("incus admin init --auto")
	h.prints("cd /etc/refit; ! refit deploy", `Incus has no image "ubuntu-24.04"`, "`incus image copy ")
	h.Sh("incus image import lab/image.tar --alias " + lab.LXDImage + " --alias ubuntu-24.04")
	h.Sh(`cd /etc/refit; cat >>refit.yaml <<'END'
      /etc/network.sh: {content: "ip address add {{ workload_interfaces[0].address }}/24 dev eth0; ip link set eth0 up"}
      /www/index.html: {content: "{{ greeting }}"}
    stop_grace_period: 0s
    ready: {port: 80}
END
		refit deploy`)
	const page = "curl --silent --max-time 20 $(incus list --format csv --columns 4 boxes-cache | cut -d' ' -f1)"
	h.prints(page, "Hello from refit")
	h.prints("cd /etc/refit; refit doctor; refit logs cache", "Incus 6.", "booted")

	// Incus reports this failure after HTTP 200.
	h.prints(`cd /etc/refit; echo '    config: {raw.lxc: lxc.init.cmd = /missing}' >>refit.yaml; ! refit deploy`,
		"Incus: ", "`incus info --show-log boxes-cache`", "rolled back")
	h.prints(page, "Hello from refit")

	h.Sh(`sed -i '$d; s/Hello/Goodbye/' /etc/refit/refit.yaml; systemctl enable --now refit`)
	h.awaits(page, "Goodbye from refit")
	h.Reboot()
	h.awaits(page, "Goodbye from refit")

	// These are the parts of the contract that AppArmor and cgroups v2 bear on. Each start is slow here,
	// so the whole suite runs on the same Incus in runtime/lxd.
	h.Sh("systemctl stop refit; incus profile device remove default eth0")
	h.prints("lab/driver.test -incus /var/lib/incus/unix.socket -test.v -test.run 'TestContract/^(Exec|files)'",
		"--- PASS: TestContract/Exec", "--- PASS: TestContract/files")
}
