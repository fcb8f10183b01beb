package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"refit/agent"
)

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "history [NAME]",
		Short: "Show the past changes, crashes and outages of one workload or of all",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			entries, err := withSite(a, command, func(site *agent.Site) ([]agent.HistoryEntry, error) {
				return site.History(optionalName(args))
			})
			if err != nil {
				return err
			}
			a.show(struct {
				Entries []agent.HistoryEntry `json:"entries"`
			}{entries}, func() { a.printHistory(entries) })
			return nil
		},
	}
}

func (a *app) printHistory(entries []agent.HistoryEntry) {
	if len(entries) == 0 {
		a.out.line(plain, "nothing has been done yet")
		return
	}
	var rows []row
	for _, e := range entries {
		if revision, _, fromFleet := strings.Cut(e.Commit, "-"); fromFleet {
			e.By += " at revision " + revision
		} else if e.Commit != "" {
			e.By += " at commit " + short(e.Commit)
		}
		r := row{cells: []string{localTime(e.Time), e.Name, e.Action, hashes(e.From, e.To), e.By, e.Outcome, whyOf(e)}}
		if e.Error != "" {
			r.style, r.output = red, append([]string{e.Error}, e.Output...)
		}
		rows = append(rows, r)
	}
	a.out.table([]string{"WHEN", "NAME", "ACTION", "HASH", "BY", "OUTCOME", "WHY"}, rows)
}

func whyOf(e agent.HistoryEntry) string {
	switch {
	case e.Duration > 0:
		return strings.Join(append(e.Reasons, "it took "+took(e.Duration)), "; ")
	case e.Count > 1 && e.Since.Before(e.Time) && !e.Since.IsZero():
		return fmt.Sprintf("the last of %d crashes since %s", e.Count, localTime(e.Since))
	case e.Count > 1:
		return fmt.Sprintf("the last of %d crashes", e.Count)
	}
	return strings.Join(e.Reasons, "; ")
}

// took words the duration of a job's run.
func took(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	if d < 10*time.Second {
		return d.Round(10 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
