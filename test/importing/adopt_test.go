package importing

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"refit/internal/lab"
)

const project = `services:
  db:
    image: busybox:${TAG}
    command: [sh, -c, "trap 'exit 0' TERM; httpd -f -h /data & wait"]
    volumes: ["data:/data"]
    restart: always
  web:
    image: busybox:${TAG}
    command: [sh, -c, "trap 'exit 0' TERM; sleep 600 & wait"]
    volumes: ["./web.conf:/etc/web.conf:ro"]
    depends_on: [db]
volumes:
  data:
`

func TestARunningComposeProjectIsAdoptedWithItsData(t *testing.T) {
	s := newSite(t)
	file := s.original("compose.yaml", project, 0o644)
	s.original(".env", "TAG=lab\n", 0o644)
	s.original("web.conf", "config\n", 0o644)
	s.composeUp()
	s.docker("exec", s.container("db"), "sh", "-c", "echo precious >/data/index.html")
	s.OK("import", "compose", file, "--project-name", s.Name, "--out", s.Dir)

	// One at a time, each still finds the other by name.
	s.Exits(0, []string{"deploy", "--adopt", "db"}, "took the place of container")
	if got := s.docker("exec", s.container("web"), "wget", "-qO-", "db"); got != "precious" {
		t.Errorf("Compose's web gets %q", got)
	}
	s.Exits(0, []string{"deploy", "--adopt"}, "1 created (web), 1 unchanged")
	if got := s.docker("exec", s.Name+"-web", "sh", "-c", "cat /etc/web.conf; wget -qO- db"); got != "config\nprecious" {
		t.Errorf("the new web gets %q", got)
	}
	if left := s.docker("ps", "--all", "--quiet", "--filter", "label=com.docker.compose.project="+s.Name); left != "" {
		t.Errorf("Compose's containers are left: %s", left)
	}
}

const driftedProject = `x-idle: &idle {image: "busybox:lab", command: sleep 600, stop_grace_period: 0s, healthcheck: {test: "true", interval: 100ms}}
services:
  db:
    <<: *idle
    environment: {MODE: old, DSN: "${DB_PASSWORD}"}
    volumes: ["${UPLOAD}:/upload", "data:/log"]
  web: {<<: *idle, links: ["db:database"], depends_on: [setup]}
  debug: {<<: *idle, profiles: [debug], network_mode: none}
  setup: {image: "busybox:lab", command: sh /setup.sh, volumes: ["data:/log", "./setup.sh:/setup.sh"]}
volumes: {data: {}}
`

func TestAProjectIsAdoptedAsItRunsAndNotAsItsFileSays(t *testing.T) {
	s := newSite(t)
	file := s.original("compose.yaml", driftedProject, 0o644)
	s.original("prod.yaml", `services: {db: {volumes: ["./prod-data:/data"]}}`, 0o644)
	s.original("prod.env", "UPLOAD=./library\nDB_PASSWORD=hush1\n", 0o644)
	s.original("setup.sh", "echo ran >>/log/setup\n", 0o644)
	s.original("prod-data/rows", "precious\n", 0o644)
	s.original("docker/config.json", `{"proxies": {"default": {"httpProxy": "http://me:hush2@127.0.0.1:9"}}}`, 0o644)
	s.composeUp("--file", "compose.yaml", "--file", "prod.yaml", "--env-file", "prod.env", "--profile", "debug")
	s.docker("wait", s.container("setup"))
	db := s.container("db")
	environment := func(name string) []string {
		return slices.Compact(slices.Sorted(slices.Values(s.inspect(name).Config.Env)))
	}
	before := environment(db)
	s.original("compose.yaml", strings.Replace(driftedProject, "MODE: old", "MODE: new, MORE: x", 1), 0o644)
	s.original("prod.env", "UPLOAD=./library\nDB_PASSWORD=hush3\n", 0o644)

	result := s.Exits(0, []string{"import", "compose", file, "--out", s.Dir}, "prod.yaml", "prod.env", "HTTP_PROXY, MODE, MORE", "setup: it is a job")
	imported := s.spec()
	if strings.Contains(result.Output()+imported, "hush") {
		t.Errorf("a secret is in the open:\n%s\n%s", result, imported)
	}

	// One refusal leaves the whole project as it is.
	s.Edit("refit.yaml", "prod-data:/data", "empty:/data")
	s.Edit("refit.yaml", "MODE: old", "MODE: hush4")
	said := []string{"prod-data at /data", "--leave-data", "it gets another value for MODE"}
	output := s.Exits(0, []string{"plan"}, said...).Output() + s.Exits(1, []string{"deploy", "--adopt"}, said...).Output()
	records, _ := filepath.Glob(filepath.Join(s.State, s.Name, "*", "*"))
	if ours := s.docker("ps", "--all", "--quiet", "--filter", "label=refit.site="+s.Name); ours != "" || records != nil || strings.Contains(output, "hush") {
		t.Fatalf("the refusal left %q and %q, and said:\n%s", ours, records, output)
	}

	s.Write("refit.yaml", imported)
	s.Exits(0, []string{"deploy", "--adopt"}, "4 created")
	if after := environment(s.Name + "-db"); !slices.Equal(after, before) {
		t.Errorf("the environment was %q, and is %q", before, after)
	}
	if got := s.docker("exec", s.Name+"-db", "cat", "/data/rows", "/log/setup"); got != "precious\nran" {
		t.Errorf("db has %q", got)
	}
	s.docker("exec", s.Name+"-web", "sh", "-c", "ping -c1 db && ping -c1 database && ping -c1 "+db)
	s.Exits(0, []string{"deploy"}, "nothing to do")
	if left := s.container("setup"); left != "" {
		t.Errorf("%s is left", left)
	}
}

