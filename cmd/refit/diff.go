package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"refit/cmd/refit/internal/perhost"
	"refit/cmd/refit/internal/review"
	"refit/internal/gitrepo"
	"refit/renderers"
	"refit/spec"
)

func (a *app) diffCommand() *cobra.Command {
	var exitCode bool
	command := &cobra.Command{
		Use:   "diff OLD [NEW]",
		Short: "Show which workloads a change would restart, on which hosts, and why",
		Long: `Show which workloads a change would restart, on which hosts, and why. Each side is a directory,
or a git revision of this one; NEW is this one as it stands. It covers every listed host unless
--host names one. -o markdown suits a pull request's comment.`,
		Example:     "  refit diff HEAD\n  refit diff origin/main HEAD -o markdown",
		Args:        cobra.RangeArgs(1, 2),
		Annotations: map[string]string{extraFormat: "markdown"},
		RunE: func(command *cobra.Command, sides []string) error {
			result, err := a.diff(command.Context(), append(sides, "")[:2], command.Flags().Changed("host"))
			if err != nil {
				return err
			}
			if a.output == "markdown" {
				a.printMarkdown(result)
			} else {
				a.printProblems(result.Errors, result.Warnings)
				a.show(result, func() { printReview(a.out, result) })
			}
			if result.Placeholders {
				a.notePlaceholders(result.Remedy)
			}
			if exitCode && len(result.Errors) == 0 && len(result.Steps) > 0 {
				return exitDifferences
			}
			return failureIf(len(result.Errors) > 0)
		},
	}
	command.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 3 if anything would change")
	a.addSOPSFlag(command)
	return command
}

