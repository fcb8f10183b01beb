package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"refit/renderers"
	"refit/spec"
)

func TestKeysHashAsIfWrittenByHand(t *testing.T) {
	const shared = `
    image: app:1
    container_name: own
    restart: on-failure:3
    platform: linux/amd64
    entrypoint: []
    command: [a, "b c", ""]
    user: "1:2"
    group_add: [audio]
    working_dir: /w
    ports: ["80", "8080:80", "127.0.0.1:53:53/udp", "[::1]:90-91:90-91", "7000-7010:70"]
    expose: ["99"]
    hostname: h
    extra_hosts: ["a=10.0.0.1", "b=host-gateway"]
    dns: [10.0.0.2]
    dns_search: [example.org]
    volumes:
      - data:/data:ro,nocopy
      - outer:/outer
      - /anonymous
      - /dev:/dev:rshared
      - {type: bind, source: /sys, target: /s, bind: {create_host_path: false}}
      - {type: tmpfs, target: /t, tmpfs: {size: 1m, mode: 0700}}
    tmpfs: ["/u:size=1m"]
    networks: {back: {aliases: [x], ipv4_address: 10.1.0.9}}
    healthcheck: {test: [CMD, ok], interval: 2m, timeout: 1s, retries: 2, start_period: 90s}
    stop_signal: SIGQUIT
    stop_grace_period: 1h
    init: false
    tty: true
    stdin_open: true
    read_only: true
    privileged: true
    cap_add: [NET_ADMIN]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true", "seccomp=profile.json"]
    devices: ["/dev/a", "/dev/b:/dev/c:r"]
    gpus: all
    runtime: other
    pid: host
    ipc: shareable
    cgroup: host
    sysctls: {net.core.somaxconn: 5}
    ulimits: {nofile: 9, core: {soft: 0, hard: -1}}
    shm_size: 100m
    domainname: example.org
    mac_address: "02:00:00:00:00:01"
    dns_opt: ["ndots:2"]
    cpuset: "0"
    cpu_shares: 512
    memswap_limit: -1
    mem_reservation: 10m
    oom_score_adj: 5
    logging: {driver: local, options: {max-file: "2"}}
    labels: {a: "1"}
`
	const network = "internal: true, ipam: {config: [{subnet: 10.1.0.0/24, gateway: 10.1.0.1}]}}}\n"
	p := newProject(t, "-- profile.json --\n{}\n-- compose.yaml --\nservices:\n  app:"+shared+
		"    deploy: {resources: {limits: {cpus: '0.3', memory: 1g, pids: 7}}}\n"+
		"volumes: {data: {labels: {b: c}}, outer: {external: true}}\nnetworks: {back: {"+network+
		"-- refit.yaml --\nsite: shop\ncontainers:\n  app:"+shared+"    cpus: 0.3\n    mem_limit: 1g\n    pids_limit: 7\n"+
		"volumes: {data: {adopt: true, labels: {b: c}}, outer: {external: true}}\nnetworks: {back: {adopt: true, "+network)
	d := p.write()
	byHand, err := renderers.Render(os.DirFS(p.dir), "host")
	must(t, err)
	must(t, byHand.Workloads[0].Err)
	if w, _ := p.workload("app"); w.Hash != byHand.Workloads[0].Hash || w.Rules.Adopts != "own" {
		t.Errorf("got  %+v\nwant %+v", w.Definition, byHand.Workloads[0].Definition)
	}
	if len(d.Notes) != 1 {
		t.Errorf("want only the note that Docker did not answer, got %v", d.Notes)
	}
}

func TestWhatIsNotCarriedOverIsListed(t *testing.T) {
	p := newProject(t, `
-- .env --
SPARE=1
MEMORY=1g
-- compose.override.yaml --
-- compose.yaml --
services:
  app:
    build: .
    cpu_quota: 2
    mem_limit: ${MEMORY}
    environment: [IMPORT_TEST_UNSET]
    deploy: {replicas: 2, resources: {reservations: {cpus: "1"}}}
    networks: {default: {priority: 3}}
    secrets: [vault]
    depends_on: {migrate: {condition: service_completed_successfully}}
  migrate: {image: app}
  debug: {image: app, profiles: [debug], env_file: missing.env}
secrets: {vault: {external: true}}
volumes: {spare: {}}
`)
	p.wantNotes(p.write(), "build is left out", "cpu_quota", "variable MEMORY", "variable SPARE", "IMPORT_TEST_UNSET", "not 2 times",
		"deploy.resources.reservations.cpus", "networks.default.priority", "secret vault", "profile (debug)", "volume spare",
		"compose.override.yaml", "Docker did not answer", "it is a job")
	app, definition := p.workload("app")
	if app.Rules.Adopts != "shop-app-1" || definition.Image != "shop-app:latest" || definition.Restart != "no" || !definition.Networks[0].Network.Adopt {
		t.Errorf("app adopts %q, as %+v", app.Rules.Adopts, definition)
	}
	if migrate, _ := p.workload("migrate"); migrate.Rules.Job == "" {
		t.Error("migrate is no job")
	}
}

