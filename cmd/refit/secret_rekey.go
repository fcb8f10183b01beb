package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"refit/cmd/refit/internal/perhost"
	"refit/cmd/refit/internal/vault"
	"refit/internal/secret"
	"refit/renderers"
)

func (a *app) rekeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rekey",
		Short: "Encrypt every secret of the directory anew, to its present recipients",
		Long:  "Encrypt every secret of the directory anew, to its present recipients. That restarts nothing.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			recipients, err := a.recipients()
			if err != nil {
				return err
			}
			key := secret.Open(a.identity)
			files, err := a.filesToRekey(command.Context(), key)
			if err != nil {
				return err
			}
			return a.rewriteFiles(files, "the directory has no secrets", func(_, text string) (r rewrite, err error) {
				if !secret.IsFile([]byte(text)) {
					r.text, r.Secrets, err = vault.Rekey(text, key, recipients)
					return r, err
				}
				data, err := key.DecryptFile([]byte(text))
				if err == nil {
					data, err = secret.EncryptFile(data, recipients)
				}
				return rewrite{Secrets: 1, Whole: true, text: string(data)}, err
			})
		},
	}
}

// filesToRekey leaves out the files of age that are for someone else: those that a workload gets encrypted, and unused ones for other keys.
func (a *app) filesToRekey(ctx context.Context, key *secret.Identity) ([]string, error) {
	dir, _ := a.directory() // it has been read
	fsys, closeDir, err := openDirectory(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = closeDir() }()
	var isSecret map[string]bool
	files, err := findFiles(dir, func(path, text string) bool {
		if !secret.IsFile([]byte(text)) {
			return strings.Contains(text, secret.Tag) && strings.Contains(text, secret.Prefix[:8])
		}
		if isSecret == nil {
			isSecret = a.deliveredFiles(ctx, fsys)
		}
		if ctx.Err() != nil {
			return false
		}
		asSecret, used := isSecret[within(dir, path)]
		switch _, err := key.DecryptFile([]byte(text)); {
		case used && !asSecret:
			a.log.line(yellow, "%s: warning: left as it is, as a workload gets it encrypted", path)
		case !used && errors.Is(err, secret.ErrOtherKey):
			a.log.line(yellow, "%s: warning: left as it is, as the key does not open it", path)
		default:
			return true
		}
		return false
	})
	return files, cmp.Or(ctx.Err(), err)
}

// deliveredFiles has each file that some host's workloads are made from, and says whether it is under `secret`.
// It is incomplete if the context ends.
func (a *app) deliveredFiles(ctx context.Context, fsys fs.FS) map[string]bool {
	isSecret, directory := map[string]bool{}, renderers.Open(fsys)
	hosts, _ := a.listedHosts(ctx, directory)
	_ = perhost.Each(ctx, hosts, func(host string) *renderers.Site {
		site, _ := directory.Render(host) // what is invalid counts as unused
		return site
	}, func(_ string, site *renderers.Site) {
		for _, w := range site.Workloads {
			for _, inputs := range w.Inputs {
				for _, input := range inputs {
					isSecret[input.Name] = isSecret[input.Name] || w.Secrets != nil && w.Secrets.Variables[input.Name] != ""
				}
			}
		}
	})
	return isSecret
}
