package renderers_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"filippo.io/age"

	"refit/internal/secret"
	"refit/renderers"
	"refit/spec"
)

func newKey(t *testing.T) (file, public string) {
	key, err := age.GenerateX25519Identity()
	equal(t, err, nil)
	file = filepath.Join(t.TempDir(), "key")
	equal(t, os.WriteFile(file, []byte(key.String()), 0o600), nil)
	return file, key.Recipient().String()
}

const convertVault = "`refit secret from-vault`"

const vaultValue = "!vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  3632\n"

func TestAVaultValueSpoilsOnlyWhatUsesIt(t *testing.T) {
	site, err := renderers.Render(directory(container(`user: "{{ word | default('x') }}"`)+
		"  other: {image: app, user: '{{ user }}'}\nvars_files: v.yml\n-- v.yml --\nuser: me\nword: "+vaultValue), testHost)
	equal(t, err, nil)
	equal(t, find(t, site, "other").Err, nil)
	oneProblem(t, problemsOf(site, err), "v.yml:2:7", convertVault)
	oneProblem(t, problemsOf(renderers.Render(directory(container("user: "+vaultValue)), testHost)), "refit.yaml:5:11", convertVault)
}

func TestOnlyAFileThatIsEncryptedWholeIsASecret(t *testing.T) {
	key, public := newKey(t)
	data, err := secret.EncryptFile([]byte("{sesame"), []string{public})
	equal(t, err, nil)
	sealed, entry := string(data), container("files: {/a: {secret: a, syntax: json}}")+"-- a --\n"
	for content, words := range map[string]string{
		"sesame\n":                          "`refit secret encrypt --whole`",
		"$ANSIBLE_VAULT;1.1;AES256\n3632\n": convertVault,
		sealed[:len(sealed)/2]:              "damaged",
	} {
		oneProblem(t, problemsOf(renderers.Render(directory(entry+content), testHost)), "refit.yaml:5:26", words)
	}
	equal(t, web(t, entry+sealed).CheckSyntax(), nil)
	site, _ := renderers.RenderWithKey(directory(entry+"\uFEFF"+strings.ReplaceAll(sealed, "\n", "\r\n")), testHost, key)
	equal(t, contents(site.Workloads[0])["/a"], "{sesame")
	if err := site.Workloads[0].CheckSyntax(); err == nil || strings.Contains(err.Error(), "sesame") {
		t.Errorf("its real content is no JSON, but got %v", err)
	}
}

func TestAVaultFileSpoilsOnlyWhatMayTakeAVariableFromIt(t *testing.T) {
	const archive = `hosts: {node1: {vars: {own: a}}, node2: {vars: {own: b}}}
vars_files: ["{{ inventory_hostname }}.yml"]
containers:
  above: {image: app, user: "{{ own }}{{ inventory_hostname }}"}
  lower: {image: app, user: "{{ word | default('x') }}"}
  names: {image: app, user: "a{{ query('varnames', '^wo') | length }}"}
  other: {image: app, user: "{{ hostvars.node2.word | default('x') }}"}
-- node1.yml --
-- node2.yml --
$ANSIBLE_VAULT;1.1;AES256
3632
`
	for host, want := range map[string][]string{"node1": {"other"}, "node2": {"lower", "names", "other"}} {
		site, err := renderers.Render(directory(archive), host)
		equal(t, err, nil)
		var spoiled []string
		for _, w := range site.Workloads {
			if w.Err != nil {
				spoiled = append(spoiled, w.Name)
				oneProblem(t, spec.Problems(w.Err), "node2.yml", convertVault)
			}
		}
		equal(t, spoiled, want)
	}
}

func TestOfAVolumeOnlyTheValuesOfItsOptionsCanBeSecrets(t *testing.T) {
	key, vars := sealed(t, "sesame")
	archive := func(volume string) fstest.MapFS {
		return directory(vars + container("volumes: [share:/share]") + "  other: {image: app}\nvolumes: {share: " + volume + "}")
	}
	const cifs = "{driver_opts: {type: cifs, o: 'password={{ hook }}'}}"
	site, err := renderers.RenderWithKey(archive(cifs), testHost, key)
	equal(t, lines(problemsOf(site, err)), "")
	w := find(t, site, "web")
	equal(t, w.Definition.(*spec.Container).Mounts[0].Volume, spec.Resource{DriverOpts: map[string]string{"type": "cifs", "o": "password=sesame"}, SecretOpts: []string{"o"}})
	equal(t, w.Hash, find(t, renderFS(t, archive(cifs)), "web").Hash)
	equal(t, renderers.Redactor(w)("data: password=sesame"), "data: password=********")
	equal(t, find(t, site, "other").Secrets, nil)
	for _, volume := range []string{"{labels: {a: '{{ hook }}'}}", "{driver: '{{ hook }}'}", "{driver_opts: {'{{ hook }}': a}}"} {
		oneProblem(t, problemsOf(renderers.Render(archive(volume), testHost)), "refit.yaml:4:3", "cannot go into")
	}
}
