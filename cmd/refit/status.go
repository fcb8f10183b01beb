package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"refit/agent"
)

func (a *app) statusCommand() *cobra.Command {
	var exitCode bool
	var ssh sshFlags
	command := &cobra.Command{
		Use:   "status",
		Short: "Show each workload's state, and whether it runs what the directory says",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if ssh.on {
				return a.statusBySSH(command, ssh, exitCode)
			}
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
	command.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 unless every workload is ready and runs what the directory says")
	ssh.add(command)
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
		rows = append(rows, statusRow(w))
	}
	if len(rows) > 0 {
		a.out.table(statusHeader(), rows)
	}
	a.printProblems(nil, status.Warnings)
	for _, problem := range status.Errors {
		a.out.line(red, "%s", problem)
	}
}

func statusHeader() []string {
	return []string{"NAME", "KIND", "STATE", "DESIRED", "RUNNING", "LAST GOOD", "ADDRESS", "UP", "IMAGE", "REASON"}
}

func statusRow(w agent.WorkloadStatus) row {
	return row{statusStyle(w), []string{
		w.Name, kindOf(w), w.State, short(w.Desired), short(w.Running), short(w.LastGood),
		cmp.Or(strings.Join(w.Addresses, ","), "-"), uptime(w.StartedAt, time.Now()), shortImage(w.Image), reasonOf(w),
	}, outputOf(w)}
}

// uptime is in the largest unit of which two have passed.
func uptime(started, now time.Time) string {
	const day = 24 * time.Hour
	switch up := max(0, now.Sub(started)); {
	case started.IsZero():
		return "-"
	case up < 2*time.Minute:
		return fmt.Sprintf("%ds", up/time.Second)
	case up < 2*time.Hour:
		return fmt.Sprintf("%dm", up/time.Minute)
	case up < 2*day:
		return fmt.Sprintf("%dh", up/time.Hour)
	default:
		return fmt.Sprintf("%dd", up/day)
	}
}

// shortImage leaves out the registry, the folders and most of a digest, and then the middle of what is still too long.
func shortImage(image string) string {
	const half = 13
	name, digest, pinned := strings.Cut(image[strings.LastIndexByte(image, '/')+1:], "@")
	if pinned && !strings.Contains(name, ":") {
		name += "@" + short(strings.TrimPrefix(digest, "sha256:"))
	}
	if runes := []rune(name); len(runes) > 2*half+2 {
		return string(runes[:half]) + ".." + string(runes[len(runes)-half:])
	}
	return cmp.Or(name, "-")
}

// reasonOf adds the times of a workload's outage and last crash to its reason.
func reasonOf(w agent.WorkloadStatus) string {
	reasons := []string{w.Reason}
	if !w.UnreadySince.IsZero() {
		reasons = append(reasons, "not working since "+localTime(w.UnreadySince))
	}
	if crash := w.LastCrash; crash != nil {
		reasons = append(reasons, "last crash at "+localTime(crash.Time)+": "+crash.Reason)
	}
	return strings.Join(slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" }), "; ")
}

// outputOf is what is quoted below a workload's line. That of a crash which it got over is left to the history after a day.
func outputOf(w agent.WorkloadStatus) []string {
	if crash := w.LastCrash; w.Output == nil && crash != nil && (!w.InSync || time.Since(crash.Time) < 24*time.Hour) {
		return crash.Output
	}
	return w.Output
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func kindOf(w agent.WorkloadStatus) string {
	if w.VirtType == "" {
		return string(w.Kind)
	}
	return string(w.Kind) + "/" + w.VirtType
}

func statusStyle(w agent.WorkloadStatus) style {
	switch {
	case w.InSync && w.State != "failed": // as a manual job is after a run that failed
		return plain
	case slices.Contains([]string{"crash-looping", "failed", "unready", "unknown"}, w.State):
		return red
	}
	return yellow
}
