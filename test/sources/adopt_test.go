package sources

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
)

const serve = `grep -q bad /conf && exit 1; trap 'exit 0' TERM; echo up; sleep 1000 & wait`

// interruptAdoption presses Ctrl-C once db has taken the original's place.
func (s *site) interruptAdoption(original string) {
	deploy := s.Start("deploy", "--adopt", "db")
	lab.Eventually(s.t, "its start", func() bool { return s.Status()["db"].State == "starting" })
	deploy.Signal(syscall.SIGINT)
	deploy.Await("its adoption was interrupted; " + original + " was put back")
	deploy.Wait()
}

func TestAdoptionKeepsTheDataAndPutsTheOriginalBackIfItFails(t *testing.T) {
	lab.Docker(t)
	s := newSite(t)
	old, volume := s.Name+"_old", s.Name+"_theirs"
	lab.Run(t, "docker", "run", "--detach", "--init", "--name", old, "--restart", "on-failure:3", "--network", "none", "--volume", volume+":/data",
		"busybox:lab", "sh", "-c", "echo precious >>/data/file; exec sleep 1000")
	t.Cleanup(func() { _ = exec.Command("docker", "rm", "--force", old).Run() })
	original := func() string {
		return lab.Run(t, "docker", "inspect", "--format", "{{.Id}} {{.Name}} {{.State.Status}} {{.HostConfig.RestartPolicy}}", old)
	}
	before := original()
	declare := func(conf, keys string) {
		s.Spec(fmt.Sprintf(`volumes: {data: {name: %s, adopt: true}}
containers:
  db: {image: "busybox:lab", adopts: %s, network_mode: none, command: [sh, -c, %q], files: {/conf: {content: %s}}, %s}`, volume, old, serve, conf, keys))
	}
	const mounted = "volumes: ['data:/data'], ready: {log: up}"

	declare("good", mounted)
	s.prints(0, "plan", "it needs `refit deploy --adopt`")
	s.prints(1, "deploy", "container "+old+", which it was imported from, still exists")
	declare("good", "ready: {log: up}")
	s.prints(1, "deploy --adopt db", "it has the volume "+volume+" at /data, which db would not get")

	sidecar := lab.Run(t, "docker", "create", "--network", "container:"+old, "busybox:lab", "true")
	declare("good", mounted)
	s.prints(1, "deploy --adopt db", "it shares a namespace with another container")
	lab.Run(t, "docker", "rm", sidecar)

	for conf, keys := range map[string]string{"bad": mounted, "good": mounted + ", runtime: toaster"} {
		declare(conf, keys)
		s.prints(1, "deploy --adopt db", "container "+old+" was put back")
		expect(t, "the original", original(), before)
		expect(t, "containers of the site", lab.Run(t, "docker", "ps", "--all", "--quiet", "--filter", "label=refit.site="+s.Name), "")
	}

	declare("good", "volumes: ['data:/data'], ready: {log: never}")
	s.interruptAdoption("container " + old)
	expect(t, "the original", original(), before)

	// A later run, even without the flag, ends an adoption that was cut short.
	deploy := s.Start("deploy", "--adopt", "db")
	lab.Eventually(t, "its start", func() bool { return s.Status()["db"].State == "starting" })
	deploy.Signal(syscall.SIGKILL)
	deploy.Wait()
	declare("good", mounted)
	s.prints(0, "deploy", "took the place of container "+old)
	expect(t, "its data", strings.HasPrefix(lab.Run(t, "docker", "exec", s.Name+"-db", "cat", "/data/file"), "precious"), true)
	expect(t, "containers on the volume", lab.Run(t, "docker", "ps", "--all", "--format", "{{.Names}}", "--filter", "volume="+volume), s.Name+"-db")

	s.prints(0, "destroy --yes --data", "such as an adopted one, is kept")
	lab.Run(t, "docker", "volume", "rm", volume) // which refit did not make, and so has left
}

