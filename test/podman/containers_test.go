package podman

import (
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

const (
	idle  = "exec sleep 3600"
	brief = "ready: {stable: 0s}"
)

// story is a test that shares its host with others, as a host is costly.
type story struct {
	name string
	run  func(*site)
}

func tell(t *testing.T, stories ...story) {
	host := newHost(t)
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			t.Parallel()
			story.run(newSite(t, host))
		})
	}
}

func TestContainersOnPodman(t *testing.T) {
	tell(t,
		story{"a crash loop is replaced, and a revision that crash-loops is rolled back", crashLoops},
		story{"a stop by hand is no crash, and the agent repairs a removal", stopsAndRemovals},
		story{"a port is probed on the host's network", portOnTheHostsNetwork},
		story{"health checks run without systemd", healthWithoutSystemd},
	)
}

func TestMoreContainersOnPodman_Long(t *testing.T) {
	tell(t,
		story{"a container is replaced with those in its namespaces", sharedNamespaces},
		story{"a check sees the data and leaves it alone", checks},
		story{"what Podman would ignore or make up is refused", refusals},
		story{"a container is adopted", adoption},
		story{"a site stays on Podman for as long as its volumes do", destroyed},
		story{"an import leaves out Podman's own defaults, and deploys with its data", importing},
		story{"an import keeps a fixed address, or warns of it", importingFixedAddresses},
		story{"an import finds no change in a container without a network", importingWithoutANetwork},
	)
}

func crashLoops(s *site) {
	s.web("exit 3", "ready: {log: up}")
	s.Prints(1, "deploy", "crash-looping")
	s.AwaitState("web", "crash-looping")

	s.web("echo up; "+idle, "ready: {log: up}")
	s.OK("deploy")
	good := s.Status()["web"].Running

	s.web("echo broken; exit 4", "ready: {log: up}")
	s.Prints(1, "deploy", "crash-looping, exit code 4", "broken", "rolled back")
	s.expect("the revision", s.Status()["web"].Running, good)
	s.expect("the containers", s.containers(), "web running")
}

func stopsAndRemovals(s *site) {
	s.web(idle, brief)
	s.OK("deploy")
	s.podman("stop")
	s.expect("the state", s.Status()["web"].State, "stopped")

	s.Agent("--rescan=1h")
	s.AwaitState("web", "ready")
	before := s.podman("inspect", "--format={{.Id}}")
	s.podman("rm", "--force")
	lab.Eventually(s.t, "a new container", func() bool { return s.containers() == "web running" })
	if s.podman("inspect", "--format={{.Id}}") == before {
		s.t.Error("it was not removed")
	}
}

func portOnTheHostsNetwork(s *site) {
	s.web("exec httpd -f -p 8080", "network_mode: host\nready: {port: 8080}")
	s.OK("deploy")
}

func healthWithoutSystemd(s *site) {
	s.web("touch '/all is well'; "+idle, "healthcheck: {test: [CMD, cat, /all is well], interval: 1s, retries: 1}")
	s.OK("deploy")
	s.Agent("--rescan=1h")
	s.inWeb("rm '/all is well'")
	s.AwaitStatus("web", "unready", func(w rig.Workload) bool { return strings.Contains(w.Reason, "its health check fails") })
	s.inWeb("touch '/all is well'")
	s.AwaitState("web", "ready")
}

func sharedNamespaces(s *site) {
	const sidecar = "\ncontainers:\n  side: {image: 'busybox:lab', command: [sleep, '3600'], stop_signal: SIGKILL, network_mode: 'service:web', " + brief + "}\n"
	for _, page := range []string{"one", "two"} {
		s.web("echo "+page+" >/index.html; exec httpd -f -h /", "ready: {port: 80}")
		s.Edit("refit.yaml", "\ncontainers:\n", sidecar)
		s.OK("deploy")
		s.expect("the page", s.Host.Run("podman", "exec", s.Name+"-side", "wget", "-qO-", "127.0.0.1"), page)
		s.expect("the containers", s.containers(), "side running\nweb running")
	}
}

func checks(s *site) {
	const volume = "volumes: [/data]\nready: {log: up}\n"
	s.web("echo old >/data/log; echo up; "+idle, volume)
	s.OK("deploy")

	s.web("echo up; "+idle, volume+"check: [absent]")
	s.Prints(1, "deploy", "127", "absent")
	s.web("echo up; "+idle, volume+"check: [sh, -ec, 'grep old /data/log; echo new >>/data/log']")
	s.OK("deploy")
	s.expect("the data", s.inWeb("cat /data/log"), "old")
}

