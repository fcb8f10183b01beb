package docker_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/versions"

	"refit/internal/lab"
	"refit/runtime"
	"refit/spec"
)

func TestSettingsReachTheProcess(t *testing.T) {
	s := newSite(t)
	c := idle(spec.Mount{Type: "tmpfs", Target: "/long", TmpfsSize: 1 << 20, TmpfsMode: 0o1770})
	c.Environment = map[string]string{"A": "x $(y)\nz"}
	c.Hostname, c.User, c.GroupAdd, c.WorkingDir = "box", "33:33", []string{"77"}, "/var"
	c.ExtraHosts, c.DNSSearch = []string{"peer:127.0.0.9"}, []string{"lab.test"}
	c.Tmpfs, c.ShmSize = map[string]string{"/short": "size=2m"}, 3<<20
	c.CapDrop, c.CapAdd, c.SecurityOpt = []string{"ALL"}, []string{"CHOWN"}, []string{"no-new-privileges", "systempaths=unconfined"}
	c.Devices = []spec.Device{{Source: "/dev/zero", Target: "/dev/blank"}}
	c.Sysctls = map[string]string{"net.ipv4.ip_default_ttl": "42"}
	// Not nofile: runc 1.1.5 races with its own Go runtime, which at times raises that one in an exec.
	c.Ulimits = map[string]spec.Ulimit{"sigpending": {Soft: 100, Hard: 200}}
	c.ReadOnly, c.Init = true, new(true)
	inst := s.start(s.revision("web", c))
	for script, want := range map[string]string{
		`echo "$A"`:                      "x $(y)\nz",
		"echo $(hostname; id -G; pwd)":   "box 33 77 /var",
		"grep peer /etc/hosts":           "127.0.0.9\tpeer",
		"grep ^search /etc/resolv.conf":  "search lab.test",
		"stat -c %a /long":               "1770",
		"head -c3 /dev/blank | wc -c":    "3",
		"echo $(ulimit -Si; ulimit -Hi)": "100 200",
		"cat /proc/1/comm":               "docker-init",
		"touch /tmp/x":                   "touch: /tmp/x: Read-only file system",

		"grep -c ' /proc/sys ' /proc/mounts":                    "0",
		"cat /proc/sys/net/ipv4/ip_default_ttl":                 "42",
		"echo $(stat -fc %b /long /short /dev/shm)":             "256 512 768",
		"echo $(grep -E 'CapBnd|NoNewPrivs' /proc/self/status)": "CapBnd: 0000000000000001 NoNewPrivs: 1",
	} {
		s.equal(s.sh(inst, script), want)
	}
}

