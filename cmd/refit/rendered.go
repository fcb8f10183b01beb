package main

import (
	"cmp"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"refit/cmd/refit/internal/importer"
	"refit/internal/checkout"
	"refit/internal/fleet"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// rendered is the result of validate and render.
type rendered struct {
	Site      string             `json:"site"`
	Valid     bool               `json:"valid"`
	Hosts     []string           `json:"hosts"`
	Workloads []renderedWorkload `json:"workloads"`
	Errors    []*spec.Problem    `json:"errors"`
	Warnings  []*spec.Problem    `json:"warnings"`
	// Placeholders is set when secrets were not decrypted.
	Placeholders bool `json:"placeholders,omitempty"`
	// Differences are those that --compare found.
	Differences []difference `json:"differences,omitempty"`

	// remedy is the next step if there are placeholders.
	remedy string
}

type renderedWorkload struct {
	Name string    `json:"name"`
	Kind spec.Kind `json:"kind"`
	Hash string    `json:"hash"`
	Host string    `json:"host"`

	content *renderers.Workload
	// files are its own, and the documents that its engine would be given.
	files []spec.File
}

type renderOptions struct {
	allHosts bool
	// reveal gives files the real values of secrets.
	reveal bool
}

// render needs no engine and no state folder.
func (a *app) render(opts renderOptions) (rendered, error) {
	dir, err := a.directory()
	if err != nil {
		return rendered{}, err
	}
	fsys, closeDir, err := openDirectory(dir)
	if err != nil {
		return rendered{}, err
	}
	defer func() { _ = closeDir() }()
	result := rendered{Hosts: []string{a.host}, Workloads: []renderedWorkload{}}
	if opts.allHosts {
		result.Hosts = a.listedHosts(fsys)
	}
	errs, warnings := hostProblems{}, hostProblems{}
	keys := renderers.NewKeys(a.identity, a.runSOPS)
	for _, host := range result.Hosts {
		site, err := keys.Render(fsys, host)
		result.Site = site.Name
		errs.add(host, problemsOf(site, err))
		if _, pushed := checkout.HomeOf(dir, checkout.Fleet); pushed || os.Getenv("REFIT_ETCD") != "" {
			site.Warnings = fleet.Warnings(site.Warnings)
		}
		warnings.add(host, site.Warnings)
		result.remedy = cmp.Or(result.remedy, site.Remedy())
		for _, w := range site.Workloads {
			if w.Err != nil {
				continue
			}
			written := w.Shown()
			if opts.reveal {
				written = w
			}
			documents, err := preview(runtime.Site{Name: site.Name, Host: host}, written)
			errs.add(host, spec.Problems(err))
			result.Workloads = append(result.Workloads, renderedWorkload{w.Name, w.Kind, w.Hash, host, w, slices.Concat(written.Files, documents)})
		}
	}
	result.Errors, result.Warnings = errs.list(result.Hosts), warnings.list(result.Hosts)
	result.Valid, result.Placeholders = len(result.Errors) == 0, result.remedy != ""
	if result.Valid && opts.allHosts {
		result.Warnings = append(result.Warnings, importer.UnreadOverrides(fsys, result.contents())...)
	}
	return result, nil
}

func (r rendered) contents() []*renderers.Workload {
	contents := make([]*renderers.Workload, len(r.Workloads))
	for i, w := range r.Workloads {
		contents[i] = w.content
	}
	return contents
}

func preview(site runtime.Site, w *renderers.Workload) ([]spec.File, error) {
	previewer, ok := engines[w.Kind](site).(runtime.Previewer)
	if !ok {
		return nil, nil
	}
	documents, err := previewer.Preview(runtime.Revision{
		Tag: runtime.Tag{Name: w.Name, Hash: w.Hash}, Definition: w.Definition, Files: w.Files,
	})
	if err != nil {
		return nil, &spec.Problem{Pos: w.Pos, Message: err.Error()}
	}
	return documents, nil
}

// addSOPSFlag is for the commands that may be given an untrusted directory, whose SOPS files can name any key service.
func (a *app) addSOPSFlag(command *cobra.Command) {
	command.Flags().BoolVar(&a.runSOPS, "sops", false, "have sops decrypt SOPS files with the keys that it finds, also without --identity")
}

func (a *app) decrypts() bool { return a.identity != "" || a.runSOPS }

func (a *app) notePlaceholders(remedy string) {
	a.log.line(dim, "note: without a key, each secret stands as the placeholder %s; for real values, %s", renderers.Placeholder, remedy)
}
