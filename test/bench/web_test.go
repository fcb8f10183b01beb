package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"refit/internal/lab"
)

// BenchmarkWeb makes the same changes to examples/web with each tool, and counts what its clients lose.
func BenchmarkWeb(b *testing.B) {
	buildApps(b)
	for _, tool := range []struct {
		name  string
		start func(*testing.B) *stack
	}{{"refit", refitStack}, {"compose", composeStack}, {"ansible", ansibleStack}} {
		b.Run(tool.name, func(b *testing.B) {
			s := tool.start(b)
			until(b, "the first page", func() bool { return strings.HasPrefix(proxy.page(), "Hello") })
			for _, change := range webChanges {
				b.Run(change.name, func(b *testing.B) {
					clients := startClients(b)
					b.ReportMetric(timed(func() { change.make(b, s, clients.database) }).Seconds(), "s")
					clients.finish(b)
				})
			}
		})
	}
}

// webChanges each return once a client has seen the outcome.
var webChanges = []struct {
	name string
	make func(b *testing.B, s *stack, database *session)
}{
	{"setting", func(b *testing.B, s *stack, _ *session) {
		setUploadLimit(b, s.path("nginx.conf"), 20<<20)
		must(b, s.reloadProxy())
		until(b, "a larger upload to be accepted", func() bool { return proxy.accepts(20 << 20) })
	}},
	{"certificate", func(b *testing.B, s *stack, _ *session) {
		renew(b, s.certificates, "renewed")
		must(b, s.reloadProxy())
		until(b, "the new certificate", func() bool { return proxy.certificateName() == "renewed" })
	}},
	{"work_mem", func(b *testing.B, s *stack, database *session) {
		substitute(b, s.path("postgresql.conf"), "work_mem = 4MB", "work_mem = 16MB")
		must(b, s.reloadDatabase())
		until(b, "the open session to have the new value", func() bool { return database.ask("SHOW work_mem") == "16MB" })
	}},
	{"image", func(b *testing.B, s *stack, _ *session) {
		must(b, s.upgrade("shop:2"))
		until(b, "the new app's page", func() bool { return strings.HasPrefix(proxy.page(), "Welcome") })
	}},
	{"never-ready", func(b *testing.B, s *stack, database *session) {
		greeting, _, _ := strings.Cut(proxy.page(), ",")
		if s.upgrade("shop:3") == nil {
			b.Fatal("the upgrade to a broken app passed")
		}
		if database.ask("SELECT count(*) FROM visits WHERE id = -1") != "1" {
			b.Fatal("the broken app never ran")
		}
		until(b, "the old app's page", func() bool { return strings.HasPrefix(proxy.page(), greeting+",") })
	}},
}

// quietPeriod is how long the agent lets a lone save rest.
const quietPeriod = 15 * time.Millisecond

// BenchmarkReload times saving nginx.conf under the agent until the new setting is served. Its peer is
// a second nginx, whose mounted file is written in place and whose process is then sent SIGHUP.
func BenchmarkReload(b *testing.B) {
	const samples, bare = 21, tlsService(8444)
	buildApps(b)
	site := newWebSite(b)
	site.Edit("refit.yaml", "    check: [nginx, -t]\n", "")
	site.OK("deploy")
	site.Agent()

	bareFile := filepath.Join(copyExample(b, b.TempDir()), "nginx.conf")
	run(b, "docker", "run", "--detach", "--name=bare", "--network=shop_default", "--publish="+service(bare).address()+":443",
		"--volume="+bareFile+":/etc/nginx/nginx.conf:ro", "--volume="+certificates+":/tls:ro", "nginx:1.27")
	b.Cleanup(func() { run(b, "docker", "rm", "--force", "bare") })
	until(b, "the second nginx", func() bool { return bare.page() != "" })
	pid, err := strconv.Atoi(inspect(b, "bare", "{{.State.Pid}}"))
	must(b, err)

	clients, started := startClients(b), inspect(b, "shop-proxy", "{{.State.StartedAt}}")
	var ours, afterQuiet, theirs []time.Duration
	for i := range samples {
		limit := 20<<20 + i
		took := untilServed(b, proxy, site.Path("nginx.conf"), limit, func() {})
		ours, afterQuiet = append(ours, took), append(afterQuiet, took-quietPeriod)
		site.AwaitSync("proxy")
		theirs = append(theirs, untilServed(b, bare, bareFile, limit, func() { must(b, syscall.Kill(pid, syscall.SIGHUP)) }))
	}
	if inspect(b, "shop-proxy", "{{.State.StartedAt}}") != started {
		b.Fatal("nginx was restarted")
	}
	clients.finish(b)
	report(b, "from-save", ours)
	compare(b, "refit", afterQuiet, "bare", theirs)
}

// untilServed times a higher upload limit, from the write of the file until nginx first applies it.
func untilServed(b *testing.B, nginx tlsService, file string, limit int, signal func()) time.Duration {
	time.Sleep(500 * time.Millisecond) // so that the sample before has no part in this one
	if nginx.accepts(limit) {
		b.Fatalf("nginx accepts %d bytes already", limit)
	}
	return timed(func() {
		setUploadLimit(b, file, limit)
		signal()
		until(b, "a larger upload to be accepted", func() bool { return nginx.accepts(limit) })
	})
}

func setUploadLimit(b *testing.B, file string, bytes int) {
	substitute(b, file, `client_max_body_size \w+`, fmt.Sprint("client_max_body_size ", bytes))
}

// renew moves a new key and certificate into a folder.
func renew(b *testing.B, folder, name string) {
	must(b, os.MkdirAll(folder, 0o755))
	run(b, "sh", "-ec", `cd "$0"
		openssl req -x509 -newkey rsa:2048 -noenc -subj "/CN=$1" -keyout ../privkey.pem -out ../fullchain.pem
		mv ../privkey.pem ../fullchain.pem .`, folder, name)
}

// brokenApp listens, but answers every request with an error. It leaves a row to show that it ran.
const brokenApp = `import psycopg2
with psycopg2.connect("") as db:
    db.cursor().execute("INSERT INTO visits (id) VALUES (-1) ON CONFLICT DO NOTHING")
def app(request, respond):
    respond("503 Service Unavailable", [])
    return []
`

// buildApps builds the example's app as shop:1, one with another greeting as shop:2, and a broken one as shop:3.
func buildApps(b *testing.B) {
	lab.Docker(b)
	run(b, lab.MakeWebImages()...)
	dir := filepath.Join(copyExample(b, b.TempDir()), "app")
	source := filepath.Join(dir, "app.py")
	run(b, "docker", "build", "--tag=shop:1", dir)
	substitute(b, source, "Hello", "Welcome")
	run(b, "docker", "build", "--tag=shop:2", dir)
	write(b, source, brokenApp)
	run(b, "docker", "build", "--tag=shop:3", dir)
}