func TestSettingsReachTheEngine(t *testing.T) {
	s := newSite(t)
	c := idle()
	c.ContainerName, c.Platform, c.Runtime = s.name+".custom", "linux", "runc"
	c.Ports = []spec.Port{{HostIP: "127.0.0.1", Published: "8000-8010", Target: 53, Protocol: "udp"}}
	c.Expose, c.DNS, c.Labels = []string{"81/tcp"}, []string{"127.0.0.53"}, map[string]string{"team": "a"}
	c.Privileged, c.TTY, c.StdinOpen, c.PID, c.IPC, c.Cgroup = true, true, true, "host", "shareable", "private"
	c.MemLimit, c.NanoCPUs, c.PidsLimit = 64<<20, 5e8, 30
	c.GPUs = []spec.GPURequest{{Driver: "nvidia", Count: -1, Capabilities: []string{"compute"}}}
	c.Logging = spec.Logging{Driver: "local", Options: map[string]string{"max-size": "1m"}}
	c.Healthcheck = &spec.Healthcheck{Test: []string{"CMD", "true"}, Interval: time.Second, Timeout: 2 * time.Second, StartPeriod: 3 * time.Second, Retries: 4}
	c.Restart, c.StopGracePeriod = "on-failure:3", new(1500*time.Millisecond)
	s.stage(s.revision("web", c))
	for template, want := range map[string]string{
		`{{with .Config}}{{json .ExposedPorts}} {{.Labels.team}} {{.Tty}} {{.OpenStdin}} {{.StopSignal}} {{json .StopTimeout}}`: `{"53/udp":{},"81/tcp":{}} a true true SIGKILL 2`,
		`{{with .Config.Healthcheck}}{{.Test}} {{.Interval}} {{.Timeout}} {{.StartPeriod}} {{.Retries}}`:                        "[CMD true] 1s 2s 3s 4",
		`{{with .HostConfig}}{{.PortBindings}} {{.DNS}} {{.RestartPolicy}} {{.LogConfig}}`:                                      "map[53/udp:[{127.0.0.1 8000-8010}]] [127.0.0.53] {on-failure 3} {local map[max-size:1m]}",
		`{{with .HostConfig}}{{.Privileged}} {{.PidMode}} {{.IpcMode}} {{.CgroupnsMode}} {{.Runtime}}`:                          "true host shareable private runc",
		`{{with .HostConfig}}{{.Memory}} {{.NanoCPUs}} {{json .PidsLimit}} {{.DeviceRequests}}`:                                 "67108864 500000000 30 [{nvidia -1 [] [[gpu compute]] map[]}]",
	} {
		s.equal(s.inspect(c.ContainerName, template+"{{end}}"), want)
	}
}

func TestAnEmptyCommandOrEntrypointClearsTheImages(t *testing.T) {
	s := newSite(t)
	s.image(s.name, "true", `ENTRYPOINT ["echo"]`+"\n"+`CMD ["hello"]`)
	for want, c := range map[string]*spec.Container{
		"echo [hello]": {},
		"echo []":      {Command: []string{}},
		"date []":      {Entrypoint: []string{"date"}},
		"id [-u]":      {Entrypoint: []string{}, Command: []string{"id", "-u"}},
	} {
		c.Image = s.name
		s.equal(s.inspect(s.stage(s.revision("web", c)).ID, "{{.Path}} {{.Args}}"), want)
	}
}

func TestAFeatureThatTheEngineLacksIsRefused(t *testing.T) {
	s := newSite(t)
	rev := s.revision("web", idle(spec.Mount{Type: "volume", Target: "/data", Subpath: "part"}))
	if versions.LessThan(s.docker("version", "--format={{.Server.APIVersion}}"), "1.45") {
		s.refuses(rev, "subpath needs Docker 26")
	} else {
		s.equal(s.inspect(s.stage(rev).ID, "{{(index .HostConfig.Mounts 0).VolumeOptions.Subpath}}"), "part")
	}
}

func TestBindsResolveAgainstTheDirectory(t *testing.T) {
	s := newSite(t)
	s.must(os.WriteFile(filepath.Join(s.dir, "given"), []byte("hello"), 0o644))
	rev := s.revision("web", idle(
		spec.Mount{Type: "bind", Source: "./given", Target: "/given", ReadOnly: true, Propagation: "rslave"},
		spec.Mount{Type: "bind", Source: "./made", Target: "/made", CreateHostPath: true, SELinux: "z"}))
	s.equal(rev.Facts["bind /made"], filepath.Join(s.dir, "made"))
	s.equal(s.sh(s.start(rev), "cp /given /made/; touch /given"), "touch: /given: Read-only file system")
	s.equal(lab.Run(t, "cat", filepath.Join(s.dir, "made/given")), "hello")

	s.refuses(s.revision("db", idle(spec.Mount{Type: "bind", Source: "./absent", Target: "/x"})), "does not exist")
}

