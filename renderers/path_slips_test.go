package renderers_test

import (
	"regexp"
	"strings"
	"testing"

	"refit/renderers"
)

const grouped = "hosts: {node1: {groups: [web, db]}}\n"

const groupFiles = `
-- group_vars/db/a.yml --
a: db
b: db
-- group_vars/web/a.yml --
a: web
-- host_vars/node1.yml --
c: own
-- extra.yaml --
{}
`

func warningsOf(t *testing.T, archive string) string {
	t.Helper()
	return lines(render(t, grouped+archive+groupFiles).Warnings)
}

func TestAListInAPatternGetsAdviceThatWorks(t *testing.T) {
	body := container(`user: "{{ a | default('none') }} {{ b | default('none') }} {{ c }}"`)
	warning := warningsOf(t, `vars_files: ["group_vars/{{ group_names }}/*.yml", host_vars/node1.yml]`+"\n"+body)
	advice := regexp.MustCompile(`write ("\{\{.*\}\}")`).FindStringSubmatch(warning)
	if advice == nil {
		t.Fatalf("the warning is %q", warning)
	}
	mended := "vars_files: [" + advice[1] + ", host_vars/node1.yml]\n" + body
	equal(t, warningsOf(t, mended), "")
	equal(t, webContainer(t, grouped+mended+groupFiles).User, "web db own")
}

func TestAPathThatMissesForARecognisableReasonIsAWarning(t *testing.T) {
	patterns := func(pattern string) string { return "vars_files: ['" + pattern + "']\n" + container("") }
	layer := func(path string) string {
		return container("files: {/a: {merge: [{path: '" + path + "', optional: true}]}}")
	}
	for archive, want := range map[string]string{
		patterns("group_vars/**/*.yml"):                               "matches one name",
		patterns("group_vars/[!d]*/*.yml"):                            "[^...]",
		patterns("group_vars/*/*.{yml,yaml}"):                         "{a,b} is not expanded",
		patterns("group_vars/web/*.yaml"):                             `did you mean "group_vars/web/*.yml"?`,
		patterns("groupvars/web/*.yml"):                               `did you mean "group_vars/web/*.yml"?`,
		patterns("host_vars/{{ inventory_hostname }}/*.yml"):          `did you mean "host_vars/node1.y*ml"?`,
		patterns("vars/${STAGE}/*.yml"):                               "not filled in from the environment",
		patterns(`host_vars\node*.yml`):                               "write /",
		patterns(".env*"):                                             "skips hidden files",
		patterns("vars/{{ groups }}/*.yml"):                           "a list or map printed",
		layer("conf.d/*.conf"):                                        "wildcards work only in vars_files",
		layer("config/{{ group_names }}.conf"):                        "a list or map printed",
		layer("extra.yml"):                                            `did you mean "extra.yaml"?`,
		container("env_file: [{path: '~/app.env', required: false}]"): "no home folder",
		container("watch: ['/etc/ssl/*.pem']"):                        "watch takes no wildcards",
		container("watch: ['/etc/{{ group_names }}']"):                "a list or map printed",

		patterns("vars/*.yml"):                          "",
		patterns("group_vars/[a-z]*/[0-9].yml"):         "",
		layer("config/{{ inventory_hostname }}/a.conf"): "",
		"vars_files: [host_vars/*.yml, host_vars/*.yaml, host_vars/node1/*]\n" + container(""): "",
		container("files: {/a: {template: [extra.yml, extra.yaml]}}"):                          "",
	} {
		if got := warningsOf(t, archive); !strings.Contains(got, want) || (got == "") != (want == "") || strings.Count(strings.TrimSpace(got), "\n") > 0 {
			t.Errorf("%s\ngives %q, want %q", archive, got, want)
		}
	}
}

func TestATemplateThatGivesAListIsNotToldToUseQuotes(t *testing.T) {
	site, err := renderers.Render(directory(container(`files: {/a: {source: "{{ group_names }}"}}`)), testHost)
	oneProblem(t, problemsOf(site, err), "refit.yaml:5:26", "have its template pick one item")
}
