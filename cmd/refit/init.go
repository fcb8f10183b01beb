package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"refit/internal/statefile"
)

const schemaFile = "refit.schema.json"

const starterSpec = `# yaml-language-server: $schema=` + schemaFile + `
site: %q

vars:
  greeting: Hello

# A process needs no engine and no root.
processes:
  hello:
    command: [sh, -c, "cat greeting.txt; exec sleep 86400"]
    files:
      greeting.txt: {template: templates/greeting.txt.j2}

# A container needs Docker or Podman.
# containers:
#   web:
#     image: nginx:1.27
#     ports: ["8080:80"]
#     files:
#       /usr/share/nginx/html/index.html: {template: templates/greeting.txt.j2}
#     check: [nginx, -t]
#     ready: {port: 80, path: /}
`

const starterTemplate = "{{ greeting }} from {{ workload.name }} on {{ inventory_hostname }}\n"

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a small working directory",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := cmp.Or(optionalName(args), a.configDir, ".")
			files, err := writeStarter(dir)
			if err != nil {
				return err
			}
			a.show(map[string][]string{"files": files}, func() {
				a.out.line(plain, "wrote %s", strings.Join(files, ", "))
				a.out.line(plain, "next, in that directory: `refit deploy`, then `refit logs hello`")
			})
			return nil
		},
	}
}

func writeStarter(dir string) ([]string, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	paths := []string{filepath.Join(dir, "refit.yaml"), filepath.Join(dir, "templates", "greeting.txt.j2"), filepath.Join(dir, schemaFile)}
	for _, path := range append(paths, filepath.Join(dir, "refit.yml")) {
		if _, err := os.Lstat(path); err == nil {
			return nil, fmt.Errorf("%s already exists; name an empty folder, as in `refit init mysite`", path)
		}
	}
	if err := statefile.MkdirAll(filepath.Dir(paths[1]), 0o755); err != nil {
		return nil, err
	}
	var schema strings.Builder
	printSchema(&printer{w: &schema})
	for i, content := range []string{fmt.Sprintf(starterSpec, siteNameFor(absolute)), starterTemplate, schema.String()} {
		if err := os.WriteFile(paths[i], []byte(content), 0o644); err != nil {
			return nil, err
		}
	}
	return paths, statefile.Sync(paths...)
}

// siteNameFor names a site after its folder.
func siteNameFor(dir string) string {
	const longest = 30
	name := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-")
	return cmp.Or(strings.Trim(name[:min(len(name), longest)], "-"), "site")
}
