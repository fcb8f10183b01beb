package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/cmd/refit/internal/vault"
	"refit/internal/lazy"
	"refit/internal/secret"
	"refit/internal/sops"
)

func (k *kollaImport) converter() vault.Converter {
	return vault.Converter{Passwords: k.VaultPasswords, Recipients: k.Recipients, PlainTemplates: k.PlainTemplates}
}

// addEncrypted adds one of the operator's files, with age in place of Ansible Vault, and every password encrypted.
func (k *kollaImport) addEncrypted(name string, file content) (err error) {
	converted := vault.Encrypted{Text: string(file.data)}
	switch {
	case sops.HasValue(file.data):
		return errSOPS
	case name == passwordsFile:
		converted, err = k.converter().AllVariables(converted.Text)
	case within(name, overridesFolder): // it reaches a container as text, so it can only be a secret as a whole
		if vault.IsVault(converted.Text) {
			converted, err = k.converter().Whole(converted.Text)
		}
	case vault.HasVault(name, converted.Text):
		converted, err = k.converter().File(name, converted.Text)
	}
	if converted.Whole {
		name += ageSuffix
	}
	if file.data = []byte(converted.Text); converted.Count > 0 {
		file.mode = 0o644
	}
	k.add(name, file)
	return err
}

// plainText gives a file as Ansible can read it without a key, and its name then.
func (k *kollaImport) plainText(name string, data []byte) (string, []byte, error) {
	switch text := string(data); {
	case secret.IsFile(data) && strings.HasSuffix(name, ageSuffix):
		plain, err := k.key.DecryptFile(data)
		return strings.TrimSuffix(name, ageSuffix), plain, err
	case vault.IsVault(text):
		plain, err := vault.OpenVault(text, k.VaultPasswords)
		return name, []byte(plain), err
	case sops.HasValue(data):
		return "", nil, errSOPS
	case within(name, overridesFolder):
		return name, data, nil
	case vault.HasVault(name, text):
		plain, err := vault.PlainText(text, k.VaultPasswords)
		return name, []byte(plain), err
	}
	plain, _, err := vault.Decrypt(string(data), k.key)
	return name, rawValue.ReplaceAll([]byte(plain), []byte("$1!unsafe$2")), err
}

var (
	errSOPS  = errors.New("it is encrypted with SOPS, which Kolla does not read; put it there decrypted, as you do for kolla-ansible")
	rawValue = lazy.MustCompile(`([:-]\s+)` + rawTag + `(\s)`)
)

// mergePasswords adds those that a Kolla upgrade has brought.
func (k *kollaImport) mergePasswords(ours, theirs []byte) error {
	var have, offered map[string]yaml.Node
	if yaml.Unmarshal(ours, &have) != nil || yaml.Unmarshal(theirs, &offered) != nil {
		return errNoPasswords
	}
	var more page
	for _, name := range sortedKeys(offered) {
		value := offered[name]
		if kept, found := have[name]; !found {
			more.entry("", name, &value)
			k.notes.add("", "%s gains %s from Kolla's copy", passwordsFile, name)
		} else if !sameValue(&kept, &value) {
			k.notes.add("", "%s in %s differs from Kolla's copy; yours is kept, and was used", name, passwordsFile)
		}
	}
	if more.Len() == 0 || more.err != nil {
		return more.err
	}
	encrypted, err := k.converter().AllVariables(more.String())
	file := k.own[passwordsFile]
	file.data = slices.Concat(bytes.TrimRight(file.data, "\r\n"), []byte("\n"+encrypted.Text))
	k.add(passwordsFile, file)
	return err
}

// sameValue takes a number for its text, as encrypting does, and ignores the order of keys.
func sameValue(a, b *yaml.Node) bool {
	return slices.Equal(passwordsIn(a, "").sorted(), passwordsIn(b, "").sorted())
}

// errNoPasswords stands for the parser's error, which may quote one.
var errNoPasswords = errors.New("it is no YAML of `name: value` lines, each name once; correct it")

// password is a secret variable's value, and the expression that gives it.
type password struct{ value, expression string }

// passwords are sorted, the longest first.
type passwords []password

// readPasswords takes all of passwords.yml, and the encrypted variables of the other files.
func (k *kollaImport) readPasswords() error {
	_, plain, err := k.plainText(passwordsFile, k.own[passwordsFile].data)
	if err == nil {
		k.passwords, err = variablesIn(plain)
	}
	if err != nil {
		return inFile(passwordsFile, err)
	}
	for name, file := range k.own {
		if name == passwordsFile || within(name, overridesFolder) {
			continue
		}
		variables, _ := variablesIn(file.data) // an inventory need not be YAML
		for _, v := range variables {
			if plain, err := k.key.Decrypt(v.value); err == nil && plain != "" {
				k.passwords = append(k.passwords, password{plain, v.expression})
			}
		}
	}
	k.passwords = k.passwords.sorted()
	return nil
}

func variablesIn(text []byte) (all passwords, _ error) {
	var variables map[string]yaml.Node
	if yaml.Unmarshal(text, &variables) != nil {
		return nil, errNoPasswords
	}
	for name, value := range variables {
		all = append(all, passwordsIn(&value, name)...)
	}
	return all, nil
}

func passwordsIn(n *yaml.Node, expression string) (found passwords) {
	switch n.Kind {
	case yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			found = append(found, passwordsIn(pair[1], fmt.Sprintf("%s['%s']", expression, pair[0].Value))...)
		}
	case yaml.SequenceNode:
		for i, item := range n.Content {
			found = append(found, passwordsIn(item, fmt.Sprintf("%s[%d]", expression, i))...)
		}
	case yaml.ScalarNode:
		if n.Value != "" && n.Tag != "!!null" && n.Tag != "!!bool" {
			found = passwords{{n.Value, expression}}
		}
	}
	return found
}

func (all passwords) sorted() passwords {
	slices.SortFunc(all, func(a, b password) int {
		return cmp.Or(len(b.value)-len(a.value), cmp.Compare(a.expression, b.expression))
	})
	return all
}

// refer puts each password's variable in its place. A short one, which may be a word such as nova, counts only as the whole text.
func (all passwords) refer(text string) string {
	const shortest = 8
	var pairs []string
	for _, p := range all {
		if p.value == text || len(p.value) >= shortest && strings.Contains(text, p.value) {
			pairs = append(pairs, p.value, "{{ "+p.expression+" }}")
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// mask hides them in what Ansible has printed, also a key's single lines.
func (all passwords) mask(text string) string {
	const shortest = 4
	for _, p := range all {
		for part := range strings.SplitSeq(p.value, "\n") {
			if len(part) >= shortest {
				text = strings.ReplaceAll(text, part, "********")
			}
		}
	}
	return text
}