func TestConfigBecomesFilesAndDataStaysBound(t *testing.T) {
	p := newProject(t, `
-- app.conf --
{{ literal }}
-- site/index.html --
-- site/run.sh --
-- site/private/key --
-- site/index.html~ --
-- data/db --
-- shared/page.html --
-- state/acme.json --
-- linked/a.conf --
-- token.txt --
hush
-- compose.yaml --
services:
  app:
    image: app
    volumes:
      - ./app.conf:/etc/app.conf
      - ./site:/srv:ro
      - ./data:/data
      - ./shared:/shared:ro
      - ./state:/etc/state
      - ./linked:/etc/linked:ro
      - ./missing:/missing:ro
      - /etc/localtime:/etc/localtime:ro
    secrets: [token]
    configs: [{source: motd, target: /motd, uid: "7", gid: "8", mode: 0440}]
  writer:
    image: app
    volumes: [./shared:/out]
secrets: {token: {file: token.txt}}
configs: {motd: {content: hello}}
`)
	for name, mode := range map[string]os.FileMode{
		"app.conf": 0o640, "site": 0o755, "site/index.html": 0o644, "site/run.sh": 0o755, "site/private": 0o700, "site/private/key": 0o600, "token.txt": 0o644,
	} {
		must(t, os.Chmod(filepath.Join(p.dir, name), mode))
	}
	must(t, os.Symlink("/etc/hostname", filepath.Join(p.dir, "linked/b.conf")))
	d := p.write()
	p.wantNotes(d, "another mount can write", "may hold data", "is a link", "does not exist", "index.html~ is left out", "is a copy now")
	w, app := p.workload("app")
	var files, binds []string
	for _, f := range w.Files {
		files = append(files, fmt.Sprintf("%s %o %q", f.Path, f.Mode.Perm(), f.Content))
	}
	for _, m := range app.Mounts {
		binds = append(binds, strings.Replace(m.Source, p.dir, "PROJECT", 1))
	}
	if want := []string{
		`/etc/app.conf 640 "{{ literal }}\n"`, `/motd 440 "hello"`, `/run/secrets/token 644 "hush\n"`, `/srv 755 ""`,
		`/srv/index.html 644 ""`, `/srv/private 700 ""`, `/srv/private/key 600 ""`, `/srv/run.sh 755 ""`,
	}; !slices.Equal(files, want) || *w.Files[1].Owner != (spec.Owner{UID: 7, GID: 8}) {
		t.Errorf("files are %q, want %q", files, want)
	}
	if want := []string{"PROJECT/data", "PROJECT/linked", "/etc/localtime", "PROJECT/state", "PROJECT/missing", "PROJECT/shared"}; !slices.Equal(binds, want) {
		t.Errorf("binds are %q, want %q", binds, want)
	}
	if p.mode("files/secrets/token") != 0o600 || p.mode("files/app/app.conf") != 0o600 {
		t.Errorf("the private copies are only %v", d.PrivateFiles)
	}
}

func TestNothingIsWrittenIfAnythingIsInTheWay(t *testing.T) {
	for _, obstacle := range []string{"refit.yaml", "refit.yml", "secrets.yml", "files"} {
		p := newProject(t, "-- a.conf --\na\n-- compose.yaml --\nservices: {app: {image: app, environment: [PASSWORD=x], volumes: [./a.conf:/a.conf:ro]}}\n")
		must(t, os.Mkdir(p.out, 0o755))
		must(t, os.WriteFile(filepath.Join(p.out, obstacle), []byte("mine"), 0o644))
		d, err := p.read()
		must(t, err)
		err = d.Write(p.out)
		if left, _ := os.ReadDir(p.out); err == nil || len(left) != 1 || p.text(obstacle) != "mine" {
			t.Errorf("with %s in the way: %v, leaving %v", obstacle, err, left)
		}
	}
}

func TestTheFilesThatComposeFileListsAreRead(t *testing.T) {
	for _, env := range []string{"COMPOSE_FILE=compose.yaml:prod.yaml", "\ufeffCOMPOSE_PATH_SEPARATOR=,\r\nCOMPOSE_FILE=\"./compose.yaml,prod.yaml\"\r"} {
		p := newProject(t, "-- .env --\n"+env+`
COMPOSE_PROJECT_NAME=other
COMPOSE_PROFILES=debug
-- compose.yaml --
services: {app: {image: app, profiles: [debug]}}
-- prod.yaml --
services: {app: {volumes: ["./prod-data:/data"]}}
`)
		d := p.write()
		p.wantNotes(d, "COMPOSE_FILE lists these files")
		if _, app := p.workload("app"); d.Site != "other" || len(app.Mounts) != 1 || app.Mounts[0].Source != filepath.Join(p.dir, "prod-data") {
			t.Errorf("with %q, the site %s has the mounts %v", env, d.Site, app.Mounts)
		}
	}
}

func TestWithoutANameTheFilesAreFoundAsComposeFindsThem(t *testing.T) {
	p := newProject(t, "-- compose.yaml --\nservices: {app: {image: app}}\n-- compose.override.yaml --\nservices: {app: {user: me}}\n-- docker/config.json --\n"+
		`{"proxies": {"default": {"httpProxy": "http://proxy.example"}}}`)
	t.Chdir(p.dir)
	t.Setenv("DOCKER_CONFIG", filepath.Join(p.dir, "docker"))
	p.files = nil
	p.wantNotes(p.write(), "the proxies in Docker's config.json")
	if _, app := p.workload("app"); app.User != "me" {
		t.Errorf("the override was not read:\n%s", p.text(specFile))
	}
}
