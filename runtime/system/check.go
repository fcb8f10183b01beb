//go:build linux

package system

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	goruntime "runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"refit/internal/boot"
	"refit/internal/foreign"
	"refit/runtime"
	"refit/spec"
)

// entry is what a check is to see at a path.
type entry struct {
	node
	content []byte
}

// Check runs the command in a mount namespace where the host's files are as they would be after Activate.
func (d *driver) Check(ctx context.Context, rev runtime.Revision, command []string, limit time.Duration) (result runtime.Result, err error) {
	entries, err := d.entries(ctx, rev)
	if err != nil {
		return result, withoutRefusal(err)
	}
	err = inOwnMountNamespace(func() error {
		if err := show(entries); err != nil {
			return fmt.Errorf("showing it the new files: %w", err)
		}
		ctx, cancel := context.WithTimeoutCause(ctx, limit, runtime.ErrOverdue)
		defer cancel()
		result, err = run(ctx, command)
		return err
	})
	return result, err
}

// entries has what would change on the host, by path.
func (d *driver) entries(ctx context.Context, rev runtime.Revision) (map[string]entry, error) {
	dr, err := d.draft(rev)
	if err != nil {
		return nil, err
	}
	entries := map[string]entry{}
	for _, target := range dropped(dr.rec, dr.instance().Files) {
		e := entry{node: dr.rec.Originals[target]}
		if e.Type == regular {
			if e.content, err = d.store.content(rev.Name, e.Digest); err != nil {
				return nil, err
			}
		}
		entries[target] = e
	}
	addFolder := func(target string, n node) {
		if _, err := os.Lstat(target); err != nil {
			entries[target] = entry{node: n}
		}
	}
	for _, dir := range runtimeDirs(ctx, rev.Definition.(*spec.System).Unit) {
		addFolder(dir, node{Type: folder, Mode: 0o755})
	}
	for i, f := range dr.files {
		if f.Type == folder {
			addFolder(f.Path, f.node)
		} else if !f.now.same(f.node) {
			entries[f.Path] = entry{f.node, rev.Files[i].Content}
		}
	}
	return entries, nil
}

// runtimeDirs lists the folders that systemd makes for the unit while it runs. `sshd -t` fails without its own,
// which would keep the fix from an sshd that is down.
func runtimeDirs(ctx context.Context, name string) (dirs []string) {
	if name == "" || !boot.BySystemd() {
		return nil
	}
	output, _ := foreign.Systemctl(ctx, "show", "--property=RuntimeDirectory", "--value", name) // the check then does without
	for _, dir := range strings.Fields(output) {
		dirs = append(dirs, path.Join("/run", dir))
	}
	return dirs
}

// inOwnMountNamespace runs act on a thread that has one. The thread ends with act, and the namespace with its last process.
func inOwnMountNamespace(act func() error) error {
	ended := make(chan error)
	go func() {
		goruntime.LockOSThread()
		if unix.Gettid() == unix.Getpid() { // the main thread never ends, and /proc/self shows its mounts
			defer goruntime.UnlockOSThread()
			ended <- inOwnMountNamespace(act)
			return
		}
		err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_FS)
		if err == nil {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
		}
		if err != nil {
			ended <- fmt.Errorf("a check needs a mount namespace of its own: %w; give refit CAP_SYS_ADMIN, or remove `check`", err)
			return
		}
		ended <- act()
	}()
	return <-ended
}

// show puts the entries in this mount namespace. Each lies in a folder that has been covered, so nothing reaches the host.
func show(entries map[string]entry) error {
	unix.Umask(0)
	covered := map[string]bool{}
	for target := range entries {
		err := at(target, func(p *place) error {
			covered[p.dirPath] = true
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(covered)) {
		if err := cover(dir, entries); err != nil {
			return fmt.Errorf("in %s: %w", dir, err)
		}
	}
	for _, target := range slices.Sorted(maps.Keys(entries)) {
		if err := at(target, entries[target].create); err != nil {
			return pathError("writing", target, err)
		}
	}
	return nil
}

// cover mounts a tmpfs on the folder, and in that all that the folder has, but for the entries. Unlike
// an overlay, this works on every file system, and keeps the mounts below the folder.
func cover(dir string, entries map[string]entry) error {
	var stat unix.Stat_t
	// The working folder stays the one underneath.
	if err := unix.Chdir(dir); err != nil {
		return err
	}
	children, err := os.ReadDir(".")
	if err == nil {
		err = unix.Stat(".", &stat)
	}
	if err == nil {
		err = unix.Mount("refit-check", dir, "tmpfs", 0, fmt.Sprintf("mode=%o,uid=%d,gid=%d", stat.Mode&0o7777, stat.Uid, stat.Gid))
	}
	top := dir
	if dir == "/" {
		top = "/.." // a mount on the root is reached only so
	}
	for _, child := range children {
		if _, replaced := entries[path.Join(dir, child.Name())]; err == nil && !replaced {
			err = ignore(passThrough(child, top+"/"+child.Name()), os.ErrNotExist)
		}
	}
	if err == nil && dir == "/" {
		err = unix.Chroot(top)
	}
	return err
}

// passThrough shows an entry of the working folder at the target.
func passThrough(child os.DirEntry, target string) (err error) {
	switch {
	case child.Type() == os.ModeSymlink:
		link, err := os.Readlink(child.Name())
		if err != nil {
			return err
		}
		var stat unix.Stat_t
		if err := unix.Lstat(child.Name(), &stat); err != nil {
			return err
		}
		if err := os.Symlink(link, target); err != nil {
			return err
		}
		return os.Lchown(target, int(stat.Uid), int(stat.Gid))
	case child.IsDir():
		err = os.Mkdir(target, 0o700)
	default:
		err = os.WriteFile(target, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return unix.Mount(child.Name(), target, "", unix.MS_BIND|unix.MS_REC, "")
}

// create leaves out labels, which a tmpfs may not take.
func (e entry) create(p *place) error {
	var where unix.Statfs_t
	if err := unix.Fstatfs(p.dir, &where); err != nil || e.Type == absent {
		return err
	} else if where.Type != unix.TMPFS_MAGIC {
		return fmt.Errorf("%s has appeared meanwhile; try again", p.dirPath)
	}
	target := p.path()
	err := os.MkdirAll(path.Dir(target), 0o755)
	switch {
	case err != nil:
	case e.Type == folder:
		err = os.Mkdir(target, e.perm())
	case e.Type == symlink:
		err = os.Symlink(e.Target, target)
	default:
		err = os.WriteFile(target, e.content, e.perm())
	}
	if err != nil {
		return err
	}
	return os.Lchown(target, e.UID, e.GID)
}
