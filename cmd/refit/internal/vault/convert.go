package vault

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"refit/internal/lazy"
	"refit/internal/secret"
)

// Converter turns what is under Ansible Vault into age secrets, in memory.
type Converter struct {
	Passwords  Passwords
	Recipients []string
	// PlainComments and PlainTemplates let those of a Vault file be written in plain text.
	PlainComments, PlainTemplates bool
}

// Variables converts every value of a YAML file that is under Vault whole, and only the !vault values of any other.
func (c Converter) Variables(text string) (Encrypted, error) { return c.convert(text, false) }

// AllVariables is Variables, but encrypts the values that were in plain text too.
func (c Converter) AllVariables(text string) (Encrypted, error) { return c.convert(text, true) }

// File converts whatever a file has under Vault. Its path, from the top of the directory, tells whether it is meant to hold variables.
func (c Converter) File(path, text string) (Encrypted, error) {
	if !IsVault(text) && !inlineVault.MatchString(text) {
		return Encrypted{Text: text}, nil
	} else if !IsVault(text) {
		return c.Variables(text)
	}
	plain, err := OpenVault(text, c.Passwords)
	if err != nil {
		return Encrypted{}, err
	}
	if err := checkVariables(plain); err == nil && isPlaceForVariables(path) {
		return c.opened(plain)
	}
	return c.whole(plain)
}

// Whole converts a Vault file into a file of age, whatever it holds.
func (c Converter) Whole(text string) (Encrypted, error) {
	plain, err := OpenVault(text, c.Passwords)
	if err != nil {
		return Encrypted{}, err
	}
	return c.whole(plain)
}

func (c Converter) whole(plain string) (Encrypted, error) {
	data, err := secret.EncryptFile([]byte(plain), c.Recipients)
	return Encrypted{Text: string(data), Count: 1, Whole: true}, err
}

// isPlaceForVariables goes by the innermost folder whose name Ansible gives a meaning, and else by the extension.
func isPlaceForVariables(path string) bool {
	for _, folder := range slices.Backward(strings.Split(filepath.Dir(path), "/")) {
		switch folder {
		case "files", "templates":
			return false
		case "group_vars", "host_vars", "vars", "defaults":
			return true
		}
	}
	return slices.Contains([]string{".yml", ".yaml", ".json"}, filepath.Ext(path))
}

// HasVault reports whether a file is under Vault, or may be YAML with !vault values. A document that quotes one is neither.
func HasVault(path, text string) bool {
	return IsVault(text) || inlineVault.MatchString(text) && (isPlaceForVariables(path) || filepath.Ext(path) == "" && isYAML(text))
}

func isYAML(text string) bool {
	_, err := documentsOf(text)
	return err == nil
}

var errNoVariables = errors.New("what this Vault file holds is no YAML of `name: value` lines; look at it with `ansible-vault view`")

var (
	inlineVault = lazy.MustCompile(`!vault(?s:.*)\$ANSIBLE_VAULT;`)
	// onlyNames matches a template with no text of its own, which could be a secret.
	onlyNames = lazy.MustCompile(`^\s*(?:\{\{\s*[A-Za-z_]\w*(?:\s*[.|]\s*[A-Za-z_]\w*)*\s*\}\}\s*)+$`)
	comment   = lazy.MustCompile(`(?:^|[\s\x{FEFF}])#[ \t]*([^\r\n]*)`)
)

func (c Converter) convert(text string, all bool) (Encrypted, error) {
	if !IsVault(text) {
		return c.values(text, all, true)
	}
	plain, err := OpenVault(text, c.Passwords)
	if err != nil {
		return Encrypted{}, err
	}
	return c.opened(plain)
}

// opened takes what was a Vault file, any part of which may be a secret.
func (c Converter) opened(plain string) (Encrypted, error) {
	if checkVariables(plain) != nil { // whose words may quote a value
		return Encrypted{}, errNoVariables
	}
	result, err := c.values(plain, true, c.PlainTemplates)
	if err == nil && !c.PlainComments {
		result.Text, result.Comments, err = sealComments(result.Text, c.Recipients)
	}
	return result, err
}

