package sources

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
)

// run runs a program in the directory, and returns what it prints.
func (s *site) run(program string, args ...string) string {
	s.t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		s.t.Skipf("%s is not on PATH; `make test` provides it", program)
	}
	var stderr strings.Builder
	command := exec.CommandContext(s.t.Context(), program, args...)
	command.Dir, command.Stderr, command.Env = s.Dir, &stderr, append(append(os.Environ(), s.Env...), "PATH="+os.Getenv("PATH"), "LC_ALL=C.UTF-8")
	printed, err := command.Output()
	if err != nil {
		s.t.Fatalf("%s %q: %v\n%s%s", program, args, err, printed, &stderr)
	}
	return string(printed)
}

func (s *site) read(path string) string {
	s.t.Helper()
	data, err := os.ReadFile(path)
	expect(s.t, "reading", err, nil)
	return string(data)
}

const binary = "\x00\xff\r\nbinary-sesame\n\x80"

func TestVaultBecomesSecretsThatRenderAsAnsibleDid(t *testing.T) {
	s := newSite(t)
	key, aside := s.newKey(), t.TempDir()
	for _, name := range []string{"one", "two"} {
		expect(t, "writing", os.WriteFile(filepath.Join(aside, name), []byte(name+"\n"), 0o600), nil)
	}
	one, two := filepath.Join(aside, "one"), "prod@"+filepath.Join(aside, "two")
	s.Write("vault.yml", `# was: old-sesame
db: {word: first-sesame, port: 5432, mode: 0640, share: 0.50, zero: 0, hex: 12e45, quoted: "12", tls: no, none: ~, list: [a, 1]}
pem: |
  second-sesame
    indented
same: "{{ db.word }}"
`)
	s.Write("files/keytab", binary)
	s.run("ansible-vault", "encrypt", "--vault-password-file", one, "vault.yml", "files/keytab")
	s.Write("plain.yml", "user: me # kept\n"+s.run("ansible-vault", "encrypt_string", "--vault-id", two, "third-sesame", "--name", "token")+"\n")
	s.Write("conf.j2", "{{ db | to_json }} {{ 'set' if db.zero else 'unset' }} {{ same }} {{ user }} {{ token }}\n{{ pem }}")
	s.run("ansible", "localhost", "-m", "debug", "-e@vault.yml", "-e@plain.yml", "--vault-id", one, "--vault-id", two, "-a", "msg={{ lookup('template', 'conf.j2') }}", "--tree", aside)
	s.Spec(`vars_files: [vault.yml, plain.yml]
containers: {app: {image: app, files: {/conf: {template: conf.j2}, /keytab: {secret: files/keytab}}}}`)

	s.prints(1, "validate", "`refit secret from-vault`")
	before := s.copyAside()
	s.prints(1, "secret from-vault", "there is no terminal")
	s.prints(1, "secret from-vault --vault-password-file "+one, `plain.yml:2: no password given opens this`, "nothing was changed")
	s.run("diff", "-r", before, ".")
	s.Env = append(s.Env, "ANSIBLE_VAULT_PASSWORD_FILE="+one)
	s.prints(0, "secret from-vault --vault-id "+two, "keytab: encrypted whole", "plain.yml: encrypted 1 value", "vault.yml: encrypted 10 values and 1 comment")
	s.prints(0, "secret from-vault", "nothing under Ansible Vault")
	s.expectNoTrace("the directory and the output", lab.Run(t, "grep", "-rah", "", s.Dir)+s.said.String(), "sesame")

	s.prints(0, "validate", "without a key")
	s.prints(0, "render --reveal --identity "+key+" --out "+aside)
	var answer struct{ Msg string }
	expect(t, "Ansible's answer", json.Unmarshal([]byte(s.read(aside+"/localhost")), &answer), nil)
	expect(t, "the template", s.read(aside+"/app/conf"), answer.Msg)
	expect(t, "the whole file", s.read(aside+"/app/keytab"), binary)
}

func TestAWholeFileIsASecretLikeAnyOther(t *testing.T) {
	s := newSite(t)
	key, plain := s.newKey(), filepath.Join(t.TempDir(), "keytab")
	encrypt := func(content string) {
		expect(t, "writing", os.WriteFile(plain, []byte(content), 0o600), nil)
		s.prints(0, "secret encrypt --whole "+plain+" --out "+s.Path("keytab.age"), "encrypted whole")
	}
	encrypt(binary)
	s.prints(0, "secret encrypt --whole "+plain+" --out "+s.Path("new/folder/keytab.age"), "encrypted whole")
	s.Write("own.age", s.read(s.Path("keytab.age")))
	s.Spec(`processes:
  other: {command: [sleep, 1000], ready: {stable: 0s}, files: {own: {source: own.age, verbatim: true}}}
  app:
    command: [sh, -c, 'cp -p keytab "$REFIT_DATA"; trap "cat keytab; echo again" HUP; cat keytab; echo; echo up; while :; do sleep 1000 & wait; done']
    ready: {log: ^up}
    reload: {signal: HUP, log: again}
    files: {keytab: {secret: keytab.age}}`)
	hashes := s.prints(0, "render", "without a key")
	s.prints(1, "deploy", "app needs a secret (keytab.age)", "1 created (other)")
	s.Env = append(s.Env, "REFIT_IDENTITY="+key)
	s.prints(0, "deploy", "1 created (app)")
	given := filepath.Join(s.State, s.Name, "engines/process/data/app/keytab")
	info, _ := os.Stat(given)
	expect(t, "what it got", s.read(given), binary)
	expect(t, "its mode", info.Mode(), 0o600)
	expect(t, "decrypted", s.OK("secret", "decrypt", "--file", s.Path("keytab.age")).Stdout, binary)
	expect(t, "decrypted by age", s.run("age", "-d", "-i", key, "keytab.age"), binary)

	next := s.newKey()
	s.prints(0, "secret rekey", "keytab.age: encrypted whole", "own.age: warning: left as it is")
	s.prints(1, "validate", "keytab.age: this secret is not encrypted to the key")
	s.Env = append(s.Env, "REFIT_IDENTITY="+next)
	s.prints(0, "deploy", "nothing to do")

	old := s.copyAside()
	encrypt("other-sesame\n")
	expect(t, "the hashes", s.prints(0, "render"), hashes)
	s.prints(0, "diff "+old, "a secret changed, in keytab.age", "1 unchanged")
	s.prints(0, "plan", "a secret changed, in keytab.age")
	s.prints(0, "deploy", "1 reloaded (app)")
	s.prints(0, "logs app", "********\nagain")
	s.expectNoTrace("the output", s.said.String(), "sesame")
}
