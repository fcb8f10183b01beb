package main

import (
	"io/fs"
	"os"
	"slices"

	"refit/internal/gitrepo"
	"refit/renderers"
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
func (a *app) listedHosts(directories ...fs.FS) []string {
	var hosts []string
	for _, fsys := range directories {
		for _, host := range spec.Hosts(fsys) {
			if !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	if hosts == nil {
		return []string{a.host}
	}
	return hosts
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
