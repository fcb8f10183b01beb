package vault

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The tests in test/sources use the real ansible-vault. This makes the same format without starting it for each case.
var vaultKeys, _ = pbkdf2.Key(sha256.New, "sesame", []byte("salt"), 10_000, 80)

func vaulted(plain string) string {
	padding := aes.BlockSize - len(plain)%aes.BlockSize
	data := append([]byte(plain), bytes.Repeat([]byte{byte(padding)}, padding)...)
	block, _ := aes.NewCipher(vaultKeys[:32])
	cipher.NewCTR(block, vaultKeys[64:]).XORKeyStream(data, data)
	mac := hmac.New(sha256.New, vaultKeys[32:64])
	mac.Write(data)
	return fmt.Sprintf("$ANSIBLE_VAULT;1.2;AES256;prod\n%x\n", fmt.Sprintf("%x\n%x\n%x", "salt", mac.Sum(nil), data))
}

func inline(plain string) string {
	return "!vault |\n    " + strings.Replace(strings.TrimSpace(vaulted(plain)), "\n", "\n    ", 1)
}

func given(passwords ...string) Passwords { return func() ([]string, error) { return passwords, nil } }

var ciphertext = regexp.MustCompile(`YWdl[\w+/=]+`)

func TestAVaultFileKeepsItsLayoutAndHidesAllButKeysAndBooleans(t *testing.T) {
	const plain = `---
# old: hunter1
####
word: hunter2   # was hunter0
"key # one": 'a # b'
pin: 0123
port: 5432
day: 2020-01-02
pem: |  # hunter3
  # inside
nested: {list: [1.5, x]}
same: "{{ word | trim }}"
flag: no
none:
`
	const want = `---
# !age X
####
word: !age X   # !age X
"key # one": !age X
pin: !age-typed X
port: !age-typed X
day: !age-typed X
pem: !age X  # !age X
nested: {list: [!age-typed X, !age X]}
same: "{{ word | trim }}"
flag: no
none:
`
	key, recipients := newKey(t)
	c := Converter{Passwords: given("wrong", "sesame"), Recipients: recipients}
	for _, saved := range []func(string) string{strings.Clone, func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }} {
		result, err := c.File("group_vars/all/vault", saved(vaulted(saved(plain))))
		if got := ciphertext.ReplaceAllString(result.Text, "X"); err != nil || got != saved(want) || !slices.Equal(result.Left, []int{12, 13}) {
			t.Fatalf("%v, left %v, and\n%s", err, result.Left, got)
		}
		rekeyed, count, _ := Rekey(result.Text, key, recipients)
		got, _, _ := Decrypt(rekeyed, key)
		for _, part := range []string{`# "old: hunter1"`, "pin: 0123", `"a # b"`, `"# inside\n"  # "hunter3"`, `[1.5, "x"]`} {
			if count != 11 || !strings.Contains(got, part) {
				t.Errorf("%d rekeyed, and no %s in\n%s", count, part, got)
			}
		}
	}
	c.PlainComments = true
	if result, _ := c.Variables(vaulted(plain)); !strings.Contains(result.Text, "# old: hunter1") {
		t.Errorf("the comments were to stay:\n%s", result.Text)
	}
}

func TestOnlyTheVaultValuesOfAPlainFileChange(t *testing.T) {
	_, recipients := newKey(t)
	c := Converter{Passwords: given("sesame"), Recipients: recipients}
	text := "# kept\nuser: me\nword: " + inline("{{ a }}\n") + "\n\nlist:\n  - " + inline("12") + "\n"
	for want, convert := range map[string]func(string) (Encrypted, error){"me": c.Variables, "!age X": c.AllVariables} {
		result, err := convert(text)
		if got := ciphertext.ReplaceAllString(result.Text, "X"); got != "# kept\nuser: "+want+"\nword: !age X\n\nlist:\n  - !age X\n" {
			t.Errorf("%v\n%s", err, got)
		}
	}
	for _, text := range []string{text, vaulted(text)} {
		if got, err := PlainText(text, c.Passwords); got != "# kept\nuser: me\nword: !unsafe \"{{ a }}\\n\"\n\nlist:\n  - \"12\"\n" {
			t.Errorf("%v\n%s", err, got)
		}
	}
	if result, err := Encrypt(text, recipients); err == nil {
		t.Errorf("Vault's ciphertext was taken for the secret:\n%s", result.Text)
	}
}

