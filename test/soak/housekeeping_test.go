package soak

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

func (s *soak) prune() { s.sh("docker system prune --force") }

// buildImage moves the tag of a container's image to a new one, and returns its ID.
func (s *soak) buildImage(w *workload) string {
	s.edits++
	return s.sh(fmt.Sprintf(`id=$(docker create --network=none busybox:lab); docker commit --change 'LABEL build=%d' $id %s:soak; docker rm $id`, s.edits, w.name))[0]
}

func (s *soak) imageOf(w *workload) string {
	return strings.Join(s.shOn(w, "docker inspect --format '{{.Image}}' $it || true"), "")
}

func (s *soak) awaitImage(w *workload, want string) {
	s.t.Helper()
	s.await(func() string {
		got := s.imageOf(w)
		return unless(got == want, "%s has the image %s, want %s", w.name, got, want)
	})
}

// upgradeImage has a container run a new image, and returns the ID of the one before.
func (s *soak) upgradeImage(w *workload) (old string) {
	// A bad config would be tried again with the new image, and then not be rolled back.
	if w.written != w.good {
		s.edit(w, "good")
		s.converged()
	}
	old = s.imageOf(w)
	s.awaitImage(w, s.buildImage(w))
	s.converged()
	return old
}

func (s *soak) rollBackAfterPrune(w *workload) {
	old := s.upgradeImage(w)
	s.sh("docker image prune --force")
	s.OK("rollback", w.name)
	s.awaitImage(w, old)
	s.OK("deploy", w.name)
}

func (s *soak) disconnectNetwork(w *workload) {
	networks := func() []string {
		return s.shOn(w, `docker inspect --format '{{range $name, $_ := .NetworkSettings.Networks}}{{println $name}}{{end}}' $it || true`)
	}
	want := networks()
	s.shOn(w, "docker network disconnect "+s.pick(want...)+" $it")
	s.await(func() string {
		got := networks()
		return unless(slices.Equal(got, want), "%s is on the networks %q, want %q", w.name, got, want)
	})
}

// rotateLogs runs logrotate on the files that hold the output of the victim's kind.
func (s *soak) rotateLogs(w *workload) {
	s.Host.Logrotate(s.pick("copytruncate", "create"), map[string]string{
		"container": "/var/lib/docker/containers/*/*-json.log",
		"process":   path.Join(s.State, s.Name, "engines/process/logs/*/*.log"),
		"lxd":       "/var/log/lxd/*/console.log",
		"vm":        "/var/log/libvirt/qemu/*.console",
	}[w.kind])
	s.editCanary()
	s.OK("logs", w.name)
}
