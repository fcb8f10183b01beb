package safety

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
)

func TestAProcessIsRolledBackOnAReadOnlyStateFolder(t *testing.T) {
	s := newSite(t, "")
	s.smallDisk(s.State)
	s.containers(fmt.Sprintf(filling, t.TempDir()))
	s.OK("deploy", "worker")
	s.Write("page", "second")
	s.OK("deploy", "worker")
	s.OK("stop", "worker") // which closes its log
	s.must(syscall.Mount("", s.State, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	s.OK("rollback", "worker")

	s.must(syscall.Mount("", s.State, "", syscall.MS_REMOUNT, ""))
	s.OK("deploy", "worker")
	if records, _ := filepath.Glob(filepath.Join(s.State, s.Name, "engines/process/instances/*")); len(records) != 1 {
		t.Errorf("%q are left", records)
	}
}

func TestStatusNamesADiskThatHasOnlyABlockLeft(t *testing.T) {
	s := newSite(t, "")
	s.smallDisk(s.State)
	s.containers(fmt.Sprintf(filling, t.TempDir()))
	s.OK("deploy", "worker")
	ballast := filepath.Join(s.State, "ballast")
	_ = os.WriteFile(ballast, make([]byte, 1<<20), 0o600) // it takes all that there is
	info, err := os.Stat(ballast)
	s.must(err)
	s.must(os.Truncate(ballast, info.Size()-4096))
	s.Exits(1, []string{"status", "--exit-code"}, "is on a full disk")
}

func TestTheAgentLearnsTheMountsOfWhatAnEarlierReleaseStarted(t *testing.T) {
	s, disk := newSite(t, ""), t.TempDir()
	s.smallDisk(disk)
	s.containers(fmt.Sprintf(`  db: {extends: service, volumes: ["%s:/data"]}`, disk))
	s.OK("deploy")
	path := filepath.Join(s.State, s.Name, "records", "db.json")
	record := func() string { text, _ := os.ReadFile(path); return string(text) }
	s.must(os.WriteFile(path, []byte(strings.Replace(record(), `"mounts"`, `"unknown"`, 1)), 0o600))

	s.Agent()
	lab.Eventually(t, "the record has the mount", func() bool { return strings.Contains(record(), `"mounts"`) })
}

func TestTheHistoryHasTheStopOfAContainerThatRanWithoutItsMount(t *testing.T) {
	s, disk := newSite(t, ""), t.TempDir()
	s.must(syscall.Mount("tmpfs", disk, "tmpfs", 0, ""))
	s.containers(fmt.Sprintf(`  db: {extends: service, volumes: ["%s:/data"]}`, disk))
	s.OK("deploy")
	s.must(syscall.Unmount(disk, syscall.MNT_DETACH))
	s.docker("restart", "-t0", s.container("db"))
	s.fails("the engine started it without its storage", "stopped")
	if entries := s.history("db"); entries[len(entries)-1].Action != "stop" {
		t.Errorf("its history is %+v", entries)
	}
}
