package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"refit/agent"
	"refit/runtime"
)

// installFlags are --install and --reinstall.
type installFlags struct{ on, again bool }

// installs returns what --install puts at stake, or nothing without that flag.
func (a *app) installs(command *cobra.Command, names []string, flags installFlags, ssh sshFlags) ([]agent.Install, error) {
	switch {
	case !flags.on && flags.again:
		return nil, usageError{errors.New("--reinstall needs --install")}
	case !flags.on:
		return nil, nil
	case len(names) == 0:
		return nil, usageError{fmt.Errorf("--install erases disks, so name each machine, as in `refit %s --install db`", command.Name())}
	case ssh.on:
		return nil, usageError{fmt.Errorf("--install does not work with --ssh; send the directory with `refit deploy --ssh`, and then run `refit %s --install %s` on the host that drives the machine",
			command.Name(), strings.Join(names, " "))}
	}
	return withSite(a, command, func(site *agent.Site) ([]agent.Install, error) {
		return site.Installs(command.Context(), names, flags.again)
	})
}

// confirmInstalls lists what is at stake, and returns it if the operator agrees.
func (a *app) confirmInstalls(command *cobra.Command, names []string, flags installFlags, ssh sshFlags, yes bool) ([]agent.Install, error) {
	if yes && !flags.on {
		return nil, usageError{errors.New("--yes needs --install, as deploy asks nothing else")}
	}
	installs, err := a.installs(command, names, flags, ssh)
	if err != nil {
		return nil, err
	}
	printInstalls(a.log, installs) // where the question goes
	var erased []string
	for _, install := range installs {
		if len(install.Servers) > 0 {
			erased = append(erased, install.Name)
		}
	}
	if len(erased) == 0 {
		return installs, nil
	}
	return installs, a.confirm(command, yes, "erase these disks", "Install "+strings.Join(erased, ", ")+"? Any disk in this list may be erased.", "nothing was changed")
}

// confirm asks unless yes is set, and refuses where it cannot ask.
func (a *app) confirm(command *cobra.Command, yes bool, act, question, refusal string) error {
	switch {
	case yes:
		return nil
	case !canAsk():
		return errNoTerminal(act)
	}
	return a.ask(command.Context(), question, refusal)
}

func printInstalls(p *printer, installs []agent.Install) {
	for _, install := range installs {
		if len(install.Servers) == 0 {
			p.line(plain, "%s needs no install, so its disk is kept; add --reinstall to erase it anyway", install.Name)
			continue
		}
		p.line(yellow, "%s is to be installed from %s, as %s.", install.Name, install.Image, cmp.Or(install.Reason, "--reinstall asks for it"))
		if len(install.Servers) == 1 {
			p.line(plain, "That erases this disk:")
		} else {
			p.line(plain, "That erases the first of these disks, and the next each time that an attempt fails:")
		}
		printServers(p, install.Servers)
		for _, server := range install.Servers {
			switch {
			case server.Power != "on":
			case server.Holder != "":
				p.line(yellow, "%s is on, and will be shut down.", server.Name)
			default:
				p.line(red, "%s is on, and will be shut down if it is tried. refit does not know what it runs, so make sure that %s is the BMC of %[1]s.", server.Name, server.BMC)
			}
		}
	}
}

func printServers(p *printer, servers []runtime.Server) {
	var rows []row
	for _, server := range servers {
		r := row{cells: []string{server.Name, cmp.Or(server.Power, "unknown"), cmp.Or(server.Holder, "-"), server.Disk, server.Contents}}
		if server.Error != "" {
			r.style, r.output = red, []string{server.Error}
		}
		rows = append(rows, r)
	}
	p.table([]string{"SERVER", "POWER", "HOLDER", "DISK", "CONTENTS"}, rows)
}
