package soak

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// service notes its config in a journal among its data. Its last process, sleep, is named by $MARK.
const service = `config=$(cat app.conf)
[ ! -e network ] || . ./network
echo "$config" >>"${REFIT_DATA:-/data}/journal"
case $config in crash*) exit 7 ;; esac
trap 'exit 0' TERM
sleep "$MARK" &
case $config in good*) echo serving ;; esac
wait
`

// guestJob runs the service in the tiny guest, which serves /www from its disk and powers off when the job ends.
const guestJob = "cd /app; REFIT_DATA=/www MARK=1000000 exec sh service"

// guestBase has a file system with a journal, which outlasts a kill of QEMU at any moment.
const guestBase = "/var/lib/soak/base.img"

const presets = `presets:
  process:
    command: [sh, service]
    check: [grep, -qv, rejected, app.conf]
    environment: {HOST: "{{ inventory_hostname }}"}
    files:
      service: {source: service}
      app.conf: {source: "{{ workload.name }}.conf"}
      auth.ini: {merge: [auth.ini, {path: override.ini, optional: true}]}
      conf.d: {source: conf.d}
    ready: {log: serving}
  container:
    image: "{{ workload.name }}:soak"
    working_dir: /app
    command: [sh, service]
    check: [grep, -qv, rejected, app.conf]
    files:
      /app/service: {source: service}
      /app/app.conf: {source: "{{ workload.name }}.conf"}
      /app/auth.ini: {merge: [auth.ini, {path: override.ini, optional: true}]}
      /app/conf.d: {source: conf.d}
    ready: {log: serving}
  lxd:
    image: busybox-lab
    interfaces: [{bridge: br0, address: auto}]
    config: {raw.lxc: "lxc.init.cmd = /bin/sh service\nlxc.init.cwd = /app\nlxc.signal.halt = SIGTERM"}
    files:
      /app/service: {source: service}
      /app/app.conf: {source: "{{ workload.name }}.conf", syntax: yaml}
      /app/network: {content: "mkdir -p /data; ip link set eth0 up; ip address add {{ workload_interfaces[0].address }}/24 dev eth0"}
    ready: {log: serving}
  vm:
    memory: 128MiB
    machine: pc
    disk: {base: ` + guestBase + `}
    interfaces: [{bridge: br0, address: auto}]
    files:
      /app/service: {source: service}
      /app/app.conf: {source: "{{ workload.name }}.conf", syntax: yaml}
    ready: {log: serving}
`

// canary is a process that no fault hits. An edit of it that lands shows that the agent is at work.
const canary = `  canary:
    command: [sleep, infinity]
    environment: {HOST: "{{ inventory_hostname }}"}
    files: {word: {source: canary.conf}}
    ready: {stable: 0s}
`

// workload is what the test expects of one name.
type workload struct {
	name, kind string
	// mark tells its process from all others, and is the port that it publishes.
	mark     int
	declared bool
	// written is its config in the directory, and good the last one that could work.
	written, good string
	// crashed is the last good config that was made to crash.
	crashed string
	// bridged has an address on br0, which is known once it has been seen.
	bridged bool
	address string
	// mountPoint is where the file system with its data is mounted, if it has one of its own.
	// bind is the folder there that a container mounts.
	mountPoint, bind string
	// stagedOnFullDisk is an LXD instance whose files lie under /run. After a boot, it is staged anew on the same root disk.
	stagedOnFullDisk []string
}

func newWorkloads() []*workload {
	all := []*workload{
		{kind: "container", bridged: true},
		{kind: "container", mountPoint: "/var/lib/soak/whole", bind: "/var/lib/soak/whole"},
		{kind: "container", mountPoint: "/var/lib/soak/shared", bind: "/var/lib/soak/shared/data"},
		{kind: "process"},
		{kind: "lxd", bridged: true},
		{kind: "vm", bridged: true, mountPoint: "/var/lib/libvirt/images"},
	}
	for i, w := range all {
		w.name, w.mark, w.declared = fmt.Sprint(w.kind, i), 50000+i, true
	}
	return slices.DeleteFunc(all, func(w *workload) bool { return !slices.Contains(strings.Split(*kinds, ","), w.kind) })
}

