package bench

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"refit/test/internal/rig"
)

// certificates is where examples/web looks for them on the host.
const certificates = "/etc/ssl/shop"

// stack is examples/web as one tool runs it. Its functions run what that tool's user would after an edit.
type stack struct {
	// dir has nginx.conf and postgresql.conf, and certificates is where a renewed one is put.
	dir, certificates           string
	reloadProxy, reloadDatabase func() error
	// upgrade names another image for the app, and goes back to the old one if that does not become ready.
	upgrade func(image string) error
}

func (s *stack) path(name string) string { return filepath.Join(s.dir, name) }

// copyExample adds a large file for the slow download, which nginx is to have at /download.
func copyExample(b *testing.B, dir string) string {
	must(b, os.CopyFS(dir, os.DirFS("../../examples/web")))
	substitute(b, filepath.Join(dir, "nginx.conf"), "location / {", "location = /download { root /; }\nlocation / {")
	write(b, filepath.Join(dir, "download"), "")
	must(b, os.Truncate(filepath.Join(dir, "download"), downloadSize))
	b.Cleanup(func() { must(b, os.RemoveAll(certificates)) })
	return dir
}

func newWebSite(b *testing.B) *rig.Site {
	site := rig.New(b)
	site.Name = "shop"
	site.Remove("")
	copyExample(b, site.Dir)
	site.Edit("refit.yaml", ":/tls:ro", ":/tls:ro, "+site.Path("download")+":/download:ro")
	return site
}

func refitStack(b *testing.B) *stack {
	site := newWebSite(b)
	deploy := func() error {
		if result := site.Run("deploy"); result.Code != 0 {
			return errors.New(result.String())
		}
		return nil
	}
	must(b, deploy())
	return &stack{site.Dir, certificates, deploy, deploy, func(image string) error {
		setImage(b, site.Path("refit.yaml"), image)
		return deploy()
	}}
}

func composeStack(b *testing.B) *stack {
	needCompose(b)
	dir := copyExample(b, b.TempDir())
	file := filepath.Join(dir, "compose.yaml")
	write(b, file, read(b, "testdata/compose.yaml"))
	renew(b, certificates, "localhost")
	compose := func(commands ...string) error {
		for _, command := range commands {
			if _, err := try(append([]string{"docker-compose", "--file", file}, strings.Fields(command)...)...); err != nil {
				return err
			}
		}
		return nil
	}
	b.Cleanup(func() { must(b, compose("down --volumes")) })
	must(b, compose("up --detach"))

	const reload, replace = "exec -T proxy nginx -s reload", "up --detach --no-deps --wait app"
	return &stack{
		dir: dir, certificates: certificates,
		reloadProxy:    func() error { return compose(reload) },
		reloadDatabase: func() error { return compose("exec -T --user=postgres db pg_ctl reload") },
		upgrade: func(image string) error {
			old := setImage(b, file, image)
			// A plain `up` would stop the old app before the migration, and so be down for longer.
			err := compose("run -T --rm --no-deps migrate", replace, reload)
			if err != nil {
				setImage(b, file, old)
				must(b, compose(replace, reload))
			}
			return err
		},
	}
}

func ansibleStack(b *testing.B) *stack {
	needAnsibleForDocker(b)
	dir := copyExample(b, b.TempDir())
	renew(b, filepath.Join(dir, "tls"), "localhost")
	command := playbook(b, dir, read(b, "testdata/play.yml"))
	play := func(tag string) error {
		_, err := try(append(command, "--tags="+tag)...)
		return err
	}
	b.Cleanup(func() {
		run(b, "sh", "-c", "docker rm --force shop-proxy shop-app shop-db; docker network rm shop; docker volume rm shop_data")
	})
	must(b, play("all"))
	return &stack{
		dir: dir, certificates: filepath.Join(dir, "tls"),
		reloadProxy:    func() error { return play("proxy") },
		reloadDatabase: func() error { return play("db") },
		upgrade: func(image string) error {
			setImage(b, filepath.Join(dir, "play.yml"), image)
			return play("app")
		},
	}
}

// setImage returns the app's image that the file named before.
func setImage(b *testing.B, file, image string) string {
	const key = "image: "
	return strings.TrimPrefix(substitute(b, file, key+`shop:\d`, key+image), key)
}

// substitute replaces what matches a pattern in a file, in place, and returns the first match.
func substitute(b *testing.B, file, pattern, with string) string {
	b.Helper()
	content, expression := read(b, file), regexp.MustCompile(pattern)
	match := expression.FindString(content)
	if match == "" {
		b.Fatalf("nothing in %s matches %s", file, pattern)
	}
	write(b, file, expression.ReplaceAllLiteralString(content, with))
	return match
}

func read(b *testing.B, file string) string {
	b.Helper()
	content, err := os.ReadFile(file)
	must(b, err)
	return string(content)
}

func inspect(b *testing.B, container, template string) string {
	return strings.TrimSpace(run(b, "docker", "inspect", "--format="+template, container))
}
