package source

import (
	"bytes"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// unseenWrite is how long a file has to rest if its writer can be seen neither by a lease nor by events.
const unseenWrite = time.Second

// writers tells whether a file is being written. Where the kernel gives no lease, as on another user's file, it goes by
// inotify: a file was modified, and not closed since. fsnotify does not pass on that a file was closed.
type writers struct {
	// lease stands in for openForWriting if it is set.
	lease func(path string) (open, known bool)

	mu sync.Mutex
	// events is nil unless folders are followed. fd is its descriptor.
	events  *os.File
	fd      int
	reading sync.WaitGroup
	folders map[int]followedFolder
	// unclosed has each file that has had an event, and is true for those that were not closed since.
	unclosed map[fileInFolder]bool
}

type followedFolder struct {
	path  string
	since time.Time
}

// fileInFolder names the folder by its watch, which stays with it when it is moved.
type fileInFolder struct {
	watch int
	name  string
}

// blocker returns nil unless the file is being written.
func (w *writers) blocker(path string) *blocker {
	reason := w.reason(path)
	if reason == "" {
		return nil
	}
	return &blocker{reason: reason, holds: func() bool { return w.reason(path) != "" }}
}

func (w *writers) reason(path string) string {
	lease := openForWriting
	if w.lease != nil {
		lease = w.lease
	}
	if open, known := lease(path); open {
		return path + " is still open for writing"
	} else if known {
		return ""
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.events == nil {
		return ""
	}
	w.drainLocked()
	changed := time.Unix(0, lstamp(path).changed)
	unseen := time.Since(changed).Abs() < unseenWrite
	for watch, folder := range w.folders {
		if folder.path != filepath.Dir(path) {
			continue
		}
		unclosed, heard := w.unclosed[fileInFolder{watch, filepath.Base(path)}]
		if unclosed {
			return path + " is still open for writing (if it is not, `touch` it)"
		}
		unseen = unseen && !heard && changed.Before(folder.since)
	}
	if unseen {
		return path + " is new, and may still be open for writing"
	}
	return ""
}

// follow makes these the folders whose events are read. Without inotify, only leases tell of writers.
func (w *writers) follow(folders []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.events == nil && !w.startLocked() {
		return
	}
	const mask = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_MOVE | unix.IN_DELETE | unix.IN_EXCL_UNLINK | unix.IN_ONLYDIR
	before := w.folders
	w.folders = map[int]followedFolder{}
	for _, path := range folders {
		if watch, err := unix.InotifyAddWatch(w.fd, path, mask); err == nil {
			folder, known := before[watch]
			if !known {
				folder.since = time.Now()
			}
			w.folders[watch] = followedFolder{path, folder.since}
			delete(before, watch)
		}
	}
	for watch := range before {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(watch)) // it may have gone with its folder
	}
	maps.DeleteFunc(w.unclosed, func(file fileInFolder, _ bool) bool { return w.folders[file.watch].path == "" })
}

func (w *writers) startLocked() bool {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return false
	}
	w.events, w.fd, w.folders, w.unclosed = os.NewFile(uintptr(fd), "inotify"), fd, nil, map[fileInFolder]bool{}
	conn, _ := w.events.SyscallConn() // which fails only for a nil file
	w.reading.Go(func() {
		_ = conn.Read(func(uintptr) (done bool) { // it ends when the file is closed
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.events != nil {
				w.drainLocked()
			}
			return false
		})
	})
	return true
}

func (w *writers) stop() {
	w.mu.Lock()
	events := w.events
	w.events = nil
	w.mu.Unlock()
	_ = events.Close() // it may be nil
	w.reading.Wait()
}

// drainLocked takes all events so far, so that an answer covers every write that a load may have read.
func (w *writers) drainLocked() {
	var buffer [4096]byte
	for {
		n, err := unix.Read(w.fd, buffer[:])
		if err != nil || n == 0 {
			return
		}
		for rest := buffer[:n]; len(rest) > 0; {
			watch, mask, size := binary.NativeEndian.Uint32(rest), binary.NativeEndian.Uint32(rest[4:]), binary.NativeEndian.Uint32(rest[12:])
			name := rest[unix.SizeofInotifyEvent:][:size]
			w.noteLocked(fileInFolder{int(int32(watch)), string(bytes.TrimRight(name, "\x00"))}, mask)
			rest = rest[unix.SizeofInotifyEvent+size:]
		}
	}
}

func (w *writers) noteLocked(file fileInFolder, mask uint32) {
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		clear(w.unclosed) // the next write shows a writer again, while a lost close would hold its file for ever
	case mask&(unix.IN_CREATE|unix.IN_MODIFY) != 0 && !w.unclosed[file]:
		// Linking a file and setting its time raise these too, and no close follows. Only a write leaves two equal times.
		s := lstamp(filepath.Join(w.folders[file.watch].path, file.name))
		w.unclosed[file] = s.modified == s.changed && (mask&unix.IN_MODIFY != 0 || s.size == 0)
	case mask&(unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO) != 0:
		w.unclosed[file] = false
	case mask&(unix.IN_MOVED_FROM|unix.IN_DELETE) != 0:
		delete(w.unclosed, file)
	}
}
