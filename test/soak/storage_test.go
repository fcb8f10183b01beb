package soak

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func hasMount(w *workload) bool { return w.mountPoint != "" }

// needsMountToStart leaves out a container that binds the mount point itself. That folder is always
// there, so at boot Docker starts such a container without asking refit.
func needsMountToStart(w *workload) bool { return hasMount(w) && w.bind != w.mountPoint }

// mountsOf is a script that mounts the storage of these workloads.
func mountsOf(workloads ...*workload) (script string) {
	for _, w := range workloads {
		if hasMount(w) {
			script += fmt.Sprintf("disk=$REFIT_LAB/storage/%s; mkdir -p $disk %s; mount --bind $disk %[2]s\n", w.name, w.mountPoint)
		}
	}
	return script
}

// unmountStorage takes the storage away, and then gives refit a reason to start the workload.
func (s *soak) unmountStorage(w *workload) {
	s.sh("umount --lazy " + w.mountPoint)
	if s.random.IntN(2) == 0 {
		s.shOn(w, stop[w.kind])
	} else {
		s.edit(w, "good")
	}
	s.mountOnceRefused(w)
}

func (s *soak) mountStorageLate(w *workload) {
	s.reboot(slices.DeleteFunc(slices.Clone(s.workloads), func(other *workload) bool { return other == w }))
	s.mountOnceRefused(w)
}

// mountOnceRefused waits until refit refuses to start the workload without its storage, and then brings that back.
func (s *soak) mountOnceRefused(w *workload) {
	s.await(func() string {
		got := s.Status()[w.name]
		if made := s.sh("ls -A " + w.mountPoint); len(made) > 0 {
			s.t.Fatalf("%s was given empty storage: %q appeared in %s", w.name, made, w.mountPoint)
		}
		return unless(strings.Contains(got.Reason, "--empty-storage"), "status does not say that storage is missing: %+v", got)
	})
	s.sh(mountsOf(w))
}

// newStateFolder returns a file system that is small enough to fill. It is mounted outside the host, and so outlasts a power cut.
func newStateFolder(t *testing.T) string {
	dir := t.TempDir()
	if err := syscall.Mount("state", dir, "tmpfs", 0, "size=64m,mode=700"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := syscall.Unmount(dir, syscall.MNT_DETACH); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// fillStateFolder plays a revision that fills the disk and then crashes. The last good one must return while the disk is full.
func (s *soak) fillStateFolder(w *workload) {
	s.edit(w, "stuck")
	s.await(func() string {
		seen := s.look()
		return unless(slices.Contains(seen.journals[w.name], w.written) && len(seen.processes[w.name]) == 1, "%s has not started with %s", w.name, w.written)
	})
	ballast, err := os.Create(filepath.Join(s.State, "ballast"))
	s.must(err)
	defer ballast.Close()
	fill := func() {
		if _, err := ballast.Write(make([]byte, 64<<20)); !errors.Is(err, syscall.ENOSPC) {
			s.t.Fatalf("filling the state folder: %v", err)
		}
	}
	fill()
	s.kill(w)
	s.awaitLastGood()
	fill() // the rollback may have freed some room
	s.awaitInStatus("full disk")
	s.must(errors.Join(ballast.Truncate(0), os.Remove(ballast.Name()))) // an open file would keep its room
	s.awaitCaughtUp()
	if w.kind == "lxd" {
		w.stagedOnFullDisk = s.look().instances[w.name]
	}
}

// awaitCaughtUp waits until the state folder has all that it could not take, as a power cut would lose that.
func (s *soak) awaitCaughtUp() {
	s.t.Helper()
	s.await(func() string {
		return unless(!strings.Contains(s.Run("status").Output(), "the state folder"), "status still names the state folder")
	})
}

// protectStateFolder stops a workload by hand while the state folder is read-only. A file system with
// open files cannot be remounted so, and gets a read-only mount over it instead.
func (s *soak) protectStateFolder(w *workload) {
	s.sh(fmt.Sprintf("mount --bind -o ro %s %[1]s", s.State))
	s.shOn(w, stop[w.kind])
	s.awaitLastGood()
	s.awaitInStatus("read-only")
	s.sh("umount --lazy " + s.State)
	s.awaitCaughtUp()
}

// awaitLastGood waits until the host shows every workload on its last good config, whatever refit says.
func (s *soak) awaitLastGood() {
	s.t.Helper()
	s.await(func() string { return s.amissOnHost(s.look()) })
}

func (s *soak) awaitInStatus(text string) {
	s.t.Helper()
	s.await(func() string {
		return unless(strings.Contains(s.Run("status").Output(), text), "status does not say %q", text)
	})
}
