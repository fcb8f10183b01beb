package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"refit/cmd/refit/internal/importer"
	"refit/cmd/refit/internal/vault"
)

func (a *app) importKollaCommand(out, site *string) *cobra.Command {
	var options importer.KollaOptions
	var passwords vault.PasswordFlags
	command := &cobra.Command{
		Use:   "kolla --kolla-ansible FOLDER --inventory PATH [-- ANSIBLE-OPTION...]",
		Short: "Import a cloud that Kolla-Ansible deployed, with its templates and overrides",
		Long: `Write a directory for all hosts of a cloud that Kolla-Ansible deployed. Run it where you run kolla-ansible.

It runs Kolla's genconfig in check mode, so nothing changes on the hosts, and compares each file with what refit
renders. Passwords are encrypted to the key of --identity. Run it again after a Kolla upgrade: your own files stay.`,
		Args: func(command *cobra.Command, args []string) error {
			switch {
			case len(args) > 0 && command.ArgsLenAtDash() != 0:
				return usageError{fmt.Errorf("%q is no option of refit; put `--` before those for ansible-playbook", args[0])}
			case options.KollaAnsible == "" || options.Inventory == "":
				return usageError{errors.New("name Kolla-Ansible's checkout or virtual environment with --kolla-ansible, and the inventory with --inventory")}
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			absolute, err := filepath.Abs(*out)
			if err != nil {
				return err
			}
			options.Out, options.Site, options.DefaultSite, options.Identity = *out, *site, siteNameFor(absolute), a.identity
			options.AnsibleArgs, options.VaultPasswords = args, passwords.Passwords(command.Context())
			options.Progress = func(role string) { a.log.line(plain, "genconfig, in check mode: %s", role) }
			cloud, err := importer.Kolla(command.Context(), options)
			if err != nil {
				return err
			}
			a.show(cloud, func() { a.printCloud(cloud) })
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.KollaAnsible, "kolla-ansible", "", "Kolla-Ansible's checkout, or the `folder` that it is installed in, such as a virtual environment")
	flags.StringVarP(&options.Inventory, "inventory", "i", "", "the inventory's file or folder, as a `path`")
	flags.StringVar(&options.ConfigDir, "configdir", "/etc/kolla", "the `folder` with globals.yml, passwords.yml and config/")
	flags.StringArrayVar(&options.Recipients, "recipient", nil, "a further public `key` to encrypt to, such as the hosts'")
	flags.BoolVar(&options.PlainTemplates, "plain-templates", false, "leave the templates of a Vault file readable, with any text that they hold")
	passwords.AddTo(flags)
	return command
}

func (a *app) printCloud(cloud *importer.Cloud) {
	a.out.line(green, "imported %s on %s as site %s: %s", count(len(cloud.Workloads), "container"), count(len(cloud.Hosts), "host"),
		cloud.Site, strings.Join(cloud.Workloads, ", "))
	a.out.line(plain, "rendered to the same bytes as genconfig's: %d of %s", cloud.Identical, count(cloud.Files, "file"))
	if len(cloud.Kept) > 0 {
		a.out.line(yellow, "kept as genconfig made them, so no edit reaches them until you import again:")
	}
	for _, file := range slices.CompactFunc(slices.Clone(cloud.Kept), func(a, b importer.KeptFile) bool { return a.Workload == b.Workload && a.Path == b.Path }) {
		a.out.line(plain, "  %s: %s: %s", file.Workload, file.Path, file.Reason)
	}
	if len(cloud.Notes) > 0 {
		a.out.line(yellow, "notes:")
	}
	a.printNotes(cloud.Notes)
	a.printPrivate(cloud.Out, cloud.PrivateFiles)
	if cloud.Again {
		a.out.line(plain, "next: commit %s, and on each host run `refit plan --adopt`, then `refit deploy --adopt`", cloud.Out)
	} else {
		a.out.line(plain, "next: bring %s and the key to each host, and there run `refit plan --adopt`, then `refit deploy --adopt`, one host at a time", cloud.Out)
	}
}
