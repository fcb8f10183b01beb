package main

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"refit/agent"
)

func (a *app) sitesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sites",
		Short: "List the sites that have been deployed on this host",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			state, err := a.state()
			if err != nil {
				return err
			}
			sites, err := agent.Sites(state)
			if err != nil {
				return err
			}
			a.show(struct {
				Sites []agent.SiteSummary `json:"sites"`
			}{sites}, func() { a.printSites(sites, state) })
			return nil
		},
	}
}

func (a *app) printSites(sites []agent.SiteSummary, state string) {
	if len(sites) == 0 {
		a.out.line(plain, "no site has been deployed with the state folder %s; each user has their own, and --state names another", state)
		return
	}
	var rows []row
	for _, site := range sites {
		running := "none"
		if site.AgentPID != 0 {
			running = fmt.Sprintf("pid %d", site.AgentPID)
		}
		var r row
		if site.Paused {
			r.style, running = yellow, running+", paused"
		}
		if site.Error != "" {
			r.style, r.output = red, []string{site.Error}
		}
		r.cells = []string{site.Name, strconv.Itoa(len(site.Workloads)), running, site.Directory, cmp.Or(site.Repository, site.Source)}
		rows = append(rows, r)
	}
	a.out.table([]string{"SITE", "WORKLOADS", "AGENT", "DIRECTORY", "SOURCE"}, rows)
}
