package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"refit/runtime"
	"refit/spec"
)

func (a *app) validateCommand() *cobra.Command {
	var opts renderOptions
	var checks bool
	command := &cobra.Command{
		Use:         "validate",
		Short:       "Load and render the directory, and report every error",
		Long:        "Load and render the directory, and report every error. With -o github they are annotations for GitHub Actions.",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{extraFormat: "github"},
		RunE: func(command *cobra.Command, _ []string) error {
			opts.hashesOnly = !checks
			result, err := a.render(command.Context(), opts)
			if err == nil && checks && result.Site != "" {
				err = a.runChecks(command, &result)
			}
			if err != nil {
				return err
			}
			a.printFindings(result)
			if result.Valid && len(result.Workloads) == 0 {
				a.log.line(yellow, "note: nothing would run; if something should, check its `enabled` and the names in its `placement`")
			}
			a.show(result, func() {
				if !result.Valid {
					a.out.line(red, "%s", count(len(result.Errors), "error"))
				} else if len(result.Hosts) == 1 {
					a.out.line(green, "site %s is valid: %s for host %s", result.Site, count(len(result.Workloads), "workload"), result.Hosts[0])
				} else {
					a.out.line(green, "site %s is valid: %s on %d hosts", result.Site, count(len(result.Workloads), "workload"), len(result.Hosts))
				}
			})
			return failureIf(!result.Valid)
		},
	}
	command.Flags().BoolVar(&opts.allHosts, "all-hosts", false, "for every host that the directory lists")
	command.Flags().BoolVar(&checks, "checks", false, "also run each workload's check, where there is an engine; this runs the directory's commands")
	a.addSOPSFlag(command)
	return command
}

func (a *app) printFindings(result rendered) {
	if a.output == "github" {
		a.annotate("warning", result.Warnings)
		a.annotate("error", result.Errors)
	} else {
		a.printProblems(result.Errors, result.Warnings)
	}
	if result.Placeholders {
		a.notePlaceholders(result.remedy)
	}
}

// annotate prints GitHub's workflow commands, whose paths start at the top of the repository.
func (a *app) annotate(level string, problems []*spec.Problem) {
	inMessage := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	inProperty := strings.NewReplacer(":", "%3A", ",", "%2C")
	dir, _ := a.directory() // it has been read
	top, _ := filepath.Abs(cmp.Or(os.Getenv("GITHUB_WORKSPACE"), "."))
	for _, p := range problems {
		file, _ := filepath.Rel(top, filepath.Join(dir, p.File)) // both are absolute
		a.out.line(plain, "::%s file=%s,line=%d,col=%d::%s",
			level, inProperty.Replace(inMessage.Replace(file)), max(p.Line, 1), max(p.Column, 1), inMessage.Replace(p.Message))
	}
}

// runChecks runs each once, however many hosts have that very revision.
func (a *app) runChecks(command *cobra.Command, result *rendered) error {
	scratch, err := os.MkdirTemp("", "refit-checks-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if a.configDir, err = a.directory(); err != nil {
		return err
	}
	a.stateDir = scratch
	site, err := a.open(command, nil)
	if err != nil {
		return err
	}
	errs, verdicts := hostProblems{}, map[string]error{}
	for _, w := range result.Workloads {
		if len(w.content.Rules.Check) == 0 {
			continue
		}
		key := strings.Join(append([]string{w.Name, w.Hash}, w.content.Rules.Check...), "\x00")
		verdict, known := verdicts[key]
		if !known {
			verdict = site.Check(command.Context(), w.content)
			if verdicts[key] = verdict; verdict == nil {
				a.log.line(dim, "%s: its check passed", w.Name)
			}
		}
		switch problem := (&spec.Problem{Pos: w.content.Pos}); {
		case command.Context().Err() != nil:
			return command.Context().Err()
		case errors.Is(verdict, runtime.ErrUnavailable):
			problem.Message = "the check of " + w.Name + " was not run: " + verdict.Error()
			result.Warnings = spec.Sorted(append(result.Warnings, problem))
		case verdict != nil:
			if !errors.As(verdict, &problem) {
				problem.Message = w.Name + ": " + verdict.Error()
			}
			errs.add(w.Host, []*spec.Problem{problem})
		}
	}
	result.Errors = append(result.Errors, errs.list(result.Hosts)...)
	result.Valid = len(result.Errors) == 0
	return nil
}
