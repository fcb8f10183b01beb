//go:build kolla

package kolla_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/aymanbagabas/go-udiff"
	"github.com/rogpeppe/go-internal/txtar"
	"gopkg.in/yaml.v3"

	"refit/internal/secret"
	"refit/renderers"
)

// templatesAtLeast is how many templates Ansible must render, so that a broken set-up cannot pass.
const templatesAtLeast = 333

// TestRoleTemplatesGiveAnsiblesBytes renders each file under roles/*/templates with Ansible's template
// action and with refit, from the same inventory, facts and variables. refit has the passwords encrypted.
func TestRoleTemplatesGiveAnsiblesBytes(t *testing.T) {
	t.Run("defaults", func(t *testing.T) { newTemplatesSite(t).compare() })
	t.Run("everything enabled, on IPv6", func(t *testing.T) {
		site := newTemplatesSite(t)
		site.enableEverything()
		site.compare()
	})
}

// templatesSite is a copy of Kolla's ansible/ with the files that both programs need around it.
type templatesSite struct {
	*testing.T
	dir, checkout string
	templates     map[string][]string // by role, relative to its templates/
	taskVars      map[string]map[string]any
}

func newTemplatesSite(t *testing.T) *templatesSite {
	s := &templatesSite{T: t, dir: t.TempDir(), checkout: os.Getenv("KOLLA_ANSIBLE"), templates: map[string][]string{}}
	if s.checkout == "" {
		t.Fatal("KOLLA_ANSIBLE must name a checkout of kolla-ansible")
	}
	s.must(os.CopyFS(filepath.Join(s.dir, "ansible"), os.DirFS(filepath.Join(s.checkout, "ansible"))))
	for _, file := range txtar.Parse([]byte(templatesFiles)).Files {
		s.write(file.Name, string(file.Data))
	}
	for i, host := range []string{"localhost", "node2", "node3"} {
		s.write("facts/"+host+".json", fmt.Sprintf(templatesFacts, host, 11+i))
	}
	s.must(yaml.Unmarshal([]byte(templatesTaskVars), &s.taskVars))
	s.must(fs.WalkDir(os.DirFS(filepath.Join(s.dir, "ansible/roles")), ".", func(path string, entry fs.DirEntry, err error) error {
		if role, name, found := strings.Cut(path, "/templates/"); found && !entry.IsDir() {
			s.templates[role] = append(s.templates[role], name)
		}
		return err
	}))
	return s
}

func (s *templatesSite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *templatesSite) read(path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	s.must(err)
	return string(data)
}

