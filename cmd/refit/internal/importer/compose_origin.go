package importer

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/docker/docker/api/types/container"
)

// Compose notes on each container how it was called.
const (
	labelFiles    = labelProject + ".config_files"
	labelEnvFiles = labelProject + ".environment_file"
	labelFolder   = labelProject + ".working_dir"
)

// settle finds the files, variables and name that the project runs with: by its containers, or else as Compose would.
// The containers are those of all projects.
func (c *conversion) settle(ctx context.Context, given ComposeOptions, containers []container.Summary) (ComposeOptions, error) {
	options := given
	env, err := cli.NewProjectOptions(given.Files, cli.WithOsEnv, cli.WithEnvFiles(given.EnvFiles...), cli.WithDotEnv)
	if err != nil {
		return options, withoutValues(err)
	}
	folder, err := env.GetWorkingDir()
	if err != nil {
		return options, err
	}
	separator := cmp.Or(env.Environment[consts.ComposePathSeparator], string(os.PathListSeparator))
	listed := pathList(env.Environment[consts.ComposeFilePath], separator, folder)
	switch {
	case listed != nil && allAmong(given.Files, listed): // a plain `docker compose up` reads them all
		if options.Files = listed; given.EnvFiles == nil && !sameFile(filepath.Dir(listed[0]), folder) {
			options.EnvFiles = env.EnvFiles
		}
	case len(given.Files) == 0:
		if err := cli.WithDefaultConfigPath(env); err != nil || len(env.ConfigPaths) == 0 {
			return options, cmp.Or(err, errors.New("there is no Compose file in this folder or above it; name one"))
		}
		options.Files = env.ConfigPaths
	}
	switch followed := c.followLabels(ctx, given, &options, containers); {
	case len(given.Files) > 0 && !slices.EqualFunc(options.Files, given.Files, sameFile) && followed:
		c.notes.add("", "it was started from these files, so they were read: %s", strings.Join(options.Files, ", "))
	case len(given.Files) > 0 && len(options.Files) > len(given.Files):
		c.notes.add("", "COMPOSE_FILE lists these files, so they were read: %s", strings.Join(options.Files, ", "))
	case !followed && !slices.Equal(listed, options.Files) && listed != nil:
		c.notes.add("", "COMPOSE_FILE lists other files, which were not read: %s", strings.Join(listed, ", "))
	}
	return options, nil
}

func pathList(text, separator, folder string) (paths []string) {
	for name := range strings.SplitSeq(text, separator) {
		if name != "" && !filepath.IsAbs(name) {
			name = filepath.Join(folder, name)
		}
		if name != "" {
			paths = append(paths, name)
		}
	}
	return paths
}

// allAmong reports whether each of some files exists, and is one of the others.
func allAmong(some, others []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool {
		return !slices.ContainsFunc(others, func(other string) bool { return sameFile(name, other) })
	})
}

func allExist(names []string) bool { return allAmong(names, names) }

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func labelledPaths(existing container.Summary, label string) []string {
	return pathList(existing.Labels[label], ",", existing.Labels[labelFolder])
}

// followLabels changes the options to those that the project's latest container was started with, unless the
// operator has chosen otherwise. It reports whether the files are then the same.
func (c *conversion) followLabels(ctx context.Context, given ComposeOptions, options *ComposeOptions, containers []container.Summary) (followed bool) {
	fromFiles := slices.DeleteFunc(slices.Clone(containers), func(existing container.Summary) bool {
		return !allAmong(options.Files[:1], labelledPaths(existing, labelFiles))
	})
	if len(fromFiles) == 0 {
		return false
	}
	name := cmp.Or(options.Project, os.Getenv(consts.ComposeProjectName))
	if name == "" {
		if name = fromFiles[0].Labels[labelProject]; len(ofProject(fromFiles, name)) < len(fromFiles) {
			name = defaultName(ctx, *options) // several projects run from these files
		} else if name != defaultName(ctx, *options) {
			c.notes.add("", "the project is %s, as its containers say", name)
		}
	}
	if fromFiles = ofProject(fromFiles, name); len(fromFiles) == 0 {
		return false
	}
	latest := slices.MaxFunc(fromFiles, func(a, b container.Summary) int { return cmp.Compare(a.Created, b.Created) })
	options.Project = name
	if folder := latest.Labels[labelFolder]; allExist([]string{folder}) {
		options.folder = folder
	}
	files := labelledPaths(latest, labelFiles)
	if followed = allAmong(given.Files, files) && allExist(files); followed {
		options.Files = files
	} else {
		c.notes.add("", "it was started from other files: %s", strings.Join(files, ", "))
	}
	switch files := labelledPaths(latest, labelEnvFiles); {
	case files == nil, slices.EqualFunc(files, options.EnvFiles, sameFile):
	case given.EnvFiles == nil && allExist(files):
		if options.EnvFiles = files; len(files) > 1 || !sameFile(files[0], filepath.Join(options.folder, ".env")) {
			c.notes.add("", "it was started with these variables, so they were read: %s", strings.Join(files, ", "))
		}
	default:
		c.notes.add("", "it was started with other variables: %s", strings.Join(files, ", "))
	}
	return followed
}

// defaultName is the project's name by its files, or "" if they cannot be loaded as they are.
func defaultName(ctx context.Context, options ComposeOptions) string {
	load, err := options.loader()
	if err != nil {
		return ""
	}
	project, err := load.LoadProject(ctx)
	if err != nil {
		return ""
	}
	return project.Name
}

func ofProject(containers []container.Summary, name string) []container.Summary {
	return slices.DeleteFunc(slices.Clone(containers), func(existing container.Summary) bool {
		return existing.Labels[labelProject] != name || existing.Labels[composeLabels+"oneoff"] == "True"
	})
}
