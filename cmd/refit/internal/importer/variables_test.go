package importer

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
)

func TestValuesMeanWhatTheyDoInCompose(t *testing.T) {
	env := types.Mapping{"A": "a", "NIL": "", "OCTAL": "010", "YES": "yes", "JINJA": "{{ x }}", "LIST": "[1, 2]", "groups": "g", "TIME": "1:30"}
	values := []string{
		"$A", "${A}b", "$$A", "$${A}", "$$$A", "5$", "${OCTAL}", "${YES}", "${JINJA}", "${LIST}", "${groups}", "${TIME}", "${GONE}",
		"${NIL:-d}", "${NIL-d}", "${GONE2-d}", "${GONE2:-}", "${A:+alt}", "${NIL:+alt}", "${NIL+alt}", "${GONE2+alt}", "${A:?needed}",
		"${GONE2:-${NIL:-x${A}}y}z", `${GONE2:-it's \n "so"}`, "${GONE2:-{{ x }}}", "${GONE2:-$$A}", "${GONE2:-True}",
		"{{ .Name }}", "{% if %}", "{# c #}", "{{ $A }}", "{${A}}", "{{{${A}", "{#${A}#}", "#jinja2: $A", `\${A}\n`,
		"", " ", "null", "~", "<<", "0x10", "a\nb", "$A\n", "$A\n\n", "\n$A", "a\n  b\n", "a \nb", "a\tb", "a\r\nb", "é: #",
	}
	var dotenv, environment strings.Builder
	for name, value := range env {
		dotenv.WriteString(name + "='" + value + "'\n")
	}
	for i, value := range values {
		environment.WriteString("      V" + strconv.Itoa(i) + ": " + strconv.Quote(value) + "\n")
	}
	p := newProject(t, "-- .env --\n"+dotenv.String()+"-- compose.yaml --\nservices:\n  app:\n    image: app\n    environment:\n"+environment.String())
	p.write()
	_, app := p.workload("app")
	for i, value := range values {
		want, err := template.Substitute(value, env.Resolve)
		must(t, err)
		if got, set := app.Environment["V"+strconv.Itoa(i)]; got != want || !set {
			t.Errorf("%q gives %q, want %q", value, got, want)
		}
	}
}

func TestEditingAVariableReachesItsUses(t *testing.T) {
	p := newProject(t, `
-- .env --
N=11
FLAGS=-a -b
-- base.yaml --
services:
  base: {image: "app:${N:-1}"}
-- compose.yaml --
services:
  app:
    extends: {file: base.yaml, service: base}
    ports: ["80${N}:80"]
    command: run ${FLAGS} ${N}
    entrypoint: sh -c "echo ${N}"
    environment: [N, "M=${N}", LITERAL=11]
`)
	p.write()
	edited := strings.Replace(p.text(specFile), `"N": "11"`, `"N": "22"`, 1)
	must(t, os.WriteFile(filepath.Join(p.out, specFile), []byte(edited), 0o644))
	_, app := p.workload("app")
	got := slices.Concat([]string{app.Image, app.Ports[0].Published, app.Environment["N"], app.Environment["M"], app.Environment["LITERAL"]}, app.Command, app.Entrypoint)
	if want := []string{"app:22", "8022", "22", "22", "11", "run", "-a", "-b", "22", "sh", "-c", "echo 22"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q from:\n%s", got, want, edited)
	}
}

