package lab

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Etcd is a cluster whose members all run in one host, on ports of their own.
type Etcd struct {
	t       testing.TB
	host    *Host
	dir     string
	flags   []string
	members []*exec.Cmd
	// Endpoints are the members' client URLs.
	Endpoints []string
	// Admin are flags for etcdctl.
	Admin []string
}

// NewEtcd prepares the members at an address such as http://10.0.0.1. Start starts them.
func NewEtcd(t testing.TB, host *Host, address string, members int, flags ...string) *Etcd {
	e := &Etcd{t: t, host: host, dir: t.TempDir(), flags: flags, members: make([]*exec.Cmd, members)}
	for i := range members {
		e.Endpoints = append(e.Endpoints, fmt.Sprintf("%s:%d", address, 2370+i))
	}
	t.Cleanup(e.Stop)
	return e
}

func peerURL(member int) string { return fmt.Sprintf("http://127.0.0.1:%d", 2380+member) }

// memberFlags are those that etcd and a restore have in common.
func (e *Etcd) memberFlags(member int) []string {
	var cluster []string
	for i := range e.members {
		cluster = append(cluster, fmt.Sprintf("m%d=%s", i, peerURL(i)))
	}
	name := fmt.Sprint("m", member)
	return []string{
		"--name", name, "--data-dir", filepath.Join(e.dir, name),
		"--initial-cluster", strings.Join(cluster, ","), "--initial-advertise-peer-urls", peerURL(member),
	}
}

// Start starts every member that does not run, and waits until all answer.
func (e *Etcd) Start() *Etcd {
	e.t.Helper()
	for i, endpoint := range e.Endpoints {
		if e.members[i] == nil {
			e.members[i] = e.host.Command(context.Background(), slices.Concat([]string{
				"etcd", "--listen-client-urls", endpoint, "--advertise-client-urls", endpoint, "--listen-peer-urls", peerURL(i),
			}, e.memberFlags(i), e.flags)...)
			// With a pipe to read, Wait lasts until etcd itself has ended and freed its ports, and not only its parent.
			e.members[i].Stderr = io.Discard
			if err := e.members[i].Start(); err != nil {
				e.t.Fatal(err)
			}
		}
	}
	Eventually(e.t, "etcd to answer", func() bool { return e.ctl("endpoint", "health").Run() == nil })
	return e
}

// Stop kills every member.
func (e *Etcd) Stop() {
	for i := range e.members {
		e.Kill(i)
	}
}

// Wipe stops the cluster, and deletes its data.
func (e *Etcd) Wipe() *Etcd {
	e.t.Helper()
	e.Stop()
	if err := os.RemoveAll(e.dir); err != nil {
		e.t.Fatal(err)
	}
	return e
}

// Snapshot saves the cluster's data, and returns the file.
func (e *Etcd) Snapshot() string {
	e.t.Helper()
	file := filepath.Join(e.t.TempDir(), "snapshot")
	output(e.t, e.host.Command(context.Background(), slices.Concat([]string{"etcdctl", "--endpoints", e.Endpoints[0]}, e.Admin, []string{"snapshot", "save", file})...))
	return file
}

// Restore stops the cluster, and replaces its data with a snapshot's.
func (e *Etcd) Restore(file string) *Etcd {
	e.t.Helper()
	e.Wipe()
	for i := range e.members {
		e.Ctl(append([]string{"snapshot", "restore", file}, e.memberFlags(i)...)...)
	}
	return e
}

// Bump takes a stopped cluster past a revision and compacts it, as --bump-revision and --mark-compacted do
// in a restore from etcd 3.5.10 on. Its clients cannot reach it meanwhile.
func (e *Etcd) Bump(past int) *Etcd {
	e.t.Helper()
	public := e.Endpoints
	e.Endpoints = nil
	for i := range public {
		e.Endpoints = append(e.Endpoints, fmt.Sprintf("http://127.0.0.1:%d", 2360+i))
	}
	e.Start()
	for revision := 0; revision <= past; {
		revision = e.NextRevision()
	}
	e.Compact()
	e.Stop()
	e.Endpoints = public
	return e
}

// NextRevision makes a write, and returns its revision.
func (e *Etcd) NextRevision() int {
	e.t.Helper()
	_, after, _ := strings.Cut(e.Ctl("put", "/lab/written", "", "-w", "fields"), `"Revision" : `)
	revision, err := strconv.Atoi(strings.Fields(after)[0])
	if err != nil {
		e.t.Fatal(err)
	}
	return revision
}

// Kill ends a member at once.
func (e *Etcd) Kill(member int) {
	if cmd := e.members[member]; cmd != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may have ended with its host
		_ = cmd.Wait()
		e.members[member] = nil
	}
}

// Leader is the member that leads. All must run.
func (e *Etcd) Leader() int {
	e.t.Helper()
	return slices.IndexFunc(strings.Split(e.Ctl("endpoint", "status"), "\n"), func(line string) bool { return strings.Split(line, ", ")[4] == "true" })
}

// Compact drops all history, so that a watch that is behind cannot catch up.
func (e *Etcd) Compact() {
	e.t.Helper()
	e.Ctl("compact", "--physical", strconv.Itoa(e.NextRevision()))
}

// Ctl runs etcdctl, and returns its output.
func (e *Etcd) Ctl(args ...string) string { e.t.Helper(); return output(e.t, e.ctl(args...)) }

func (e *Etcd) ctl(args ...string) *exec.Cmd {
	return e.host.Command(context.Background(), slices.Concat([]string{"etcdctl", "--endpoints", strings.Join(e.Endpoints, ",")}, e.Admin, args)...)
}
