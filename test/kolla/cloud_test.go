//go:build kolla

package kolla_test

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
)

var (
	images = strings.Fields(`kolla-toolbox cron mariadb-server memcached rabbitmq keystone keystone-ssh keystone-fernet
		placement-api nova-api nova-scheduler nova-conductor nova-libvirt nova-compute`)
	// containers are sorted.
	containers = strings.Fields(`cron keystone keystone_fernet keystone_ssh kolla_toolbox mariadb memcached
		nova_api nova_compute nova_conductor nova_libvirt nova_metadata nova_scheduler placement_api rabbitmq`)
)

const oneHostGroups = "[control]\ncloud\n[network]\ncloud\n[compute]\ncloud\n[monitoring]\ncloud\n[storage]\ncloud\n"

// besideSystemd runs a command where it can reach systemd, and can neither change the kernel's settings nor load a module.
const besideSystemd = "booted setpriv --bounding-set -sys_module env DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/dbus/system_bus_socket"

// cloud is one host on which Kolla's playbooks have deployed OpenStack.
type cloud struct {
	*deployer
	api openstack
	// admin is a token from before the adoption.
	admin string
}

func TestARunningCloudIsAdoptedAndItsCrashLoopRepaired(t *testing.T) {
	c := deployCloud(t)
	c.adopt()
	c.repairCrashLoop()
}

func deployCloud(t *testing.T) *cloud {
	checkout(t, "KOLLA")
	host := lab.NewSystemdHostWith(t, "docker")
	host.Run("hostname", "cloud")
	host.Run("testdata/prepare-host")
	began := time.Now()
	host.Run(append([]string{"testdata/images", filepath.Join(host.Run("../../lab/labhost", "guest", "openstack"), "root.tar")}, images...)...)
	t.Logf("making the images took %s", time.Since(began).Round(time.Second))

	d := newDeployer(t, host, besideSystemd, "cloud", oneHostGroups, []string{"cloud"}, "ansible_connection=local")
	host.Sh("python3 testdata/unprivileged.py >>/etc/kolla/globals.yml")
	c := &cloud{deployer: d, api: newOpenStack(t, host)}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(host.Sh("docker ps --all; tail -n 15 /var/log/kolla/*/*.log | cut -c -300"))
		}
	})
	// That step signals a container by its pid, which is another beside systemd.
	took := d.play("deploy", "--skip-tags", "nova-refresh-scheduler-cell-cache")
	t.Logf("Kolla's deploy took %s", took.Round(time.Second))
	c.admin = c.api.login("admin", host.Run("sed", "-n", "s/^keystone_admin_password: //p", "/etc/kolla/passwords.yml"), "admin")
	return c
}

func (c *cloud) adopt() {
	t := c.t
	c.expectUnits("enabled active")
	alice := c.api.addMember(c.admin, "alice", "her password", "garden")
	token := c.api.login("alice", "her password", "garden")
	c.await("nova-compute to report its resources", func() bool { return len(c.api.providers(c.admin)) > 0 })
	providers, before, volumes := c.api.providers(c.admin), c.lives(), c.Host.Sh("docker volume ls --quiet | sort")

	c.importKolla()
	began := time.Now()
	t.Log(c.OK("deploy", "--adopt").Output())
	adopted := time.Now()
	t.Logf("deploy --adopt took %s", adopted.Sub(began).Round(time.Second))

	c.expectUnits("disabled inactive")
	after := c.lives()
	for name, life := range after {
		if life == before[name] {
			t.Errorf("%s is still Kolla's container", name)
		}
	}
	c.awaitAllReady()
	if now := c.Host.Sh("docker volume ls --quiet | sort"); now != volumes {
		t.Errorf("the volumes were %q, and are %q", volumes, now)
	}
	if holder := c.api.holder(token); holder != alice {
		t.Errorf("the old token is that of %v, not %v", holder, alice)
	}
	if fresh := c.api.login("alice", "her password", "garden"); fresh == token || c.api.holder(fresh) != alice {
		t.Error("Keystone gave no new token for the same user and project")
	}
	c.await("nova-compute's heartbeat", func() bool { return c.api.heartbeat(c.admin).After(adopted) })
	if now := c.api.providers(c.admin); !slices.Equal(now, providers) {
		t.Errorf("Placement knew the compute hosts %q, and knows %q", providers, now)
	}
	if now := c.lives(); !maps.Equal(now, after) {
		t.Errorf("a container has crashed since the adoption: they were %v, and are %v", after, now)
	}
}

