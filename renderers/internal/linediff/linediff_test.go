package linediff

import (
	"fmt"
	"strings"
	"testing"
)

func diff(before, after string) string {
	return strings.Join(Lines([]byte(before), []byte(after)), "\n")
}

func TestDiffShowsChangesWithTheirSection(t *testing.T) {
	const before = "[a]\n1\n2\n3\n4\n5\n6\n7\n[b]\n8\n9\n10\n"
	for _, c := range []struct{ after, want string }{
		{strings.NewReplacer("1\n2", "1\nx\ny", "6\n", "", "10", "z").Replace(before),
			"  [a]\n  1\n- 2\n+ x\n+ y\n  3\n  ...\n  5\n- 6\n  7\n  [b]\n  9\n- 10\n+ z"},
		{"x\n" + before, "+ x\n  [a]"},
		{before + "\x1b[2J\n", "  [b]\n  10\n+ \\x1b[2J"},
		{strings.TrimSuffix(before, "\n"), "  (only the final newline differs)"},
		{"\x00", "  (binary file, 29 -> 1 bytes)"},
	} {
		if got := diff(before, c.after); got != c.want {
			t.Errorf("got:\n%s\nwant:\n%s", got, c.want)
		}
	}
}

func TestLongDiffIsCut(t *testing.T) {
	lines := Lines(nil, []byte(strings.Repeat(strings.Repeat("x", 500)+"\n", 100)))
	if len(lines) != maxLines+1 || lines[maxLines] != "  (60 more changed lines)" || len(lines[0]) > maxLineRunes+5 {
		t.Errorf("got %d lines, from %q to %q", len(lines), lines[0], lines[len(lines)-1])
	}
}

func TestSecretsAreMasked(t *testing.T) {
	for _, format := range []string{
		"password = %s", "db_pass: %s", `{"a": 1, "apiKey": "%s"}`, "requirepass %s", "<Secret>%s</Secret>",
		`<property name="password" value="%s"/>`, "export AUTH_TOKEN=%s", "run --private-key=%s", "stats auth admin:%s",
		"url = mysql://nova:%s@db/nova", "url = rabbit://a:x@one,a:%s@two/", "url = redis://:a@%s@db",
		"password: |\n  one\n  two\n  %s", "tokens:\n- one\n- %s", "password: |\n  %s\n",
		"-----BEGIN RSA PRIVATE KEY-----\na\nb\n%s\nc\n-----END RSA PRIVATE KEY-----",
		`pem = "-----BEGIN PRIVATE KEY-----\n%s\n-----END PRIVATE KEY-----"`,
	} {
		got := diff(fmt.Sprintf(format, "hunter1"), fmt.Sprintf(format, "hunter2"))
		if strings.Contains(got, "hunter") || !strings.Contains(got, mask) {
			t.Errorf("%q gives:\n%s", format, got)
		}
	}
}

func TestOrdinaryLinesAreShown(t *testing.T) {
	for _, line := range []string{
		"proxy_pass http://app:8080/;", "auth_type = password", "[keystone_authtoken]", "server_tokens off;", "\tkeymap = de",
	} {
		if got := Conceal(line); got != line {
			t.Errorf("%q became %q", line, got)
		}
	}
}

// hidden fails unless the secret at %s stays hidden when it changes, when it is added, and when it is context.
func hidden(t *testing.T, format string) {
	t.Helper()
	for _, format := range []string{format, strings.ReplaceAll(format, "\n", "\r\n")} {
		text := fmt.Sprintf(format, "hunter1hunter1hunter1hunter1") + "\n"
		end := strings.Index(text, "hunter")
		end += strings.Index(text[end:], "\n") + 1
		for _, got := range []string{diff(text, strings.ReplaceAll(text, "hunter1", "hunter2")), diff("", text), diff(text, text[:end]+"more\n"+text[end:])} {
			if strings.Contains(got, "hunter") || !strings.Contains(got, mask) {
				t.Errorf("%q gives:\n%s", format, got)
			}
		}
	}
}

