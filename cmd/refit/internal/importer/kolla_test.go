package importer

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/rogpeppe/go-internal/txtar"

	"refit/renderers"
	"refit/spec"
)

const (
	databasePassword = "correct-horse-battery"
	configFiles      = "/var/lib/kolla/config_files/"
)

// smallCloud is testdata/kolla.txtar, which real Ansible runs.
type smallCloud struct {
	t    *testing.T
	root string
	KollaOptions
}

func newSmallCloud(t *testing.T) *smallCloud {
	t.Helper()
	if _, err := exec.LookPath("ansible-playbook"); err != nil {
		t.Skip("ansible-playbook is not on PATH; this test needs Debian's ansible-core")
	}
	t.Parallel()
	root := t.TempDir()
	archive, err := txtar.ParseFile("testdata/kolla.txtar")
	must(t, err)
	must(t, txtar.Write(archive, root))
	c := &smallCloud{t, root, KollaOptions{
		KollaAnsible: root + "/kolla", Inventory: root + "/etc/multinode", ConfigDir: root + "/etc", Out: root + "/out",
		DefaultSite: "cloud", Identity: root + "/key", AnsibleArgs: []string{"-e", "passed=something"},
	}}
	key, err := age.GenerateX25519Identity()
	must(t, err)
	c.write("key", key.String())
	return c
}

func (c *smallCloud) write(name, text string) {
	c.t.Helper()
	name = filepath.Join(c.root, name)
	must(c.t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(c.t, os.WriteFile(name, []byte(text), 0o644))
}

func (c *smallCloud) run() *Cloud {
	c.t.Helper()
	cloud, err := Kolla(c.t.Context(), c.KollaOptions)
	must(c.t, err)
	return cloud
}

func (c *smallCloud) workloads(host string) map[string]*renderers.Workload {
	c.t.Helper()
	site, err := renderers.RenderWithKey(os.DirFS(c.Out), host, c.Identity)
	must(c.t, err)
	if len(site.Warnings) > 0 {
		c.t.Errorf("warnings: %v", site.Warnings)
	}
	workloads := map[string]*renderers.Workload{}
	for _, w := range site.Workloads {
		must(c.t, w.Err)
		workloads[w.Name] = w
	}
	return workloads
}

// wantFile takes "" for no such file.
func (c *smallCloud) wantFile(host, workload, name, want string) {
	c.t.Helper()
	var got string
	for _, file := range c.workloads(host)[workload].Files {
		if file.Path == configFiles+name {
			got = string(file.Content)
		}
	}
	if !strings.Contains(got, want) || want == "" && got != "" {
		c.t.Errorf("%s of %s on %s is %q, want %q", name, workload, host, got, want)
	}
}

func filesIn(t *testing.T, folder string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(folder, name))
		files[name] = string(data)
		return err
	}))
	return files
}

func wantNote(t *testing.T, cloud *Cloud, workload, part string) {
	t.Helper()
	if !slices.ContainsFunc(cloud.Notes, func(n Note) bool { return n.Workload == workload && strings.Contains(n.Message, part) }) {
		t.Errorf("no note on %q says %q: %v", workload, part, cloud.Notes)
	}
}

