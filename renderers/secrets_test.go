package renderers_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"refit/internal/secret"
	"refit/renderers"
)

func newKey(t *testing.T) (file, public string) {
	key, err := age.GenerateX25519Identity()
	equal(t, err, nil)
	file = filepath.Join(t.TempDir(), "key")
	equal(t, os.WriteFile(file, []byte(key.String()), 0o600), nil)
	return file, key.Recipient().String()
}

const vaultValue = "!vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  3632\n"

func TestAVaultValueSpoilsOnlyWhatUsesIt(t *testing.T) {
	site, err := renderers.Render(directory(container(`user: "{{ word | default('x') }}"`)+
		"  other: {image: app, user: '{{ user }}'}\nvars_files: v.yml\n-- v.yml --\nuser: me\nword: "+vaultValue), testHost)
	equal(t, err, nil)
	equal(t, find(t, site, "other").Err, nil)
	oneProblem(t, problemsOf(site, err), "v.yml:2:7", "`refit secret from-vault`")
	oneProblem(t, problemsOf(renderers.Render(directory(container("user: "+vaultValue)), testHost)), "refit.yaml:5:11", "`refit secret from-vault`")
}

func TestOnlyAFileThatIsEncryptedWholeIsASecret(t *testing.T) {
	key, public := newKey(t)
	data, err := secret.EncryptFile([]byte("{sesame"), []string{public})
	equal(t, err, nil)
	sealed, entry := string(data), container("files: {/a: {secret: a, syntax: json}}")+"-- a --\n"
	for content, words := range map[string]string{
		"sesame\n":                          "`refit secret encrypt --whole`",
		"$ANSIBLE_VAULT;1.1;AES256\n3632\n": "`refit secret from-vault`",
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
