package core

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// commandsInComment finds the indented lines of a YAML comment.
var commandsInComment = regexp.MustCompile(`(?m)^#   (\S.*)`)

func TestTheWebExampleWorksAsItsHeaderSays_Long(t *testing.T) {
	t.Parallel()
	host := lab.NewHost(t)
	host.Run(lab.MakeWebImages()...)
	s := siteOn(t, host)
	s.Remove("")
	must(t, os.CopyFS(s.Dir, os.DirFS(examples+"/web")))
	s.Edit("refit.yaml", "timeout: 15s", "timeout: "+lab.Patience.String()) // other tests share the machine
	bin := t.TempDir()
	must(t, os.Symlink(rig.Binary, filepath.Join(bin, "refit")))
	sh := func(script string) string {
		t.Helper()
		return host.Run("env", "--chdir="+s.Dir, "REFIT_STATE="+s.State, "sh", "-ec", "PATH="+bin+":$PATH; "+script)
	}
	spec, err := os.ReadFile(s.Path("refit.yaml"))
	must(t, err)

	var visit, page string
	for _, command := range commandsInComment.FindAllStringSubmatch(string(spec), -1) {
		visit, page = command[1], sh(command[1])
	}
	expect(t, "the first page", page, "Hello, visitor 1")
	s.expectActions("deploy")

	const starts = "docker inspect --format={{.State.StartedAt}} shop-proxy shop-db"
	before := sh(starts)
	awaitOutput := func(script, want string) {
		t.Helper()
		lab.Eventually(t, script+" to print "+want, func() bool { return strings.Contains(sh(script+" || true"), want) })
	}

	s.Edit("nginx.conf", "return 204", "return 200 edited")
	s.Edit("postgresql.conf", "4MB", "16MB")
	s.expectActions("deploy", "db reload", "proxy reload")
	awaitOutput(visit+"/up", "edited")
	awaitOutput("docker exec shop-db psql -U shop -c 'SHOW work_mem'", "16MB")

	s.Edit("postgresql.conf", "16MB", "plenty")
	s.Edit("nginx.conf", "events", "evnts")
	s.Prints(1, "deploy", `invalid value for parameter "work_mem"`, `unknown directive "evnts"`)
	s.Edit("postgresql.conf", "plenty", "16MB")
	s.Edit("nginx.conf", "evnts", "events")

	// From here on, curl trusts only the new certificate.
	s.agent()
	sh(`cd /etc/ssl; openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=localhost -keyout privkey.pem -out fullchain.pem
		mv privkey.pem fullchain.pem shop/`)
	awaitOutput(visit+"/up", "edited")

	s.Edit("app/app.py", "Hello", "Welcome")
	s.Edit("app/migrate.py", "TABLE IF NOT EXISTS visits", "TABLE IF NOT EXISTS orders")
	sh("docker build -t shop:2 app")
	s.Edit("refit.yaml", "app_image: shop:1", "app_image: shop:2")
	awaitOutput(visit, "Welcome, visitor")
	awaitOutput(`docker exec shop-db psql -U shop -c '\dt'`, "orders")
	s.settle()
	expect(t, "the starts of nginx and PostgreSQL", sh(starts), before)
}