func TestAdoptionByNameLeavesNoDataBehindWithoutTheFlag(t *testing.T) {
	s := newSite(t)
	name, data := s.Name+"-db", filepath.Dir(s.original("data/rows", "precious", 0o644))
	s.original("data/old/rows", "older", 0o644)
	s.run(name, "--network", "none", "--stop-timeout", "0", "--user", "0", "-v", data+":/data", "-v", s.origin+":/origin:ro",
		"-v", "/run:/run:shared", "busybox:lab", "sleep", "600")
	declare := func(volumes string) {
		s.Spec(`containers: {db: {image: "busybox:lab", command: sleep 600, network_mode: none, stop_grace_period: 0s, ready: {exec: ["true"]}, volumes: [` + volumes + "]}}")
	}
	adopt := []string{"deploy", "--adopt"}

	declare(`"` + data + `:/data:ro", /data/old`)
	s.Exits(1, adopt, "would hide what it has at /data/old", "/data becomes read-only", "/origin has nothing in place of", "user changes from 0 to the default")

	s.must(os.Rename(data, data+".moved"))
	declare(`"` + data + `:/data"`)
	s.Exits(1, adopt, "is no longer at the host's "+data)

	declare(`"` + data + `.moved:/data"`)
	s.docker("exec", name, "sh", "-c", "mkdir -p /var/lib/db /tmp; echo row | tee /var/lib/db/table /notes /tmp/scratch /etc/made.conf; touch -d 2020-01-01 /notes")
	s.docker("exec", name, "sh", "-c", "mkdir -p /app/cache; echo page > /app/cache/a; touch -d 2020-01-01 /app/cache/a")
	s.Exits(1, adopt, "it has written /notes, /var/lib/db/table outside its volumes", "goes with it: /app/cache/a, /etc/made.conf;")
	s.Exits(0, append(adopt, "--leave-data"), "data is left behind: it has written /notes", "took the place of")
	if got := s.docker("exec", name, "cat", "/data/rows"); got != "precious" {
		t.Errorf("it has %q", got)
	}
	if left := s.docker("ps", "--all", "--format", "{{.Names}}", "--filter", "name="+name); left != name {
		t.Errorf("the original, with its shared mount, was not removed: %s", left)
	}
}

func TestAContainerIsNotAdoptedWhileASupervisorRestartsIt(t *testing.T) {
	s := newSite(t)
	name := s.Name + "_cron"
	s.run(name, "--network", "none", "--stop-timeout", "0", "busybox:lab", "sh", "-c", "while echo up; do sleep 0.1; done")
	var output lab.Transcript
	unit := exec.Command("sh", "-c", `while :; do docker start -a "$0"; docker stop "$0"; done`, name)
	unit.Stdout, unit.SysProcAttr = &output, &syscall.SysProcAttr{Setpgid: true}
	s.must(unit.Start())
	end := sync.OnceFunc(func() { _, _ = syscall.Kill(-unit.Process.Pid, syscall.SIGKILL), unit.Wait() })
	t.Cleanup(end)
	lab.Eventually(t, "the supervisor to attach", func() bool { return strings.Contains(output.String(), "up") })

	s.Exits(0, []string{"import", "docker", name, "--out", s.Dir, "--site", s.Name}, "restart policy unless-stopped", "cannot be adopted yet")
	s.Exits(1, []string{"deploy", "--adopt", "--leave-data"}, "(`docker start`) starts and stops it", "end it, and whatever runs it")
	end()
	s.Edit("refit.yaml", "    adopts:", "    ready: {log: up}\n    adopts:")
	s.Exits(0, []string{"deploy", "--adopt"}, "took the place of")
	if policy := s.inspect(name).HostConfig.RestartPolicy; !policy.IsUnlessStopped() {
		t.Errorf("nothing restarts it: its policy is %v", policy)
	}
}

func TestAServiceThatWasStoppedIsNoJob(t *testing.T) {
	s := newSite(t)
	name := s.Name + "_app"
	s.run(name, "--network", "none", "busybox:lab", "sh", "-c", "trap 'exit 0' TERM; echo up; sleep 600 & wait")
	lab.Eventually(t, "its start", func() bool { return s.docker("logs", name) == "up" })
	s.docker("stop", name)
	s.Exits(0, []string{"import", "docker", name, "--out", s.Dir, "--site", s.Name}, "its container is not running")
	if code := s.inspect(name).State.ExitCode; code != 0 || strings.Contains(s.spec(), "job: on_change") {
		t.Errorf("it exited with %d, and became:\n%s", code, s.spec())
	}
}

func TestABootstrapRunsOnlyOnAnAdoptedVolumeThatIsEmpty(t *testing.T) {
	s := newSite(t)
	volume := s.Name + "_data"
	s.docker("volume", "create", volume)
	declare := func(jobs ...string) {
		text := "volumes: {data: {name: " + volume + ", adopt: true}}\ncontainers:\n"
		for _, job := range jobs {
			text += "  " + job + `: {image: "busybox:lab", job: once, command: "mkdir /data/db", network_mode: none, volumes: ["data:/data"]}` + "\n"
		}
		s.Spec(text)
	}
	declare("first")
	s.Exits(0, []string{"deploy"}, "first: completed")
	s.OK("destroy", "--yes")
	declare("second", "third")
	s.Exits(0, []string{"deploy", "second"}, "does not run, as its volume "+volume+" is adopted with its data")
	s.Exits(0, []string{"deploy"}, "third: it counts as done")
	declare("second", "third", "later")
	s.Exits(1, []string{"deploy"}, "File exists")
}
