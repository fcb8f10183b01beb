//go:build long

package hosts

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"refit/internal/lab"
)

var (
	powerCuts = flag.Int("cuts", 20, "how many times the power is cut in the middle of a change")
	powerSeed = flag.Uint64("seed", 1, "chooses the changes, and where each is cut")
)

// bareInit takes the place of systemd, as it boots in a fraction of the time. Under it, the kernel writes nothing
// to the disk unless asked, and traces each call that makes a write last.
const bareInit = `#!/bin/busybox sh
export PATH=/usr/sbin:/usr/bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t tmpfs run /run
mount -t cgroup2 cgroup /sys/fs/cgroup; mount -t tracefs trace /sys/kernel/tracing
mount -o remount,noauto_da_alloc,commit=3600 /
echo 0 >/proc/sys/vm/dirty_writeback_centisecs
for call in fsync fdatasync syncfs rename renameat renameat2; do echo 1 >/sys/kernel/tracing/events/syscalls/sys_enter_$call/enable; done
hostname host; ip link set lo up; mkdir /run/sshd
modprobe --all virtio_console 9pnet_virtio; mount /mnt/lab
until [ -e /dev/vport*p1 ]; do sleep 0.1; done
/usr/sbin/sshd -i -f /dev/null -o LoginGraceTime=0 -o LogLevel=ERROR <>$(echo /dev/vport*p1) >&0
`

// countCalls runs the script $1, and prints how many traced calls the host made meanwhile. At call number $0, it resets
// the machine on the spot, without a sync, which ends QEMU.
const countCalls = `: >/sys/kernel/tracing/trace; echo 0 >/run/calls
chrt --fifo 50 sh -c 'n=0; while read -r call; do
	n=$((n + 1)); echo $n >/run/calls; [ $n != $0 ] || echo b >/proc/sysrq-trigger
done' "$0" </sys/kernel/tracing/trace_pipe >/dev/null 2>&1 &
trap "kill $!" EXIT
sh -ec "$1" >&2
cat /run/calls`

// The site has web and a box, which is a process or a container. Each is ready only if both of its files are of the commit's version.
const (
	powerSpec = `site: power
processes:
  web: &process
    command: [sh, -c, "echo $(tail -qn 1 first sub/second); exec sleep infinity"]
    files: {first: {source: text}, sub/second: {source: text}}
    ready: &ready {log: version %[1]d version %[1]d, stable: 0s, timeout: 5m}
`
	boxAsProcess = `  %[2]s: *process
`
	boxAsContainer = `containers:
  %[2]s:
    image: busybox:1.37
    command: [sh, -c, "echo $(tail -qn 1 /first /sub/second); exec sleep 1000000"]
    files: {/first: {source: text}, /sub/second: {source: text}}
    interfaces: [{bridge: br0, address: auto}]
    stop_grace_period: 0s
    ready: *ready
bridges:
  br0: {addresses: [10.9.0.1/24], pool: {subnet: 10.9.0.0/24, range: 10.9.0.10-10.9.0.99}}
`
)

// powerCommit is one version of the site.
type powerCommit struct {
	id    string
	files map[string]string
	// box gets a new name at every other commit, which removes a workload and moves a lease.
	box string
}

// powerChange is one thing that an operator does.
type powerChange struct {
	name, script string
	// holds is set if it changes those of web.
	holds bool
}

type powerRun struct {
	host
	repository string
	commits    []powerCommit
	// containers is set once the host has Docker.
	containers bool
	// calls has the number of traced calls that each change took when it last ran to its end.
	calls map[string]int
	// acknowledged is what was stored when the last change had ended.
	acknowledged storedFiles
}

func TestPowerCutsInTheMiddleOfChangesLoseNoRecord(t *testing.T) {
	r := &powerRun{host: newHost(t), repository: t.TempDir(), calls: map[string]int{}}
	r.write("/sbin/bare-init", bareInit)
	r.Sh("chmod +x /sbin/bare-init; ln -sf bare-init /sbin/init; sync")
	r.PowerCut()
	r.Boot()
	lab.Run(t, "git", "init", "--quiet", r.repository)
	r.complete(r.push())
	r.complete(r.push())

	random := rand.New(rand.NewPCG(*powerSeed, 0))
	position := random.Float64()
	for cuts := 0; cuts < *powerCuts; {
		if cuts == *powerCuts-*powerCuts/5 && !r.containers { // the last fifth, as Docker makes a boot several times as slow
			r.containers = true
			r.startEngine()
			r.loadImages("docker", "busybox:1.37")
			r.complete(r.push())
		}
		if random.IntN(3) == 0 {
			r.complete(r.hold(random))
		}
		change := r.choose(random)
		calls := r.calls[change.name]
		if calls == 0 {
			r.complete(change)
			continue
		}
		// Steps of the golden ratio spread the cuts evenly. Some changes end first, and then all that they stored must be there.
		_, position = math.Modf(position + math.Phi)
		at := 1 + int(position*1.05*float64(calls))
		cut := r.run(change, at)
		r.PowerCut()
		r.Boot()
		found := r.stored()
		if cut {
			cuts++
			t.Logf("cut %d: in %s, at call %d of about %d", cuts, change.name, at, calls)
			r.expectKept(found, change)
		} else {
			t.Logf("a further cut: after %s", change.name)
			r.expectSame(found)
		}
		r.expectWhole(found)
		if t.Failed() {
			t.FailNow()
		}
		if r.containers {
			r.startEngine()
		}
		r.complete(powerChange{name: "recovery", script: r.follow()})
		r.expectConverged()
	}
}

