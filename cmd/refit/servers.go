package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"refit/agent"
	"refit/runtime"
)

func (a *app) serversCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "servers",
		Short: "List the physical servers, with their power and what their disks hold",
		Long: `List the physical servers, with their power, the machine that each holds, and what its disk holds.
It asks each BMC, and changes nothing. It exits with 1 if a BMC does not answer.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			servers, err := withSite(a, command, func(site *agent.Site) ([]runtime.Server, error) { return site.Servers(command.Context()) })
			if err != nil {
				return err
			}
			a.show(struct {
				Servers []runtime.Server `json:"servers"`
			}{servers}, func() {
				if len(servers) == 0 {
					a.out.line(plain, "the directory has no `servers` for this host")
				} else {
					printServers(a.out, servers)
				}
			})
			return failureIf(slices.ContainsFunc(servers, func(server runtime.Server) bool { return server.Error != "" }))
		},
	}
	command.AddCommand(a.serverDisksCommand(), a.forgetServerCommand())
	return command
}

func (a *app) serverDisksCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "disks SERVER",
		Short: "Boot a server from the network to list its disks, without writing to them",
		Long: `Boot a server from the network, list its UUID, MACs and disks, and power it off. Nothing is written.
A server that is on is refused.`,
		Args: oneServer,
		RunE: func(command *cobra.Command, args []string) error {
			name := args[0]
			if _, err := a.showServer(command, name); err != nil {
				return err
			}
			a.log.line(yellow, "This power-cycles %s: it boots from the network, and is then left off. No disk is written.", name)
			if err := a.confirm(command, yes, "power-cycle "+name, "Power-cycle "+name+"?", "nothing was changed"); err != nil {
				return err
			}
			inventory, err := withSite(a, command, func(site *agent.Site) (runtime.Inventory, error) {
				return site.InspectServer(command.Context(), name)
			})
			if err == nil {
				a.show(inventory, func() { printInventory(a.out, inventory) })
			}
			return err
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}

func (a *app) forgetServerCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "forget SERVER",
		Short: "Give up a server that is off for good, so that its machine can be removed or installed elsewhere",
		Long: `Drop what refit remembers of a server, on your word that it is off for good. Use it when a dead BMC keeps
its machine from being removed or installed elsewhere. The server's power and disk are left as they are.`,
		Args: oneServer,
		RunE: func(command *cobra.Command, args []string) error {
			name := args[0]
			servers, err := a.showServer(command, name)
			if err = cmp.Or(err, noMachineRuns(servers)); err != nil {
				return err
			}
			a.log.line(yellow, "refit will no longer know what the disk of %s holds, and may give its address to another.", name)
			if err := a.confirm(command, yes, "forget "+name, "Is "+name+" off for good?", "nothing was changed"); err != nil {
				return err
			}
			site, err := a.open(command, nil)
			if err == nil {
				err = site.ForgetServer(command.Context(), name)
			}
			if err == nil {
				a.show(struct {
					Forgotten string `json:"forgotten"`
				}{name}, func() { a.out.line(plain, "forgot %s", name) })
			}
			return err
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}

func oneServer(command *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("%s takes the name of one server", command.Name())
	}
	return nil
}

// showServer prints the server that a question is about.
func (a *app) showServer(command *cobra.Command, name string) ([]runtime.Server, error) {
	servers, err := withSite(a, command, func(site *agent.Site) ([]runtime.Server, error) { return site.ServersNamed(command.Context(), name) })
	if err == nil {
		printServers(a.log, servers)
	}
	return servers, err
}

// noMachineRuns refuses to forget a server that is known to be on, as its machine's address would be freed while in use.
func noMachineRuns(servers []runtime.Server) error {
	for _, server := range servers {
		if server.Power == "on" && server.Holder != "" {
			return fmt.Errorf("%s is on and holds %s, so it is not forgotten; switch it off first, as `refit stop` does", server.Name, server.Holder)
		}
	}
	return nil
}

func printInventory(p *printer, inventory runtime.Inventory) {
	p.line(plain, "UUID: %s", cmp.Or(inventory.UUID, "none"))
	p.line(plain, "MACs: %s", strings.Join(inventory.MACs, ", "))
	if len(inventory.Disks) == 0 {
		p.line(yellow, "no disk was found; the initrd of `netboot` may lack the driver for its controller")
		return
	}
	var rows []row
	for _, disk := range inventory.Disks {
		rows = append(rows, row{cells: []string{cmp.Or(disk.Serial, "-"), cmp.Or(disk.Model, "-"), diskSize(disk.Size), disk.Name}})
	}
	p.table([]string{"SERIAL", "MODEL", "SIZE", "DEVICE"}, rows)
}

// diskSize is in decimal units, as on a disk's label.
func diskSize(bytes int64) string {
	return units.CustomSize("%.1f %s", float64(bytes)/1e6, 1000, []string{"MB", "GB", "TB"})
}
