package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"refit/agent"
	"refit/runtime"
)

func (a *app) logsCommand() *cobra.Command {
	var opts runtime.LogOptions
	var raw bool
	var since string
	command := &cobra.Command{
		Use:   "logs [NAME...]",
		Short: "Show the output of a workload, of several, or of all",
		Long: `Show the output of a workload. With several names or none, each line begins with its workload's
name, and lines are in order of time. The consoles of VMs and LXD instances have no times.`,
		RunE: func(command *cobra.Command, names []string) (err error) {
			switch {
			case opts.Tail < 0:
				return usageError{errors.New("--tail must not be negative")}
			case slices.Contains(names, ""):
				return usageError{errors.New("the name of a workload cannot be empty; leave it out to see all")}
			case command.Flags().Changed("since"):
				if opts.Since, err = parseSince(since, time.Now()); err != nil {
					return usageError{err}
				}
			}
			if len(names) != 1 || opts.Timestamps || since != "" {
				return a.showLogLines(command, names, opts, raw)
			}
			site, err := a.open(command, nil)
			if err != nil {
				return err
			}
			if raw {
				return site.Logs(command.Context(), names[0], opts, a.out.w)
			}
			output, sink := io.Pipe()
			go func() { sink.CloseWithError(site.Logs(command.Context(), names[0], opts, sink)) }()
			return a.printLog(output)
		},
	}
	command.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "keep printing new output, across restarts and replacements")
	command.Flags().IntVarP(&opts.Tail, "tail", "n", 0, "show only the last `lines` of each (default all)")
	command.Flags().StringVar(&since, "since", "", "leave out what is older than a `time`, such as 10m, 2d, 14:30 or \"2026-05-01 14:30\"")
	command.Flags().BoolVarP(&opts.Timestamps, "timestamps", "t", false, "show the time of each line")
	command.Flags().BoolVar(&raw, "raw", false, "pass the bytes through, terminal escapes included")
	_ = command.RegisterFlagCompletionFunc("since", cobra.NoFileCompletions) // the flag exists
	return command
}

func (a *app) printLog(output io.Reader) error {
	lines, encoder := bufio.NewReaderSize(output, 1<<20), json.NewEncoder(a.out.w) // a longer line is broken
	for {
		line, _, err := lines.ReadLine()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case !a.json():
			a.out.line(plain, "%s", line)
		default:
			if err := encoder.Encode(logEntry{Line: string(line)}); err != nil {
				return err
			}
		}
	}
}

// logEntry is a line in JSON.
type logEntry struct {
	Name string    `json:"name,omitempty"`
	Time time.Time `json:"time,omitzero"`
	Line string    `json:"line"`
}

const logTimeLayout = "2006-01-02T15:04:05.000Z07:00"

func (a *app) showLogLines(command *cobra.Command, names []string, opts runtime.LogOptions, raw bool) error {
	site, err := a.open(command, func(e agent.Event) { a.log.line(yellow, "%s", about(e.Name, e.Text)) })
	if err != nil {
		return err
	}
	shown, width := names, 0
	if len(names) == 0 {
		shown, _ = site.Names()
	}
	for _, name := range shown {
		width = max(width, len(name))
	}
	encoder := json.NewEncoder(a.out.w)
	return site.LogLines(command.Context(), names, opts, func(line agent.LogLine) error {
		if a.json() && !raw {
			return encoder.Encode(logEntry{line.Name, line.Time.UTC(), line.Text})
		}
		prefix := ""
		if opts.Timestamps && line.Time.IsZero() {
			prefix = fmt.Sprintf("%-*s ", len(time.Now().Format(logTimeLayout)), "-")
		} else if opts.Timestamps {
			prefix = line.Time.Local().Format(logTimeLayout) + " "
		}
		if len(names) != 1 {
			prefix += fmt.Sprintf("%-*s | ", width, line.Name)
		}
		if prefix != "" {
			prefix = a.out.paint(dim, prefix)
		}
		if !raw {
			line.Text = escape(line.Text)
		}
		_, err := io.WriteString(a.out.w, prefix+line.Text+"\n")
		return err
	})
}
