package importer

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/docker/cli/cli/config"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/sirupsen/logrus"

	"refit/internal/dockerclient"
	"refit/internal/lazy"
)

// ComposeOptions have the meanings of Compose's own flags.
type ComposeOptions struct {
	Files, EnvFiles, Profiles []string
	Project                   string
	// Site is empty for the project's name.
	Site string
	// folder is empty for that of the first file.
	folder string
}

func (o ComposeOptions) loader(more ...cli.ProjectOptionsFn) (*cli.ProjectOptions, error) {
	return cli.NewProjectOptions(o.Files, append([]cli.ProjectOptionsFn{
		cli.WithName(o.Project), cli.WithWorkingDirectory(o.folder), cli.WithOsEnv, cli.WithEnvFiles(o.EnvFiles...), cli.WithDotEnv,
		cli.WithDefaultProfiles(o.Profiles...), cli.WithoutEnvironmentResolution,
	}, more...)...)
}

// Compose imports a project as its containers run it. The engine is asked about those, and need not answer.
func Compose(ctx context.Context, engine *client.Client, options ComposeOptions) (*Directory, error) {
	logrus.SetOutput(io.Discard) // the loader's warnings would pass the printer by
	c := newConversion(options.Site)
	containers, engineErr := composeContainers(ctx, engine)
	options, err := c.settle(ctx, options, containers)
	if err != nil {
		return nil, err
	}
	m := &marker{conversion: c, asked: map[string]bool{}, inMounts: map[string]bool{}}
	load, err := options.loader(cli.WithLoadOptions(m.install))
	if err != nil {
		return nil, withoutValues(err)
	}
	if m.folder, err = load.GetWorkingDir(); err != nil {
		return nil, err
	}
	if c.project, err = load.LoadProject(ctx); err != nil {
		return nil, err
	}
	containers = ofProject(containers, c.project.Name)
	if err := c.resolveEnvironment(containers); err != nil {
		return nil, withoutValues(err)
	}
	if c.site == "" {
		c.site = c.project.Name
	}
	c.notes.leftovers("", "", c.project, "name services networks volumes secrets configs")
	if len(containers) == 0 {
		c.noteNoContainers(engineErr)
		c.noteOverrides()
		c.noteProxies()
	} else if err := c.matchContainers(ctx, engine, containers); err != nil {
		return nil, err
	}
	for name, service := range c.project.Services {
		c.originals[name] = cmp.Or(c.originals[name], service.ContainerName, c.project.Name+"-"+name+"-1")
	}
	c.exists = engineErr != nil || len(containers) > 0
	if err := c.convert(); err != nil {
		return nil, err
	}
	return c.directory("the Compose project "+c.project.Name, func() { m.noteVariables(load) })
}

// envFileError is the part of the library's message that quotes nothing from the file.
var envFileError = lazy.MustCompile(`^failed to read (.*?): (?:line (\d+))?`)

func withoutValues(err error) error {
	match := envFileError.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	return fmt.Errorf("%s: not a valid env file; write NAME=value, close each quote, and put single quotes around a value with $ in it",
		strings.TrimSuffix(match[1]+":"+match[2], ":"))
}

// resolveEnvironment folds env files in, also for the services of other profiles, which are kept as disabled
// unless they run.
func (c *conversion) resolveEnvironment(containers []container.Summary) (err error) {
	for name, service := range c.project.DisabledServices {
		for i := range service.EnvFiles {
			service.EnvFiles[i].Required = false
		}
		c.project.Services[name] = service
		c.disabled[name] = !slices.ContainsFunc(containers, func(existing container.Summary) bool {
			return existing.Labels[labelService] == name && existing.State != container.StateExited && existing.State != container.StateCreated
		})
		if c.disabled[name] {
			c.notes.add(name, "it has `enabled: false`, as its profile (%s) is not active", strings.Join(service.Profiles, ", "))
		}
	}
	if c.project, err = c.project.WithServicesEnvironmentResolved(true); err != nil {
		return err
	}
	for _, service := range c.project.Services {
		for name, value := range service.Environment {
			// A bare name, or `env_file: .env`, passes a variable on.
			if passed, set := c.project.Environment[name]; set && value != nil && *value == passed && !fromShell(name) {
				service.Environment[name] = new(c.vars.mark(c.vars.refer(name, variable{value: passed})))
			}
		}
	}
	return nil
}

func fromShell(name string) bool {
	_, set := os.LookupEnv(name)
	return set
}

// noteOverrides points out the file that a plain `docker compose up` would have added.
func (c *conversion) noteOverrides() {
	if !slices.Contains(cli.DefaultFileNames, filepath.Base(c.project.ComposeFiles[0])) {
		return
	}
	for _, name := range cli.DefaultOverrideFileNames {
		override := filepath.Join(c.project.WorkingDir, name)
		if _, err := os.Stat(override); err == nil && !slices.Contains(c.project.ComposeFiles, override) {
			c.notes.add("", "%s was not read; if the project uses it, name it as a second file", name)
		}
	}
}

// noteProxies points out what Compose adds to the environment of each container that it makes.
func (c *conversion) noteProxies() {
	if settings, err := config.Load(dockerclient.ConfigDir()); err == nil && len(settings.Proxies) > 0 {
		c.notes.add("", "the proxies in Docker's config.json are left out; add HTTP_PROXY and the like to the environment of what needs them")
	}
}

// noteVariables accounts for each variable that did not simply go from an env file into the directory.
func (m *marker) noteVariables(load *cli.ProjectOptions) {
	written, _ := dotenv.GetEnvFromFile(load.Environment, load.EnvFiles) // they have been read once
	for name := range written {
		if !has(m.asked)(name) && !m.vars.inUse(name) && !strings.HasPrefix(name, "COMPOSE_") {
			m.notes.add("", "variable %s is left out: nothing uses it", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.asked)) {
		switch {
		case m.asked[name]:
			m.notes.add("", "variable %s is not set, so it is empty, as in Compose", name)
		case !m.vars.inUse(name) && has(load.Environment)(name) && !strings.HasPrefix(name, "COMPOSE_"):
			m.notes.add("", "variable %s is left out: its value is written where it was used", name)
		case m.inMounts[name] && !m.mountReads(name):
			m.notes.add("", "variable %s changes no mount: its value is written into the one that used it", name)
		case fromShell(name):
			m.notes.add("", "variable %s has its value from this shell", name)
		}
	}
}
