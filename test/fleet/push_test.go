package fleet

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"

	"refit/test/internal/rig"
)

func TestAPushIsValidatedForEveryHostAndArrivesWhole(t *testing.T) {
	s := local(t)
	s.fleet(1, "status", "nothing has been pushed yet")
	s.spec("hosts: {node1: {vars: {n: 1}}, node2: {vars: {n: 2}}, node3: {}}\nprocesses: {web: {extends: process, files: {blob: {source: blob}}}}")
	s.Write("web", "{{ n }}")
	blob := make([]byte, 2<<20) // which does not compress, and is over etcd's limit on a request
	_, _ = rand.Read(blob)
	s.Write("blob", string(blob))
	s.Push(1, "web:1", "(on node3)", "nothing was published")

	s.Write("web", "{{ n | default(3) }}")
	s.Write(".git/config", "not for hosts")
	s.join()
	for _, n := range s.Nodes {
		var rendered struct{ Workloads []struct{ Hash string } }
		s.JSON(&rendered, "render", "--host", n.HostName)
		expect(t, "the hash on "+n.HostName, s.Overview().Of("web")[n.HostName].Running, rendered.Workloads[0].Hash)
		_, err := os.Stat(filepath.Join(n.State, "_fleet", s.Name, "site", ".git"))
		expect(t, "that .git stayed here", os.IsNotExist(err), true)
	}
}

func TestOfPushesThatRaceOneWinsAndOldRevisionsAreCollected(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewLocalFleet(t))
	published, refused := 0, 0
	for round := 0; published < 12 || refused == 0; round++ {
		var pushes []*rig.Process
		for i := range 3 {
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, "refit.yaml"), fmt.Appendf(nil, "site: %s\nvars: {n: %d%d}", s.Name, round, i), 0o644))
			pushes = append(pushes, s.Start("fleet", "push", "--no-wait", "-c", dir))
		}
		for _, push := range pushes {
			if result := push.Wait(); result.Code == 0 {
				published++
			} else if refused++; !strings.Contains(result.Stderr, "meanwhile, so nothing was published") || round > 50 {
				t.Fatal(result)
			}
		}
	}
	expect(t, "the head", s.Overview().Revision.Number, published)
	keys := func(folder string) int {
		return len(strings.Fields(s.Etcd.Ctl("get", "--prefix", "--keys-only", "/refit/1/"+s.Name+folder)))
	}
	expect(t, "revisions kept", keys("/revisions/"), 10)
	expect(t, "chunks kept", keys("/uploads/"), 20)
	s.fleet(1, "rollback 1", "there is no revision 1")
}

func TestOfTwoHostsWithOneNameTheSecondIsTold(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewLocalFleet(t).StartNodes(1))
	s.spec("processes: {web: {extends: process, placement: {replicas: 1}}}")
	s.Write("web", "1")
	s.join()

	twin := s.AddNode()
	twin.Exits(1, []string{"agent", "--host", "node1"}, "another machine is in the fleet as node1")
	s.fleet(1, "fence node1 --yes", "node1 is not off")
	s.Nodes[0].Running.Signal(syscall.SIGTERM)
	s.awaitSilence("node1")
	twin.Exits(1, []string{"agent", "--host", "node1"}, "if it is off, `refit fleet fence node1`")
	expect(t, "what the twin started", s.news(), nil)

	s.fleet(2, "fence node1", "pass --yes")
	s.Exits(1, []string{"fleet", "fence", "node1", "--command", "echo no answer from $1; false"}, "no answer from node1", "keeps what it has")
	s.fleet(0, "fence node1 --yes", "its replica is given up")
	twin.Start("agent", "--host", "node1")
	s.AwaitFleet("the twin to take over", func(st rig.FleetStatus) bool { return st.Of("web")["node1"].State == "ready" })
}

func TestSecretsStayEncryptedInEtcd(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewLocalFleet(t))
	const password = "correct-horse-battery"
	key := filepath.Join(t.TempDir(), "key")
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	must(t, os.WriteFile(key, []byte(identity.String()+"\n"), 0o600))
	s.Env = append(s.Env, "REFIT_IDENTITY="+key)
	s.StartNodes(1)
	s.Write("passwords.yml", "password: "+password+"\n")
	s.Spec(fmt.Sprintf(`recipients: [%s]
vars_files: [passwords.yml]
processes: {web: {command: [sh, -c, 'echo "cannot use $PASSWORD"; exit 1'], environment: {PASSWORD: "{{ password }}"}}}`, identity.Recipient()))
	s.OK("secret", "encrypt", "--file", s.Path("passwords.yml"))
	s.Write("key", identity.String())
	s.Push(1, "key holds a private age key")
	s.Remove("key")

	s.fleet(0, "push --no-wait")
	s.AwaitFleet("it to fail", func(st rig.FleetStatus) bool { return len(st.Problems) > 0 })
	checkout, err := os.ReadFile(filepath.Join(s.Nodes[0].State, "_fleet", s.Name, "site", "passwords.yml"))
	must(t, err)
	for _, text := range []string{s.Push(1, "cannot use").Output(), s.Etcd.Ctl("get", "--prefix", "/refit"), string(checkout)} {
		if strings.Contains(text, password) {
			t.Errorf("the password is in:\n%s", text)
		}
	}
}

func TestAnAgentWhoseWatchWasCompactedAwayCatchesUp(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewLocalFleet(t).StartNodes(1))
	s.spec("processes: {web: {extends: process}}")
	s.Write("web", "1")
	s.join()

	s.Nodes[0].Running.Signal(syscall.SIGSTOP)
	s.Etcd.Kill(0) // so that the watch must be resumed
	s.Etcd.Start()
	s.Write("web", "2")
	s.fleet(0, "push --no-wait")
	s.Etcd.Compact()
	s.Nodes[0].Running.Signal(syscall.SIGCONT)
	expect(t, "what runs", s.awaitNews("up", "web", "node1").last(), []string{"up", "web", "node1", "2"})
}

func TestAPushRefusesWhatGitHasNotFetchedOrFinished(t *testing.T) {
	s := local(t)
	s.spec("processes: {web: {extends: process, files: {lib: {source: lib}}}}")
	s.Write("web", "one")
	s.Write("../.git/HEAD", "ref: refs/heads/main")
	s.Write("../.gitmodules", "[submodule \"lib\"]\npath = "+filepath.Base(s.Dir)+"/lib")
	expect(t, "making the folder", os.Mkdir(s.Path("lib"), 0o755), nil)
	s.Push(1, `"lib" is a git submodule that has not been fetched`, "nothing was published")

	expect(t, "making the link", os.Symlink("../../.git/annex/objects/key", s.Path("lib/big")), nil)
	s.Push(1, `"lib/big" is a git-annex pointer`, "nothing was published")

	s.Write("../.git/MERGE_HEAD", "")
	s.Push(1, "git merge is under way")
}
