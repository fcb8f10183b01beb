//go:build linux

package system

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"refit/runtime"
)

func TestTheStoredFormatIsPinned(t *testing.T) {
	when := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	rec := &record{
		Site: "base", Name: "sshd", Current: "id", Unfinished: true, Folders: []string{"/etc/made"},
		Instances: []*instance{{
			ID: "id", Tag: runtime.Tag{Name: "sshd", Hash: "hash"}, Unit: "ssh.service", Apply: []string{"true"}, Timeout: time.Second, Reloadable: true,
			Files:          []file{{Path: "/etc/made/a", Destination: "/etc/link/a", node: node{Type: regular, Mode: 0o640, UID: 1, GID: 2, Digest: digestOf(nil)}, Secret: true}},
			FirstActivated: when,
			Start:          start{Time: when, Boot: "boot", Replaces: "run", Stopped: true, Crashes: 1, Failure: "failure", ExitCode: 3, Output: "output"},
		}},
		Originals: map[string]node{"/etc/made/a": {}, "/etc/b": {Type: symlink, Target: "c", Modified: when, Xattrs: map[string][]byte{labelXattr: []byte("label")}}},
		Units:     map[string]foundUnit{"ssh.service": {Running: true, Triggers: []string{"ssh.socket"}, EnabledByRefit: true}},
	}
	s, pinned := store{t.TempDir(), "base"}, store{"testdata", "base"}
	want, err := os.ReadFile("testdata/base/sshd.json")
	check(t, err)
	read, err := pinned.read("sshd")
	check(t, err)
	for _, rec := range []*record{rec, read} {
		check(t, s.write(rec))
		if got, _ := os.ReadFile(filepath.Join(s.root, "base/sshd.json")); string(got) != string(want) {
			t.Errorf("the record is stored as\n%s", got)
		}
	}
	s = New(runtime.Site{Name: "base"}).(*driver).store
	if got := s.contentDir("sshd") + " " + s.editedDir("sshd"); got != "/var/lib/refit-system/base/_content/sshd /var/lib/refit-system/base/_edited/sshd" {
		t.Errorf("its folders are %s", got)
	}
}

func TestASiteWithoutSystemWorkloadsAsksNoProgram(t *testing.T) {
	t.Setenv("PATH", "")
	d := &driver{store{filepath.Join(t.TempDir(), "none"), "base"}}
	instances, err := d.List(t.Context(), "")
	check(t, err)
	_, err = d.Purge(t.Context(), true)
	check(t, err)
	if _, err := os.Stat(d.store.root); err == nil || len(instances) > 0 {
		t.Errorf("it has the instances %+v, or has made its folder", instances)
	}
}