func refusals(s *site) {
	s.web(idle, "runtime: runsc")
	s.Prints(1, "deploy", "`runtime` has no effect on Podman")
	s.web(idle, "volumes: [{type: bind, source: /srv/absent, target: /data}]")
	s.Prints(1, "deploy", "does not exist: /srv/absent")
	s.Host.Sh("test ! -e /srv/absent")
}

func adoption(s *site) {
	s.Host.Run("podman", "run", "--detach", "--restart=always", "--stop-signal=KILL", "--name", s.Name+"-web", "busybox:lab", "sleep", "3600")
	original := s.podman("inspect", "--format={{.Id}} {{.State.Status}} {{.HostConfig.RestartPolicy.Name}}")
	s.web("exit 3", "ready: {log: up}")
	s.Prints(1, "deploy --adopt", "crash-looping")
	s.expect("the original", s.podman("inspect", "--format={{.Id}} {{.State.Status}} {{.HostConfig.RestartPolicy.Name}}"), original)

	s.web(idle, brief)
	s.OK("deploy", "--adopt")
	s.expect("the containers", s.containers(), "web running")
}

func importing(s *site) {
	s.Host.Run("podman", "run", "--detach", "--stop-signal=KILL", "--cpus=0.5", "--env=A=1", "--volume=/data", "--name", s.Name+"-web", "busybox:lab", "sleep", "3600")
	s.inWeb("echo kept >/data/file")
	s.Remove("refit.yaml")
	imported := s.OK("import", "docker", s.Name+"-web", "--out", s.Dir, "--site", s.Name).Output()
	written := s.Host.Run("cat", s.Path("refit.yaml"))
	for _, unwanted := range []string{"runtime:", "pid:", "ipc:", "container: podman", "HOSTNAME", "RLIMIT", "is left out", " changes"} {
		if strings.Contains(imported+written, unwanted) {
			s.t.Fatalf("there is %q in:\n%s\n%s", unwanted, imported, written)
		}
	}
	s.OK("deploy", "--adopt")
	s.expect("the site", s.podman("inspect", `--format={{index .Config.Labels "refit.site"}}`), s.Name)
	s.expect("its data and settings", s.inWeb("echo $(cat /data/file) $A"), "kept 1")
}

func importingFixedAddresses(s *site) {
	network, name := s.Name+"_default", s.Name+"-web"
	s.Host.Run("podman", "network", "create", "--subnet=10.77.0.0/24", network)
	s.Host.Run("podman", "run", "--detach", "--network", network, "--ip=10.77.0.9", "--name", name,
		"--label=com.docker.compose.project="+s.Name, "--label=com.docker.compose.service=web", "busybox:lab", "sleep", "3600")
	if result := s.OK("import", "docker", name, "--out", s.Path("alone")); !strings.Contains(result.Output(), "whether its address 10.77.0.9 on "+network+" is fixed") {
		s.t.Error(result)
	}

	s.Write("compose.yaml", "name: "+s.Name+`
services: {web: {image: 'busybox:lab', command: [sleep, '3600'], networks: {default: {ipv4_address: 10.77.0.9}}}}
networks: {default: {ipam: {config: [{subnet: 10.77.0.0/24}]}}}
`)
	s.OK("import", "compose", s.Path("compose.yaml"), "--out", s.Path("project"))
	if written := s.Host.Run("cat", s.Path("project/refit.yaml")); !strings.Contains(written, "10.77.0.9") {
		s.t.Errorf("the address is lost:\n%s", written)
	}
}

func importingWithoutANetwork(s *site) {
	s.Host.Run("podman", "run", "--detach", "--network=none", "--name", s.Name+"-web", "busybox:lab", "sleep", "3600")
	if result := s.OK("import", "docker", s.Name+"-web", "--out", s.Path("imported")); strings.Contains(result.Output(), "networks changes") {
		s.t.Error(result)
	}
}

func destroyed(s *site) {
	notes := func() string { return s.Host.Sh("find " + s.State + " -name engine.json | wc -l") }
	s.web(idle, "volumes: [/data]\n"+brief)
	s.OK("deploy")
	s.OK("destroy", "--yes")
	s.expect("notes of the engine", notes(), "1")
	s.OK("destroy", "--yes", "--data")
	s.expect("notes of the engine", notes(), "0")
}