func (s *templatesSite) write(name, text string) {
	path := filepath.Join(s.dir, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.must(os.WriteFile(path, []byte(text), 0o600))
}

func (s *templatesSite) writeYAML(name string, value any) {
	text, err := yaml.Marshal(value)
	s.must(err)
	s.write(name, string(text))
}

// enableEverything takes the branches that the defaults leave out.
func (s *templatesSite) enableEverything() {
	files, err := filepath.Glob(filepath.Join(s.dir, "ansible/group_vars/all/*"))
	s.must(err)
	globals := map[string]any{}
	for _, file := range files {
		for _, match := range regexp.MustCompile(`(?m)^((?:kolla_)?enable_\w+): (?:false|"no")$`).FindAllStringSubmatch(s.read(file), -1) {
			if !strings.Contains(match[1], "_backend_") { // a vendor's storage needs settings that have no default
				globals[match[1]] = true
			}
		}
	}
	s.must(yaml.Unmarshal([]byte(s.read(s.dir, "globals.yml")), globals))
	s.must(yaml.Unmarshal([]byte(templatesOtherGlobals), globals))
	s.writeYAML("globals.yml", globals)
}

// varsOf gives a role's templates what its tasks would.
func (s *templatesSite) varsOf(role string) map[string]any {
	vars := map[string]any{"service_name": role + "-api"}
	maps.Copy(vars, s.taskVars[role])
	return vars
}

// writePasswords fills in Kolla's list, passing each value through seal.
func (s *templatesSite) writePasswords(name string, seal func(string) string) {
	var wanted map[string]map[string]any
	s.must(yaml.Unmarshal([]byte(s.read(s.checkout, "etc/kolla/passwords.yml")), &wanted))
	var text strings.Builder
	for key, parts := range wanted {
		if parts == nil {
			fmt.Fprintf(&text, "%s: %s\n", key, seal("Pw+"+key))
		} else {
			fmt.Fprintf(&text, "%s:\n  private_key: %s\n  public_key: %s\n", key, seal("BEGIN\n"+key+"\nEND\n"), seal("ssh-rsa "+key))
		}
	}
	s.write(name, text.String())
}

// runAnsible leaves each result in out/. It goes on after a template that fails, and returns the log.
func (s *templatesSite) runAnsible() string {
	s.writePasswords("passwords.yml", func(value string) string { return fmt.Sprintf("%q", value) })
	tasks := []any{map[string]any{"template": map[string]any{"src": s.dir + "/version.j2", "dest": s.dir + "/version.yml"}}}
	for _, role := range slices.Sorted(maps.Keys(s.templates)) {
		s.writeYAML("ansible/roles/"+role+"/tasks/every_template.yml", []any{map[string]any{
			"template":      map[string]any{"src": "{{ each_template }}", "dest": filepath.Join(s.dir, "out", role, "{{ each_template }}")},
			"loop":          s.templates[role],
			"loop_control":  map[string]any{"loop_var": "each_template"},
			"ignore_errors": true,
		}})
		tasks = append(tasks, map[string]any{"include_role": map[string]any{"name": role, "tasks_from": "every_template"}, "vars": s.varsOf(role)})
	}
	s.writeYAML("ansible/every_template.yml", []any{
		map[string]any{"hosts": "all", "gather_facts": false, "tasks": []any{map[string]any{"saved_facts": nil}}},
		map[string]any{"hosts": "localhost", "gather_facts": false, "tasks": tasks},
	})
	cmd := exec.CommandContext(s.Context(), "ansible-playbook", "-c", "local", "-i", "ansible/inventory/all-in-one", "-i", "more-hosts",
		"-e", "@globals.yml", "-e", "@passwords.yml", "ansible/every_template.yml")
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "ANSIBLE_HOME="+s.TempDir(), "ANSIBLE_CONFIG="+s.dir+"/ansible.cfg", "SAVED_FACTS="+s.dir+"/facts",
		"PYTHONPATH="+s.checkout+":"+os.Getenv("PYTHONPATH"), "PYTHONDONTWRITEBYTECODE=1", "PBR_VERSION=0.0.0", "LC_ALL=C.UTF-8")
	log, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("ansible-playbook: %v\n%s", err, log)
	}
	return string(log)
}

// writeDirectory makes a container of each template, so that each fails alone. It returns the key's file.
func (s *templatesSite) writeDirectory(paths []string) string {
	key, err := age.GenerateX25519Identity()
	s.must(err)
	keyFile := filepath.Join(s.TempDir(), "key")
	s.must(os.WriteFile(keyFile, []byte(key.String()), 0o600))
	s.writePasswords("secrets.yml", func(value string) string {
		sealed, err := secret.Encrypt(value, []string{key.Recipient().String()})
		s.must(err)
		return "!age " + sealed
	})
	containers := map[string]any{}
	for i, path := range paths {
		role, name, _ := strings.Cut(path, "/")
		containers[fmt.Sprint("t", i)] = map[string]any{"image": "none", "files": map[string]any{"/result": map[string]any{
			"template": "ansible/roles/" + role + "/templates/" + name, "roles": "ansible/roles/" + role, "vars": s.varsOf(role),
		}}}
	}
	s.writeYAML("refit.yaml", map[string]any{
		"site": "kolla", "inventory": []string{"ansible/inventory/all-in-one", "more-hosts"}, "playbook_dir": "ansible", "facts": "facts", "vars_files": "version.yml",
		"extra_vars_files": []string{"globals.yml", "secrets.yml"}, "containers": containers,
	})
	return keyFile
}

func (s *templatesSite) render(keyFile string) map[string]*renderers.Workload {
	start := time.Now()
	site, err := renderers.RenderWithKey(os.DirFS(s.dir), "localhost", keyFile)
	s.must(err)
	s.Logf("refit took %v (with the key: %t)", time.Since(start).Round(time.Millisecond), keyFile != "")
	workloads := map[string]*renderers.Workload{}
	for _, w := range site.Workloads {
		workloads[w.Name] = w
	}
	return workloads
}

