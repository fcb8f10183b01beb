package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"refit/internal/fleet"
)

func (a *fleetApp) statusCommand() *cobra.Command {
	var exitCode bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show every host's revision, last contact and workloads",
		Args:  cobra.NoArgs,
		RunE: a.connected(func(command *cobra.Command, f *fleet.Fleet, _ []string) error {
			status, err := f.Status(command.Context())
			if err != nil {
				return err
			}
			a.show(status, func() { a.printFleet(status) })
			amiss := slices.ContainsFunc(status.Hosts, func(host fleet.HostStatus) bool { return !host.InSync })
			return failureIf(exitCode && (amiss || len(status.Problems)+len(status.Pending) > 0))
		}),
	}
	command.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 unless every host is connected and in sync")
	return command
}

func (a *fleetApp) printFleet(status fleet.Status) {
	if head := status.Revision; head.Number == 0 {
		a.out.line(red, "site %s: etcd has no revision", status.Site)
	} else {
		a.out.line(plain, "site %s: revision %d, pushed %s by %s", status.Site, head.Number, head.Time.Local().Format(time.DateTime), head.By)
	}
	var hosts, workloads []row
	for _, host := range status.Hosts {
		colour, revision, heard, free := yellow, "-", "-", "-"
		if host.InSync {
			colour = plain
		}
		if !host.LastContact.IsZero() {
			revision, free = strconv.Itoa(host.Revision), units.BytesSize(float64(host.FreeMemory))
			heard = max(time.Since(host.LastContact), 0).Round(time.Second).String() + " ago"
		}
		if host.Drained {
			host.Contact += ", drained"
		}
		hosts = append(hosts, row{style: colour, cells: []string{host.Name, host.Contact, heard, revision, free}})
		for _, w := range host.Workloads {
			workloads = append(workloads, row{style: progressStyles[w.Progress], cells: []string{
				host.Name, w.Name, string(w.Kind), w.State, short(w.Desired), short(w.Running), cmp.Or(strings.Join(w.Addresses, ","), "-"), w.Reason,
			}})
		}
	}
	a.out.table([]string{"HOST", "AGENT", "LAST CONTACT", "REVISION", "FREE MEMORY"}, hosts)
	if len(workloads) > 0 {
		a.out.line(plain, "")
		a.out.table([]string{"HOST", "NAME", "KIND", "STATE", "DESIRED", "RUNNING", "ADDRESS", "REASON"}, workloads)
	}
	a.out.line(plain, "")
	for _, name := range slices.Sorted(maps.Keys(status.Slots)) {
		a.out.line(plain, "%s: rollout slot held by %s", fleet.Title(name), someOf(status.Slots[name]))
	}
	a.printList(yellow, status.Notes)
	a.printList(red, status.Problems)
	a.printReach(status)
}

var progressStyles = map[fleet.Progress]style{
	fleet.Working: yellow, fleet.Queued: yellow, fleet.Waiting: yellow, fleet.Held: yellow, fleet.Failed: red,
}

func (a *fleetApp) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "history",
		Short: "List the revisions that etcd keeps",
		Args:  cobra.NoArgs,
		RunE: a.connected(func(command *cobra.Command, f *fleet.Fleet, _ []string) error {
			revisions, err := f.Revisions(command.Context())
			if err != nil {
				return err
			}
			var rows []row
			for _, r := range revisions {
				note := ""
				if r.Restores != 0 {
					note = fmt.Sprint("rollback to ", r.Restores)
				}
				rows = append(rows, row{cells: []string{strconv.Itoa(r.Number), r.Time.Local().Format(time.DateTime), r.By, short(r.Digest), note}})
			}
			a.show(struct {
				Revisions []fleet.Revision `json:"revisions"`
			}{revisions}, func() { a.out.table([]string{"REVISION", "WHEN", "BY", "FILES", "NOTE"}, rows) })
			return nil
		}),
	}
}
