package main

import (
	"context"
	"io/fs"
	"os"

	"refit/cmd/refit/internal/perhost"
	"refit/internal/gitrepo"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// openDirectory confines all reading to the directory, whatever its symlinks say.
func openDirectory(dir string) (fs.FS, func() error, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, nil, err
	}
	return gitrepo.FilesOf(root), root.Close, nil
}

// listedHosts names the hosts of the directories, or this one if they list none.
func (a *app) listedHosts(ctx context.Context, directories ...*renderers.Directory) ([]string, error) {
	return perhost.Once(ctx, func() (hosts []string) {
		listed := map[string]bool{}
		for _, directory := range directories {
			for _, host := range directory.Hosts(a.host) {
				if !listed[host] {
					listed[host], hosts = true, append(hosts, host)
				}
			}
		}
		if hosts == nil {
			return []string{a.host}
		}
		return hosts
	})
}

// checkedSite is one host's render, with all that is wrong for it.
type checkedSite struct {
	*renderers.Site
	problems []*spec.Problem
}

func check(site *renderers.Site, err error) checkedSite {
	return checkedSite{site, problemsOf(site, err)}
}

// previewProblems lists what the engines would refuse.
func previewProblems(site *renderers.Site, host string) []*spec.Problem {
	var errs []error
	for _, w := range site.Workloads {
		if w.Err == nil {
			_, err := preview(runtime.Site{Name: site.Name, Host: host}, w)
			errs = append(errs, err)
		}
	}
	return spec.Problems(errs...)
}

// problemsOf lists all that is wrong for one host, offline.
func problemsOf(site *renderers.Site, siteErr error) []*spec.Problem {
	errs := []error{siteErr}
	for _, w := range site.Workloads {
		if errs = append(errs, w.Err); w.Err == nil {
			errs = append(errs, w.CheckSyntax())
		}
	}
	return spec.Problems(errs...)
}

// hostProblems gathers the problems of several hosts, so that each is told once.
type hostProblems map[spec.Problem][]string

func (h hostProblems) add(host string, problems []*spec.Problem) {
	for _, problem := range problems {
		h[*problem] = append(h[*problem], host)
	}
}

// addToAll takes problems that each of the hosts has. It comes after the last add.
func (h hostProblems) addToAll(hosts []string, problems []*spec.Problem) {
	for _, problem := range problems {
		h[*problem] = hosts
	}
}

// list names the hosts of a problem that not all have.
func (h hostProblems) list(all []string) []*spec.Problem {
	problems := []*spec.Problem{}
	for problem, hosts := range h {
		if len(hosts) < len(all) {
			problem.Message += " (on " + someOf(hosts) + ")"
		}
		problems = append(problems, &problem)
	}
	return append(problems[:0], spec.Sorted(problems)...)
}
