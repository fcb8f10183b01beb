// Package vault encrypts and decrypts the values in a YAML file, and leaves every other byte as it is.
// It also turns Ansible Vault into such values.
package vault

import (
	"encoding/json"
	"errors"
	"strings"

	"refit/internal/lazy"
	"refit/internal/secret"
)

var (
	// encrypted matches a value as Encrypt writes it, also if it was anchored, quoted or wrapped since.
	encrypted = lazy.MustCompile(strings.NewReplacer("START", secret.Prefix, "BASE64", "[A-Za-z0-9+/=]").Replace(
		`(?m)(?P<tag>!age(?:-typed)?)\s+(?P<anchor>&\S+\s+)?(?:"(START[^"]*)"|'(START[^']*)'|(?:[|>][-+]?\s+)?(STARTBASE64*(?:\r?\n[ \t]+BASE64+\r?$)*))`))
	// begun matches the start of any, so that none is passed over in silence.
	begun = lazy.MustCompile(`!age(?:-typed)?\s[^:]*?` + secret.Prefix[:8])
)

// Fault is a value that could not be converted.
type Fault struct {
	Line int
	Err  error
}

func (f *Fault) Error() string { return f.Err.Error() }

// Rekey encrypts every secret in the text anew, and counts them.
func Rekey(text string, key *secret.Identity, recipients []string) (string, int, error) {
	return replace(text, key, func(tag, value string) (string, error) { return sealAs(tag, value, recipients) })
}

// Decrypt puts the values of the secrets in their place.
func Decrypt(text string, key *secret.Identity) (string, int, error) {
	return replace(text, key, func(tag, value string) (string, error) {
		if tag == secret.TypedTag {
			return value, nil
		}
		return quote(value, "!raw"), nil
	})
}

// quote writes text as a YAML value, behind rawTag if it would be taken for a template.
func quote(value, rawTag string) string {
	var quoted strings.Builder
	if isTemplate(value) {
		quoted.WriteString(rawTag + " ")
	}
	encoder := json.NewEncoder(&quoted) // whose strings are YAML's too
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a string always encodes
	return strings.TrimSpace(quoted.String())
}

// Seal returns a value to paste into a variable.
func Seal(value string, recipients []string) (string, error) {
	return sealAs(secret.Tag, value, recipients)
}

func sealAs(tag, value string, recipients []string) (string, error) {
	text, err := secret.Encrypt(value, recipients)
	return tag + " " + text, err
}

func replace(text string, key *secret.Identity, convert func(tag, value string) (string, error)) (string, int, error) {
	var out strings.Builder
	done, matches := 0, encrypted.FindAllStringSubmatchIndex(text, -1)
	for i, found := range begun.FindAllStringIndex(text, -1) {
		if i >= len(matches) || matches[i][0] < found[0] || matches[i][0] >= found[1] {
			return "", 0, &Fault{1 + strings.Count(text[:found[0]], "\n"), errors.New("this secret cannot be replaced in place; write it on one line")}
		}
	}
	for _, match := range matches {
		value, err := key.Decrypt(string(encrypted.ExpandString(nil, "$3$4$5", text, match)))
		if err == nil {
			value, err = convert(string(encrypted.ExpandString(nil, "$tag", text, match)), value)
		}
		if err != nil {
			return "", 0, &Fault{1 + strings.Count(text[:match[0]], "\n"), err}
		}
		out.WriteString(text[done:match[0]] + string(encrypted.ExpandString(nil, "$anchor", text, match)) + value)
		done = match[1]
	}
	return out.String() + text[done:], len(matches), nil
}

func isTemplate(value string) bool {
	return strings.Contains(value, "{{") || strings.Contains(value, "{%") || strings.Contains(value, "{#")
}
