package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"filippo.io/age"
	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"refit/cmd/refit/internal/vault"
	"refit/internal/litter"
	"refit/internal/secret"
	"refit/internal/statefile"
	"refit/spec"
)

// longestSecret is far beyond any key or certificate.
const longestSecret = 1 << 20

func (a *app) secretCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "secret",
		Short: "Keep secrets in the directory, encrypted with age",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageError{errors.New("name one of keygen, encrypt, decrypt and rekey")}
		},
	}
	command.AddCommand(a.keygenCommand(), a.encryptCommand(), a.decryptCommand(), a.rekeyCommand())
	return command
}

func (a *app) keygenCommand() *cobra.Command {
	var out string
	command := &cobra.Command{
		Use:   "keygen",
		Short: "Print a new key, as age-keygen does",
		Long:  "Print a new key, as age-keygen does. With --out, write it to a file, and print only its public key.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			key, err := age.GenerateX25519Identity()
			if err != nil {
				return err
			}
			file := os.Stdout
			if out != "" {
				if file, err = os.OpenFile(out, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); errors.Is(err, fs.ErrExist) {
					return fmt.Errorf("%s exists, and secrets may depend on it; name another file, or find its public key in its comments", out)
				} else if err != nil {
					return err
				}
				defer file.Close()
			}
			if _, err := fmt.Fprintf(file, "# created: %s\n# public key: %s\n%s\n", time.Now().Format(time.RFC3339), key.Recipient(), key); err != nil {
				return err
			}
			if out != "" {
				if err := statefile.Sync(out); err != nil { // before anything is encrypted to it
					return err
				}
			}
			if !a.out.terminal || out != "" && !a.log.terminal { // where the terminal does not show it already
				a.log.line(plain, "Public key: %s", key.Recipient())
			}
			if public := key.Recipient().String(); out != "" {
				a.show(map[string]string{"public_key": public}, func() { a.out.line(plain, "%s", public) })
			}
			if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o044 != 0 {
				a.log.line(yellow, "warning: others can read that file; run `chmod 600` on it, or use --out")
			}
			return nil
		},
	}
	command.Flags().StringVar(&out, "out", "", "write it to a new `file` that only you can read")
	return command
}

