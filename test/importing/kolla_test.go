package importing

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// unitHost has an engine and systemd, and a container api that is run as Kolla runs its own.
type unitHost struct {
	*rig.Site
	t      *testing.T
	engine string
}

const apiUnit = "kolla-api-container.service"

// start is the container's program. Like Kolla's, it copies its config first.
const start = `mkdir -p /var/lib/api; cp /var/lib/kolla/config_files/api.conf /var/lib/api/; trap 'exit 0' TERM; cat /var/lib/api/api.conf; ` +
	`grep -q crash /var/lib/api/api.conf && exit 3; sleep 600 & wait`

func newUnitHost(t *testing.T, engine string) *unitHost {
	lab.Docker(t)
	t.Parallel()
	// systemd has namespaces of its own here, so Podman is reached by its socket.
	command, socket := "/usr/bin/docker", "unix:///run/docker.sock"
	if engine == "podman" {
		command, socket = "/usr/bin/podman --remote", "unix:///run/podman/podman.sock"
	}
	h := &unitHost{Site: rig.NewOn(t, lab.NewSystemdHostWith(t, engine)), t: t, engine: engine}
	h.Env, h.Binary = append(h.Env, "DOCKER_HOST="+socket), filepath.Join(t.TempDir(), "refit")
	if err := os.WriteFile(h.Binary, fmt.Appendf(nil, "#!/bin/sh\nexec booted --pid %s \"$@\"\n", rig.Binary), 0o755); err != nil {
		t.Fatal(err)
	}
	h.Host.Sh("mkdir -p /etc/kolla/api; echo up >/etc/kolla/api/api.conf")
	h.create()
	h.Host.Sh(fmt.Sprintf(`cat >/etc/systemd/system/%[1]s <<EOF
[Service]
ExecStart=%[2]s start -a api
ExecStop=%[2]s stop api -t 60
Restart=always
RestartSec=1h
[Install]
WantedBy=multi-user.target
EOF
booted systemctl enable --now %[1]s
booted systemctl add-wants timers.target %[1]s`, apiUnit, command))
	lab.Eventually(t, "the unit to start it", func() bool { return h.Host.Run(engine, "logs", "api") == "up" })
	return h
}

// create makes the original.
func (h *unitHost) create() {
	h.Host.Run(h.engine, "create", "--name=api", "--network=host", "--ipc=host", "--volume=/etc/kolla/api/:/var/lib/kolla/config_files/:ro",
		"--volume=kolla_logs:/var/log/kolla/", "--volume=api:/data", "busybox:lab", "sh", "-c", start)
}

// declare makes api a workload with this config.
func (h *unitHost) declare(config, more string) {
	h.Spec(fmt.Sprintf(`volumes: {kolla_logs: {name: kolla_logs, adopt: true}, api: {name: api, adopt: true}}
containers:
  api:
    image: busybox:lab
    container_name: api
    command: [sh, -c, %q]
    network_mode: host
    ipc: host
    volumes: ["kolla_logs:/var/log/kolla/", "api:/data"]
    files: {/var/lib/kolla/config_files/api.conf: {content: "%s\n"}}
    depends_on: [bootstrap, migrate]
    %s
  bootstrap: {image: "busybox:lab", job: once, command: "false", network_mode: none, volumes: ["kolla_logs:/var/log/kolla/"]}
  migrate: {image: "busybox:lab", job: on_image_change, command: "false", network_mode: none}
`, start, config, more))
}

// state describes the unit, its links and the containers.
func (h *unitHost) state() string {
	return strings.Join(strings.Fields(h.Host.Sh(fmt.Sprintf(`booted systemctl is-active %[1]s || true
find /etc/systemd/system -name %[1]s -type l -printf '%%h>%%l\n' | sort
%[2]s inspect --format '{{.Name}} {{.State.Status}} {{.Id}}' $(%[2]s ps --all --quiet)`, apiUnit, h.engine))), " ")
}