func TestWorkloadsMeetByNameOnEachOfTheirNetworks(t *testing.T) {
	s := newSite(t)
	back := spec.Network{Name: s.name + "_back", Internal: true, Subnets: []spec.Subnet{{Subnet: "10.77.0.0/24", IPRange: "10.77.0.128/25"}}}
	db, web := idle(), idle()
	db.Networks = []spec.Attachment{{Network: spec.Network{Name: s.name + "_admin"}}, {Network: back, Aliases: []string{"sql"}, IPv4Address: "10.77.0.5"}}
	web.Networks = []spec.Attachment{{Network: back}}
	inst := s.start(s.revision("db", db), s.start(s.revision("db", db)))
	if len(inst.Addresses) != 2 || inst.Addresses[1] != "10.77.0.5" || inst.Scratch || inst.SharesNetwork {
		t.Errorf("got %+v, want two addresses of its own", inst)
	}
	s.equal(s.sh(s.start(s.revision("web", web)), "for n in db sql; do ping -c1 $n; done | grep -c 'from 10.77.0.5'"), "2")
	s.equal(s.inspect(back.Name, "{{.Internal}}"), "true")
	s.equal(s.check(s.revision("db", db), "ip address | grep -c 10.77.0.5/"), "0")
}

func TestHealthIsReportedWithItsOutput(t *testing.T) {
	s := newSite(t)
	c := idle()
	c.Healthcheck = &spec.Healthcheck{Test: []string{"CMD-SHELL", "cat /ok"}, Interval: 200 * time.Millisecond, Retries: 1}
	inst := s.start(s.revision("web", c))
	lab.Eventually(t, "unhealthy", func() bool { return s.observe(inst).Health == runtime.Unhealthy })
	s.sh(inst, "echo fine > /new; mv /new /ok")
	lab.Eventually(t, "healthy", func() bool { return s.observe(inst).Health == runtime.Healthy })
	s.equal(s.observe(inst).HealthOutput, "fine")
}

func TestATerminalsOutputIsLogged(t *testing.T) {
	s := newSite(t)
	c := &spec.Container{Image: "busybox:lab", TTY: true, Command: []string{"printf", `a b\nc`}, Lifecycle: spec.Lifecycle{Restart: "no"}}
	inst := s.start(s.revision("job", c))
	lab.Eventually(t, "the job ends", func() bool { return s.observe(inst).State == runtime.Exited })
	var out strings.Builder
	s.must(s.Logs(t.Context(), inst, runtime.LogOptions{ThisStart: true}, &out))
	s.equal(out.String(), "a b\r\nc")
}

func TestLimitsAndNetworkIdentityReachTheProcess(t *testing.T) {
	s := newSite(t)
	c := idle()
	c.MemLimit, c.MemReservation, c.MemswapLimit, c.CPUShares, c.CPUSet, c.OOMScoreAdj = 64<<20, 32<<20, 96<<20, 512, "0", 500
	c.Domainname, c.DNSOpt, c.MACAddress = "lab.test", []string{"attempts:4"}, "02:42:00:00:00:09"
	rev := s.revision("web", c)
	inst := s.start(rev)
	for script, want := range map[string]string{
		"cat /proc/sys/kernel/domainname":          "lab.test",
		"grep -o attempts:4 /etc/resolv.conf":      "attempts:4",
		"cat /sys/class/net/eth0/address":          c.MACAddress,
		"cat /proc/1/oom_score_adj":                "500",
		"grep Cpus_allowed_list /proc/self/status": "Cpus_allowed_list:\t0",
	} {
		s.equal(s.sh(inst, script), want)
	}
	s.equal(s.inspect(inst.ID, "{{with .HostConfig}}{{.MemoryReservation}} {{.MemorySwap}} {{.CPUShares}}{{end}}"), "33554432 100663296 512")
	s.equal(s.check(rev, "grep -c "+c.MACAddress+" /sys/class/net/eth0/address"), "0")

	c.NetworkMode = "bridge"
	s.equal(s.sh(s.start(s.revision("web", c), inst), "cat /sys/class/net/eth0/address"), c.MACAddress)
}
