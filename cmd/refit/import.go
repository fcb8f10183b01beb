package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/docker/client"
	"github.com/spf13/cobra"

	"refit/cmd/refit/internal/importer"
	"refit/internal/dockerclient"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// imported is the result of an import.
type imported struct {
	*importer.Directory
	Out    string          `json:"directory"`
	Valid  bool            `json:"valid"`
	Errors []*spec.Problem `json:"errors"`
	// Differences are what an adoption would still change, or be refused for.
	Differences []importer.Note `json:"differences"`
}

func (a *app) importCommand() *cobra.Command {
	var out, site string
	command := &cobra.Command{
		Use:   "import",
		Short: "Write a directory for a Compose project, existing containers or a Kolla cloud",
		Long: `Write a directory that deploys the same thing, and list whatever cannot be carried over.
No file of yours is overwritten and no container is touched; ` + "`refit deploy --adopt`" + ` then takes over.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageError{errors.New("say what to import: `compose [FILE...]`, `docker [CONTAINER...]` or `kolla`")}
		},
	}
	command.PersistentFlags().StringVar(&out, "out", ".", "the `folder` to write into")
	command.PersistentFlags().StringVar(&site, "site", "", "the site's `name` (default the Compose project's, else the folder's)")

	var options importer.ComposeOptions
	compose := &cobra.Command{
		Use:   "compose [FILE...]",
		Short: "Import a Compose project; later files override earlier ones",
		Long: `Import a Compose project. Later files override earlier ones; without any, they are found as Compose finds them.
Where the project's containers differ from the files, the import follows the containers.`,
		RunE: func(command *cobra.Command, args []string) error {
			options.Files, options.Site = args, site
			return a.runImport(command.Context(), out, func(engine *client.Client) (*importer.Directory, error) {
				return importer.Compose(command.Context(), engine, options)
			})
		},
	}
	compose.Flags().StringVarP(&options.Project, "project-name", "p", "", "the project's `name`, if Compose was given one")
	compose.Flags().StringArrayVar(&options.EnvFiles, "env-file", nil, "a `file` of variables, in place of .env")
	compose.Flags().StringArrayVar(&options.Profiles, "profile", nil, "an active `profile`; services of others are written as disabled")

	command.AddCommand(compose, a.importKollaCommand(&out, &site), &cobra.Command{
		Use:   "docker [CONTAINER...]",
		Short: "Import containers; by default, all that run and are not refit's",
		RunE: func(command *cobra.Command, args []string) error {
			absolute, err := filepath.Abs(out)
			if err != nil {
				return err
			}
			return a.runImport(command.Context(), out, func(engine *client.Client) (*importer.Directory, error) {
				return importer.Docker(command.Context(), engine, importer.DockerOptions{Containers: args, Site: site, DefaultSite: siteNameFor(absolute)})
			})
		},
	})
	return command
}

func (a *app) runImport(ctx context.Context, out string, read func(*client.Client) (*importer.Directory, error)) error {
	engine, err := dockerclient.New(client.WithAPIVersionNegotiation())
	if err != nil {
		return err
	}
	defer engine.Close()
	directory, err := read(engine)
	if err != nil {
		return err
	}
	if err := directory.Write(out); err != nil {
		return err
	}
	a.configDir = out
	checked, err := a.render(ctx, renderOptions{})
	if err != nil {
		return err
	}
	a.printFindings(checked)
	result := imported{directory, out, checked.Valid, checked.Errors, []importer.Note{}}
	if directory.Adopts {
		result.Differences = adoptionDifferences(ctx, out, checked)
	}
	a.show(result, func() { a.printImport(result) })
	return failureIf(!result.Valid)
}

// adoptionDifferences compares each workload that was written with its container, as `deploy --adopt` will.
func adoptionDifferences(ctx context.Context, out string, site rendered) []importer.Note {
	const timeout = time.Minute
	notes := []importer.Note{}
	folder, _ := filepath.Abs(out) // it has been written to
	driver := engines[spec.KindContainer](runtime.Site{Name: site.Site, ConfigDir: folder})
	adopter, adopts := driver.(runtime.Adopter)
	comparer, compares := driver.(runtime.Comparer)
	if !adopts || !compares {
		return notes
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, w := range site.Workloads {
		add := func(text string) {
			notes = append(notes, importer.Note{Workload: w.Name, Message: renderers.Redactor(w.content)(text)})
		}
		rev := runtime.Revision{Tag: runtime.Tag{Name: w.Name}, Definition: w.content.Definition, Files: w.content.Files}
		original, err := adopter.Original(ctx, rev, w.content.Rules.Adopts)
		if original == nil {
			continue
		}
		if err != nil {
			add(fmt.Sprintf("%s cannot be adopted yet: %v", original.Name, err))
		}
		comparison, _ := comparer.Compare(ctx, *original, rev) // Original has met any such error
		for _, difference := range comparison.Differences {
			add(difference)
		}
	}
	return notes
}

func (a *app) printImport(result imported) {
	a.out.line(green, "imported %s as site %s: %s", count(len(result.Workloads), "container"), result.Site, strings.Join(result.Workloads, ", "))
	for _, name := range result.Files {
		a.out.line(plain, "  wrote %s", filepath.Join(result.Out, name))
	}
	if len(result.Notes) > 0 {
		a.out.line(yellow, "not carried over as it was (also noted in refit.yaml):")
	}
	a.printNotes(result.Notes)
	if len(result.Differences) > 0 {
		a.out.line(yellow, "compared with the containers that it would replace:")
	}
	a.printNotes(result.Differences)
	if len(result.Secrets) > 0 {
		file := filepath.Join(result.Out, importer.SecretsFile)
		a.out.line(yellow, "%s holds %s in plain text: %s", file, count(len(result.Secrets), "likely secret"), strings.Join(result.Secrets, ", "))
		a.out.line(plain, "  before you commit it: `refit secret encrypt --file %s`", file)
	}
	a.printPrivate(result.Out, result.PrivateFiles)
	next := "next"
	if filepath.Clean(result.Out) != "." {
		next += ", in " + result.Out
	}
	switch {
	case !result.Valid:
		a.out.line(red, "%s: correct the %s above, then `refit validate`", next, count(len(result.Errors), "error"))
	case result.Adopts:
		a.out.line(plain, "%s: read refit.yaml, then `refit deploy --adopt` to replace the original containers", next)
	default:
		a.out.line(plain, "%s: read refit.yaml, then `refit deploy`", next)
	}
}

func (a *app) printNotes(notes []importer.Note) {
	for _, note := range notes {
		a.out.line(plain, "  %s", strings.TrimPrefix(note.Workload+": "+note.Message, ": "))
	}
}

func (a *app) printPrivate(out string, names []string) {
	if len(names) > 0 {
		a.out.line(yellow, "these copies may hold secrets, so only you can read them; look before you commit them:")
	}
	for _, name := range names {
		a.out.line(plain, "  %s", filepath.Join(out, name))
	}
}
