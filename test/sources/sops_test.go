package sources

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
)

func TestAHostOpensSOPSFilesWithoutAnIdentityAndCIDoesNot(t *testing.T) {
	s := newSite(t)
	key, bin := s.newKey(), t.TempDir()
	public := strings.Fields(s.read(s.Path("refit.d/recipients.yaml")))[1]
	s.Env = append(s.Env, "HOME="+bin, "XDG_CONFIG_HOME="+bin, "SOPS_AGE_KEY_FILE="+key)
	encrypt := func(name, plain string) {
		s.Write(name, plain)
		s.run("sops", "encrypt", "-i", "--age", public, name)
	}
	encrypt("vars.yaml", "one: first-sesame\ntwo: second-sesame\n")
	encrypt("app.env", "WORD=env-sesame\n")
	s.Spec(`vars_files: [vars.yaml]
presets: {says: {command: [sh, -c, 'echo "$WORD" | tee "$REFIT_DATA/got"; echo up; exec sleep 1000'], ready: {log: ^up}}}
processes:
  a: {extends: says, environment: {WORD: "{{ one }}"}}
  b: {extends: says, environment: {WORD: "{{ two }}"}}
  c: {extends: says, env_file: app.env}`)

	program, _ := exec.LookPath("sops") // it has run
	expect(t, "writing", os.WriteFile(bin+"/sops", []byte("#!/bin/sh\necho >>"+bin+"/runs\nexec "+program+` "$@"`), 0o700), nil)
	expect(t, "writing", os.WriteFile(bin+"/runs", nil, 0o600), nil)
	counted := "PATH=" + bin + ":" + os.Getenv("PATH")
	s.Env = append(s.Env, counted)
	hashes := s.prints(0, "render", "without a key", "--sops")
	expect(t, "runs of sops in CI", len(s.read(bin+"/runs")), 0)
	s.prints(0, "deploy", "3 created")
	expect(t, "runs of sops for two files", len(s.read(bin+"/runs")), 2)
	expect(t, "what c got", s.read(filepath.Join(s.State, s.Name, "engines/process/data/c/got")), "env-sesame\n")
	expect(t, "the hashes with sops", s.prints(0, "render --sops"), hashes)
	s.prints(0, "logs a", "********\nup")

	old := s.copyAside()
	encrypt("app.env", "WORD=env-sesame\n")
	s.prints(0, "deploy", "nothing to do")
	s.run("sops", "set", "vars.yaml", `["two"]`, `"third-sesame"`)
	s.prints(0, "diff "+old, "2 may restart, 1 unchanged")
	s.prints(0, "diff --sops "+old, "a secret changed, in two", "1 to replace, 2 unchanged")

	s.Env = append(s.Env, "PATH="+t.TempDir())
	s.prints(1, "deploy", "b needs a secret (two); install sops")
	s.Env = append(s.Env, counted, "SOPS_AGE_KEY_FILE="+s.newKey())
	s.prints(1, "deploy", "vars.yaml: sops has no key that opens this file")
	s.prints(0, "deploy --identity "+key, "1 replaced (b), 2 unchanged")

	expect(t, "emptying", os.WriteFile(bin+"/runs", nil, 0o600), nil)
	agent := s.Agent("--identity", key)
	s.Edit("refit.yaml", "  c: ", "  d: {extends: says}\n  c: ")
	agent.Await("ready")
	expect(t, "the agent's runs of sops", len(s.read(bin+"/runs")), 2)
	s.expectNoTrace("the output", s.said.String()+agent.Output(), "sesame")
}

func TestAVolumesOptionsTakeASecretThatNoLabelOrErrorGivesAway(t *testing.T) {
	lab.Docker(t)
	s := newSite(t)
	s.Env = append(s.Env, "REFIT_IDENTITY="+s.newKey())
	s.setPassword("54321")
	s.Spec(`vars_files: [passwords.yml]
volumes: {share: {driver_opts: {type: tmpfs, device: tmpfs, o: "uid={{ word }}"}}}
containers:
  app: {image: "busybox:lab", init: true, network_mode: none, command: [sleep, infinity], ready: {stable: 0s}, volumes: [share:/share]}`)
	owner := func() string { return lab.Run(t, "docker", "exec", s.Name+"-app", "stat", "-c%u", "/share") }
	labels := func(volume string) string {
		return lab.Run(t, "docker", "volume", "inspect", "--format", "{{.Labels}}", s.Name+"_"+volume)
	}
	s.prints(0, "deploy", "1 created")
	expect(t, "the mount's owner", owner(), "54321")

	s.setPassword("65432")
	s.prints(1, "deploy", "another value of the secret in its option o", "give the volume a new name")
	expect(t, "the owner of what still runs", owner(), "54321")
	s.Edit("refit.yaml", "share: {", "share: {name: "+s.Name+"_next, ")
	s.prints(0, "deploy", "1 replaced")
	expect(t, "the new mount's owner", owner(), "65432")
	expect(t, "the labels, which owe nothing to the secret", labels("next"), labels("share"))

	s.setPassword("open-sesame")
	s.Edit("refit.yaml", "_next", "_broken")
	s.prints(1, "deploy", "uid=********")
	s.prints(0, "status -o json")
	s.prints(0, "history -o json")
	s.expectNoTrace("the output", s.said.String(), "uid=54321", "uid=65432", "open-sesame")
}
