package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"refit/cmd/refit/internal/facts"
	"refit/spec"
)

func (a *app) factsCommand() *cobra.Command {
	var write bool
	var ssh sshFlags
	command := &cobra.Command{
		Use:     "facts",
		Short:   "Print this host's facts as JSON, under Ansible's names",
		Example: "  refit facts --write\n  refit facts --ssh --write",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if ssh.on {
				return a.factsBySSH(command, ssh, write)
			}
			gathered, err := facts.Gather(command.Context())
			if err != nil {
				return err
			}
			if gathered["distribution"] == nil {
				a.log.line(plain, "refit does not know Ansible's name for this distribution, so those facts are left out; `ansible -m setup` gathers them")
			}
			if !write {
				a.out.json(gathered.Prefixed())
				return nil
			}
			file, err := a.writeFacts(a.host, gathered)
			if err == nil {
				a.show(map[string][]string{"files": {file}}, func() { a.out.line(plain, "wrote %s", file) })
			}
			return err
		},
	}
	command.Flags().BoolVar(&write, "write", false, "save them as this host's file in the directory's folder of facts")
	ssh.add(command)
	return command
}

func (a *app) writeFacts(host string, gathered facts.Facts) (file string, err error) {
	dir, err := a.directory()
	if err != nil {
		return "", err
	}
	fsys, closeDir, err := openDirectory(dir)
	if err != nil {
		return "", err
	}
	defer func() { _ = closeDir() }()
	folder, names, err := spec.FactFiles(fsys, host)
	if err != nil {
		return "", err
	}
	if _, err := fs.Stat(fsys, folder); err != nil && !errors.Is(err, fs.ErrNotExist) { // as for a link that leaves the directory
		return "", err
	}
	folder = filepath.Join(dir, folder)
	for _, name := range names[1:] {
		if _, err := os.Lstat(filepath.Join(folder, name)); err == nil {
			return "", fmt.Errorf("%s has this host's facts, perhaps more than refit gathers; remove it first, or keep it", filepath.Join(folder, name))
		}
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	var text strings.Builder
	(&printer{w: &text}).json(gathered.Prefixed())
	file = filepath.Join(folder, names[0])
	return file, renameio.WriteFile(file, []byte(text.String()), 0o644)
}