func TestTheValueOfARecordWithATellingNameIsMasked(t *testing.T) {
	for _, format := range []string{
		"env:\n- name: DB_PASSWORD\n  value: %s", "env:\n  - value: %s\n    name: DB_PASSWORD", "- name: 'API_TOKEN'\n  id: 3\n  # why\n  value: |\n    a\n    %s",
		"name: DB_PASSWORD\nvalue: %s", "- {value: %s, name: DB_PASSWORD}", "- key: secret\n  value:\n    %s",
		`[{"value": "%s", "name": "DB_PASSWORD"}]`, "{\n  \"ParameterKey\": \"DbPassword\",\n  \"ParameterValue\": \"%s\"\n}", "{\n\"value\": \"a{b}%s\",\n\"name\": \"PASSWORD\"\n}",
		"<property><name>db.password</name><value>%s</value></property>", "<property>\n<value>%s</value>\n<name>fs.s3a.secret.key</name>\n</property>",
		"<property>\n  <name>ssl.password</name>\n  <description>Why.</description>\n\t<value>\n%s\n</value>\n</property>",
		`<add value="%s" key="Password"/>`, "<property\n  name=\"password\"\n  value=\"%s\"/>", "<Env value='%s'\n     name='DB_PWD' />",
		"<param-name>dbPassword</param-name>\n<param-value>%s</param-value>", "[[env]]\nname = \"TOKEN\"\nvalue = \"%s\"", "env.0.name=PASSWORD\nenv.0.value=%s",
		"- option: password\n  value: %s", "- param: password\n  value: %s", "- name: Admin password\n  value: %s",
		"kind: Secret\nmetadata:\n  name: db\nstringData:\n  login: %s",
	} {
		hidden(t, format)
	}
}

func TestAValueOnTheFollowingLinesIsMasked(t *testing.T) {
	for _, format := range []string{
		"\"password\":\n\"%s\"", "<password>\na\n%s\n</password>", "password = \"\"\"\na = b\n%s\n\"\"\"", "TOKEN='a\n%s'", "tokens = [\n\"a\",\n\"%s\"\n]",
		"secret = <<EOT\na\n%s\nEOT", "password = a\\\nb\\\n%s", "run --password \\\n%s", "args:\n  - --password\n  - %s", "[\n  \"--token\",\n  \"%s\"\n]",
		"<arg>--password</arg>\n<arg>%s</arg>", "Private-Lines: 2\na\n%s",
	} {
		hidden(t, format)
	}
}

func TestSecretsWithoutATellingKeyAreMasked(t *testing.T) {
	for _, format := range []string{
		"mysqldump -uroot -p%s db", `["redis-cli", "-a", "%s"]`, "curl -s -u me:%s http://a", "ipmitool -U a -P %s", "CREATE USER a IDENTIFIED BY '%s';",
		"url = https://%s@git.example.com/a", "url = smtp://me@example.com:%s@mail", "dsn: app:%s@tcp(db:3306)/app", "url: https://a/b?sv=1&sig=%s",
		"AGE-SECRET-KEY-1%s", "me:$apr1$%s", "[client.admin]\nkey = %s==", "PresharedKey = %s", "client-key-data: %s", "bindpw %s", `{"auth": "%s"}`,
		`$conf['password'] = '%s';`, `setPassword("%s");`, "header = Bearer %s",
	} {
		hidden(t, format)
	}
}

func TestAValueIsMaskedAsContextOnceItsNameTells(t *testing.T) {
	if got := diff("- name: DB\n  value: hunter2\n", "- name: DB_PASSWORD\n  value: hunter2\n"); strings.Contains(got, "hunter") {
		t.Error(got)
	}
}

func TestTheNeighboursOfASecretAreShown(t *testing.T) {
	for _, format := range []string{
		"- name: PASSWORD\n  value: a\n- name: LEVEL\n  value: %s\n- name: TOKEN\n  value: b", "- value: %s\n  name: LEVEL\n- value: a\n  name: PASSWORD",
		"[\n{\n\"name\": \"PASSWORD\",\n\"value\": \"a\"\n},\n{\n\"name\": \"LEVEL\",\n\"value\": \"%s\"\n}\n]",
		"<property>\n<name>password</name>\n<value>a</value>\n</property>\n<property>\n<name>level</name>\n<value>%s</value>\n</property>",
		"<a name=\"password\" value=\"a\"/>\n<a name=\"level\" value=\"%s\"/>", "password =\nlevel = %s", "password = \"a\"\nlevel %s", "- --no-password\n- --level=%s",
		"<password>a</password>\n<level>%s</level>", "auth = %s", "url = ssh://git@example.com/%s", "mysql -P 3306 %s", "auth_type = password\r\n%s",
	} {
		if got := diff(fmt.Sprintf(format, "info"), fmt.Sprintf(format, "debug")); !strings.Contains(got, "debug") {
			t.Errorf("%q gives:\n%s", format, got)
		}
	}
}