func TestKollaImport(t *testing.T) {
	c := newSmallCloud(t)
	must(t, os.Rename(c.root+"/kolla/ansible", c.root+"/kolla/linked"))
	must(t, os.Symlink("linked", c.root+"/kolla/ansible"))
	cloud := c.run()

	t.Run("names what differs and keeps it as it is", func(t *testing.T) {
		c.t = t
		if len(cloud.Kept) != 3 || cloud.Identical != 13 || !slices.Equal(cloud.Hosts, []string{"one", "two"}) {
			t.Fatalf("got %+v", cloud)
		}
		for i, reason := range []string{"only Kolla's tasks compute", "line 2 differs", "own_filter"} {
			if !strings.Contains(cloud.Kept[i].Reason, reason) {
				t.Errorf("%+v does not say %q", cloud.Kept[i], reason)
			}
		}
		c.wantFile("one", "keystone", "passed-with-e", "something")
		c.wantFile("one", "keystone", "unknown-filter", strings.ToUpper(databasePassword))
		wantNote(t, cloud, "keystone", "blkio_weight")
		wantNote(t, cloud, "keystone", "quotes-a-path differs only")
	})

	t.Run("writes no secret in plain text", func(t *testing.T) {
		c.t = t
		for name, text := range filesIn(t, c.Out) {
			for _, unwanted := range []string{databasePassword, "bm90igega2v5", "authority's own", "uptime_seconds", "refit-import-"} {
				if strings.Contains(strings.ToLower(text), unwanted) {
					t.Errorf("%s holds %q", name, unwanted)
				}
			}
		}
		if strings.Contains(filesIn(t, c.Out)[kollaSpec], "AQBceph") || !slices.Equal(cloud.PrivateFiles, []string{"config/ceph.keyring"}) {
			t.Errorf("the spec holds Ceph's key, or the private files are %v", cloud.PrivateFiles)
		}
		c.wantFile("one", "keystone", "ceph-key", "AQBceph")
		c.wantFile("one", "keystone", "tls.pem", "bm90IGEga2V5")
		c.wantFile("two", "nova-compute", "id", "two:"+databasePassword)
	})

	t.Run("describes the containers", func(t *testing.T) {
		c.t = t
		one := c.workloads("one")
		keystone, compute := one["keystone"].Definition.(*spec.Container), one["nova-compute"].Definition.(*spec.Container)
		if len(keystone.Mounts) != 1 || keystone.Healthcheck.Interval != 30*time.Second || keystone.Privileged || len(keystone.Ulimits) != 1 {
			t.Errorf("keystone is %+v", keystone)
		}
		if !compute.Privileged || compute.Environment["TZ"] == "" || compute.ContainerName != "nova_compute" || compute.Environment["KOLLA_SERVICE_NAME"] != "nova-compute" {
			t.Errorf("nova-compute is %+v", compute)
		}
		share, telegraf := one["manila-share"].Definition.(*spec.Container), one["telegraf"].Definition.(*spec.Container)
		if share.IPC != "host" || telegraf.Environment["HOST_PROC"] == "" || keystone.IPC != "" || keystone.Environment["HOST_PROC"] != "" {
			t.Errorf("what only a handler says is missing, or is on keystone too: %+v, %+v, %+v", share, telegraf, keystone)
		}
		if command := one["nova-libvirt"].Definition.(*spec.Container).Command; !strings.Contains(strings.Join(command, " "), "saslpasswd2") || len(compute.Command) > 0 {
			t.Errorf("libvirt's command is %q, and nova-compute's %q", command, compute.Command)
		}
		if one["nova-compute"].Rules.Ready.Stable == nil || one["keystone"].Rules.Ready.Stable != nil {
			t.Error("nova-compute, and only it, must stay up to be ready")
		}
		if needs := one["nova-compute"].Rules.DependsOn; len(needs) != 2 || c.workloads("two")["keystone"] != nil || len(c.workloads("localhost")) > 0 {
			t.Errorf("nova-compute depends on %v, or a container is on a host that is not its own", needs)
		}
	})

	t.Run("follows the operator's edits", func(t *testing.T) {
		c.t = t
		c.wantFile("one", "keystone", "wsgi.ini", "keystone has 2")
		c.wantFile("two", "nova-compute", "nova.conf", "host = two-short\nworkers = 7\nrack = r2\n")
		c.write("out/globals.yml", "region: east\nport: 81\ntag: second\n")
		c.write("out/globals.d/more.yml", "workers: 3\n")
		c.write("out/config/nova/two/nova.conf", "[libvirt]\nvirt_type = kvm\nname = {{ service_name }}\n")
		c.write("out/config/nova/qemu.conf", "mine\n")
		c.wantFile("one", "keystone", "config.json", "hello east")
		c.wantFile("one", "keystone", "wsgi.ini", "keystone has 3")
		c.wantFile("one", "keystone", "empty", "not now")
		c.wantFile("one", "nova-compute", "nova.conf", "virt_type = qemu")
		c.wantFile("two", "nova-compute", "nova.conf", "virt_type = kvm\nname = nova-compute")
		c.wantFile("one", "nova-compute", "qemu.conf", "mine")
		c.wantFile("two", "nova-compute", "port", "81")
		c.wantFile("one", "nova-compute", "port", "")
	})

	t.Run("warns of an override that nothing reads", func(t *testing.T) {
		c.t = t
		c.write("out/config/nova/nova_compute.conf", "")
		all := Inputs{}
		for _, w := range slices.AppendSeq(slices.Collect(maps.Values(c.workloads("one"))), maps.Values(c.workloads("two"))) {
			all.Add(w)
		}
		if got := UnreadOverrides(os.DirFS(c.Out), all); len(got) != 1 || got[0].File != "config/nova/nova_compute.conf" {
			t.Errorf("got %v", got)
		}
	})

	t.Run("keeps the operator's files after an upgrade", func(t *testing.T) {
		c.t = t
		c.write("etc/passwords.yml", "database_password: another-value\nnew_password: brought-by-upgrade\n")
		c.write("kolla/ansible/roles/nova/templates/port.j2", "{{ new_password }} {{ database_password }}\n")
		c.write("out/kolla/stale", "")
		c.write("out/refit.yaml", strings.Replace(filesIn(t, c.Out)[specFile], "kolla-keystone}", "kolla-keystone, window: 02:00-03:00}", 1))
		before := filesIn(t, c.Out)
		cloud := c.run()
		after := filesIn(t, c.Out)
		for name, text := range before {
			switch {
			case name == passwordsFile && strings.HasPrefix(after[name], text) && !strings.Contains(after[name], "brought"):
			case !within(name, kollaFolder) && name != kollaSpec && after[name] != text:
				t.Errorf("%s changed to %q", name, after[name])
			}
		}
		if has(after)("kolla/stale") || len(cloud.Kept) != 3 {
			t.Errorf("a stale file is left, or more files are kept: %v", cloud.Kept)
		}
		c.wantFile("two", "nova-compute", "port", "brought-by-upgrade "+databasePassword)
		if got := sortedKeys(c.workloads("two")); !slices.Equal(got, []string{"nova-compute", "nova-new"}) {
			t.Errorf("the containers are %v", got)
		}
		wantNote(t, cloud, "nova-old", "removes its container")
		wantNote(t, cloud, "", "globals.yml differs")
		wantNote(t, cloud, "", "database_password in passwords.yml differs")
	})
}

