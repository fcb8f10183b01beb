package importing

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
)

// settings is what must be the same in a container and its successor.
func settings(c container.InspectResponse) string {
	slices.Sort(c.Config.Env)
	config, host := c.Config, c.HostConfig
	text, _ := json.Marshal([]any{
		c.Name, c.Image, c.Path, c.Args, config.Env, config.Hostname, config.User, config.WorkingDir, config.Healthcheck, config.ExposedPorts,
		config.StopTimeout, config.Labels["team"], host.RestartPolicy, host.PortBindings, host.ExtraHosts, host.CapAdd, host.Tmpfs, host.Ulimits,
		host.Memory, host.ShmSize, host.ReadonlyRootfs, host.LogConfig, host.SecurityOpt, host.Sysctls, host.DNSOptions, host.OomScoreAdj, config.Domainname,
	})
	return strings.ReplaceAll(string(text), "CAP_", "") // which newer clients add
}

func TestAContainerDeploysAsItWasWithItsData(t *testing.T) {
	s := newSite(t)
	name := s.Name + "_app"
	s.docker("network", "create", s.Name+"_default")
	s.run(name, "--network", s.Name+"_default", "--network-alias", "other", "--hostname", "h", "--restart", "on-failure:3", "--stop-timeout", "0",
		"-v", s.Name+"_data:/data", "-v", "/anonymous", "-v", s.original("app.conf", "{{ a }}", 0o644)+":/etc/app.conf:ro",
		"-e", "DB_PASSWORD=hush", "-e", "FORMAT={{.Name}} $HOME", "--label", "team=a", "-p", "127.0.0.1::80", "--expose", "81/udp", "-w", "/data",
		"--add-host", "a:10.0.0.1", "--cap-add", "NET_ADMIN", "--tmpfs", "/t:size=1m", "--ulimit", "nofile=100:200", "--shm-size", "1m", "--read-only",
		"--log-opt", "max-size=1m", "--health-cmd", "true", "--health-interval", "1s", "--security-opt", "no-new-privileges", "--dns-option", "ndots:2",
		"--domainname", "example.org", "--oom-score-adj", "5", "--mac-address", "02:00:00:00:00:07", "--device-cgroup-rule", "c 1:3 r",
		"--entrypoint", "sleep", "busybox:lab", "600")
	s.docker("exec", name, "sh", "-c", "echo named >/data/f; echo anonymous >/anonymous/f")
	before := settings(s.inspect(name))

	result := s.Exits(0, []string{"import", "docker", name, "--out", s.Dir, "--site", s.Name}, "DeviceCgroupRules is left out", "device_cgroup_rules changes", "refit secret encrypt --file", "refit deploy --adopt")
	if strings.Contains(result.Output()+s.spec(), "hush") || strings.Count(s.spec(), "NOTE") != 1 || !strings.Contains(s.spec(), "adopts: "+name) {
		t.Errorf("%s\n%s", result, s.spec())
	}
	if strings.Count(result.Output(), "\n  "+name+": ") != 2 || !strings.Contains(s.spec(), "02:00:00:00:00:07") {
		t.Errorf("want the mac_address, and no other difference than the rule:\n%s\n%s", result, s.spec())
	}
	s.Exits(1, []string{"import", "docker", name, "--out", s.Dir}, "nothing was written")

	s.docker("rm", "--force", name)
	s.deploy(name)
	if after := settings(s.inspect(name)); after != before {
		t.Errorf("it was\n%s\nand is\n%s", before, after)
	}
	if got := s.docker("exec", name, "sh", "-c", "ping -c1 other >/dev/null && cat /data/f /anonymous/f /etc/app.conf"); got != "named\nanonymous\n{{ a }}" {
		t.Errorf("it sees %q", got)
	}
	s.Exits(1, []string{"import", "docker", name, "--out", t.TempDir()}, "belongs to refit's site "+s.Name)
}

func TestWhatRepeatsTheImageOrTheEngineIsLeftOut(t *testing.T) {
	s := newSite(t)
	name := s.Name + "_web"
	s.run(name, "nginx:lab")
	s.OK("import", "docker", name, "--out", s.Dir, "--site", s.Name)
	want := fmt.Sprintf("  %s:\n    image: nginx:lab\n    adopts: %[1]s\n    container_name: %[1]s\n    restart: \"no\"\n    network_mode: bridge\n", name)
	if _, got, _ := strings.Cut(s.spec(), "containers:\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestAKollaContainersConfigFolderIsCaptured(t *testing.T) {
	s := newSite(t)
	name, folder := s.Name+"_nova", filepath.Join(s.origin, "etc/kolla/nova-api")
	s.original("etc/kolla/nova-api/config.json", "{}", 0o660)
	s.must(os.Chown(s.original("etc/kolla/nova-api/nova.conf", "[DEFAULT]", 0o600), 42436, 42400))
	s.must(os.Chmod(folder, 0o770))
	s.run(name, "--network", "host", "--stop-timeout", "0", "-v", folder+"/:/var/lib/kolla/config_files/:ro", "-v", "/sys:/host/sys:ro", "busybox:lab", "sleep", "600")
	look := []string{"exec", name, "sh", "-c", "cd /var/lib/kolla/config_files; stat -c '%n %a %u:%g' . *; cat *"}
	before := s.docker(look...)

	s.OK("import", "docker", name, "--out", s.Dir, "--site", s.Name)
	s.docker("rm", "--force", name)
	s.must(os.RemoveAll(folder))
	s.deploy(name)
	if after := s.docker(look...); after != before || !strings.Contains(s.spec(), "- /sys:/host/sys:ro") {
		t.Errorf("it saw\n%s\nand sees\n%s\nwith\n%s", before, after, s.spec())
	}
}

func TestARunningComposeProjectKeepsItsVolumes(t *testing.T) {
	s := newSite(t)
	file := s.original("compose.yaml", `
services:
  db: {image: "busybox:lab", command: sleep 600, stop_grace_period: 0s, volumes: ["data:/data"]}
volumes: {data: {}}
`, 0o644)
	// As the first Compose named it, and with a volume that the file does not know, as an image's VOLUME is.
	name := s.Name + "_db_1"
	s.docker("network", "create", s.Name+"_default")
	s.run(name, "--label", "com.docker.compose.project="+s.Name, "--label", "com.docker.compose.service=db",
		"--network", s.Name+"_default", "-v", s.Name+"_data:/data", "-v", "/var/lib/db", "busybox:lab", "sleep", "600")
	s.docker("exec", name, "sh", "-c", "echo named >/data/f; echo anonymous >/var/lib/db/f")

	var result struct {
		Site             string
		Valid, Adopts    bool
		Workloads, Files []string
	}
	s.must(json.Unmarshal([]byte(s.OK("import", "compose", file, "-p", s.Name, "--out", s.Dir, "-o", "json").Stdout), &result))
	if got, want := fmt.Sprint(result), "{"+s.Name+" true true [db] [refit.yaml]}"; got != want || !strings.Contains(s.spec(), "adopts: "+name) {
		t.Errorf("got %s, want %s, with\n%s", got, want, s.spec())
	}
	s.docker("rm", "--force", name)
	s.deploy("db")
	if got := s.docker("exec", s.Name+"-db", "cat", "/data/f", "/var/lib/db/f"); got != "named\nanonymous" {
		t.Errorf("it sees %q", got)
	}
}