func (h *unitHost) expect(want string) {
	h.t.Helper()
	if got := h.state(); got != want {
		h.t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func (h *unitHost) prints(code int, command string, wanted ...string) string {
	h.t.Helper()
	result := h.Exits(code, strings.Fields(command), wanted...)
	h.t.Log(result)
	return result.Output()
}

// beginAdoption returns once the new container runs.
func (h *unitHost) beginAdoption() *rig.Process {
	deploy := h.Start("deploy", "--adopt")
	lab.Eventually(h.t, "the new container", func() bool { return h.Host.Run(h.engine, "ps", "--quiet", "--filter=label=refit.site") != "" })
	return deploy
}

const upWhenLogged, neverUp = "ready: {log: up}", "ready: {log: never, timeout: 1h}"

func (h *unitHost) failsAndThenSucceeds() {
	before := h.state()
	h.declare("up", upWhenLogged)
	if output := h.prints(0, "plan --adopt", apiUnit+" will be stopped and disabled", "it counts as done"); strings.Contains(output, "config_files") || strings.Contains(output, "api.conf") {
		h.t.Errorf("its config counts as lost:\n%s", output)
	}
	h.prints(1, "deploy", "bootstrap: it is not run", "migrate: it is not run")
	h.expect(before)

	h.declare("crash", upWhenLogged)
	h.prints(1, "deploy --adopt api", "exit code 3", "was put back, and so was the unit "+apiUnit)
	h.expect(before)

	h.declare("up", upWhenLogged)
	h.prints(0, "deploy --adopt", apiUnit+" was stopped and disabled")
	h.prints(0, "history api", "systemctl enable "+apiUnit)
	if after := h.state(); !strings.HasPrefix(after, "inactive ") || strings.Contains(after, ".wants") || strings.Count(after, "api") != 1 {
		h.t.Errorf("after the adoption: %s", after)
	}

	// Kolla-Ansible starts the unit again.
	h.Host.Sh("booted systemctl start " + apiUnit)
	h.prints(1, "doctor", "the unit "+apiUnit+" runs `"+h.engine+" start api`", "systemctl disable --now "+apiUnit)
}

func TestKollasUnitIsDisabledOrElsePutBack(t *testing.T) {
	newUnitHost(t, "docker").failsAndThenSucceeds()
}

func TestKollasUnitIsDisabledOrElsePutBackOnPodman_Long(t *testing.T) {
	newUnitHost(t, "podman").failsAndThenSucceeds()
}

func TestKollasUnitIsPutBackAsItWas_Long(t *testing.T) {
	h := newUnitHost(t, "docker")
	before := h.state()
	h.declare("up", `check: ["false"]`)
	if result := h.Run("doctor"); !strings.Contains(result.Output(), "`refit deploy --adopt api` disables it") {
		t.Error(result)
	}
	h.prints(1, "deploy --adopt", "nothing was stopped")
	h.expect(before)

	h.declare("up", neverUp)
	deploy := h.beginAdoption()
	deploy.Signal(syscall.SIGINT)
	deploy.Await("its adoption was interrupted; container api was put back")
	deploy.Wait()
	h.expect(before)

	deploy = h.beginAdoption()
	deploy.Signal(syscall.SIGKILL)
	deploy.Wait()
	h.declare("crash", upWhenLogged)
	h.prints(1, "deploy", "was put back")
	h.expect(before)

	// After a power cut, neither the unit nor the original starts beside the new container.
	h.declare("up", neverUp)
	deploy = h.beginAdoption()
	deploy.Signal(syscall.SIGKILL)
	deploy.Wait()
	h.Host.PowerCut()
	h.Host.Boot()
	if after := h.state(); !strings.HasPrefix(after, "inactive ") || !strings.Contains(after, "/api-refit-original exited") {
		t.Errorf("after the reboot: %s", after)
	}
	h.declare("crash", upWhenLogged)
	h.prints(1, "deploy", "was put back")
	h.expect(before)

	for _, change := range []string{
		"booted systemctl stop " + apiUnit,
		"docker start api",
		"booted systemctl disable " + apiUnit + "; booted systemctl start " + apiUnit,
	} {
		h.Host.Sh(change)
		before = h.state()
		h.prints(1, "deploy --adopt", "was put back, and so was the unit")
		h.expect(before)
	}

	// Between two restarts, nothing but systemd knows that the unit is at work.
	h.Host.Sh("docker kill api")
	lab.Eventually(t, "the unit to wait for a restart", func() bool { return strings.HasPrefix(h.state(), "activating") })
	h.declare("up", upWhenLogged)
	h.Host.Sh("cd /etc/systemd/system; cp " + apiUnit + " mine.service; booted systemctl enable mine.service")
	h.prints(1, "deploy --adopt", "the unit mine.service starts and stops it")
	h.Host.Sh("booted systemctl disable mine.service")
	h.prints(0, "deploy --adopt", apiUnit+" was stopped;")
	if after := h.state(); !strings.HasPrefix(after, "inactive ") {
		t.Errorf("after the adoption: %s", after)
	}

	// The unit stops the new container, and then Kolla-Ansible puts one of its own in that place.
	rival := "the unit " + apiUnit + " runs `docker start api`"
	h.Host.Sh("booted systemctl enable --now " + apiUnit + "; booted systemctl stop " + apiUnit)
	if result := h.Run("status"); !strings.Contains(result.Output(), rival) {
		t.Error(result)
	}
	h.Host.Sh("docker rm api")
	h.create()
	h.Host.Sh("booted systemctl start " + apiUnit)
	h.prints(1, "deploy", "`refit deploy --adopt api` takes it over again")
	h.prints(0, "deploy --adopt", apiUnit+" was stopped and disabled")
}
