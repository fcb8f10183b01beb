package renderers_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"refit/renderers"
)

const caseSeparator = "\n=====\n"

func roleDirectory(t *testing.T) fstest.MapFS {
	t.Helper()
	data, err := os.ReadFile("testdata/role.txtar")
	if err != nil {
		t.Fatal(err)
	}
	return directory(string(data))
}

func casesIn(fsys fstest.MapFS, name string) []string {
	return strings.Split(strings.TrimSpace(string(fsys[name].Data)), "\n")
}

// renderCases makes one template of the cases, each in a scope of its own.
func renderCases(fsys fstest.MapFS, cases ...string) (results []string, problems string) {
	var text string
	for _, c := range cases {
		text += "{% with %}" + strings.ReplaceAll(c, "¶", "\n") + "{% endwith %}." + caseSeparator
	}
	fsys["config/main.j2"] = &fstest.MapFile{Data: []byte(text)}
	site, err := renderers.Render(fsys, "node1.example.org")
	if problems := problemsOf(site, err); problems != nil {
		return nil, lines(problems)
	}
	return strings.Split(contents(site.Workloads[0])["/out"], caseSeparator), ""
}

func TestRoleAgainstAnsible(t *testing.T) {
	if _, err := exec.LookPath("ansible-playbook"); err != nil {
		t.Skip("ansible-playbook is not on PATH; this test needs Debian's ansible, which has the collections")
	}
	fsys, dir := roleDirectory(t), t.TempDir()
	ansible := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "ansible-playbook", args...)
		home := filepath.Join(dir, ".ansible")
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "ANSIBLE_HOME="+home, "ANSIBLE_LOCAL_TEMP="+home, "ANSIBLE_REMOTE_TMP="+home, "LC_ALL=C.UTF-8")
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return string(output)
	}
	cases := casesIn(fsys, "same.cases")
	version := ansible("--version")
	if minor, _ := strconv.Atoi(regexp.MustCompile(`core 2\.(\d+)`).FindStringSubmatch(version)[1]); minor < 19 {
		cases = append(cases, casesIn(fsys, "old.cases")...)
	}
	got, problems := renderCases(fsys, cases...)
	if problems != "" {
		t.Fatal(problems)
	}
	if err := os.CopyFS(dir, fsys); err != nil {
		t.Fatal(err)
	}
	ansible("-i", "hosts.ini", "-c", "local", "-e", "ansible_python_interpreter={{ansible_playbook_python}}", "play.yml")
	data, err := os.ReadFile(filepath.Join(dir, "out"))
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Split(string(data), caseSeparator)
	for i, c := range cases {
		if got[i] != want[i] {
			t.Errorf("%s\n  refit: %q\nAnsible: %q", c, got[i], want[i])
		}
	}
	t.Logf("compared %d templates with %s", len(cases), strings.SplitN(version, "\n", 2)[0])
}

// Without Ansible, the cases still show what renders and what does not.
func TestRoleRendersOrFailsAsListed(t *testing.T) {
	fsys := roleDirectory(t)
	for _, c := range append(casesIn(fsys, "same.cases"), casesIn(fsys, "old.cases")...) {
		if _, problems := renderCases(fsys, c); problems != "" {
			t.Errorf("%s\n%s", c, problems)
		}
	}
	for _, line := range casesIn(fsys, "refused.cases") {
		c, want, _ := strings.Cut(line, " => ")
		if got, problems := renderCases(fsys, c); !strings.Contains(problems, want) || strings.Contains(problems, "internal error") {
			t.Errorf("%s: got %q, %s; want an error with %q", c, got, problems, want)
		}
	}
}