func (s *templatesSite) compare() {
	log := s.runAnsible()
	s.must(os.Remove(filepath.Join(s.dir, "passwords.yml")))
	var paths []string
	total := 0
	for _, role := range slices.Sorted(maps.Keys(s.templates)) {
		for _, name := range s.templates[role] {
			total++
			if _, err := os.Stat(filepath.Join(s.dir, "out", role, name)); err == nil {
				paths = append(paths, role+"/"+name)
			} else {
				s.Logf("Ansible cannot render %s/%s: %.300s", role, name, templatesFailure(log, name))
			}
		}
	}
	if len(paths) < templatesAtLeast {
		s.Errorf("Ansible rendered only %d templates; want %d", len(paths), templatesAtLeast)
	}
	keyed, unkeyed := s.render(s.writeDirectory(paths)), s.render("")
	same := 0
	for i, path := range paths {
		name, want := fmt.Sprint("t", i), s.read(s.dir, "out", path)
		switch w := keyed[name]; {
		case w.Err != nil:
			s.Errorf("%s: %v", path, w.Err)
		case unkeyed[name].Err != nil:
			s.Errorf("%s, without the key: %v", path, unkeyed[name].Err)
		case string(w.Files[0].Content) != want:
			s.Errorf("%s differs:\n%s", path, udiff.Unified("Ansible", "refit", want, string(w.Files[0].Content)))
		default:
			same++
		}
	}
	s.Log(strings.TrimSpace(s.read(s.dir, "version.yml")))
	s.Logf("Of %d files, Ansible renders %d, and refit gives the same bytes for %d", total, len(paths), same)
}

// templatesFailure finds Ansible's reason in its log.
func templatesFailure(log, name string) string {
	var result struct{ Msg string }
	if match := regexp.MustCompile(`(?m)^failed: .*\(item=` + regexp.QuoteMeta(name) + `\) => (.*)`).FindStringSubmatch(log); match != nil {
		_ = json.Unmarshal([]byte(match[1]), &result) // without a reason, the name is still logged
	}
	return result.Msg
}

// templatesFiles has two actions that spare Ansible from starting a module for each host and file.
// The template action renders as it always does, and hands its result to copy.
const templatesFiles = `
-- version.j2 --
ansible_version: {{ ansible_version | to_json }}
-- ansible.cfg --
[defaults]
nocolor = true
-- ansible/action_plugins/copy.py --
import os
import shutil

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        os.makedirs(os.path.dirname(self._task.args["dest"]), exist_ok=True)
        shutil.copyfile(self._task.args["src"], self._task.args["dest"])
        return {}
-- ansible/action_plugins/saved_facts.py --
import json
import os

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        with open(os.path.join(os.environ["SAVED_FACTS"], task_vars["inventory_hostname"] + ".json")) as file:
            return {"ansible_facts": json.load(file)}
-- more-hosts --
[control]
node2
node3
[network]
node2
[compute]
node3
[mariadb_shard_0:children]
mariadb
-- globals.yml --
kolla_internal_vip_address: 192.0.2.100
`

const templatesFacts = `{
"ansible_hostname": "%[1]s", "ansible_nodename": "%[1]s.example", "ansible_fqdn": "%[1]s.example",
"ansible_architecture": "x86_64", "ansible_processor_vcpus": 8, "ansible_memtotal_mb": 32000,
"ansible_os_family": "Debian", "ansible_distribution": "Debian", "ansible_distribution_release": "bookworm",
"ansible_distribution_version": "12.5", "ansible_distribution_major_version": "12",
"ansible_python": {"executable": "/usr/bin/python3"},
"ansible_eth0": {
  "ipv4": {"address": "192.0.2.%[2]d", "network": "192.0.2.0", "netmask": "255.255.255.0", "prefix": "24"},
  "ipv6": [{"address": "2001:db8::100", "prefix": "128", "scope": "global"}, {"address": "2001:db8::%[2]d", "prefix": "64", "scope": "global"}]},
"ansible_eth1": {"ipv4": {"address": "198.51.100.%[2]d", "network": "198.51.100.0", "netmask": "255.255.255.0", "prefix": "24"}},
"ansible_o_hm0": {"ipv4": {"address": "203.0.113.%[2]d"}, "ipv6": [{"address": "2001:db8:2::%[2]d", "prefix": "64", "scope": "global"}]}
}`