func (c Converter) values(text string, all, plainTemplates bool) (result Encrypted, err error) {
	if all {
		if err := checkVariables(text); err != nil {
			return result, err
		}
	}
	result.Text, result.Count, err = rewriteValues(text, func(v value) (string, error) {
		switch {
		case secret.IsVaultTag(v.Tag):
			plain, err := OpenVault(v.Value, c.Passwords)
			if err != nil {
				return "", err
			}
			return Seal(plain, c.Recipients)
		case !all || v.hasNothingToHide():
			return "", nil
		case v.isTemplate() && !plainTemplates && !onlyNames.MatchString(v.Value):
			return "", errors.New("this template cannot become a secret, and its own text may hold one; " +
				"move that to a variable with `ansible-vault edit`, and allow the rest with --plain-templates")
		case v.isTemplate() || v.isBoolean():
			result.Left = append(result.Left, v.Line)
			return "", nil
		case v.Style&yaml.TaggedStyle != 0 && v.Tag != "!!str" && !v.raw:
			return "", errors.New("a value with this tag would lose its meaning as a secret; remove the tag with `ansible-vault edit`")
		case v.Style == 0 && (v.Tag != "!!str" || respelt.MatchString(v.Value) || otherNumber.MatchString(v.Value)):
			return sealAs(secret.TypedTag, v.Value, c.Recipients)
		}
		return Seal(v.Value, c.Recipients)
	})
	return result, err
}

// otherNumber matches what only YAML 1.1 may take for a number or a time.
var otherNumber = lazy.MustCompile(`^(?:[-+]?[\d._:]+|\d{4}-\d\d?-\d\d?[Tt ].*)$`)

// sealComments encrypts each comment that has a letter or a digit, as it may be an old password.
func sealComments(text string, recipients []string) (string, int, error) {
	documents, err := documentsOf(text)
	if err != nil {
		return "", 0, err
	}
	var out strings.Builder
	starts, done, count := lineStarts(text), 0, 0
	copyUpTo := func(end int) {
		out.WriteString(comment.ReplaceAllStringFunc(text[done:end], func(found string) string {
			words := comment.FindStringSubmatch(found)[1]
			if err != nil || !strings.ContainsFunc(words, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) {
				return found
			}
			var sealed string
			sealed, err = Seal(words, recipients)
			count++
			return strings.TrimSuffix(found, words) + sealed
		}))
	}
	for _, v := range scalarsOf(documents) {
		if !strings.Contains(v.Value, "#") {
			continue
		}
		start := offset(text, starts, v.Node)
		length, header := extent(text[start:], v.Node)
		if length == 0 || start < done {
			return "", 0, &Fault{v.Line, errLayout}
		}
		end := start + length
		start += strings.Index(text[start:], header) + len(header)
		copyUpTo(start)
		out.WriteString(text[start:end])
		done = end
	}
	copyUpTo(len(text))
	if err == nil && !readsAs(out.String(), textsOf(scalarsOf(documents))) {
		err = errFileLayout
	}
	return out.String(), count, err
}

// PlainText returns a variables file with nothing left under Vault. Ansible reads the same variables from it.
func PlainText(text string, passwords Passwords) (plain string, err error) {
	if IsVault(text) {
		if text, err = OpenVault(text, passwords); err != nil {
			return "", err
		} else if checkVariables(text) != nil {
			return "", errNoVariables
		}
	}
	if !inlineVault.MatchString(text) {
		return text, nil
	}
	plain, _, err = rewriteValues(text, func(v value) (string, error) {
		if !secret.IsVaultTag(v.Tag) {
			return "", nil
		}
		plain, err := OpenVault(v.Value, passwords)
		if err == nil && !utf8.ValidString(plain) {
			err = errors.New("this value is no UTF-8 text; put it in a file of its own")
		}
		return quote(plain, "!unsafe"), err
	})
	return plain, err
}
