//go:build kolla

// Package kolla_test runs refit against checkouts of Kolla and Kolla-Ansible. `make test-kolla` installs what it needs.
package kolla_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// checkout is the folder that the variable KOLLA or KOLLA_ANSIBLE names.
func checkout(t *testing.T, variable string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		t.Fatalf("$%s is not set; run make test-kolla KOLLA=DIR KOLLA_ANSIBLE=DIR", variable)
	}
	return dir
}

// deployer is the host where an operator keeps /etc/kolla, and runs Kolla-Ansible and refit.
type deployer struct {
	*rig.Site
	t *testing.T
	// wrapper is the start of the command line of Ansible and of refit.
	wrapper string
}

// newDeployer fills /etc/kolla from a folder of testdata, with new passwords. The inventory is Kolla's
// multinode, with these groups in place of those that an operator fills in. hostVars are for each of hosts.
func newDeployer(t *testing.T, host *lab.Host, wrapper, config, groups string, hosts []string, hostVars string) *deployer {
	t.Helper()
	d := &deployer{Site: rig.NewOn(t, host), t: t, wrapper: wrapper}
	host.Sh(`cp -r testdata/` + config + ` /etc/kolla
		install -D testdata/ansible.cfg /etc/ansible/ansible.cfg
		install -m 600 "$KOLLA_ANSIBLE/etc/kolla/passwords.yml" /etc/kolla
		python3 -m kolla_ansible.cmd.genpwd`)

	multinode, err := os.ReadFile(filepath.Join(checkout(t, "KOLLA_ANSIBLE"), "ansible/inventory/multinode"))
	d.must(err)
	_, rest, found := strings.Cut(string(multinode), "[deployment]")
	if !found {
		t.Fatal("Kolla's multinode has no group [deployment]")
	}
	// This Python has the modules for Docker and D-Bus, which Kolla needs on each host.
	python, err := exec.LookPath("python3")
	d.must(err)
	var inventory strings.Builder
	for _, name := range append(hosts, "localhost") {
		fmt.Fprintf(&inventory, "%s ansible_python_interpreter=%s %s\n", name, python, hostVars)
	}
	put(host, "/etc/kolla/multinode", inventory.String()+groups+"[deployment]"+rest)

	scratch := t.TempDir()
	d.Binary = filepath.Join(scratch, "refit")
	d.must(os.WriteFile(d.Binary, fmt.Appendf(nil, "#!/bin/sh\nexec %s '%s' \"$@\"\n", wrapper, rig.Binary), 0o755))
	identity := filepath.Join(scratch, "key")
	d.must(os.WriteFile(identity, []byte(d.OK("secret", "keygen").Stdout), 0o600))
	d.Env = append(d.Env, "REFIT_IDENTITY="+identity)
	return d
}

func put(host *lab.Host, path, content string) {
	host.Run("sh", "-c", `printf %s "$1" >"$0"`, path, content)
}

// play runs site.yml with the arguments that the kolla-ansible command gives it, and returns how long that took.
func (d *deployer) play(action string, args ...string) time.Duration {
	d.t.Helper()
	began := time.Now()
	output, err := d.Host.Command(d.t.Context(), slices.Concat(strings.Fields(d.wrapper), []string{
		"ansible-playbook", "--inventory", "/etc/kolla/multinode", "-e", "@/etc/kolla/globals.yml", "-e", "@/etc/kolla/passwords.yml",
		"-e", "kolla_action=" + action, "-e", "CONFIG_DIR=/etc/kolla", filepath.Join(checkout(d.t, "KOLLA_ANSIBLE"), "ansible/site.yml"),
	}, args)...).CombinedOutput()
	if err != nil {
		failure := max(strings.LastIndex(string(output), "\nTASK ["), strings.LastIndex(string(output), "\nRUNNING HANDLER ["), 0)
		d.t.Fatalf("Kolla's %s failed: %v\n%.8000s", action, err, output[failure:])
	}
	return time.Since(began)
}

// importKolla writes the site's directory, and ends the test if a file had to be kept as it is.
// It returns the number of files that the importer found identical.
func (d *deployer) importKolla() int {
	d.t.Helper()
	d.Remove(".")
	var result struct {
		Identical int `json:"identical"`
		Kept      []struct{ Host, Workload, Path, Reason string }
	}
	began := time.Now()
	d.JSON(&result, "import", "kolla", "--kolla-ansible", checkout(d.t, "KOLLA_ANSIBLE"), "--inventory", "/etc/kolla/multinode",
		"--out", d.Dir, "--site", d.Name)
	d.t.Logf("import kolla took %s, and found %d files identical", time.Since(began).Round(time.Second), result.Identical)
	if len(result.Kept) > 0 {
		d.t.Fatalf("%d files were kept as they are: %+v", len(result.Kept), result.Kept)
	}
	return result.Identical
}

func (d *deployer) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}