func TestKollaImportThatFailsWritesNothing(t *testing.T) {
	c := newSmallCloud(t)
	// In check mode, Kolla ignores this task's errors.
	c.write("etc/globals.d/moved.yml", "node_custom_config: "+c.root+"/elsewhere\n")
	c.write("elsewhere/ceph.keyring", "key")
	c.write("elsewhere/nova/qemu.conf", "{{ undef(hint='not ' ~ database_password) }}")
	_, err := Kolla(t.Context(), c.KollaOptions)
	if err == nil || !strings.Contains(err.Error(), "not ********") || exists(c.Out) {
		t.Errorf("got %v, and the folder exists: %v", err, exists(c.Out))
	}
}

func TestKollaImportOfVaultAndCertificates_Long(t *testing.T) {
	c := newSmallCloud(t)
	c.write("vault-password", "open")
	c.VaultPasswords = func() ([]string, error) { return []string{"open"}, nil }
	ansibleVault := func(args ...string) string {
		command := exec.Command("ansible-vault", append(args, "--vault-password-file", "vault-password")...)
		command.Dir = c.root
		output, err := command.Output()
		must(t, err)
		return string(output)
	}
	c.write("etc/config/nova/alerts.yml", "hook: hidden-hook\n")
	c.write("etc/globals.yml", "region: west\nurl: \"http://{{ region }}\"\n")
	c.PlainTemplates = true
	ansibleVault("encrypt", "etc/globals.yml", "etc/passwords.yml", "etc/certificates/tls.pem", "etc/config/nova/alerts.yml")
	c.write("etc/globals.d/ldap.yml", ansibleVault("encrypt_string", "hidden-ldap", "--name", "ldap"))
	c.write("kolla/ansible/roles/nova/tasks/main.yml", `
- set_fact: {made: "x{{ ldap }}"}
- copy: {content: "{{ made }}", dest: "{{ node_config_directory }}/nova-compute/made"}
- template: {src: "{{ item }}", dest: "{{ node_config_directory }}/nova-compute/"}
  with_fileglob: "{{ node_custom_config }}/nova/*.yml"
- copy: {src: "{{ item }}", dest: "{{ node_config_directory }}/nova-compute/"}
  with_fileglob: ["{{ CONFIG_DIR }}/certificates/new*", "`+c.ConfigDir+`/certificates/ca.crt"]
`)
	c.run()
	for name, text := range filesIn(t, c.Out) {
		if strings.Contains(text, "hidden-") || strings.Contains(text, "bm90IGEga2V5") {
			t.Errorf("%s holds a secret", name)
		}
	}
	c.wantFile("one", "keystone", "tls.pem", "bm90IGEga2V5")
	c.wantFile("one", "nova-compute", "made", "xhidden-ldap")
	c.wantFile("one", "nova-compute", "alerts.yml", "hook: hidden-hook")

	c.write("out/certificates/ca.crt", "renewed")
	c.write("etc/certificates/new.crt", "further")
	must(t, os.RemoveAll(c.Out+"/config"))
	c.write("kolla/ansible/roles/keystone/tasks/main.yml", `[copy: {src: "{{ CONFIG_DIR }}/certificates/ca.crt", dest: "{{ node_config_directory }}/keystone/"}]`)
	cloud := c.run()
	wantNote(t, cloud, "", "certificates/ca.crt differs")
	wantNote(t, cloud, "", "certificates/new.crt is added")
	wantNote(t, cloud, "", "alerts.yml is only on Kolla's side")
	c.wantFile("one", "keystone", "ca.crt", "renewed")
	c.wantFile("one", "nova-compute", "ca.crt", "renewed")
	c.wantFile("one", "nova-compute", "new.crt", "further")
	c.wantFile("one", "nova-compute", "alerts.yml", "")

	c.write("out/certificates/tls.pem", "renewed")
	if _, err := Kolla(t.Context(), c.KollaOptions); err == nil || !strings.Contains(err.Error(), "has both") {
		t.Errorf("got %v", err)
	}
}

