package docker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/docker/docker/api/types/container"
	"github.com/moby/sys/symlink"
)

// mainProcess is a container's first process, as the host sees it.
type mainProcess struct {
	handle *os.Process
	// root is the file system that it sees.
	root *os.Root
}

// openMainProcess takes root, or the user of a rootless engine, and the engine's PID namespace.
func openMainProcess(c container.InspectResponse) (*mainProcess, error) {
	// The handle holds a pidfd, so the pid cannot change hands between the check below and a signal.
	handle, err := os.FindProcess(c.State.Pid)
	if err != nil {
		return nil, err
	}
	folder := fmt.Sprint("/proc/", c.State.Pid)
	if !inContainer(c.State.Pid, c.ID) {
		_ = handle.Release()
		return nil, fmt.Errorf("the process of container %s has ended, or refit cannot see it; a reload needs refit on the engine's host, in its PID namespace", c.Name[1:])
	}
	root, err := os.OpenRoot(folder + "/root")
	if err != nil {
		_ = handle.Release()
		return nil, fmt.Errorf("refit cannot reach the process of container %s (%w); a reload needs refit to run as root", c.Name[1:], err)
	}
	return &mainProcess{handle, root}, nil
}

// inContainer reports whether the pid, as refit sees pids, is one of that container's.
func inContainer(pid int, id string) bool {
	cgroups, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/cgroup"))
	return id != "" && bytes.Contains(cgroups, []byte(id))
}

func (p *mainProcess) Close() error { return errors.Join(p.handle.Release(), p.root.Close()) }

// resolve follows the links in a path as the container would. os.Root refuses absolute ones, such as /var/run.
func (p *mainProcess) resolve(path string) (string, error) {
	resolved, err := symlink.FollowSymlinkInScope(filepath.Join(p.root.Name(), path), p.root.Name())
	return "." + strings.TrimPrefix(resolved, p.root.Name()), err
}

func (p *mainProcess) stat(path string) (fs.FileInfo, error) {
	name, err := p.resolve(path)
	if err != nil {
		return nil, err
	}
	return p.root.Stat(name)
}

// readFile returns up to limit bytes of a regular file.
func (p *mainProcess) readFile(path string, limit int) ([]byte, error) {
	name, err := p.resolve(path)
	if err != nil {
		return nil, err
	}
	if info, err := p.root.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	file, err := p.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(limit)))
}