func (a *app) diff(ctx context.Context, sides []string, oneHost bool) (*review.Review, error) {
	scratch, err := os.MkdirTemp("", "refit-diff-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	keys := renderers.NewKeys(a.identity, a.runSOPS)
	var versions []diffSide
	for i, side := range sides {
		dir, err := a.side(ctx, side, filepath.Join(scratch, fmt.Sprint(i)))
		if err != nil {
			return nil, err
		}
		fsys, closeDir, err := openDirectory(dir)
		if err != nil {
			return nil, err
		}
		defer func() { _ = closeDir() }()
		v, err := perhost.Once(ctx, func() diffSide { return a.readSide(keys, fsys) })
		if err != nil {
			return nil, err
		}
		versions = append(versions, v)
	}

	old, next := versions[0], versions[1]
	result := &review.Review{Hosts: []string{a.host}, Steps: []*review.Step{}}
	if !oneHost {
		if result.Hosts, err = a.listedHosts(ctx, next.Directory, old.Directory); err != nil {
			return nil, err
		}
	}
	errs, warnings := hostProblems{}, hostProblems{}
	err = perhost.Each(ctx, result.Hosts, func(host string) hostChange { return a.renderBoth(old, next, host) }, func(host string, c hostChange) {
		if c.after.Site == nil {
			result.Warnings = append(result.Warnings, &spec.Problem{Pos: spec.Pos{File: "refit.yaml"}, Message: fmt.Sprintf(
				"host %s is no longer listed, so refit will change nothing there; `refit destroy` removes what it runs", host)})
			return
		}
		errs.add(host, c.after.problems)
		if warnings.add(host, c.after.Warnings); c.before != nil {
			if result.Add(host, c.before, c.after.Site); !c.known {
				warnings.add(host, []*spec.Problem{{Pos: spec.Pos{File: "refit.yaml"}, Message: "the old version is invalid; `refit validate` there says why"}})
			}
		}
	})
	if remaining := slices.DeleteFunc(slices.Clone(result.Hosts), func(host string) bool { return dropped(old, next, host) }); len(remaining) > 0 {
		warnings.addToAll(remaining, next.Warnings())
	}
	result.Errors, result.Warnings = errs.list(result.Hosts), append(result.Warnings, warnings.list(result.Hosts)...)
	return result, err
}

// diffSide is one version of the directory.
type diffSide struct {
	*renderers.Directory
	keyless *renderers.Directory
	exists  bool
	listed  map[string]bool
}

func (a *app) readSide(keys *renderers.Keys, fsys fs.FS) diffSide {
	_, err := fs.Stat(fsys, "refit.yaml")
	v := diffSide{Directory: keys.Open(fsys), keyless: renderers.Open(fsys), exists: err == nil, listed: map[string]bool{}}
	for _, host := range v.Hosts(a.host) {
		v.listed[host] = true
	}
	return v
}

func (v diffSide) leavesOut(host string) bool { return len(v.listed) > 0 && !v.listed[host] }

func dropped(old, next diffSide, host string) bool { return old.listed[host] && next.leavesOut(host) }

// hostChange has no after for a host that is no longer listed, and no before if the new version is spoilt as a whole.
type hostChange struct {
	before *renderers.Site
	after  checkedSite
	// known is whether before tells what runs.
	known bool
}

func (a *app) renderBoth(old, next diffSide, host string) (c hostChange) {
	if dropped(old, next, host) {
		return c
	}
	after, err := next.Render(host)
	if c.after = check(after, err); err == nil {
		c.before, c.known = a.earlier(old, host, after)
	}
	return c
}

// earlier renders the old version, and reports whether that tells what runs.
func (a *app) earlier(old diffSide, host string, after *renderers.Site) (*renderers.Site, bool) {
	if !old.exists || old.leavesOut(host) {
		return &renderers.Site{}, true
	}
	before, err := old.Render(host)
	if a.decrypts() && slices.ContainsFunc(before.Workloads, func(w *renderers.Workload) bool { return w.Err != nil }) {
		before, err = old.keyless.Render(host) // it may be encrypted to an earlier key
	}
	if err != nil {
		before = &renderers.Site{Bridges: after.Bridges}
		for _, w := range after.Workloads {
			before.Workloads = append(before.Workloads, &renderers.Workload{Name: w.Name, Kind: w.Kind, Err: err})
		}
	}
	return before, err == nil
}

// side returns a directory. For a git revision it fills scratch, which stays empty if the directory was not there yet.
func (a *app) side(ctx context.Context, side, scratch string) (string, error) {
	dir, err := a.directory()
	if side == "" {
		return dir, err
	}
	repo, commit := gitrepo.Repo{Dir: dir}, ""
	if err == nil {
		commit, err = repo.Commit(ctx, side)
	}
	switch _, missing := os.Stat(filepath.Join(side, "refit.yaml")); {
	case missing == nil && err == nil: // a pull request could add such a folder to hide its changes
		return "", fmt.Errorf("%s is both a directory and a git revision; write ./%[1]s or %[1]s~0", side)
	case missing == nil:
		return side, nil
	case err != nil:
		return "", fmt.Errorf("%s is neither a directory with a refit.yaml nor a git revision (%w); a shallow clone may have to fetch it", side, err)
	}
	folder, err := repo.Run(ctx, "rev-parse", "--show-prefix")
	if err = cmp.Or(err, os.Mkdir(scratch, 0o700)); err != nil {
		return "", err
	}
	if err := repo.Export(ctx, commit, folder, scratch); !errors.Is(err, gitrepo.ErrNoFolder) {
		return scratch, err
	}
	return scratch, nil
}

// mostMarkdown stays below what GitHub takes in one comment.
const mostMarkdown = 60_000

func printReview(p *printer, r *review.Review) {
	for _, step := range r.Steps {
		reviewed(r, step).print(p)
	}
	p.line(plain, "%s", reviewSummary(r))
}

func reviewed(r *review.Review, step *review.Step) change {
	var remarks []string
	if step.Uncertain {
		remarks = append(remarks, "may restart")
	}
	if len(r.Hosts) > 1 {
		remarks = append(remarks, "on "+someOf(step.Hosts))
	}
	return change{
		action: step.Action, name: step.Name, kind: step.Kind, from: step.From, to: step.To,
		condition: strings.Join(remarks, " "), reasons: step.Reasons, diffs: step.Diffs,
	}
}

// reviewSummary counts a workload once for each host.
func reviewSummary(r *review.Review) string {
	counts, uncertain := map[string]int{}, 0
	for _, step := range r.Steps {
		if step.Uncertain {
			uncertain += len(step.Hosts)
		} else {
			counts[step.Action] += len(step.Hosts)
		}
	}
	parts := planned(counts)
	if uncertain > 0 {
		parts = append(parts, fmt.Sprintf("%d may restart", uncertain))
	}
	if len(r.Errors) > 0 {
		parts = append(parts, count(len(r.Errors), "error"))
	}
	if len(parts) == 0 {
		parts = []string{"nothing would restart"}
	}
	summary := fmt.Sprintf("%s, %d unchanged", strings.Join(parts, ", "), r.Unchanged)
	if len(r.Hosts) > 1 {
		summary += fmt.Sprintf(", on %d hosts", len(r.Hosts))
	}
	return summary
}

// printMarkdown puts all of the directory's text in code blocks, where it can neither mention anyone nor link anywhere.
func (a *app) printMarkdown(r *review.Review) {
	a.out.line(plain, "**refit:** %s", reviewSummary(r))
	room := mostMarkdown
	block := func(language string, write func(*printer)) bool {
		var text strings.Builder
		write(&printer{w: &text})
		fence := "```"
		for strings.Contains(text.String(), fence) {
			fence += fence
		}
		if room -= text.Len() + 2*len(fence) + len(language) + 3; room >= 0 && text.Len() > 0 {
			fmt.Fprintf(a.out.w, "\n%s%s\n%s%[1]s\n", fence, language, &text)
		}
		return room >= 0
	}
	fits := block("", func(p *printer) { (&app{log: p}).printProblems(r.Errors, r.Warnings) })
	for i, step := range r.Steps {
		if !fits || !block("diff", reviewed(r, step).printFlush) {
			a.out.line(plain, "\n%s more; run `refit diff` to see all.", count(len(r.Steps)-i, "step"))
			break
		}
	}
	if r.Placeholders {
		a.out.line(plain, "\nThere was no key, so secrets stand as placeholders.")
	}
}

// printFlush starts each changed line with its sign, which a diff's colouring needs.
func (c change) printFlush(p *printer) {
	p.line(plain, "@@ %s @@", strings.Join(strings.Fields(c.headline())[1:], " "))
	for _, reason := range c.reasons {
		p.line(plain, "# %s", reason)
		for _, line := range c.diffs[reason] {
			p.line(plain, "%s", line)
		}
	}
}
