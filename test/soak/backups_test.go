package soak

import (
	"context"
	"strings"

	"refit/internal/lab"
)

// backup is another program's operation on a running workload. Its fields are shell scripts, in which $it is the workload.
type backup struct {
	run string
	// underWay succeeds while run is at work.
	underWay string
	tidy     string
}

const (
	dockerPaused = `docker inspect --format '{{.State.Paused}}' $it | grep -q true`
	libvirtJob   = `virsh domstate $it | grep -q paused`
	lxdJob       = `lxc operation list -f csv | grep -Eq '(Snapshotting|Backing up).*RUNNING'`
)

var backups = map[string][]backup{
	"container": {{"docker commit $it backup", dockerPaused, "docker rmi backup"}},
	"vm": {
		// libvirt does not delete a snapshot's data once the VM has another seed.
		{"virsh snapshot-create-as $it backup", libvirtJob, "virsh snapshot-delete $it backup --metadata; virsh qemu-monitor-command --hmp $it delvm backup"},
		{"virsh dump --memory-only $it /run/backup", libvirtJob, "rm /run/backup"},
	},
	"lxd": {
		{"lxc snapshot $it backup", lxdJob, "lxc delete $it/backup"},
		{"lxc export --quiet $it /run/backup", lxdJob, "rm /run/backup"},
	},
}

// ballast gives a backup enough to copy that it lasts a moment. A VM's memory is enough as it is.
var ballast = map[string]string{
	"container": "docker exec $it dd if=/dev/zero of=/ballast bs=1M count=40",
	"lxd":       "lxc exec $it -- sh -c '[ -e /ballast ] || dd if=/dev/zero of=/ballast bs=1M count=40'",
}

func (s *soak) backUp(w *workload) {
	s.duringBackup(w, func() {})
	s.editCanary()
}

func (s *soak) editDuringBackup(w *workload) { s.duringBackup(w, func() { s.edit(w, "good") }) }

// duringBackup calls meanwhile once a backup is under way or over. The backup must succeed.
func (s *soak) duringBackup(w *workload, meanwhile func()) {
	b := backups[w.kind][s.random.IntN(len(backups[w.kind]))]
	s.shOn(w, ballast[w.kind])
	var said lab.Transcript
	cmd := s.Host.Command(context.Background(), "sh", "-ec",
		s.about(w, b.run+" & until "+b.underWay+" || ! kill -0 $! 2>/dev/null; do :; done; echo under way; wait $!"))
	cmd.Stdout, cmd.Stderr = &said, &said
	s.must(cmd.Start())
	s.await(func() string {
		return unless(strings.Contains(said.String(), "under way"), "`%s` has not begun: %s", b.run, &said)
	})
	meanwhile()
	if err := cmd.Wait(); err != nil {
		s.t.Fatalf("`%s`: %v\n%s", b.run, err, &said)
	}
	s.converged()
	s.shOn(w, b.tidy)
}

// editDuringBlockJob mirrors the VM's disk. That job lasts until it is ended, which fails if the VM was stopped meanwhile.
func (s *soak) editDuringBlockJob(w *workload) {
	s.shOn(w, "virsh blockcopy $it vda /var/lib/soak/mirror --transient-job --wait")
	s.edit(w, "good")
	s.awaitReason(w, "block")
	s.editCanary()
	s.shOn(w, "virsh blockjob $it vda --abort; rm /var/lib/soak/mirror")
}

func (s *soak) pause(w *workload) {
	s.shOn(w, map[string]string{"container": "docker pause $it", "lxd": "lxc pause $it", "vm": "virsh suspend $it"}[w.kind])
	s.editCanary()
	if got := s.Status()[w.name]; got.State != "paused" {
		s.t.Fatalf("%s was paused by hand, and status says %+v", w.name, got)
	}
}

func (s *soak) pauseAndUnpause(w *workload) {
	s.pause(w)
	s.shOn(w, map[string]string{"container": "docker unpause $it", "lxd": "lxc start $it", "vm": "virsh resume $it"}[w.kind])
}
