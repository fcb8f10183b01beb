package safety

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAContainerThatTheEngineStartedBeforeItsMountIsStoppedUntilThatComes(t *testing.T) {
	s, disk, data := newSite(t, ""), t.TempDir(), t.TempDir()
	s.smallDisk(disk)
	s.must(os.WriteFile(filepath.Join(disk, "rows"), []byte("kept"), 0o644))
	mount := func() { s.must(syscall.Mount(disk, data, "", syscall.MS_BIND, "")) }
	mount()
	t.Cleanup(func() { _ = syscall.Unmount(data, syscall.MNT_DETACH) }) // it may not be mounted
	s.containers(fmt.Sprintf(`  db: {extends: service, volumes: ["%s:/data"]}`, data))
	s.OK("deploy")

	// As at a boot: Docker starts it on the bare mount point.
	s.docker("stop", s.container("db"))
	s.must(syscall.Unmount(data, syscall.MNT_DETACH))
	s.fails("was on "+data+", which is not mounted", "`refit resume --empty-storage db`")
	s.docker("start", s.container("db"))
	if db := s.Status()["db"]; db.State != "unready" {
		t.Errorf("status says %+v", db)
	}
	s.Agent().Await("which is not mounted")
	if db := s.Status()["db"]; db.State != "stopped" {
		t.Errorf("status says %+v", db)
	}

	mount()
	s.AwaitSync("db")
	if rows := s.docker("exec", s.container("db"), "cat", "/data/rows"); rows != "kept" {
		t.Errorf("it has %q", rows)
	}
}
