package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"refit/agent"
)

func (a *app) statusCommand() *cobra.Command {
	var exitCode bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show what is wanted, what runs, and why they differ",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			status, err := withSite(a, command, func(site *agent.Site) (agent.Status, error) {
				return site.Status(command.Context())
			})
			if err != nil {
				return err
			}
			a.show(status, func() { a.printStatus(status) })
			amiss := slices.ContainsFunc(status.Workloads, func(w agent.WorkloadStatus) bool { return !w.InSync })
			return failureIf(exitCode && (amiss || len(status.Errors) > 0 || status.StateError != ""))
		},
	}
	command.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 unless every workload is ready on the wanted revision")
	return command
}

func (a *app) printStatus(status agent.Status) {
	switch {
	case status.Paused:
		a.out.line(yellow, "site %s: paused; `refit resume` lets its agent go on", status.Site)
	case status.AgentPID != 0:
		a.out.line(plain, "site %s: agent running (pid %d)", status.Site, status.AgentPID)
	default:
		a.out.line(plain, "site %s: no agent running", status.Site)
	}
	if status.Commit != "" {
		a.out.line(plain, "at commit %s", status.Commit)
	}
	if status.Revision != 0 {
		a.out.line(plain, "at revision %d of its fleet", status.Revision)
	}
	if status.SourceError != "" {
		a.out.line(yellow, "%s", status.SourceError)
	}
	if status.StateError != "" {
		a.out.line(red, "%s", status.StateError)
	}
	var rows []row
	for _, w := range status.Workloads {
		rows = append(rows, row{statusStyle(w), []string{
			w.Name, kindOf(w), w.State, short(w.Desired), short(w.Running), short(w.LastGood),
			cmp.Or(strings.Join(w.Addresses, ","), "-"), w.Reason,
		}, w.Output})
	}
	if len(rows) > 0 {
		a.out.table([]string{"NAME", "KIND", "STATE", "DESIRED", "RUNNING", "LAST GOOD", "ADDRESS", "REASON"}, rows)
	}
	a.printProblems(nil, status.Warnings)
	for _, problem := range status.Errors {
		a.out.line(red, "%s", problem)
	}
}

func kindOf(w agent.WorkloadStatus) string {
	if w.VirtType == "" {
		return string(w.Kind)
	}
	return string(w.Kind) + "/" + w.VirtType
}

func statusStyle(w agent.WorkloadStatus) style {
	switch {
	case w.InSync:
		return plain
	case slices.Contains([]string{"crash-looping", "failed", "unready", "unknown"}, w.State):
		return red
	}
	return yellow
}
