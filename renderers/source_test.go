package renderers_test

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"refit/renderers"
)

// uses are the ways in which a workload can read the file in/put.
var uses = map[string]string{
	"source":    container("files: {/a: {source: in/put, optional: true}}"),
	"folder":    container("files: {/a: {source: in}}"),
	"template":  container("files: {/a: {template: in/put, optional: true}}"),
	"include":   container(`files: {/a: {content: "{% include 'in/put' ignore missing %}"}}`),
	"layer":     container("files: {/a: {merge: [{path: in/put, optional: true}]}}"),
	"env_file":  container("env_file: [{path: in/put, required: false}]"),
	"variables": "vars_files: ['in/*']\n" + container("init: true"),
}

const conflict = "a = 1\n<<<<<<< HEAD\nb = 2\n=======\nb = 3\n>>>>>>> side\n"

func TestAFileThatIsNotWhatItShouldHoldIsNamedHoweverItIsUsed(t *testing.T) {
	const sealed = "ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:str]"
	for _, tt := range []struct {
		content, attributes, words string
		deliverable                bool
	}{
		{content: conflict, words: "merge conflict in lines 2 to 6; resolve it"},
		{content: "```\n" + conflict + "```\n<pre>a</pre>\n" + conflict, words: "merge conflict in lines 11 to 15"},
		{content: "<prefix>\n~~~~~\n" + conflict + "Next\n~~~~\n", words: "merge conflict in lines 4 to 8"},
		{content: conflict + "sops_mac=" + sealed, words: "merge conflict in lines 2 to 6"},
		{content: "\ufeff" + strings.ReplaceAll(conflict[6:], "\n", "\r\n"), words: "merge conflict in lines 1 to 5"},
		{content: "<<<<<<<<< ours\na\n||||||||| base\n=========\nb\n>>>>>>>>> theirs", words: "merge conflict in lines 1 to 6"},
		{content: "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n", words: "`git lfs pull`"},
		{content: "/annex/objects/SHA256E-s12--4d7a.conf\n", words: "`git annex get`"},
		{content: "\x00GITCRYPT\x00\x93\x01", words: "`git-crypt unlock`"},
		{content: "U2FsdGVkX18c2VjcmV0c2VjcmV0c2VjcmV0\n", attributes: "in/* filter=crypt diff=crypt", words: "run `transcrypt`"},
		{content: "U2FsdGVkX18c2VjcmV0c2VjcmV0c2VjcmV0\n", words: "transcrypt or OpenSSL", deliverable: true},
		{content: "$ANSIBLE_VAULT;1.1;AES256\r\n3632\r\n", words: convertVault, deliverable: true},
		{content: "age-encryption.org/v1\n-> X25519 \x00", words: "`{secret: FILE}`", deliverable: true},
		{content: "key: " + sealed + "\nsops:\n  mac: " + sealed + "\n", words: "SOPS", deliverable: true},
		{content: `{"key": "` + sealed + `", "sops": {"version": "3.9.0"}}`, words: "SOPS", deliverable: true},
		{content: "KEY=" + sealed + "\nsops_version=3.9.0\n", words: "SOPS", deliverable: true},
		{content: "[a]\nkey = " + sealed + "\n[sops]\n", words: "SOPS", deliverable: true},
	} {
		for use, archive := range uses {
			fsys := directory(archive)
			fsys["in/put"], fsys[".gitattributes"] = &fstest.MapFile{Data: []byte(tt.content)}, &fstest.MapFile{Data: []byte(tt.attributes)}
			site, err := renderers.Render(fsys, testHost)
			said := lines(problemsOf(site, err))
			if tt.words == "SOPS" && (use == "variables" || use == "env_file") {
				continue // which read it
			}
			if tt.deliverable && (use == "source" || use == "folder") || tt.words == convertVault && use == "variables" {
				equal(t, said, "")
				said = lines(site.Warnings)
			}
			if !strings.Contains(said, `"in/put" `) || !strings.Contains(said, tt.words) || strings.Contains(said, "c2VjcmV0") {
				t.Errorf("%q as %s gave %q, want %q", tt.content, use, said, tt.words)
			}
		}
	}
}

func TestWhatHasNotBeenFetchedIsNotTakenForMissing(t *testing.T) {
	for words, files := range map[string]fstest.MapFS{
		`"in" is a git submodule that has not been fetched`: {
			".gitmodules": {Data: []byte("[submodule \"in\"]\n\tpath = in\n")}, "in": {Mode: fs.ModeDir},
		},
		`"in/put" is a git-annex pointer`: {"in/put": {Mode: fs.ModeSymlink, Data: []byte("../.git/annex/objects/Xx/Yy/key/key")}},
	} {
		for use, archive := range uses {
			files["refit.yaml"] = directory(archive)["refit.yaml"]
			if said := lines(problemsOf(renderers.Render(files, testHost))); !strings.Contains(said, words) {
				t.Errorf("as %s: got %q, want %q", use, said, words)
			}
		}
	}
}

func TestFilesThatOnlyResembleAFlawedOneAreDelivered(t *testing.T) {
	for _, content := range []string{
		"Title\n=======\n", "<<<<<<< start\ntext\n", "=======\n>>>>>>> quoted\n", "<<<<<<<<<<<<\n============\n>>>>>>>>>>>>\n",
		"  <<<<<<< HEAD\n  =======\n  >>>>>>> side\n", "\x00\n" + conflict, "# $ANSIBLE_VAULT;1.1\n",
		"sops: a tool\n", "example: |\n  a: ENC[AES256_GCM,data:x]\n  sops:\n    mac: x\n", "see /annex/objects/a\n",
		"A conflict:\n```text\n" + conflict + "```\n", "~~~\r\n" + conflict + "~~~\r\n", "<p>A conflict:<pre class=a>\n" + conflict + "</pre>",
	} {
		fsys := directory(uses["source"])
		fsys["in/put"] = &fstest.MapFile{Data: []byte(content)}
		site := renderFS(t, fsys)
		equal(t, contents(site.Workloads[0])["/a"]+lines(site.Warnings), content)
	}
}

func TestAVerbatimSourceIsDeliveredWhateverItHolds(t *testing.T) {
	const vault = "$ANSIBLE_VAULT;1.1;AES256\n3632\n"
	site := render(t, container("files: {/a: {source: in, verbatim: true}}")+"-- in/guide --\n"+conflict+"-- in/key --\n"+vault)
	equal(t, contents(site.Workloads[0]), map[string]string{"/a": "", "/a/guide": conflict, "/a/key": vault})
	equal(t, lines(site.Warnings), "")
}