func TestADomainThatHoldsTheNameIsAdoptedWithItsDiskOrPutBack(t *testing.T) {
	tiny := lab.Libvirt(t)
	s := newSite(t)
	domain, disk := s.Name+"-db", "/var/lib/"+s.Name+".qcow2"
	lab.Run(t, "qemu-img", "create", "-f", "qcow2", disk, "8M")
	s.Write("foreign.xml", fmt.Sprintf(`<domain type='qemu'><name>%s</name><memory unit='MiB'>16</memory><os><type>hvm</type></os>
		<devices><disk><driver type='qcow2'/><source file='%s'/><target dev='vda'/></disk></devices></domain>`, domain, disk))
	lab.Run(t, "virsh", "define", s.Path("foreign.xml"))
	lab.Run(t, "virsh", "start", "--paused", domain)
	definition, uuid := lab.Run(t, "virsh", "dumpxml", "--inactive", domain), lab.Run(t, "virsh", "domuuid", domain)
	declare := func(flags, keys string) {
		s.Spec(fmt.Sprintf("vms: {db: {memory: 128MiB, machine: pc, kernel: %s, initrd: %s, cmdline: %s %s, uuid: %s, stop_grace_period: 0s, %s}}",
			tiny.Kernel, tiny.Initrd, tiny.Cmdline, flags, uuid, keys))
	}

	declare("", "disk: {size: 8MiB}")
	s.prints(1, "deploy --adopt", "it has the disk "+disk+", which db would not get")
	declare("", "disk: {path: "+disk+", format: raw}")
	s.prints(1, "deploy --adopt", "is qcow2, which db would read as raw")
	declare("", "disk: {path: "+disk+"}")
	s.prints(0, "plan", "memory changes from 16MiB to 128MiB")
	declare("fail=panic", "disk: {path: "+disk+"}")
	s.prints(1, "deploy --adopt db", "the guest crashed", "domain "+domain+" was put back")
	expect(t, "the original", lab.Run(t, "virsh", "dumpxml", "--inactive", domain)+lab.Run(t, "virsh", "domstate", domain), definition+"running")

	lab.Run(t, "virsh", "suspend", domain) // or it gets a minute to shut down
	declare("", "disk: {path: "+disk+"}, ready: {log: never}")
	s.interruptAdoption("domain " + domain)
	expect(t, "the original", lab.Run(t, "virsh", "dumpxml", "--inactive", domain)+lab.Run(t, "virsh", "domstate", domain), definition+"running")

	lab.Run(t, "virsh", "suspend", domain)
	declare("", "disk: {path: "+disk+"}")
	s.prints(0, "deploy --adopt db", "took the place of domain "+domain)
	expect(t, "its UUID", lab.Run(t, "virsh", "domuuid", domain), uuid)
	s.OK("destroy", "--yes", "--data")
	lab.Run(t, "rm", disk)
}

func TestADomainsPoolVolumesAndInterfacesAreComparedToo(t *testing.T) {
	tiny := lab.Libvirt(t)
	s := newSite(t)
	domain, folder := s.Name+"-db", t.TempDir()
	lab.Run(t, "virsh", "pool-create-as", s.Name, "dir", "--target", folder)
	t.Cleanup(func() { _ = exec.Command("virsh", "pool-destroy", s.Name).Run() })
	lab.Run(t, "virsh", "vol-create-as", s.Name, "data", "1M")
	s.Write("foreign.xml", fmt.Sprintf(`<domain type='qemu'><name>%s</name><memory unit='MiB'>16</memory><os><type>hvm</type></os><devices>
		<disk type='volume'><source pool='%s' volume='data'/><target dev='sda'/></disk>
		<interface type='bridge'><source bridge='br9'/><mac address='52:54:00:00:00:09'/></interface></devices></domain>`, domain, s.Name))
	lab.Run(t, "virsh", "define", s.Path("foreign.xml"))
	t.Cleanup(func() { _ = exec.Command("virsh", "undefine", domain).Run() })
	declare := func(disk string) {
		s.Spec(fmt.Sprintf("vms: {db: {memory: 128MiB, kernel: %s, initrd: %s, disk: %s}}", tiny.Kernel, tiny.Initrd, disk))
	}

	declare("{size: 8MiB}")
	s.prints(1, "deploy --adopt", "it has the disk "+folder+"/data, which db would not get", "--leave-data")
	declare("{path: " + folder + "/data, format: raw}")
	s.prints(0, "plan", "it needs `refit deploy --adopt`", "changes from sda to vda", "it loses the interface 52:54:00:00:00:09 on br9", "uuid changes")
}
