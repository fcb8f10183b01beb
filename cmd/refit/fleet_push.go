package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"

	"github.com/spf13/cobra"

	"refit/cmd/refit/internal/perhost"
	"refit/internal/checkout"
	"refit/internal/fleet"
	"refit/internal/gitrepo"
	"refit/renderers"
	"refit/spec"
)

type pushOptions struct {
	following
	prune bool
	// directory is what was packed. It is nil for a rollback.
	directory fs.FS
}

func (o *pushOptions) add(command *cobra.Command) {
	o.following.add(command)
	command.Flags().BoolVar(&o.prune, "prune", false, "also allow removals that look like an accident, and of bridges with ports")
}

func (a *fleetApp) pushCommand() *cobra.Command {
	var opts pushOptions
	command := &cobra.Command{
		Use:   "push",
		Short: "Validate the directory for every host, publish it, and follow the rollout",
		Long: `Validate the directory for every host, publish it as one revision, and follow the rollout.
It exits with 1 if the rollout halts. Interrupting it does not stop the rollout.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, args []string) error {
			dir, err := a.directory()
			if err != nil {
				return err
			}
			fsys, closeDir, err := openDirectory(dir)
			if err != nil {
				return err
			}
			defer func() { _ = closeDir() }()
			bundle, site, err := pack(dir, fsys)
			if opts.directory = fsys; err != nil {
				return err
			}
			if named, _ := a.etcd.options(); named.Site != "" && named.Site != site { // connected reports its error
				return fmt.Errorf("the directory is site %s, not %s", site, named.Site)
			}
			a.etcd.site = site
			return a.connected(func(command *cobra.Command, f *fleet.Fleet, _ []string) error {
				push, err := f.BeginPush(command.Context(), bundle)
				if err != nil {
					return err
				}
				return a.publish(command, f, push, opts)
			})(command, args)
		},
	}
	opts.add(command)
	return command
}

func pack(dir string, fsys fs.FS) (bundle fleet.Bundle, site string, err error) {
	if err := gitrepo.CheckFinished(dir); err != nil {
		return bundle, "", err
	}
	if site, err = spec.SiteName(fsys); err == nil {
		bundle, err = fleet.Pack(fsys)
	}
	return bundle, site, err
}

func (a *fleetApp) rollbackCommand() *cobra.Command {
	var opts pushOptions
	command := &cobra.Command{
		Use:   "rollback [REVISION]",
		Short: "Publish an earlier revision again, by default the one before",
		Long:  "Publish an earlier revision again, by default the one before. It rolls out as a push does, and changes no file here.",
		Args:  cobra.MaximumNArgs(1),
		RunE: a.connected(func(command *cobra.Command, f *fleet.Fleet, args []string) error {
			number, err := strconv.Atoi(optionalName(args))
			if len(args) > 0 && (err != nil || number < 1) {
				return usageError{errors.New("name a revision by its number; `refit fleet history` lists them")}
			}
			push, err := f.BeginRollback(command.Context(), number)
			if err != nil {
				return err
			}
			return a.publish(command, f, push, opts)
		}),
	}
	opts.add(command)
	return command
}

func (a *fleetApp) publish(command *cobra.Command, f *fleet.Fleet, push *fleet.Push, opts pushOptions) error {
	if problems, err := a.survey(command.Context(), push, opts.directory); err != nil {
		return err
	} else if len(problems) > 0 {
		a.printProblems(problems, nil)
		a.show(struct {
			Errors []*spec.Problem `json:"errors"`
		}{problems}, func() { a.out.line(red, "%s; nothing was published", count(len(problems), "error")) })
		return exitFailure
	}
	switch revision, fresh, err := push.Publish(command.Context(), operator(), opts.prune); {
	case err != nil:
		return err
	case !fresh:
		a.log.line(plain, "revision %d already has these files", revision.Number)
	case revision.Restores != 0:
		a.log.line(green, "published revision %d of site %s, with the files of revision %d", revision.Number, f.Site(), revision.Restores)
	default:
		a.log.line(green, "published revision %d of site %s", revision.Number, f.Site())
	}
	return a.follow(command, f, opts.following)
}

// survey renders without a key, so that nothing derived from a secret is published.
func (a *fleetApp) survey(ctx context.Context, push *fleet.Push, directory fs.FS) ([]*spec.Problem, error) {
	hosts, errs, warnings := push.Hosts, hostProblems{}, hostProblems{}
	if len(hosts) == 0 {
		hosts = []string{a.host}
	}
	packed, original := renderers.Open(push.Files), renderers.Open(directory)
	err := perhost.Each(ctx, hosts, func(host string) checkedSite {
		site := check(packed.Render(host))
		if directory != nil { // the bundle shows neither git-annex's links nor submodules that are declared above it
			if unfetched := problemsOf(original.Render(host)); len(unfetched) > 0 {
				site.problems = unfetched
			}
		}
		site.problems = append(site.problems, previewProblems(site.Site, host)...)
		for _, w := range site.Workloads {
			if w.Err == nil {
				site.problems = append(site.problems, spec.Problems(checkout.Refusal(w))...)
			}
		}
		return site
	}, func(host string, site checkedSite) {
		if len(site.problems) == 0 {
			site.problems = push.Add(host, site.Site)
		}
		errs.add(host, site.problems)
		warnings.add(host, fleet.Warnings(site.Warnings))
	})
	if err != nil {
		return nil, err
	}
	warnings.addToAll(hosts, packed.Warnings())
	a.printProblems(nil, warnings.list(hosts))
	return errs.list(hosts), nil
}