// startEngine does what the units do at boot.
func (r *powerRun) startEngine() {
	r.t.Helper()
	r.Sh(`refit restore-bridges
		setsid -f dockerd --bridge none --iptables=false >/run/dockerd.log 2>&1 </dev/null`)
	r.awaits("curl --silent --unix-socket /run/docker.sock http://docker/_ping || tail /run/dockerd.log", "OK")
}

func (r *powerRun) choose(random *rand.Rand) powerChange {
	switch n, web := random.IntN(10), r.acknowledged.record(r.t, "web"); {
	case r.containers:
	case n < 2:
		return r.hold(random)
	case n < 4 && len(web.Good) > 1 && !web.held():
		return powerChange{name: "rollback", script: "refit rollback web", holds: true}
	}
	return r.push()
}

func (r *powerRun) hold(random *rand.Rand) powerChange {
	verb := []string{"pause", "stop"}[random.IntN(2)]
	if r.acknowledged.record(r.t, "web").held() {
		verb = "resume"
	}
	return powerChange{name: verb, script: "refit " + verb + " web", holds: true}
}

func (r *powerRun) latest() powerCommit { return r.commits[len(r.commits)-1] }

// push commits the next version, and returns the change that takes it.
func (r *powerRun) push() powerChange {
	r.t.Helper()
	version, spec := len(r.commits), powerSpec+boxAsProcess
	if r.containers {
		spec = powerSpec + boxAsContainer
	}
	commit := powerCommit{box: fmt.Sprint("box", version/2)}
	commit.files = map[string]string{
		"refit.yaml": fmt.Sprintf(spec, version, commit.box),
		"text":       strings.Repeat(fmt.Sprintf("version %d\n", version), 1000),
	}
	for name, text := range commit.files {
		if err := os.WriteFile(filepath.Join(r.repository, name), []byte(text), 0o644); err != nil {
			r.t.Fatal(err)
		}
	}
	commit.id = lab.Run(r.t, "sh", "-ec",
		`cd "$0"; git add .; git -c user.name=lab -c user.email=lab@lan.test commit --quiet --message next; git rev-parse HEAD`, r.repository)
	r.commits = append(r.commits, commit)
	return powerChange{name: "a commit", script: r.follow()}
}

// follow has an agent check out the latest commit and begin the change, and a deploy finish it.
func (r *powerRun) follow() string {
	return fmt.Sprintf(`taken() { [ /var/lib/refit/_git/*/site -ef /var/lib/refit/_git/*/checkouts/%s ]; }
		if ! taken; then
			refit agent --git %s --interval 1h &
			until taken; do kill -0 $!; sleep 1; done
			kill $!; wait
		fi
		refit deploy -c /var/lib/refit/_git/*/site`, r.latest().id, r.Shared(r.repository))
}

func (r *powerRun) complete(change powerChange) {
	r.t.Helper()
	if r.run(change, 0) {
		r.t.Fatalf("the host went away in %s", change.name)
	}
}

// run makes a change, and reports whether the power went at that call before the change had ended.
func (r *powerRun) run(change powerChange, cutAt int) (cut bool) {
	r.t.Helper()
	const connectionLost = 255
	var said strings.Builder
	command := r.Command(r.t.Context(), "timeout", fmt.Sprint(lab.QEMUPatience.Seconds()), "sh", "-ec", countCalls, strconv.Itoa(cutAt), change.script)
	command.Stderr = &said
	calls, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == connectionLost {
		return true
	} else if err != nil {
		log, _ := r.try("tail -n 30 /run/dockerd.log")
		r.t.Fatalf("%s: %v\n%s\nDocker's log ends:\n%s", change.name, err, &said, log)
	}
	if r.calls[change.name], err = strconv.Atoi(strings.TrimSpace(string(calls))); err != nil {
		r.t.Fatal(err)
	}
	r.acknowledged = r.stored()
	return false
}
