package renderers_test

import (
	"testing"

	"refit/renderers"
	"refit/spec"
)

// textVars start on line 3.
const textVars = `vars:
  dirs: "[{% if true %}'/a:/a', '/b:/b'{% endif %}]"
  json: '{"port": {{ 80 }},  "tls": true}'
  flag: "{{ 'True' }}"
  alias: "{{ json }}"
  inner: {json: "{{ json }}", flag: "{{ flag }}"}
`

func TestTextThatIsAValueWarnsWhereReleasesDiffer(t *testing.T) {
	for _, c := range []struct{ template, want, place, words string }{
		{"{% for d in dirs %}<{{ d }}>{% endfor %}{{ flag | bool }}", "</a:/a></b:/b>True", "refit.yaml:3", "the older result"},
		{"{{ alias.port }}", "80", "refit.yaml:4", "the older result"},
		{"{{ json }}", "{'port': 80, 'tls': True}", "refit.yaml:4", "the older result"},
		{"{{ (json | from_json).port }}", "80", "refit.yaml:4", "keeps the text"},
		{"{{ dirs }} {{ flag }} {{ flag | bool }}", "['/a:/a', '/b:/b'] True True", "", ""},
	} {
		t.Run(c.template, func(t *testing.T) {
			// The second workload takes what the first has evaluated.
			site := render(t, textVars+container("files: &f {/f: {template: f.j2}}")+"  other: {image: a, files: *f}\n-- f.j2 --\n"+c.template+"\n")
			for _, w := range site.Workloads {
				equal(t, contents(w)["/f"], c.want+"\n")
			}
			if c.place == "" {
				equal(t, lines(site.Warnings), "")
			} else {
				oneProblem(t, site.Warnings, c.place, c.words)
			}
		})
	}
}

func TestTextStaysTextUnderALaterAnsible(t *testing.T) {
	site := render(t, textVars+"  ansible_version: {major: 2, minor: 19}\n"+container("files: {/f: {template: f.j2}}")+"-- f.j2 --\n{{ alias }}\n")
	equal(t, contents(site.Workloads[0])["/f"], `{"port": 80,  "tls": true}`+"\n")
	equal(t, lines(site.Warnings), "")
}

func TestSpecTakesSuchTextAsTextOrValue(t *testing.T) {
	const json = `{"port": 80,  "tls": true}`
	site := render(t, textVars+container(`environment:
  WRITTEN: '{"port": {{ 80 }}}'
  WHOLE: "{{ alias }}"
  INNER: "{{ inner.json }}"
  PART: "--config={{ json }}"
  BRANCH: "{% if true %}{{ json }}{% endif %}"
  FLAG: "{{ inner.flag }}"
labels: "{{ inner }}"
command: [app, "{{ json }}", "{{ '-c' ~ json }}"]
volumes: "{{ dirs }}"
read_only: "{{ flag }}"
files:
  /whole: {content: "{{ json }}"}
  /line: {content: "{{ json }}\n"}
  /lookup: {content: "{{ lookup('template', 'j.j2') }}"}`)+"-- j.j2 --\n{\"a\": {{ 1 }}}\n")
	want := web(t, container(`environment:
  WRITTEN: '{"port": 80}'
  WHOLE: &json '`+json+`'
  INNER: *json
  PART: '--config=`+json+`'
  BRANCH: *json
  FLAG: "True"
labels: {json: *json, flag: "True"}
command: [app, *json, '-c`+json+`']
volumes: [/a:/a, /b:/b]
read_only: true`))
	got := find(t, site, "web")
	equal(t, got.Definition.(*spec.Container), want.Definition.(*spec.Container))
	equal(t, contents(got), map[string]string{"/whole": json, "/line": json + "\n", "/lookup": "{\"a\": 1}\n"})
	equal(t, lines(site.Warnings), "")
}

func TestASecretThatReadsAsAValueStaysText(t *testing.T) {
	const json = `{"k": true}`
	keyFile, vars := sealed(t, json)
	site, err := renderers.RenderWithKey(directory(vars+container(`vars: {all: {trimmed: "{{ hook | trim }}", list: "['{{ hook }}']"}}
files: {/f: {template: f.j2}}`)+"-- f.j2 --\n{{ all.trimmed }} {{ all.list[0] }}\n"), testHost, keyFile)
	equal(t, lines(problemsOf(site, err)), "")
	equal(t, contents(find(t, site, "web"))["/f"], json+" "+json+"\n")
}

func TestTheStringFilterAroundAVariableKeepsItsText(t *testing.T) {
	site := render(t, `vars: {json: '{% filter string %}{"tls": {{ "true" }}}{% endfilter %}', flag: "-c {{ json }}", alias: "{{ json }}"}`+"\n"+
		container("files: {/f: {template: f.j2}}")+"-- f.j2 --\n{{ json }} {{ flag }} {{ alias }}\n")
	equal(t, contents(find(t, site, "web"))["/f"]+lines(site.Warnings), `{"tls": true} -c {"tls": true} {"tls": true}`+"\n")
}
