package renderers_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"refit/renderers"
	"refit/spec"
)

// withSOPS returns a key file, and a function that has the real sops encrypt a file to it, by the name's extension.
func withSOPS(t *testing.T) (key string, encrypt func(name, plain string) string) {
	if _, err := exec.LookPath("sops"); err != nil {
		t.Skip("sops is not on PATH; `make test` provides it")
	}
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME"} { // where sops looks for keys
		t.Setenv(name, t.TempDir())
	}
	key, public := newKey(t)
	return key, func(name, plain string) string {
		t.Helper()
		command := exec.CommandContext(t.Context(), "sops", "encrypt", "--age", public, "--filename-override", name)
		command.Stdin = strings.NewReader(plain)
		printed, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, printed)
		}
		return string(printed)
	}
}

func withFile(archive, name, content string) fstest.MapFS {
	fsys := directory(archive)
	fsys[name] = &fstest.MapFile{Data: []byte(content)}
	return fsys
}

func opened(t *testing.T, fsys fstest.MapFS, key string) *renderers.Workload {
	t.Helper()
	site, err := renderers.RenderWithKey(fsys, testHost, key)
	if problems := problemsOf(site, err); problems != nil {
		t.Fatal(lines(problems))
	}
	return find(t, site, "web")
}

func onWindows(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }

func TestEncryptingVariablesWithSOPSChangesNoValue(t *testing.T) {
	key, encrypt := withSOPS(t)
	archive := "vars_files: in\n" + container(`user: "{{ name_unencrypted }}"`+"\n"+`files: {/a: {content: "{{ [db, sops is defined] | to_json }}"}}`)
	for name, plain := range map[string]string{
		"a.yaml": "# why\nname_unencrypted: me\nbase: &base {port: 5432}\ndb:\n  <<: *base\n  word: sésame\n  tls: false\n  share: 0.5\n  quoted: '12'\n" +
			"  none:\n  empty: ''\n  pem: \"  a\\n\\nb\\n\"\n  list:\n    # first\n    - a\n    # second\n    - {b: c}\n",
		"a.json": `{"name_unencrypted": "me", "db": {"word": "a\"b", "port": 5432, "list": [true, null, "x"]}}`,
	} {
		sealed := encrypt(name, plain)
		want := contents(opened(t, withFile(archive, "in", plain), ""))
		equal(t, contents(opened(t, withFile(archive, "in", sealed), key)), want)
		equal(t, contents(opened(t, withFile(archive, "in", onWindows(sealed)), key)), want)
		without := opened(t, withFile(archive, "in", sealed), "")
		equal(t, without.Sealed() && strings.Contains(contents(without)["/a"], `"word": "`+renderers.Placeholder), true)
	}
	sealed := encrypt("a.env", "# why\nname_unencrypted=me\ndb=a=b\\nc {{ d }}\n")
	equal(t, contents(opened(t, withFile(archive, "in", onWindows(sealed)), key))["/a"], `["a=b\nc {{ d }}", false]`)
}

func TestAnEnvFileUnderSOPSMeansWhatItDidInPlainText(t *testing.T) {
	key, encrypt := withSOPS(t)
	environment := func(entry, content, key string) map[string]string {
		return opened(t, withFile(container("env_file: ["+entry+"]"), "in", content), key).Definition.(*spec.Container).Environment
	}
	const plain = "# why\nA=one\n\nB=\"a b\\nc\"\nexport C='$A'\nD=${A}2\nE=\nF_unencrypted=f\n"
	sealed := encrypt("a.env", plain)
	for _, entry := range []string{"in", "{path: in, format: raw}"} {
		equal(t, environment(entry, sealed, key), environment(entry, plain, ""))
	}
	without := environment("in", sealed, "")
	equal(t, without["A"]+without["F_unencrypted"], renderers.Placeholder+"f")
	equal(t, environment("in", encrypt("a.yaml", "A: a$b\nN: 1\n"), key), map[string]string{"A": "a$b", "N": "1"})

	for name, c := range map[string][3]string{
		"a.env":  {"A=1\nB=open$sesame\n", "in:2", "single quotes"},
		"a.yaml": {"A: [sesame]\n", "in:1:1", "holds a list"},
		"a.ini":  {"[a]\nb = sesame\n", "in", "`{secret: FILE}`"},
	} {
		problems := problemsOf(renderers.RenderWithKey(withFile(container("env_file: in"), "in", encrypt(name, c[0])), testHost, key))
		oneProblem(t, problems, c[1], c[2])
		equal(t, strings.Contains(lines(problems), "sesame"), false)
	}
}

