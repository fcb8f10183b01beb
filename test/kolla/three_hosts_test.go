//go:build kolla

package kolla_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
)

var nodes = []string{"node1", "node2", "node3"}

// Each host has another set of services.
const threeHostGroups = `[control]
node1
node2
[network]
node1
node2
[compute]
node2
node3
[monitoring]
node1
[storage]
node3
`

// tree has each file's content under the name HOST/SERVICE/PATH, where PATH is within /etc/kolla/SERVICE.
type tree map[string]string

func TestThreeHostsGetGenconfigsFilesInAHundredthOfItsTime(t *testing.T) {
	d := newDeployer(t, lab.NewBareHost(t), "", "three", threeHostGroups, nodes, "")
	d.Host.Run("install", "-D", "--target-directory=/var/lib/ansible/plugins/action", "testdata/plugins/kolla_toolbox.py")
	hosts := d.bootNodes()

	genconfigTime := d.play("config")
	generated := tree{}
	for name, host := range hosts {
		dir := t.TempDir()
		host.Run("cp", "-r", "/etc/kolla/.", dir)
		generated.read(t, name, dir)
	}
	identical := d.importKolla()

	rendered, renderTime := d.renderNodes()
	t.Logf("%d files: genconfig took %s and refit %s, a ratio of %.0f",
		len(generated), genconfigTime.Round(time.Second), renderTime.Round(time.Millisecond), float64(genconfigTime)/float64(renderTime))
	if different := generated.differences(rendered); len(different) > 0 {
		t.Errorf("of genconfig's %d files and refit's %d, these differ or are in only one: %q", len(generated), len(rendered), different)
	}
	if identical != len(generated) {
		t.Errorf("the importer counts %d identical files, but genconfig wrote %d", identical, len(generated))
	}
	if renderTime > genconfigTime/100 {
		t.Errorf("rendering took more than a hundredth of genconfig's time")
	}
	for file, line := range map[string]string{
		"node1/keystone/keystone.conf":      "max_pool_size = 7",
		"node2/nova-compute/nova.conf":      "reserved_host_memory_mb = 1024",
		"node3/nova-compute/nova.conf":      "cpu_allocation_ratio = 2.5",
		"node1/neutron-server/ml2_conf.ini": "network_vlan_ranges = physnet1:100:199",
		"node2/nova-api/policy.yaml":        `"os_compute_api:servers:create": "role:member"`,
	} {
		rendered.expectLine(t, file, line)
	}

	d.Edit("globals.yml", "network_interface: eth0\n", "network_interface: eth0\nkeystone_logging_debug: true\n")
	d.Write("config/placement/node2/placement.conf", "[placement]\nallocation_conflict_retry_count = {{ groups['control'] | length }}\n")

	edited, _ := d.renderNodes()
	edited.expectLine(t, "node1/keystone/keystone.conf", "debug = True")
	edited.expectLine(t, "node2/placement-api/placement.conf", "allocation_conflict_retry_count = 2")
	t.Logf("the edits changed %q", rendered.differences(edited))
	for _, file := range rendered.differences(edited) {
		if !strings.Contains(file, "/keystone") && file != "node2/placement-api/placement.conf" {
			t.Errorf("the edits also changed %s", file)
		}
	}
}

// bootNodes gives the deployer its three hosts, each with sshd and an address on eth0.
func (d *deployer) bootNodes() map[string]*lab.Host {
	d.Host.Sh(`ip link add lan up type bridge; ip address add 10.0.0.1/24 dev lan; ssh-keygen -qt ed25519 -N '' -f /etc/ansible/key`)
	hosts := map[string]*lab.Host{}
	for i, name := range nodes {
		host, address := lab.NewBareHost(d.t), fmt.Sprint("10.0.0.", 11+i)
		host.Cable("eth0", d.Host, name)
		d.Host.Sh(fmt.Sprintf("ip link set %[1]s master lan up; echo %[2]s %[1]s >>/etc/hosts", name, address))
		put(host, "/etc/authorized_keys", d.Host.Run("cat", "/etc/ansible/key.pub"))
		host.Sh(fmt.Sprintf(`hostname %s; ip address add %s/24 dev eth0; ip link set eth0 up
			mkdir -p /var/empty; id sshd || useradd --system sshd; ssh-keygen -qt ed25519 -N '' -f /etc/host_key
			"$(command -v sshd)" -f /dev/null -h /etc/host_key -o AuthorizedKeysFile=/etc/authorized_keys -o PidFile=none \
				-o 'Subsystem=sftp internal-sftp'`, name, address))
		hosts[name] = host
	}
	return hosts
}

// renderNodes renders one host after another, and returns their files and the time that all took.
func (d *deployer) renderNodes() (rendered tree, took time.Duration) {
	rendered = tree{}
	for _, name := range nodes {
		dir, began := filepath.Join(d.t.TempDir(), "out"), time.Now()
		d.OK("render", "--host", name, "--reveal", "--out", dir)
		took += time.Since(began)
		rendered.read(d.t, name, dir)
	}
	return rendered, took
}

// read adds a host's files, from its /etc/kolla or from what refit rendered.
func (files tree) read(t *testing.T, host, dir string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		files[host+"/"+strings.Replace(path, "/var/lib/kolla/config_files/", "/", 1)] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// differences names the files that are not the same in both.
func (files tree) differences(other tree) []string {
	all := maps.Clone(files)
	maps.Copy(all, other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool {
		one, inOne := files[name]
		two, inTwo := other[name]
		return inOne && inTwo && one == two
	})
}

func (files tree) expectLine(t *testing.T, name, line string) {
	t.Helper()
	if !slices.Contains(strings.Split(files[name], "\n"), line) {
		t.Errorf("%s lacks the line %q", name, line)
	}
}