func (c *cloud) repairCrashLoop() {
	const override = "config/nova/nova-compute.conf"
	t := c.t
	// Otherwise the agent would end the loop itself, by a rollback.
	c.Edit("refit.yaml", "{extends: kolla-nova-compute}", "{extends: kolla-nova-compute, on_failure: keep}")
	before := c.lives()
	c.Agent()

	c.Write(override, "[libvirt]\nvirt_type = qeum\n")
	c.await("nova-compute to crash-loop", func() bool {
		restarts, _ := strconv.Atoi(c.Host.Sh("docker inspect --format '{{.RestartCount}}' nova_compute || true"))
		return restarts >= 3 && c.Status()["nova-compute"].State == "crash-looping"
	})
	t.Log(c.Run("status").Output())
	c.Host.Run("grep", "-q", "virt_type.*qeum", "/var/log/kolla/nova/nova-compute.log")

	fixed := time.Now()
	c.Write(override, "[libvirt]\nvirt_type = qemu\ncpu_mode = none\n")
	c.await("nova-compute to be ready with the fix", func() bool {
		w := c.Status()["nova-compute"]
		return w.InSync && w.LastGood == w.Desired
	})
	ready := time.Now()
	t.Logf("nova-compute was ready %s after the fix was saved", ready.Sub(fixed).Round(time.Second))
	c.Host.Run("docker", "exec", "nova_compute", "grep", "-x", "cpu_mode = none", "/etc/nova/nova.conf")
	c.await("nova-compute's heartbeat", func() bool { return c.api.heartbeat(c.admin).After(ready) })
	c.awaitAllReady()

	for name, life := range c.lives() {
		if name != "nova_compute" && life != before[name] {
			t.Errorf("%s was %s, and is %s", name, before[name], life)
		}
	}
}

// lives has each running container's id and start time. It ends the test unless they are the cloud's, and unprivileged.
func (c *cloud) lives() map[string]string {
	c.t.Helper()
	lives := map[string]string{}
	for line := range strings.Lines(c.Host.Sh(`docker inspect $(docker ps --quiet) \
		--format '{{slice .Name 1}} {{.HostConfig.Privileged}} {{.Id}}@{{.State.StartedAt}}'`)) {
		fields := strings.Fields(line)
		if lives[fields[0]] = fields[2]; fields[1] != "false" {
			c.t.Fatalf("%s is privileged", fields[0])
		}
	}
	if running := slices.Sorted(maps.Keys(lives)); !slices.Equal(running, containers) {
		c.t.Fatalf("%q are running, not %q", running, containers)
	}
	return lives
}

func (c *cloud) expectUnits(want string) {
	c.t.Helper()
	for _, name := range containers {
		unit := "kolla-" + name + "-container.service"
		if got := c.Host.Sh("echo $(booted systemctl is-enabled " + unit + ") $(booted systemctl is-active " + unit + ")"); got != want {
			c.t.Errorf("%s is %s, not %s", unit, got, want)
		}
	}
}

func (c *cloud) awaitAllReady() {
	c.t.Helper()
	c.await("every container to be ready and in sync", func() bool {
		status := c.Status()
		return !slices.ContainsFunc(containers, func(name string) bool {
			w := status[strings.ReplaceAll(name, "_", "-")]
			return !w.InSync || w.State != "ready"
		})
	})
}

// await is lab.Eventually with the patience that OpenStack needs on a busy machine.
func (c *cloud) await(what string, condition func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(10 * time.Minute); !condition(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
}
