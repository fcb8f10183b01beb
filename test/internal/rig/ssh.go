package rig

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"refit/internal/lab"
)

// NewOverSSH returns a copy of examples/ssh on the operator's host.
func NewOverSSH(t testing.TB, hosts *lab.SSHHosts) *Site {
	t.Helper()
	s := NewOn(t, hosts.Operator)
	s.Name, s.Env = "front", []string{lab.OperatorHome}
	s.Remove("")
	s.must(os.CopyFS(s.Dir, os.DirFS(example("ssh"))))
	return s
}

// NewWebOverSSH boots three nodes that have the images of examples/web. The site is that example,
// with the hosts and system workloads of examples/ssh.
func NewWebOverSSH(t testing.TB) (*Site, *lab.SSHHosts) {
	t.Helper()
	hosts := lab.NewSSHHosts(t, 3, "nginx", "postgres", "python")
	s := NewOverSSH(t, hosts)
	s.Name = "shop"
	s.Remove("refit.yaml")
	s.Remove("templates/nginx.conf.j2")
	s.must(os.CopyFS(s.Dir, os.DirFS(example("web"))))
	hosts.Operator.Run("sh", "-c", `printf '%s\n' node1 node2 node3 |
		xargs -P3 -I{} sh -c 'tar -cC "$0" . | ssh {} sudo docker build --tag=shop:1 -' "$0"`, s.Path("app"))
	return s, hosts
}

func example(name string) string {
	_, thisFile, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(thisFile), "..", "..", "..", "examples", name)
}
