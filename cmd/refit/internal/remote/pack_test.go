package remote

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"refit/internal/fleet"
	"refit/renderers"
	"refit/spec"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o755))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPackWithholdsKeys(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "outside")
	pem := "-----BEGIN " + "PRIVATE KEY-----\r\n"
	for name, content := range map[string]string{
		"refit.yaml": `site: lab
hosts: {a: {vars: {ansible_ssh_private_key_file: mounted/login}}}
containers:
  web: {image: x, files: {/k: {source: tls.key}}, volumes: ["./mounted:/m:ro", ".:/all:ro"]}`,
		"tls.key": pem, "mounted/tls.key": pem, "mounted/login": pem, "id_rsa": pem, ".git/config": "",
		"mounted/age": "# a key\nAGE-SECRET-KEY-" + strings.Repeat("Q", 59),
	} {
		write(t, filepath.Join(dir, name), content)
	}
	write(t, outside, "x")
	must(t, os.Symlink(outside, filepath.Join(dir, "out")))
	must(t, os.Symlink("refit.yaml", filepath.Join(dir, "in")))
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	logins, _, err := renderers.Logins(root.FS())
	must(t, err)

	bundle, withheld, err := Pack(t.Context(), dir, root.FS(), NewSites(root.FS()), logins)
	must(t, err)
	if want := []string{"id_rsa", "mounted/age", "mounted/login"}; !slices.Equal(withheld, want) {
		t.Errorf("withheld %v, want %v", withheld, want)
	}
	arrived := t.TempDir()
	must(t, fleet.BundleOf(bundle.Archive()).Extract(arrived))
	var names []string
	must(t, fs.WalkDir(os.DirFS(arrived), ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	}))
	if want := []string{".", "in", "mounted", "mounted/tls.key", "refit.yaml", "tls.key"}; !slices.Equal(names, want) {
		t.Errorf("%v arrived, want %v", names, want)
	}
	if digest, _ := fleet.DigestOf(os.DirFS(arrived)); digest != bundle.Digest() {
		t.Error("what arrived has another digest, so it would be sent again")
	}
}

func TestPackLeavesOutWhatIsOnlyTheOperators(t *testing.T) {
	repository := t.TempDir()
	dir := filepath.Join(repository, "site")
	must(t, exec.Command("git", "init", "-q", repository).Run())
	write(t, filepath.Join(repository, ".gitignore"), "*.tfstate\n.venv/\nbuild/\n*.env\n")
	write(t, filepath.Join(dir, "refit.yaml"), `site: lab
hosts: {a: }
containers:
  web: {image: x, env_file: [web.env], files: {/conf: {source: build/conf}}, volumes: ["./build/out/html:/html:ro"]}`)
	for _, name := range strings.Fields(`README web.env other.env .envrc .vault_pass docs/a.tfstate docs/page .venv/bin/python
		build/conf/a build/conf/deep/b build/out/html/page build/out/log`) {
		write(t, filepath.Join(dir, name), "A=1")
	}
	bundle, _, err := Pack(t.Context(), dir, os.DirFS(dir), NewSites(os.DirFS(dir)), []spec.Login{{Host: "a"}})
	must(t, err)
	arrived := t.TempDir()
	must(t, bundle.Extract(arrived))
	var names []string
	must(t, fs.WalkDir(os.DirFS(arrived), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	if want := strings.Fields("README build/conf/a build/conf/deep/b build/out/html/page docs/page refit.yaml web.env"); !slices.Equal(names, want) {
		t.Errorf("%v arrived, want %v", names, want)
	}
}

func TestLimit(t *testing.T) {
	logins := []spec.Login{{Host: "a", Groups: []string{"web"}}, {Host: "b", Groups: []string{"web"}}, {Host: "db1"}}
	for patterns, want := range map[string]string{
		"db1, a": "[a db1]", "web": "[a b]", "web,!a": "[b]", "!web": "[db1]", "all": "[a b db1]",
		"db2": `did you mean "db1"?`, "empty": "leaves no host", "a,": `names ""`,
	} {
		kept, err := Limit(logins, []string{"web", "empty"}, strings.Split(patterns, ","))
		var names []string
		for _, login := range kept {
			names = append(names, login.Host)
		}
		if got := fmt.Sprint(names, err); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", patterns, got, want)
		}
	}
}

func TestWhatNeedsEtcdIsRefused(t *testing.T) {
	const pooled = `site: lab
hosts: {a: {vars: {n: 1}}, b: {vars: {n: 2}}}
bridges: {br0: {%s}}
containers: {web: {image: x, interfaces: [{bridge: br0, address: auto}]}}`
	for text, want := range map[string]string{
		fourHosts + "processes: {web: {extends: p, placement: {replicas: 2}}}": "only a fleet on etcd can place",
		fourHosts + "containers: {web: {image: x, volumes: [./data:/data]}}":   "would write to ./data",
		fmt.Sprintf(pooled, "pool: 10.1.0.0/24"):                               "only a fleet on etcd can share",
		fmt.Sprintf(pooled, `pool: "10.{{ n }}.0.0/24"`):                       "",
		fmt.Sprintf(pooled, "pool: 10.1.0.0/24, nat: true"):                    "",
	} {
		var leases []Lease
		var problems []*spec.Problem
		for _, h := range hostsOf(t, text) {
			leases, problems = append(leases, Leases(h.Name, h.Site)...), append(problems, Refusals(h.Site)...)
		}
		problems = append(problems, spec.Problems(SharedPool(leases))...)
		if (problems == nil) != (want == "") || !strings.Contains(fmt.Sprint(problems), want) {
			t.Errorf("%s\ngives %v, want %q", text, problems, want)
		}
	}
}
