// Package recipes runs the commands of docs/tutorial.md and docs/recipes.md, as they are written there.
package recipes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/page"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func TestTheRecipesWorkAsWritten_Long(t *testing.T) {
	r := newReader(t)
	node1 := r.hosts.Nodes[0]
	const (
		visit  = "curl -sS --cacert /etc/ssl/shop/fullchain.pem https://localhost:8443"
		visits = "refit exec db -- psql -U shop -Atc 'SELECT count(*) FROM visits'"
		starts = "docker ps -q --filter label=refit.site=shop | xargs docker inspect --format '{{.Name}} {{.State.StartedAt}}' | sort"
	)
	r.install(node1)
	r.operator("tar -C " + r.checkout + "/examples/web -c . | ssh node1 'sudo mkdir /etc/refit && sudo tar -C /etc/refit -x'")
	node1.Sh("sed -i 's/timeout: 15s/timeout: 2m/' /etc/refit/refit.yaml") // other tests share the machine
	r.follow("Recipes")
	r.expect(node1.Sh(visit), "visitor 1")

	r.expect(r.follow("Get a shell"), "count \n-------\n     1\n")

	before, certificate := node1.Sh(starts), node1.Sh("cat /etc/ssl/shop/fullchain.pem")
	r.expect(r.follow("Renew a certificate"), "proxy  reload")
	r.expect(node1.Sh(visit), "visitor 2") // curl now trusts only the new certificate
	if node1.Sh("cat /etc/ssl/shop/fullchain.pem") == certificate || node1.Sh(starts) != before {
		t.Error("the certificate is the same, or a container has restarted")
	}

	r.between = func() { node1.Sh(visit) }
	r.expect(r.follow("Back up a database"), "next run")
	r.between = nil
	r.expect(node1.Sh(visits), "4") // of five, as the restore has undone the one after the nightly dump
	r.expect(node1.Sh("head -c 5 /var/backups/shop.dump"), "PGDMP")

	node1.Sh(": > /etc/ssl/shop/privkey.pem; docker restart shop-proxy")
	lab.Eventually(t, "nginx to crash-loop", func() bool { return strings.Contains(node1.Sh("refit status"), "crash-looping") })
	r.mayFail = "refit run proxy -- nginx -t"
	r.expect(r.follow("Find out why something is down"), "crash-looping", "proxy | ", "cannot load certificate key", "test failed")
	r.expect(node1.Sh(visit), "visitor 5")

	r.follow("From one host to three")
	r.expect(r.hosts.Nodes[1].Sh(visit), "visitor 6")
	r.expect(r.hosts.Nodes[2].Sh(visit), "visitor 7")
	r.expect(node1.Sh(visit+"; refit status"), "visitor 8", "agent running", "next run")

	lab.NewEtcd(t, r.hosts.Operator, "http://10.0.0.1", 1).Start()
	var running []string
	for _, node := range r.hosts.Nodes {
		r.install(node)
		running = append(running, node.Sh(starts))
	}
	r.expect(r.follow("From SSH to etcd"), "node1", "node2", "node3")
	r.operator("REFIT_ETCD=10.0.0.1:2370 refit -c shop fleet status --exit-code")
	for i, node := range r.hosts.Nodes {
		if now := node.Sh(starts); now != running[i] || now == "" {
			t.Errorf("%s ran\n%s\nand now runs\n%s", node.Name, running[i], now)
		}
	}

	for heading := range r.sections {
		t.Errorf("the recipe %q was not run", heading)
	}
}

// reader is someone who follows the page, with a machine of their own and three hosts.
type reader struct {
	t              *testing.T
	hosts          *lab.SSHHosts
	checkout, home string
	// sections holds the blocks that are still to be run, by heading.
	sections map[string][]page.Block
	// between is called after each block, and mayFail is a command that is allowed to.
	between func()
	mayFail string
}

func newReader(t *testing.T) *reader {
	r := &reader{t: t, hosts: lab.NewSSHHosts(t, 3, "nginx", "postgres", "python"), home: t.TempDir()}
	var err error
	r.checkout, err = filepath.Abs("../..")
	r.must(err)
	r.sections = sectionsOf(page.Read(t, r.checkout+"/docs/recipes.md"))
	r.must(os.Symlink(rig.Binary, r.home+"/refit"))
	return r
}

// install does what the package does.
func (r *reader) install(node *lab.Node) {
	r.t.Helper()
	r.operator("ssh " + node.Name + " sudo install /dev/stdin /usr/bin/refit <" + rig.Binary)
	r.operator("cd " + r.checkout + "/packaging/systemd; tar -c *.service | ssh " + node.Name + " sudo tar -C /usr/lib/systemd/system -x")
	node.Sh("sed -i /@ENGINES@/d /usr/lib/systemd/system/refit*.service; systemctl daemon-reload")
}

func (r *reader) operator(script string) string {
	r.t.Helper()
	return r.hosts.Operator.Run("env", "--chdir="+r.home, lab.OperatorHome, "bash", "-eo", "pipefail", "-c", "PATH="+r.home+":$PATH\n"+script)
}

// follow runs a section's blocks, each where its first line says, and returns all that they print.
func (r *reader) follow(heading string) (printed string) {
	r.t.Helper()
	if len(r.sections[heading]) == 0 {
		r.t.Fatalf("the page has no commands under %q", heading)
	}
	for _, b := range r.sections[heading] {
		if b.Language == "diff" {
			r.must(applyDiff(r.home, b.Text))
			continue
		}
		if r.mayFail != "" {
			b.Text = strings.ReplaceAll(b.Text, r.mayFail, r.mayFail+" || true")
		}
		printed += r.run(b.Text) + "\n"
		if r.between != nil {
			r.between()
		}
	}
	delete(r.sections, heading)
	r.t.Logf("%s:\n%s", heading, printed)
	return printed
}

func (r *reader) run(script string) (printed string) {
	r.t.Helper()
	where, _, _ := strings.Cut(script, "\n")
	// A failure shows standard error, so that gets a copy of everything.
	script = "{\n" + script + "} >$out 2>&1"
	script = "out=$(mktemp); trap 'cat $out; cat $out >&2; rm $out' EXIT\n" + script
	switch where {
	case "# On node1, as root":
		return r.hosts.Nodes[0].Sh(script)
	case "# On each host, as root":
		for _, node := range r.hosts.Nodes {
			printed += node.Sh(script)
		}
		return printed
	case "# On your own machine":
		return r.operator(script)
	case "# On your own machine, in shop":
		return r.operator("cd shop\n" + script)
	}
	r.t.Fatalf("%q does not say where to run it", where)
	return ""
}

func (r *reader) expect(printed string, wanted ...string) {
	r.t.Helper()
	for _, text := range wanted {
		if !strings.Contains(printed, text) {
			r.t.Fatalf("want %q in:\n%s", text, printed)
		}
	}
}

func (r *reader) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}
