package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) addCompletions(root *cobra.Command) {
	a.completeOperands(root)
	// These fail only for a flag that does not exist.
	_ = root.MarkPersistentFlagDirname("config")
	_ = root.MarkPersistentFlagDirname("state")
	_ = root.RegisterFlagCompletionFunc("host", cobra.NoFileCompletions)
	_ = root.RegisterFlagCompletionFunc("output", func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return strings.Fields("text json " + command.Annotations[extraFormat]), cobra.ShellCompDirectiveNoFileComp
	})
}

// completeOperands goes by each command's usage line, so a new one that takes a NAME needs nothing more.
func (a *app) completeOperands(parent *cobra.Command) {
	for _, command := range parent.Commands() {
		switch _, operands, _ := strings.Cut(command.Use, " "); operands {
		case "NAME", "NAME [-- COMMAND...]", "[NAME]", "NAME...", "[NAME...]":
			command.ValidArgsFunction = a.completeName
		case "SERVER":
			command.ValidArgsFunction = a.completeName
		case "":
			command.ValidArgsFunction = cobra.NoFileCompletions
		}
		a.completeOperands(command)
	}
}

// completeName offers nothing where there is no site: a prompt is no place for an error.
func (a *app) completeName(command *cobra.Command, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(given) > 0 && !strings.Contains(command.Use, "NAME...") || a.start(command) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	site, err := a.open(command, nil)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	names, bridges := site.Names()
	if slices.Contains([]string{"plan", "deploy", "reconfigure", "history"}, command.Name()) {
		names = append(names, bridges...)
	}
	if strings.HasSuffix(command.Use, " SERVER") {
		names = site.ServerNames()
	}
	return slices.DeleteFunc(names, func(name string) bool {
		// The name of a workload that is invalid may hold anything, and shells expand what they are offered.
		return !strings.HasPrefix(name, prefix) || slices.Contains(given, name) || strings.ContainsFunc(name, isSpecial)
	}), cobra.ShellCompDirectiveNoFileComp
}

func isSpecial(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", r)
}
