package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
)

// composeProject is the work as Compose is given it. Having no templates, it gets the files ready-made.
type composeProject struct {
	name, dir string
	up, down  []string
}

func needCompose(b *testing.B) {
	lab.Docker(b)
	// Version 1, which the lab has for its imports, is in Python and no fair peer.
	version, err := exec.Command("docker-compose", "version", "--short").Output()
	if err != nil || strings.HasPrefix(string(version), "1.") {
		b.Skip("needs Compose 2 or later first on PATH, as docker-compose")
	}
}

func newComposeProject(b *testing.B) composeProject {
	needCompose(b)
	p := composeProject{name: lab.Site(b), dir: b.TempDir()}
	spec := "name: " + p.name + "\nservices:\n"
	for i := range containers {
		p.save(b, i, nameOf(i)+" of Compose")
		spec += fmt.Sprintf("  %s: {image: %q, command: [sh, -c, %q], environment: {PORT: %d}, %s, restart: unless-stopped, volumes: ['./%[1]s:%[6]s:ro']}\n",
			nameOf(i), image, strings.ReplaceAll(script, "$", "$$"), composePorts+i, onHost, pagePath)
	}
	file := filepath.Join(p.dir, "compose.yaml")
	write(b, file, spec)
	p.up, p.down = []string{"docker-compose", "--file", file, "up", "--detach"}, []string{"docker-compose", "--file", file, "down"}
	b.Cleanup(func() { run(b, p.down...) })
	return p
}

func (p composeProject) save(b *testing.B, i int, text string) {
	write(b, filepath.Join(p.dir, nameOf(i)), text)
}

func (p composeProject) container(i int) string { return p.name + "-" + nameOf(i) + "-1" }
