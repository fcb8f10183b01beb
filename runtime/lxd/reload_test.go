package lxd_test

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"strings"
	"testing"

	"github.com/pkg/sftp"

	"refit/runtime"
	"refit/runtime/lxd/internal/api"
	"refit/spec"
)

// reloadable has the word as its hash and in one of its files.
func (f *fixture) reloadable(word, path string) runtime.Revision {
	rev := f.revision()
	rev.Hash, rev.Reloadable = word, true
	rev.Files = []spec.File{{Path: "/etc/fixed", Content: []byte("fixed"), Mode: 0o644}, {Path: path, Content: []byte(word), Mode: 0o644}}
	return rev
}

func (f *fixture) rewrite(inst runtime.Instance, rev runtime.Revision) error {
	return f.driver.(runtime.Reloader).Rewrite(f.Context(), inst, rev)
}

func (f *fixture) read(path string) string {
	f.Helper()
	var text []byte
	f.must(api.WithDisk(f.Context(), f.name, func(disk *sftp.Client) error {
		file, err := disk.Open(path)
		if err == nil {
			text, err = io.ReadAll(file)
		}
		return err
	}))
	return string(text)
}

func TestAReloadThatIsCutShortIsNeverStartedAndCanBeFinishedOrUndone(t *testing.T) {
	for _, word := range []string{"old", "new"} {
		t.Run(word, func(t *testing.T) {
			m := newMock(t)
			inst := m.startRevision(m.reloadable("old", "/etc/word"))
			m.fail("update", math.MaxInt, asOperation(400, "cut short"))
			if err := m.rewrite(inst, m.reloadable("new", "/etc/word")); err == nil || m.current().Hash != "old" {
				t.Fatalf("Rewrite gave %v, and left %+v", err, m.current())
			}
			if err := m.driver.Activate(t.Context(), inst); err == nil || !strings.Contains(err.Error(), "reload") {
				t.Fatalf("Activate gave %v", err)
			}

			m.fail("", 0, nil)
			m.must(m.rewrite(inst, m.reloadable(word, "/etc/word")))
			if file, hash := m.read("/etc/word"), m.current().Hash; file != word || hash != word {
				t.Errorf("the file has %q, and the hash is %q", file, hash)
			}
			m.must(m.driver.Activate(t.Context(), inst))
		})
	}
}

func TestAReloadLeavesTheSeedAloneThoughAProfileHasChanged(t *testing.T) {
	m := newMock(t)
	inst := m.startRevision(m.reloadable("old", "/etc/word"))
	const metaData = "/var/lib/cloud/seed/nocloud/meta-data"
	before := m.read(metaData)
	m.profiles["default"] = api.Profile{Config: map[string]string{"cloud-init.user-data": "#!/bin/sh"}, Devices: m.profiles["default"].Devices}
	m.must(m.rewrite(inst, m.reloadable("new", "/etc/word")))
	m.must(m.driver.Activate(t.Context(), inst))
	if now := m.read(metaData); now != before || m.read("/etc/word") != "new" {
		t.Errorf("its meta-data was %q, and is %q", before, now)
	}
}

func TestAReloadWritesOnlyChangedFilesAndRefusesOnesUnderAMount(t *testing.T) {
	f := newFixture(t)
	inst := f.startRevision(f.reloadable("old", "/srv/word"))
	f.lxc("exec", f.name, "--", "sh", "-c", "printf edited >/etc/fixed")
	f.must(f.rewrite(inst, f.reloadable("new", "/srv/word")))
	if word, fixed := f.read("/srv/word"), f.read("/etc/fixed"); word != "new" || fixed != "edited" {
		t.Errorf("the files have %q and %q", word, fixed)
	}

	f.lxc("exec", f.name, "--", "mount", "-t", "tmpfs", "tmpfs", "/srv")
	if err := f.rewrite(inst, f.reloadable("hidden", "/srv/word")); !errors.Is(err, runtime.ErrRefused) || f.current().Hash != "new" {
		t.Errorf("Rewrite gave %v, and left %+v", err, f.current())
	}
}

func TestOnlyTheEndOfARegularLogFileIsRead(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.lxc("exec", f.name, "--", "sh", "-ec", "cd /root; mkfifo pipe; ln -s /dev/stderr stderr; truncate -s 100G huge; printf end >>huge; ln -s /root/huge link")
	staged, err := f.driver.Stage(t.Context(), f.revision())
	f.must(err)
	reader := f.driver.(runtime.FileReader)
	if end, size, err := reader.ReadFileEnd(t.Context(), staged, "/root/link", 3); string(end) != "end" || size != 100<<30+3 || err != nil {
		t.Errorf("got %q of %d bytes, and %v", end, size, err)
	}
	for _, path := range []string{"/root/pipe", "/root/stderr"} {
		if _, _, err := reader.ReadFileEnd(t.Context(), staged, path, 3); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s gave %v", path, err)
		}
	}
	f.must(f.driver.Remove(t.Context(), staged))
}
