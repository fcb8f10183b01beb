package main

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"refit/cmd/refit/internal/importer"
	"refit/cmd/refit/internal/perhost"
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
	// hashesOnly drops each workload's content and files, so that memory does not grow with them.
	hashesOnly bool
}

// render needs no engine and no state folder.
func (a *app) render(ctx context.Context, opts renderOptions) (rendered, error) {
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
	directory := renderers.NewKeys(a.identity, a.runSOPS).Open(fsys)
	if opts.allHosts {
		if result.Hosts, err = a.listedHosts(ctx, directory); err != nil {
			return rendered{}, err
		}
	}
	_, pushed := checkout.HomeOf(dir, checkout.Fleet)
	errs, warnings, inputs := hostProblems{}, hostProblems{}, importer.Inputs{}
	err = perhost.Each(ctx, result.Hosts, func(host string) renderedHost { return renderHost(directory, host, opts) }, func(host string, site renderedHost) {
		result.Site, result.remedy = site.Name, cmp.Or(result.remedy, site.Remedy())
		if pushed || os.Getenv("REFIT_ETCD") != "" {
			site.Warnings = fleet.Warnings(site.Warnings)
		}
		errs.add(host, site.problems)
		warnings.add(host, site.Warnings)
		for _, w := range site.valid {
			if inputs.Add(w.content); opts.hashesOnly {
				w.content, w.files = nil, nil
			}
			result.Workloads = append(result.Workloads, w)
		}
	})
	if err != nil {
		return rendered{}, err
	}
	warnings.addToAll(result.Hosts, directory.Warnings())
	result.Errors, result.Warnings = errs.list(result.Hosts), warnings.list(result.Hosts)
	result.Valid, result.Placeholders = len(result.Errors) == 0, result.remedy != ""
	if result.Valid && opts.allHosts {
		result.Warnings = append(result.Warnings, importer.UnreadOverrides(fsys, inputs)...)
	}
	return result, nil
}

type renderedHost struct {
	checkedSite
	valid []renderedWorkload
}

func renderHost(directory *renderers.Directory, host string, opts renderOptions) renderedHost {
	site := renderedHost{checkedSite: check(directory.Render(host))}
	for _, w := range site.Workloads {
		if w.Err != nil {
			continue
		}
		written := w.Shown()
		if opts.reveal {
			written = w
		}
		documents, err := preview(runtime.Site{Name: site.Name, Host: host}, written)
		site.problems = append(site.problems, spec.Problems(err)...)
		site.valid = append(site.valid, renderedWorkload{w.Name, w.Kind, w.Hash, host, w, slices.Concat(written.Files, documents)})
	}
	return site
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