func newSoak(t *testing.T) *soak {
	lab.Docker(t)
	state := newStateFolder(t)
	s := &soak{Site: rig.NewOn(t, lab.NewHost(t)), t: t, random: rand.New(rand.NewPCG(*seed, 0)), workloads: newWorkloads()}
	s.State, s.Quiet = state, true
	s.lan = lab.NewLAN(t, s.Host)
	s.sh(mountsOf(s.workloads...))
	for _, w := range s.workloads {
		s.prepareHost(w)
		s.edit(w, "good")
	}
	for name, content := range map[string]string{
		"service": service, "canary.conf": "first", "conf.d/a.conf": "a = 1\n",
		"auth.ini": "[server]\nauth = none\n", "override.ini": "[server]\nauth = password\n",
	} {
		s.Write(name, content)
	}
	s.declare()
	s.git("git init --quiet")
	for _, labels := range []string{"--label=owner=nobody", "--label=refit.site=other --label=refit.name=container0"} {
		s.sh("docker run --detach --init --restart=always --network=none --volume=/data " + labels + " busybox:lab sleep 1000000")
	}
	s.startAgent()
	return s
}

func (s *soak) prepareHost(w *workload) {
	switch w.kind {
	case "container":
		s.buildImage(w)
		if w.bind != "" {
			s.sh("mkdir -p " + w.bind)
		}
	case "lxd":
		s.Host.StartLXD()
	case "vm":
		s.guest = s.Host.StartLibvirt()
		s.sh("mkdir -p /var/lib/soak; mkfs.ext4 -q -O ^metadata_csum " + guestBase + " 16M")
	}
}

func (s *soak) declare() {
	sections := map[string]string{"process": canary}
	for _, w := range s.workloads {
		if w.declared {
			sections[w.kind] += fmt.Sprintf("  %s: {extends: %s, %s}\n", w.name, w.kind, s.ownKeys(w))
		}
	}
	s.Spec(presets + s.bridges() + "containers:\n" + sections["container"] + "processes:\n" + sections["process"] +
		"lxd:\n" + sections["lxd"] + "vms:\n" + sections["vm"])
}

// ownKeys are those that a workload does not get from its preset.
func (s *soak) ownKeys(w *workload) string {
	switch w.kind {
	case "container":
		keys := fmt.Sprintf("environment: {MARK: %d}, ports: ['127.0.0.1:%[1]d:80']", w.mark)
		if w.bridged {
			keys += ", interfaces: [{bridge: br0}]"
		}
		if w.bind != "" {
			return keys + ", volumes: ['" + w.bind + ":/data']"
		}
		return keys + ", volumes: ['" + w.name + ":/data']"
	case "lxd":
		return fmt.Sprintf("config: {environment.MARK: %d}", w.mark)
	case "vm":
		job := base64.StdEncoding.EncodeToString([]byte(guestJob))
		return fmt.Sprintf("kernel: %s, initrd: %s, cmdline: '%s job=%s'", s.guest.Kernel, s.guest.Initrd, s.guest.Cmdline, job)
	}
	return fmt.Sprintf("environment: {MARK: %d}", w.mark)
}

// edit gives a workload a config that it never had: "good", "crash", "rejected", or "stuck", which runs and is never ready.
func (s *soak) edit(w *workload, quality string) {
	s.edits++
	w.written = fmt.Sprint(quality, s.edits)
	switch quality {
	case "good":
		w.good = w.written
	case "rejected":
		w.written += ": [" // for a kind that has `syntax` and no `check`
	}
	s.Write(w.name+".conf", w.written)
}

// editCanary returns once the agent has applied a new edit, and so has had its turn at all that happened before.
func (s *soak) editCanary() {
	s.t.Helper()
	s.edits++
	s.Write("canary.conf", fmt.Sprint(s.edits))
	s.await(func() string {
		got := s.Status()["canary"]
		return unless(got.InSync, "an edit of the canary has not landed: %+v", got)
	})
}