func TestAWholeSOPSFileIsDeliveredAsSOPSPrintsIt(t *testing.T) {
	key, encrypt := withSOPS(t)
	for name, plain := range map[string]string{
		"keytab": "\x00\xff\r\n", "a.yaml": "a: b\n---\nc: d\n", "a.json": "{\n\t\"data\": \"b\"\n}\n", "a.env": "A=b\n", "a.ini": "[a]\nb = c\n",
	} {
		fsys := withFile(container("files: {/a: {secret: "+name+"}}"), name, encrypt(name, plain))
		equal(t, contents(opened(t, fsys, key))["/a"], plain)
		equal(t, contents(opened(t, fsys, ""))["/a"], renderers.Placeholder)
	}
}

func TestASOPSFileThatCannotBeOpenedSpoilsOnlyItsUsers(t *testing.T) {
	key, encrypt := withSOPS(t)
	otherKey, _ := newKey(t)
	sealed := encrypt("a.yaml", "word: sesame\nbytes: !!binary /w==\nname_unencrypted: me\n")
	render := func(variable, content, key string) (*renderers.Site, error) {
		return renderers.RenderWithKey(withFile("vars_files: in\n"+container("environment: {A: '{{ "+variable+" }}'}")+
			"  other: {image: app, user: '{{ name_unencrypted }}'}", "in", content), testHost, key)
	}
	oneProblem(t, problemsOf(render("word", sealed, otherKey)), "in", "sops has no key that opens this file")
	oneProblem(t, problemsOf(render("word", strings.Replace(sealed, ": me", ": you", 1), key)), "in", "fails the integrity check")
	oneProblem(t, problemsOf(render("word", strings.Replace(sealed, "word: ", "word: x", 1), key)), "in", "fails the integrity check")
	oneProblem(t, problemsOf(render("word", strings.ReplaceAll(sealed, "\n", "\r"), otherKey)), "in", "sops has no key")
	oneProblem(t, problemsOf(render("bytes", sealed, key)), "in:2:8", "base64")

	for _, keys := range [][2]string{{key, otherKey}, {otherKey, key}} {
		t.Setenv("SOPS_AGE_KEY_FILE", keys[0])
		equal(t, lines(problemsOf(render("word", sealed, keys[1]))), "")
	}

	t.Setenv("PATH", filepath.Dir(key))
	site, err := render("word", sealed, key)
	equal(t, lines(problemsOf(site, err)), "")
	equal(t, []bool{find(t, site, "web").Sealed(), find(t, site, "other").Sealed(), strings.Contains(site.Remedy(), "install sops")}, []bool{true, false, true})
}

func TestAWorkloadStaysSealedUnlessAllItsSecretsOpen(t *testing.T) {
	key, encrypt := withSOPS(t)
	t.Setenv("SOPS_AGE_KEY_FILE", key)
	_, vars := sealed(t, "sesame")
	site, err := renderers.NewKeys("", true).Render(withFile(vars+"vars_files: in\nvolumes: {v: {driver_opts: {o: '{{ hook }}'}}}\n"+
		container("environment: {A: '{{ word }}'}")+"  both: {image: app, environment: {A: '{{ word }}{{ hook }}'}}\n"+
		"  volume: {image: app, volumes: [v:/v], environment: {A: '{{ word }}'}}", "in", encrypt("a.yaml", "word: a")), testHost)
	equal(t, lines(problemsOf(site, err)), "")
	for name, want := range map[string]bool{"web": false, "both": true, "volume": true} {
		equal(t, find(t, site, name).Sealed(), want)
	}
}

func TestASOPSValueWithoutItsMetadataIsNoPlainText(t *testing.T) {
	const value = "ENC[AES256_GCM,data:YQ==,iv:Yg==,tag:Yw==,type:str]"
	problems := func(archive, content string) []*spec.Problem {
		return problemsOf(renderers.Render(withFile(archive, "in", content), testHost))
	}
	user := "vars_files: in\n" + container("environment: {A: '{{ db.word }}'}")
	oneProblem(t, problems(user, "db:\n  word: "+value), "in:2:9", "lacks the part `sops`")
	oneProblem(t, problems(container("env_file: in"), "A="+value), "in", "lacks the part `sops`")
	equal(t, lines(problems(user, "unused: "+value+"\ndb:\n  word: !raw "+value)), "")
}