func (a *app) encryptCommand() *cobra.Command {
	var files []string
	command := &cobra.Command{
		Use:   "encrypt",
		Short: "Encrypt one value from standard input, or every value of a file in place",
		Long: `Encrypt one value from standard input, to the directory's recipients, and print it for a variable.
A single line loses its line break. With --file, encrypt every value of a variables file in place.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // which are not repeated, as they may be the secret
				return errors.New("encrypt takes its value on standard input, or a file with --file")
			}
			return nil
		},
		RunE: func(*cobra.Command, []string) error {
			recipients, err := a.recipients()
			if err != nil {
				return err
			}
			if files != nil {
				return a.encryptFiles(files, recipients)
			}
			value, err := a.readValue()
			if err == nil {
				value, err = vault.Seal(value, recipients)
			}
			if err == nil {
				a.show(map[string]string{"value": value}, func() { a.out.line(plain, "%s", value) })
			}
			return err
		},
	}
	command.Flags().StringArrayVar(&files, "file", nil, "a variables `file`; its keys and comments stay")
	return command
}

func (a *app) readValue() (string, error) {
	var data []byte
	var err error
	if fd := int(os.Stdin.Fd()); term.IsTerminal(fd) {
		fmt.Fprint(a.log.w, "Value: ")
		data, err = term.ReadPassword(fd)
		fmt.Fprintln(a.log.w)
	} else {
		data, err = io.ReadAll(io.LimitReader(os.Stdin, longestSecret+1))
	}
	value := string(data)
	if line, rest, _ := strings.Cut(value, "\n"); rest == "" {
		value = strings.TrimSuffix(line, "\r")
	}
	switch {
	case err != nil:
		return "", err
	case value == "":
		return "", errors.New("standard input is empty; pipe the value in")
	case len(data) > longestSecret:
		return "", errors.New("the value is larger than 1 MiB; put it in a volume")
	case !utf8.ValidString(value):
		return "", errors.New("the value is no UTF-8 text; encode it with base64, and use `| b64decode` where it is needed")
	}
	return value, nil
}

func (a *app) decryptCommand() *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:   "decrypt",
		Short: "Print the secret of a value from standard input, or a file with its secrets decrypted",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) (err error) {
			var text string
			if key := secret.Open(a.identity); file != "" {
				text, _, err = convertFile(file, func(text string) (string, int, error) { return vault.Decrypt(text, key) })
			} else if data, readErr := io.ReadAll(io.LimitReader(os.Stdin, 2*longestSecret)); readErr != nil {
				err = readErr
			} else {
				words := strings.SplitN(string(data), secret.Tag, 2) // so that a whole line of YAML will do
				text, err = key.Decrypt(strings.Trim(words[len(words)-1], " \t\r\n\"'"))
			}
			if err != nil {
				return err
			}
			a.show(map[string]string{"value": text}, func() {
				if a.out.terminal {
					a.out.lines(plain, text)
				} else {
					_, err = io.WriteString(a.out.w, text)
				}
			})
			return err
		},
	}
	command.Flags().StringVar(&file, "file", "", "a variables `file`, which is left as it is")
	return command
}

func (a *app) recipients() ([]string, error) {
	dir, err := a.directory()
	if err != nil {
		return nil, err
	}
	fsys, closeDir, err := openDirectory(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = closeDir() }()
	recipients, err := spec.Recipients(fsys)
	if err == nil && len(recipients) == 0 {
		err = errors.New("the directory has no recipients; make a key with `refit secret keygen`, and add `recipients: [PUBLIC-KEY]` to refit.yaml")
	}
	return recipients, err
}

// rewrite is a file's new text.
type rewrite struct {
	File    string `json:"file"`
	Secrets int    `json:"secrets"`
	text    string
}

func (a *app) rekeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rekey",
		Short: "Encrypt every secret of the directory anew, to its present recipients",
		Long:  "Encrypt every secret of the directory anew, to its present recipients. That restarts nothing.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			recipients, err := a.recipients()
			if err != nil {
				return err
			}
			dir, _ := a.directory() // it has been read
			files, err := filesWithSecrets(dir)
			if err != nil {
				return err
			}
			key := secret.Open(a.identity)
			return a.rewriteFiles(files, func(_, text string) (string, int, error) { return vault.Rekey(text, key, recipients) })
		},
	}
}

// filesWithSecrets does not go by the spec, as files for other hosts count too. Folders with a
// refit.yaml of their own have recipients of their own.
func filesWithSecrets(dir string) (files []string, err error) {
	const largest = 32 << 20
	err = filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if _, err := os.Stat(filepath.Join(path, "refit.yaml")); entry.IsDir() && path != dir+"/" && (err == nil || litter.Is(entry.Name())) {
			return fs.SkipDir
		}
		if info, err := entry.Info(); err != nil || !info.Mode().IsRegular() || info.Size() > largest || litter.Is(entry.Name()) {
			return err
		}
		data, err := os.ReadFile(path)
		if strings.Contains(string(data), secret.Tag) && strings.Contains(string(data), secret.Prefix[:8]) {
			files = append(files, path)
		}
		return err
	})
	return files, err
}

func (a *app) encryptFiles(files, recipients []string) error {
	return a.rewriteFiles(files, func(file, text string) (string, int, error) {
		if name := filepath.Base(file); name == "refit.yaml" || filepath.Base(filepath.Dir(file)) == "refit.d" {
			return "", 0, errors.New("only variables can be secrets; move them to a file under vars_files, and encrypt that")
		}
		result, err := vault.Encrypt(text, recipients)
		for _, line := range result.Left {
			a.log.line(yellow, "%s:%d: warning: left in plain text, as it is a template or a boolean; if it is neither, write it as !raw \"...\"", file, line)
		}
		return result.Text, result.Count, err
	})
}

// rewriteFiles writes nothing unless every file can be converted.
func (a *app) rewriteFiles(files []string, convert func(file, text string) (string, int, error)) error {
	rewrites := []rewrite{}
	for _, file := range files {
		text, secrets, err := convertFile(file, func(text string) (string, int, error) { return convert(file, text) })
		if err != nil {
			return err
		}
		rewrites = append(rewrites, rewrite{file, secrets, text})
	}
	for _, r := range rewrites {
		target, err := filepath.EvalSymlinks(r.File)
		if err == nil && r.Secrets > 0 {
			err = replaceFile(target, r.text)
		}
		if err != nil {
			return err
		}
	}
	a.show(map[string][]rewrite{"files": rewrites}, func() {
		for _, r := range rewrites {
			a.out.line(plain, "%s: encrypted %s", r.File, count(r.Secrets, "value"))
		}
		if len(rewrites) == 0 {
			a.out.line(plain, "the directory has no secrets")
		}
	})
	return nil
}

// replaceFile keeps the file's mode and, if root does it, its owner, who could otherwise no longer edit it.
func replaceFile(path, text string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // nothing is left once it has replaced the file
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(int(stat.Uid), int(stat.Gid)) // only root may give a file away
	}
	if _, err := file.WriteString(text); err != nil {
		return err
	}
	return cmp.Or(file.CloseAtomicallyReplace(), statefile.SyncDir(filepath.Dir(path)))
}

func convertFile(file string, convert func(text string) (string, int, error)) (string, int, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", 0, err
	}
	text, secrets, err := convert(string(data))
	if err == nil {
		return text, secrets, nil
	}
	problem := &spec.Problem{Pos: spec.Pos{File: file}, Message: fmt.Sprintf("%v; nothing was changed", err)}
	if fault, ok := errors.AsType[*vault.Fault](err); ok {
		problem.Line = fault.Line
	}
	return "", 0, problem
}