const templatesOtherGlobals = `
network_address_family: ipv6
kolla_internal_vip_address: "2001:db8::100"
kolla_external_vip_address: "2001:db8:1::100"
neutron_plugin_agent: ovn
ceph_rgw_swift_compatibility: true
elasticsearch_address: logs.example
elasticsearch_port: 9200
`

// templatesTaskVars stands in for loops, registered results and the variables of plays, by role.
const templatesTaskVars = `
ceilometer: {should_copy_custom_meter_definitions: true, should_copy_dynamic_pollster_definitions: true}
cinder: {service_name: cinder-volume, hostnqn: "nqn.2014-08.org.nvmexpress:uuid:{{ ansible_facts.hostname | to_uuid }}"}
cloudkitty: {cloudkitty_custom_metrics_used: true}
cron: {service: nova, cron_logrotate_enabled_services: [haproxy, nova]}
fluentd:
  log_direct_to_elasticsearch: false
  log_direct_to_opensearch: true
  elasticsearch_address: logs.example
  elasticsearch_port: 9200
  fluentd_input_files: "{{ ['conf/input/01-syslog.conf.j2', 'conf/input/00-global.conf.j2'] | customise_fluentd([]) }}"
  fluentd_filter_files: [conf/filter/00-record_transformer.conf.j2]
  fluentd_format_files: []
  fluentd_output_files: [conf/output/00-local.conf.j2]
haproxy-config:
  service:
    group: nova-api
    haproxy:
      inner: {enabled: true, mode: http, external: false, port: 8774, tls_backend: "yes"}
      outer: {enabled: true, mode: http, external: true, external_fqdn: nova.example, port: 8774, listen_port: 18774}
      stream: {enabled: true, mode: tcp, port: 3306, active_passive: true}
horizon: {custom_policy: [/etc/kolla/config/horizon/nova_policy.yaml]}
ironic: {ironic_dnsmasq_dhcp_ranges: [{range: "192.0.2.200,192.0.2.210", routers: 192.0.2.1}]}
keystone:
  service_name: keystone
  cron_jobs: [{min: 0, hour: 8, day: "*"}]
  keystone_domain_directory: {stat: {exists: true}}
  keystone_federation_openid_certificate_key_ids: [one.pem]
mariadb: {wsrep_notify_stat: {stat: {exists: true}}}
module-load: {item: {name: ip_vs}}
neutron: {service_name: neutron-server, item: 1}
nova-cell:
  service_name: nova-compute
  hostnqn: "nqn.2014-08.org.nvmexpress:uuid:{{ ansible_facts.hostname | to_uuid }}"
  item: {uuid: "{{ rbd_secret_uuid }}", name: client.nova secret, desc: Ceph, result: a2V5}
octavia:
  port_info: {port: {mac_address: "52:54:00:00:00:01"}}
  network_info: {id: network-id}
  amphora_flavor_info: {id: flavor-id}
  project_info: {projects: [{id: project-id}]}
  sec_grp_info: {results: [{item: {name: lb-mgmt-sec-grp}, security_group: {id: group-id}}]}
ovn-db: {ovn_sb_db_relay_group_id: 1}
prometheus: {prometheus_alert_rules: {files: [{path: /etc/kolla/config/prometheus/disk.rules}]}}
proxysql-config:
  project_name: shop
  shop_database_shard: {users: [{user: shop, password: "{{ database_password }}", shard_id: 0}], rules: [{schema: shop, shard_id: 0}]}
rabbitmq:
  role_rabbitmq_groups: rabbitmq
  role_rabbitmq_user: openstack
  role_rabbitmq_password: "{{ rabbitmq_password }}"
  role_rabbitmq_monitoring_user: monitor
  role_rabbitmq_monitoring_password: "{{ rabbitmq_monitoring_password }}"
  role_rabbitmq_port: 5672
  role_rabbitmq_cluster_port: 25672
  role_rabbitmq_epmd_port: 4369
  role_rabbitmq_management_port: 15672
  role_rabbitmq_prometheus_port: 15692
service-uwsgi-config: {service_uwsgi_config_http_port: 8774, service_uwsgi_config_module: "nova.wsgi:application", service_uwsgi_config_log_dir: nova}
`
