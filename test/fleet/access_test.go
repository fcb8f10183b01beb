package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// TestTheDocumentedPermissionsSufficeOverTLS runs the commands of the manual.
func TestTheDocumentedPermissionsSufficeOverTLS(t *testing.T) {
	t.Parallel()
	control, dir := lab.NewBareHost(t), t.TempDir()
	control.Sh(`cd ` + dir + `; new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
		$new -subj /CN=ca -keyout ca.key -out ca.crt
		for name in etcd root node1 stranger; do
			$new -CA ca.crt -CAkey ca.key -subj /CN=$name -addext subjectAltName=IP:127.0.0.1 -keyout $name.key -out $name.crt
		done`)
	file := func(name string) string { return filepath.Join(dir, name) }
	etcd := lab.NewEtcd(t, control, "https://127.0.0.1", 1,
		"--client-cert-auth", "--trusted-ca-file", file("ca.crt"), "--cert-file", file("etcd.crt"), "--key-file", file("etcd.key"))
	etcd.Admin = []string{"--cacert", file("ca.crt"), "--cert", file("root.crt"), "--key", file("root.key")}
	s := newSite(t, rig.FleetOn(t, control, etcd.Start()))

	manual, err := os.ReadFile("../../docs/fleets.md")
	must(t, err)
	script := regexp.MustCompile("(?s)```sh\nsite=shop host=node1\n(.*?)```").FindSubmatch(manual)[1]
	control.Sh(fmt.Sprintf(`etcdctl() { command etcdctl --endpoints %s %s "$@" </dev/null; }
		site=%s host=node1
		%s
		etcdctl user add alice:wonder; etcdctl user grant-role alice refit-operator
		etcdctl user add root:root; etcdctl user grant-role root root; etcdctl auth enable`,
		etcd.Endpoints[0], strings.Join(etcd.Admin, " "), s.Name, script))
	as := func(name string) []string {
		return []string{"REFIT_ETCD_CERT=" + file(name+".crt"), "REFIT_ETCD_KEY=" + file(name+".key")}
	}

	s.spec("processes: {web: {extends: process, placement: {replicas: 1}}, api: {extends: process, depends_on: [web]}}")
	s.Write("web", "1")
	s.Write("api", "1")
	s.Env = append(s.Env, as("stranger")...)
	s.Push(1, "certificate signed by unknown authority")
	s.Env = append(s.Env, "REFIT_ETCD_CA="+file("ca.crt"))
	s.Push(1, "permission denied")

	node := s.AddNode()
	node.Env = append(node.Env, append(as("node1"), "REFIT_SITE="+s.Name)...)
	node.StartAgent()
	s.Env = append(s.Env, "REFIT_ETCD_USER=alice", "REFIT_ETCD_PASSWORD=guess")
	s.Push(1, "check --etcd-user")
	s.Env = append(s.Env, "REFIT_ETCD_PASSWORD=wonder")
	s.join()
	snapshot := etcd.Snapshot()
	s.Write("web", "broken")
	s.Push(1, "the rollout is halted")
	s.fleet(0, "rollback", "1 of 1 host in sync")
	s.news()
	etcd.Restore(snapshot).Start()
	s.awaitAhead(3, "node1")

	s.Write("web", "2")
	node.Exits(1, []string{"fleet", "push", "-c", s.Dir}, "permission denied")
}
