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
	"time"
	"unicode/utf8"

	"filippo.io/age"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"refit/cmd/refit/internal/vault"
	"refit/internal/secret"
	"refit/internal/sops"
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
			return usageError{errors.New("name one of keygen, encrypt, decrypt, rekey and from-vault")}
		},
	}
	command.AddCommand(a.keygenCommand(), a.encryptCommand(), a.decryptCommand(), a.rekeyCommand(), a.fromVaultCommand())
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
	var whole, out string
	command := &cobra.Command{
		Use:   "encrypt",
		Short: "Encrypt one value from standard input, every value of a file in place, or a whole file",
		Long: `Encrypt one value from standard input, to the directory's recipients, and print it for a variable.
A single line loses its line break. With --file, encrypt every value of a variables file in place.
With --whole, encrypt any file into FILE.age, for the key secret under files.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // which are not repeated, as they may be the secret
				return errors.New("encrypt takes its value on standard input, or a file with --file or --whole")
			}
			if out != "" && whole == "" || out == "" && whole == "-" {
				return errors.New("--out names the file that --whole writes, and `--whole -` needs it")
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
			if whole != "" {
				return a.encryptWhole(whole, cmp.Or(out, whole+".age"), recipients)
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
	command.Flags().StringVar(&whole, "whole", "", "any `file`, or - for standard input")
	command.Flags().StringVar(&out, "out", "", "the `file` that --whole writes (default FILE.age)")
	command.MarkFlagsMutuallyExclusive("file", "whole")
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
				text, err = decryptFile(file, key)
			} else if data, readErr := io.ReadAll(io.LimitReader(os.Stdin, 2*longestSecret)); readErr != nil {
				err = readErr
			} else {
				words := strings.SplitN(string(data), secret.Tag, 2) // so that a whole line of YAML will do
				text, err = key.Decrypt(strings.Trim(strings.TrimPrefix(words[len(words)-1], "-typed"), " \t\r\n\"'"))
			}
			if err != nil {
				return err
			}
			if !utf8.ValidString(text) && (a.json() || a.out.terminal) {
				return errors.New("the secret is no text; send the output to a file or a program, without -o json")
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
	command.Flags().StringVar(&file, "file", "", "a variables `file` or one that is encrypted whole, which is left as it is")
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

func decryptFile(file string, key *secret.Identity) (string, error) {
	r, err := convertFile(file, func(_, text string) (r rewrite, err error) {
		if secret.IsFile([]byte(text)) {
			data, err := key.DecryptFile([]byte(text))
			return rewrite{text: string(data)}, err
		}
		if vault.IsVault(text) || sops.Recognise(file, []byte(text)) != nil {
			return r, errors.New("another program encrypted this; use `sops decrypt` or `ansible-vault view`")
		}
		r.text, _, err = vault.Decrypt(text, key)
		return r, err
	})
	return r.text, err
}

func (a *app) encryptFiles(files, recipients []string) error {
	return a.rewriteFiles(files, "the directory has no secrets", func(file, text string) (rewrite, error) {
		if name := filepath.Base(file); name == "refit.yaml" || filepath.Base(filepath.Dir(file)) == "refit.d" {
			return rewrite{}, errors.New("only variables can be secrets; move them to a file under vars_files, and encrypt that")
		}
		result, err := vault.Encrypt(text, recipients)
		return rewriteOf(result), err
	})
}

// encryptWhole leaves the plain file, which may be the only copy that anyone can read.
func (a *app) encryptWhole(file, out string, recipients []string) (err error) {
	from := os.Stdin
	if file != "-" {
		if from, err = os.Open(file); err != nil {
			return err
		}
		defer from.Close()
	}
	data, err := io.ReadAll(io.LimitReader(from, secret.MaxFileSize+1))
	switch existing, _ := os.ReadFile(out); {
	case err != nil:
		return err
	case len(data) == 0:
		return fmt.Errorf("%s is empty; nothing was changed", from.Name())
	case secret.IsFile(data):
		return fmt.Errorf("%s is encrypted already; deliver it under files as `{secret: FILE}`", from.Name())
	case vault.IsVault(string(data)):
		return fmt.Errorf("%s is under Ansible Vault; %s", from.Name(), secret.ConvertVault)
	case len(existing) > 0 && !secret.IsFile(existing):
		return fmt.Errorf("%s exists, and is no file of age; remove it, or name another with --out", out)
	}
	if data, err = secret.EncryptFile(data, recipients); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(out), 0o755); err != nil {
		return err
	}
	rewrites := []rewrite{{File: out, Secrets: 1, Whole: true, text: string(data)}}
	if err := replaceFiles(rewrites); err != nil {
		return err
	}
	a.showRewrites(rewrites, "")
	if file != "-" {
		a.log.line(dim, "note: %s is still there in plain text; delete it, or keep it out of the repository", file)
	}
	return nil
}
