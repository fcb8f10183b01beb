package main

import (
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"refit/agent"
)

// runJob shows a job's output on standard output as `logs` does, and refit's own lines on standard error.
func (a *app) runJob(command *cobra.Command, name string) error {
	if slices.ContainsFunc([]string{"desired", "user", "no-tty"}, command.Flags().Changed) {
		return usageError{errors.New("--desired, --user and -T are for a command; name one after `--`, or leave them out to run the job")}
	}
	surviveLostReader()
	site, err := a.open(command, a.reportOfJob)
	if err != nil {
		return err
	}
	output, sink := io.Pipe()
	var run agent.JobRun
	var runErr error
	go func() {
		run, runErr = site.RunJob(command.Context(), name, sink)
		sink.Close()
	}()
	_ = a.printLog(output) // the run is seen through, even if nobody reads it
	_, _ = io.Copy(io.Discard, output)
	switch {
	case errors.Is(runErr, agent.ErrRunsOn) && command.Context().Err() != nil:
		a.log.line(plain, "interrupted, but %s", runErr)
		return exitInterrupted
	case runErr != nil:
		return runErr
	case run.Error == "":
		a.log.line(green, "%s completed in %s", name, took(run.Duration))
		return nil
	}
	a.log.line(red, "%s failed after %s: %s", name, took(run.Duration), run.Error)
	if run.ExitCode == nil {
		return exitRefitFailed
	}
	return exitStatus(*run.ExitCode)
}

// reportOfJob shows what happens before a run. How that ends is said once, after its output.
func (a *app) reportOfJob(e agent.Event) {
	switch {
	case e.Phase == agent.Changing && e.Action != "run":
		change{action: e.Action, name: e.Name, kind: e.Kind, from: e.From, to: e.To, reasons: e.Reasons}.print(a.log)
	case e.Phase == agent.Held:
		a.log.line(yellow, "%s", e.Text)
	case e.Phase == agent.Working && e.Action != "":
		a.log.line(dim, "%s", e.Text)
	}
}
