package safety

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
)

// rendered is the page on the host, of the one revision that web has had.
func (s *site) rendered() string {
	s.t.Helper()
	paths, _ := filepath.Glob(filepath.Join(s.State, s.Name, "revisions/web/*/files/www/index.html"))
	if len(paths) != 1 {
		s.t.Fatalf("the rendered pages are %q", paths)
	}
	return paths[0]
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func TestALostStateFolderRestartsNothing_Long(t *testing.T) {
	s := newSite(t, webAndCanary)
	s.OK("deploy")
	verify := s.untouched("web")
	s.must(os.RemoveAll(s.State))
	s.OK("deploy")
	s.rendered()

	s.Agent()
	s.roundTrip()
	s.must(os.Rename(s.State, s.State+".lost"))
	s.roundTrip()
	s.AwaitSync("web")
	s.rendered()
	verify()

	s.Write("pages/web", "crash")
	s.awaitRolledBack("web")
	s.expectPage("web", "first")
}

func TestFilesAlteredOnTheHostAreRepaired(t *testing.T) {
	s := newSite(t, `  web: {extends: service}`)
	s.OK("deploy")
	s.must(os.WriteFile(s.rendered(), []byte("forged"), 0o644))
	s.expectPage("web", "forged")
	s.Exits(3, []string{"plan", "--exit-code"}, "altered on the host")
	s.Agent().Await("altered on the host")
	s.AwaitSync("web")
	s.expectPage("web", "first")
}

// smallDisk mounts one of its own at a path.
func (s *site) smallDisk(path string) {
	s.t.Helper()
	s.must(os.MkdirAll(path, 0o700))
	s.must(syscall.Mount("disk", path, "tmpfs", 0, "size=256k"))
	s.t.Cleanup(func() { s.must(syscall.Unmount(path, syscall.MNT_DETACH)) })
}

func TestAFullDiskStopsNothing(t *testing.T) {
	s := newSite(t, `  web: {extends: service}`)
	s.smallDisk(s.State)
	s.OK("deploy")
	verify := s.untouched("web")

	ballast := filepath.Join(s.State, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	s.Write("page", "second")
	s.fails("no space left")
	s.Agent().Await("no space left")
	verify()

	s.must(os.Remove(ballast))
	s.AwaitSync("web")
	s.expectPage("web", "second")
	if all := s.all(); len(all) != 1 {
		t.Errorf("%q exist", all)
	}
}

// filling has a container and a process that fill the disk of the state folder when their config says "crash".
const filling = `  web:
    extends: service
    volumes: ["%s:/disk"]
    entrypoint: [sh, -c, 'grep -q crash /www/index.html && cat /dev/zero >/disk/web; exec "$@"', sh]
processes:
  worker:
    command: [sh, -c, 'grep -q crash page && { cat /dev/zero >"$REFIT_DATA/worker"; exit 1; }; echo working; exec sleep 3600']
    files: {page: {template: [pages/worker, page]}}
    ready: {log: working}`

func TestARevisionThatFillsTheDiskIsRolledBack(t *testing.T) {
	for _, name := range []string{"web", "worker"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "")
			s.smallDisk(s.State)
			s.containers(fmt.Sprintf(filling, s.State))
			s.OK("deploy", name)
			s.Write("pages/"+name, "crash")
			s.Exits(1, []string{"deploy", name}, "rolled back to", "which is ready")
			_ = os.WriteFile(filepath.Join(s.State, "ballast"), make([]byte, 1<<20), 0o600) // it takes what the failed instance has freed
			s.Exits(1, []string{"status", "--exit-code"}, "is on a full disk")
			if entries := s.history(name); entries[len(entries)-1].Outcome != "ready" {
				t.Errorf("its history is %+v", entries)
			}
		})
	}
}

func TestTheLastGoodRevisionStartsFromAReadOnlyStateFolder(t *testing.T) {
	s := newSite(t, "")
	s.smallDisk(s.State)
	s.containers(fmt.Sprintf(filling, t.TempDir()))
	s.OK("deploy")
	s.Write("page", "second")
	s.OK("deploy")
	s.OK("stop", "worker")
	s.OK("resume", "worker")
	s.docker("stop", s.container("web"))
	s.must(syscall.Mount("", s.State, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))

	s.Agent()
	s.AwaitSync("web")
	s.AwaitSync("worker")
	s.Exits(1, []string{"status", "--exit-code"}, "is on a read-only file system")
	s.OK("rollback", "web")
	s.expectPage("web", "first")

	s.must(syscall.Mount("", s.State, "", syscall.MS_REMOUNT, ""))
	lab.Eventually(t, "the state folder has caught up", func() bool { return !strings.Contains(s.OK("status").String(), "state folder") })
	if record, err := os.ReadFile(filepath.Join(s.State, s.Name, "records", "web.json")); !strings.Contains(string(record), "rolled_back_from") {
		t.Errorf("the record on disk is %s (%v)", record, err)
	}
}
