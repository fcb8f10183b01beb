package vault

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"
	"golang.org/x/term"
)

// PasswordFlags are Ansible's ways to give the passwords of Vault.
type PasswordFlags struct {
	files, ids []string
	ask        bool
}

// AddTo declares the flags.
func (f *PasswordFlags) AddTo(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.files, "vault-password-file", nil, "a `file` with Vault's password, or a program that prints it (default $ANSIBLE_VAULT_PASSWORD_FILE)")
	flags.StringArrayVar(&f.ids, "vault-id", nil, "the same as `ID@FILE` or ID@prompt (default $ANSIBLE_VAULT_IDENTITY_LIST)")
	flags.BoolVarP(&f.ask, "ask-vault-pass", "J", false, "ask for the password, as is done if nothing else gives one")
}

// Passwords reads, runs and asks once, when the first one is needed.
func (f *PasswordFlags) Passwords(ctx context.Context) Passwords {
	return sync.OnceValues(func() (passwords []string, err error) {
		for _, from := range f.sources() {
			password, err := from.read(ctx)
			if err != nil {
				return nil, err
			} else if password == "" {
				return nil, fmt.Errorf("the password from %s is empty", from.place)
			}
			passwords = append(passwords, password)
		}
		return passwords, nil
	})
}

// source has a file as its place, or else prompt.
type source struct{ id, place string }

const prompt = "prompt"

func (f *PasswordFlags) sources() (all []source) {
	for _, text := range slices.Concat(f.ids, strings.Split(os.Getenv("ANSIBLE_VAULT_IDENTITY_LIST"), ",")) {
		if id, place, labelled := strings.Cut(strings.TrimSpace(text), "@"); labelled {
			all = append(all, source{id, place})
		} else if id != "" {
			all = append(all, source{place: id})
		}
	}
	for _, file := range slices.Concat(f.files, []string{os.Getenv("ANSIBLE_VAULT_PASSWORD_FILE")}) {
		if file != "" {
			all = append(all, source{place: file})
		}
	}
	if f.ask || all == nil {
		all = append(all, source{place: prompt})
	}
	return all
}

func (s source) read(ctx context.Context) (string, error) {
	const spaces = " \t\r\n\v\f"
	if s.place == prompt {
		typed, err := s.ask(ctx)
		return strings.Trim(typed, spaces), err
	}
	path := s.place
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome { // which no shell expands behind an @
		path = filepath.Join(os.Getenv("HOME"), rest)
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
		return s.run(ctx, path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the password file %s: %w", path, errors.Unwrap(err))
	}
	return strings.Trim(string(data), spaces), nil
}

func (s source) run(ctx context.Context, path string) (string, error) {
	program, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, program)
	if s.id != "" && strings.HasSuffix(strings.TrimSuffix(path, filepath.Ext(path)), "-client") {
		command.Args = append(command.Args, "--vault-id", s.id)
	}
	command.Stdin, command.Stderr = os.Stdin, os.Stderr
	printed, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("the password program %s failed (%w); if it is the password itself, run `chmod -x` on it", path, err)
	}
	return strings.Trim(string(printed), "\r\n"), nil
}

func (s source) ask(ctx context.Context) (string, error) {
	fd := int(os.Stdin.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return "", errors.New("this needs Vault's password, and there is no terminal to ask on; name it with --vault-password-file or $ANSIBLE_VAULT_PASSWORD_FILE")
	}
	if s.id == "" {
		fmt.Fprint(os.Stderr, "Vault password: ")
	} else {
		fmt.Fprintf(os.Stderr, "Vault password (%s): ", s.id)
	}
	defer fmt.Fprintln(os.Stderr)
	var typed []byte
	done := make(chan error, 1)
	go func() {
		var err error
		typed, err = term.ReadPassword(fd)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", errors.Join(ctx.Err(), term.Restore(fd, state))
	case err := <-done:
		return string(typed), err
	}
}
