package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"refit/renderers"
	"refit/spec"
)

func (a *app) renderCommand() *cobra.Command {
	var out, compare string
	var opts renderOptions
	command := &cobra.Command{
		Use:   "render",
		Short: "Print each workload's hash, and write or compare its files",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if opts.reveal && (out == "" || !a.decrypts()) {
				return usageError{errors.New("--reveal needs --out and --identity, or --sops")}
			}
			ctx := command.Context()
			opts.hashesOnly = out == "" && compare == ""
			result, err := a.render(ctx, opts)
			if err != nil {
				return err
			}
			a.printFindings(result)
			files := layOut(result.Workloads, opts)
			if compare != "" && result.Valid {
				result.Differences, err = compareRendered(ctx, compare, files)
			} else if out != "" {
				err = a.writeRendered(ctx, out, files, opts.reveal)
			}
			if err != nil {
				return err
			}
			a.show(result, func() {
				if compare == "" {
					a.printHashes(result.Workloads, opts.allHosts)
				} else if result.Valid {
					a.printDifferences(compare, result.Differences)
				}
			})
			if len(result.Differences) > 0 {
				return exitDifferences
			}
			return failureIf(!result.Valid)
		},
	}
	flags := command.Flags()
	flags.StringVar(&out, "out", "", "write each file to `DIR`/NAME/<destination>, with placeholders for secrets")
	flags.StringVar(&compare, "compare", "", "compare with what --out wrote to `DIR`, and exit with 3 if that differs")
	flags.BoolVar(&opts.allHosts, "all-hosts", false, "for every host that the directory lists, each under DIR/HOST")
	flags.BoolVar(&opts.reveal, "reveal", false, "write the real values of secrets, in files that only you can read")
	command.MarkFlagsMutuallyExclusive("out", "compare")
	a.addSOPSFlag(command)
	return command
}

func (a *app) printHashes(workloads []renderedWorkload, allHosts bool) {
	first := 1
	if allHosts {
		first = 0
	}
	var rows []row
	for _, w := range workloads {
		rows = append(rows, row{cells: []string{w.Host, w.Name, string(w.Kind), w.Hash}[first:]})
	}
	if len(rows) > 0 {
		a.out.table([]string{"HOST", "NAME", "KIND", "HASH"}[first:], rows)
	}
}

type renderedFile struct {
	spec.File
	// folder is its workload's, and secret is set if that has secrets.
	folder string
	secret bool
}

// layOut maps each file's path under --out to the file.
func layOut(workloads []renderedWorkload, opts renderOptions) map[string]renderedFile {
	files := map[string]renderedFile{}
	for _, w := range workloads {
		folder := w.Name
		if opts.allHosts {
			folder = path.Join(w.Host, w.Name)
		}
		for _, file := range w.files {
			files[path.Join(folder, file.Path)] = renderedFile{file, folder, w.content.Secrets != nil}
		}
	}
	return files
}

// writeRendered deletes nothing: it cannot know that the rest of the folder is its own.
func (a *app) writeRendered(ctx context.Context, out string, files map[string]renderedFile, revealed bool) error {
	if err := os.MkdirAll(out, 0o700); err != nil { // rendered files may hold passwords
		return err
	}
	root, err := os.OpenRoot(out)
	if err != nil {
		return err
	}
	defer root.Close()

	folders, secrets := map[string]bool{}, false
	for name, file := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		if folders[file.folder], secrets = true, secrets || file.secret; file.secret && revealed {
			file.Mode &= 0o700
		}
		if err := writeInto(root, name, file.File); err != nil {
			return fmt.Errorf("writing into %s: %w", out, err)
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		_ = fs.WalkDir(root.FS(), folder, func(name string, entry fs.DirEntry, err error) error { // it only warns
			if _, written := files[name]; err == nil && !entry.IsDir() && !written {
				a.log.line(yellow, "warning: %s is not one of %s's files; if an earlier render left it, delete it", filepath.Join(out, name), path.Base(folder))
			}
			return ctx.Err()
		})
	}
	if secrets && !revealed && a.decrypts() {
		a.log.line(dim, "note: each secret is written as the placeholder %s; --reveal writes its value", renderers.Placeholder)
	}
	return ctx.Err()
}

func writeInto(root *os.Root, name string, file spec.File) error {
	if file.Folder {
		return root.MkdirAll(name, 0o755)
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) { // it may be read-only
		return err
	}
	if err := root.WriteFile(name, file.Content, 0o600); err != nil {
		return err
	}
	return root.Chmod(name, file.Mode)
}
