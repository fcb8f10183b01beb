package main

import (
	"errors"

	"github.com/spf13/cobra"

	"refit/cmd/refit/internal/vault"
)

func (a *app) fromVaultCommand() *cobra.Command {
	var passwords vault.PasswordFlags
	var converter vault.Converter
	var whole bool
	command := &cobra.Command{
		Use:   "from-vault [FILE...]",
		Short: "Turn Ansible Vault files and !vault values into secrets, in place",
		Long: `Turn Ansible Vault files and !vault values into secrets, in place: in the given files, or in the whole directory.
No secret reaches the disk in plain text, and nothing changes unless every file can be converted.
A variables file gets a secret for each value, so its keys become readable. Any other file is encrypted whole.`,
		Args: func(_ *cobra.Command, files []string) error {
			if whole && len(files) == 0 {
				return errors.New("--whole needs the names of the files")
			}
			return nil
		},
		RunE: func(command *cobra.Command, files []string) (err error) {
			if converter.Recipients, err = a.recipients(); err != nil {
				return err
			}
			converter.Passwords = passwords.Passwords(command.Context())
			dir, _ := a.directory() // it has been read
			if len(files) == 0 {
				if files, err = findFiles(dir, func(file, text string) bool { return vault.HasVault(within(dir, file), text) }); err != nil {
					return err
				}
			}
			return a.rewriteFiles(files, "the directory has nothing under Ansible Vault", func(file, text string) (rewrite, error) {
				var result vault.Encrypted
				if whole && vault.IsVault(text) {
					result, err = converter.Whole(text)
				} else {
					result, err = converter.File(within(dir, file), text)
				}
				return rewriteOf(result), err
			})
		},
	}
	flags := command.Flags()
	passwords.AddTo(flags)
	flags.BoolVar(&whole, "whole", false, "encrypt the given Vault files whole, even if they look like variables files")
	flags.BoolVar(&converter.PlainComments, "plain-comments", false, "leave the comments of a Vault file readable")
	flags.BoolVar(&converter.PlainTemplates, "plain-templates", false, "leave the templates of a Vault file readable, with any text that they hold")
	return command
}