func TestEditingAVariableReachesItsMount(t *testing.T) {
	p := newProject(t, `
-- .env --
UPLOAD=./library
BASE=../data
INSIDE=/srv
VOLUME=cache
-- compose.yaml --
services:
  app:
    image: app
    env_file: .env
    volumes:
      - ${UPLOAD}:/upload
      - {type: bind, source: "${BASE}/db", target: "${INSIDE}/db"}
      - ${LOGS:-./logs}:/logs
      - ${VOLUME}:/cache
volumes: {cache: {}}
`)
	p.wantNotes(p.write(), "variable VOLUME changes no mount")
	mounts := func() (all []string) {
		_, app := p.workload("app")
		for _, m := range app.Mounts {
			all = append(all, strings.TrimPrefix(filepath.Clean(m.Source), filepath.Dir(p.dir))+":"+m.Target)
		}
		return slices.Sorted(slices.Values(all))
	}
	if got, want := mounts(), []string{"/data/db:/srv/db", "/shop/library:/upload", "/shop/logs:/logs", "shop_cache:/cache"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q from:\n%s", got, want, p.text(specFile))
	}
	edited := strings.NewReplacer("./library", "/mnt/photos", "../data", "./moved", "INSIDE: /srv", "INSIDE: /opt").Replace(p.text(specFile))
	must(t, os.WriteFile(filepath.Join(p.out, specFile), []byte(edited), 0o644))
	if got, want := mounts(), []string{"/mnt/photos:/upload", "/shop/logs:/logs", "/shop/moved/db:/opt/db", "shop_cache:/cache"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q from:\n%s", got, want, edited)
	}
}

func TestSecretsAreOnlyInThePrivateFile(t *testing.T) {
	p := newProject(t, `
-- .env --
API_TOKEN=hush1
PLAIN=hush2
FROM_ENV=hush3
-- app.env --
SMTP_PASS=hush4
-- compose.yaml --
services:
  app:
    image: app
    env_file: app.env
    command: [serve, --password, hush5, --api-key=hush6, "${API_TOKEN}"]
    entrypoint: sh -c 'redis-server --requirepass hush7'
    healthcheck: {test: [CMD, mysqladmin, ping, -phush8]}
    environment:
      DB_PASSWORD: ${PLAIN}
      URL: postgres://me:hush9@db/x
      ADMIN: ${ADMIN_PASSWORD:-hush10}
      OTHER_SECRET: ${OTHER:-hush11}
      DSN: ${DSN:-mysql://me:hush12@db}
      PASSWORD_FILE: /run/secrets/key
    secrets: [key]
    volumes: [share:/share]
secrets:
  key: {environment: FROM_ENV}
volumes:
  share: {driver_opts: {o: "user=me,password=hush13"}}
`)
	d := p.write()
	result, err := json.Marshal(d)
	must(t, err)
	if public := p.text(specFile) + string(result); strings.Contains(public, "hush") {
		t.Errorf("a secret is in the open:\n%s", public)
	}
	if p.mode(SecretsFile) != 0o600 || len(d.Secrets) != 13 {
		t.Errorf("mode %o, with the variables %v", p.mode(SecretsFile), d.Secrets)
	}
	w, app := p.workload("app")
	definition, err := json.Marshal(app)
	must(t, err)
	for _, want := range []string{
		`["serve","--password","hush5","--api-key=hush6","hush1"]`, `"redis-server --requirepass hush7"`, `"-phush8"`, `"DB_PASSWORD":"hush2"`,
		`"postgres://me:hush9@db/x"`, `"ADMIN":"hush10"`, `"OTHER_SECRET":"hush11"`, `"mysql://me:hush12@db"`, `"user=me,password=hush13"`, `"SMTP_PASS":"hush4"`,
	} {
		if !strings.Contains(string(definition), want) {
			t.Errorf("%s is not in %s", want, definition)
		}
	}
	if got := string(w.Files[0].Content); got != "hush3" {
		t.Errorf("the secret's file holds %q", got)
	}
}

func TestErrorsQuoteNoValue(t *testing.T) {
	const service = "-- compose.yaml --\nservices:\n  app:\n    image: app\n"
	for where, archive := range map[string]string{
		".env":             service + "-- .env --\nPASSWORD='hush\n",
		"app.env":          service + "    env_file: app.env\n-- app.env --\nPASSWORD=\"hush\n",
		"services.app.use": service + "    user: hush${\n",
	} {
		if _, err := newProject(t, archive).read(); err == nil || strings.Contains(err.Error(), "hush") || !strings.Contains(err.Error(), where) {
			t.Errorf("a fault in %s gives: %v", where, err)
		}
	}
}