func TestWhatIsNoVariablesFileIsEncryptedWhole(t *testing.T) {
	key, recipients := newKey(t)
	c := Converter{Passwords: given("sesame"), Recipients: recipients}
	for path, plain := range map[string]string{
		"tls.key": "\x00\xff", "htpasswd": "a: b\n", "roles/a/files/app.yml": "a: b\n", "tasks.yml": "- a\n", "group_vars/all": "a: *hunter2\n",
	} {
		result, err := c.File(path, vaulted(plain))
		if got, _ := key.DecryptFile([]byte(result.Text)); string(got) != plain || !result.Whole {
			t.Errorf("%s: %v, %q", path, err, got)
		}
	}
	if text := "a: " + inline("x"); HasVault("README.md", text) || !HasVault("a.yml", text) || !HasVault("inventory/prod", text) {
		t.Error("only YAML has !vault values")
	}
}

func TestWhatCannotBeConvertedIsRefusedWithoutQuotingIt(t *testing.T) {
	_, recipients := newKey(t)
	c := Converter{Passwords: given("sesame"), Recipients: recipients}
	good := vaulted("a: hunter2")
	for text, words := range map[string]string{
		vaulted("a: 1\nurl: 'db://me:hunter2@{{ host }}'"): "2: this template",
		vaulted(`a: "{{ b | default('hunter2') }}"`):       "1: this template",
		vaulted("a: !!binary hunter2="):                    "1: a value with this tag",
		vaulted("a: *hunter2"):                             "no YAML",
		good[:len(good)-4]:                                 "damaged",
		strings.Replace(good, "\n3733", "\n3734", 1):       `its vault id, "prod"`,
		strings.Replace(good, "1.2", "1.0", 1):             "formats 1.1 and 1.2",
		"a: 1\nb: !vault hunter2":                          "2: this Ansible Vault text is damaged",
	} {
		_, err := c.Variables(text)
		said := fmt.Sprint(err)
		if fault, ok := errors.AsType[*Fault](err); ok {
			said = fmt.Sprint(fault.Line, ": ", said)
		}
		if !strings.Contains(said, words) || strings.Contains(said, "hunter2") {
			t.Errorf("got %q, want %q", said, words)
		}
	}
}

func TestPasswordsComeFromWhereAnsibleTakesThem(t *testing.T) {
	dir := t.TempDir()
	file := func(name, content string, mode os.FileMode) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), mode); err != nil {
			t.Fatal(err)
		}
		return path
	}
	const script = "#!/bin/sh\necho \"run $*\"\n"
	t.Setenv("ANSIBLE_VAULT_PASSWORD_FILE", file("env", " from env\r\n", 0o600))
	t.Setenv("ANSIBLE_VAULT_IDENTITY_LIST", "dev@"+file("listed", "listed", 0o600))
	flags := PasswordFlags{files: []string{file("plain", script, 0o700)}, ids: []string{"prod@" + file("keys-client.sh", script, 0o700)}}
	if got, err := flags.Passwords(t.Context())(); !slices.Equal(got, []string{"run --vault-id prod", "listed", "run ", "from env"}) {
		t.Errorf("got %q, %v", got, err)
	}
	flags.files = []string{file("marked", "hunter2\n", 0o700)}
	if _, err := flags.Passwords(t.Context())(); !strings.Contains(fmt.Sprint(err), "chmod -x") {
		t.Errorf("got %v", err)
	}
}