func TestKollaImportOfAPartLosesNothing_Long(t *testing.T) {
	c := newSmallCloud(t)
	c.AnsibleArgs = []string{"--skip-tags", "other"}
	wantNote(t, c.run(), "", "ran only in part")
	before := filesIn(t, c.Out)
	c.AnsibleArgs = []string{"--limit", "one"}
	if _, err := Kolla(t.Context(), c.KollaOptions); err == nil || !strings.Contains(err.Error(), "would lose the host two") {
		t.Errorf("got %v", err)
	}
	c.Inventory = c.root + "/etc/renamed"
	c.write("etc/renamed", "one\n")
	if _, err := Kolla(t.Context(), c.KollaOptions); err == nil || !strings.Contains(err.Error(), "as at the first import") {
		t.Errorf("got %v", err)
	}
	if !maps.Equal(before, filesIn(t, c.Out)) {
		t.Error("the directory has changed")
	}
}

func TestKollaImportRemovesItsSecretsBeforeAnsibleEnds(t *testing.T) {
	c := newSmallCloud(t)
	// An installed Kolla-Ansible, whose Ansible takes no notice of Ctrl-C.
	c.KollaAnsible = c.root + "/prefix"
	c.write("prefix/share/kolla-ansible/ansible/site.yml", "")
	c.write("prefix/bin/ansible-playbook", `#!/bin/sh
trap '' INT
echo refit: role first
while [ -e "$REFIT_RECORDS/../etc/passwords.yml" ]; do sleep 0.01; done
touch "$0.saw-it-gone"
`)
	must(t, os.Chmod(c.KollaAnsible+"/bin/ansible-playbook", 0o755))
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	c.Progress = func(string) { interrupt() }
	if _, err := Kolla(ctx, c.KollaOptions); !errors.Is(err, context.Canceled) || !exists(c.KollaAnsible+"/bin/ansible-playbook.saw-it-gone") || exists(c.Out) {
		t.Errorf("got %v, or the passwords outlasted Ansible, or the folder exists", err)
	}
}

func TestKollaImportRefusesBeforeGenconfig(t *testing.T) {
	for want, spoil := range map[string]func(c *smallCloud){
		"refit secret keygen":    func(c *smallCloud) { c.Identity = "" },
		"--configdir":            func(c *smallCloud) { c.ConfigDir = c.root },
		"neither ansible/site":   func(c *smallCloud) { c.KollaAnsible = c.ConfigDir },
		"would overwrite":        func(c *smallCloud) { c.Out = c.ConfigDir },
		"globals.yml:2":          func(c *smallCloud) { c.write("etc/globals.yml", "a: 1\n b: 2\n") },
		"encrypted with SOPS":    func(c *smallCloud) { c.write("etc/passwords.yml", "a: ENC[AES256_GCM,data:x]\n") },
		"this is no public key":  func(c *smallCloud) { c.Recipients = []string{"age1"} },
		"cannot read the invent": func(c *smallCloud) { c.Inventory += "x" },
	} {
		t.Run(want, func(t *testing.T) {
			c := newSmallCloud(t)
			c.Progress = func(string) { t.Error("genconfig ran") }
			spoil(c)
			if _, err := Kolla(t.Context(), c.KollaOptions); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestReplaceMovesBackWhatWasThere(t *testing.T) {
	out := t.TempDir()
	must(t, txtar.Write(txtar.Parse([]byte("-- folder/old --\nold\n-- file --\nold\n-- blocker --\n")), out))
	before := filesIn(t, out)
	file := content{data: []byte("new"), mode: 0o644}
	err := replace(out, fileSet{"file": file, "folder/new": file, "more/new": file, "blocker/new": file}, []string{"file", "folder", "more/new", "blocker/new"})
	if after := filesIn(t, out); err == nil || !maps.Equal(before, after) || exists(out+"/more") || exists(out+"/.refit-import") {
		t.Errorf("got %v, and %v", err, after)
	}
}
