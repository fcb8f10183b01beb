// Package secret encrypts and decrypts the values that a directory writes as `!age TEXT`, and whole files.
package secret

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// Tag marks an encrypted value in YAML. Its text is an age file in base64.
	Tag = "!age"
	// TypedTag is Tag for a number or a date, which is one again once it is decrypted.
	TypedTag = "!age-typed"
	// SOPSTag is given to the encrypted values of a SOPS file once it is read. No file can write it.
	SOPSTag = "!sops"
	// Prefix starts the text of every age value.
	Prefix = "YWdlLWVuY3J5cHRpb24ub3JnL3Yx"
)

var errMalformed = errors.New("this is no encrypted value; make one with `refit secret encrypt`, and paste all of it")

// CheckRecipient reports whether text is a public key. It never quotes it, as it may be a private one.
func CheckRecipient(text string) error {
	_, err := parseRecipient(text)
	return err
}

func parseRecipient(text string) (age.Recipient, error) {
	recipients, err := age.ParseRecipients(strings.NewReader(text))
	if err != nil || len(recipients) != 1 {
		return nil, errors.New("this is no public key; write the one that `refit secret keygen` prints, which starts with age1")
	}
	return recipients[0], nil
}

// Encrypt returns the text to write after the tag.
func Encrypt(value string, recipients []string) (string, error) {
	data, err := encrypt([]byte(value), recipients)
	return base64.StdEncoding.EncodeToString(data), err
}

func encrypt(plain []byte, recipients []string) ([]byte, error) {
	var parsed []age.Recipient
	for _, text := range recipients {
		recipient, err := parseRecipient(text)
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, recipient)
	}
	sealed, err := age.EncryptReader(bytes.NewReader(plain), parsed...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(sealed)
}

// Check finds, without a key, most ways in which the text can have been pasted wrongly.
func Check(text string) error {
	_, err := decode(text)
	return err
}

func decode(text string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err == nil {
		_, err = age.ExtractHeader(bytes.NewReader(data))
	}
	if err != nil {
		return nil, errMalformed
	}
	return data, nil
}

// Identity is the keys of one file, which is read when they are first needed.
type Identity struct {
	path string
	keys func() ([]age.Identity, error)
}

// Open does not touch the disk.
func Open(path string) *Identity {
	return &Identity{path, sync.OnceValues(func() ([]age.Identity, error) { return readKeys(path) })}
}

func readKeys(path string) ([]age.Identity, error) {
	if path == "" {
		return nil, errors.New("this needs a key; name its file with --identity or $REFIT_IDENTITY")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key file %s: %w", path, errors.Unwrap(err))
	}
	defer file.Close()
	keys, err := age.ParseIdentities(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	if err != nil { // which may quote a key
		return nil, fmt.Errorf("%s is no key file; name one that `refit secret keygen` or age-keygen wrote", path)
	}
	return keys, nil
}

// Decrypt takes the text after the tag.
func (id *Identity) Decrypt(text string) (string, error) {
	data, err := decode(text)
	if err == nil {
		data, err = id.decrypt(data, errMalformed)
	}
	return string(data), err
}

// ErrOtherKey is in the error for a secret that the identity does not open.
var ErrOtherKey = errors.New("this secret is not encrypted to the key")

func (id *Identity) decrypt(data []byte, damaged error) ([]byte, error) {
	keys, err := id.keys()
	if err != nil {
		return nil, err
	}
	plain, err := age.Decrypt(bytes.NewReader(data), keys...)
	if errors.As(err, new(*age.NoIdentityMatchError)) {
		return nil, fmt.Errorf("%w in %s; add that key to recipients, and have a holder of another run `refit secret rekey`", ErrOtherKey, id.path)
	} else if err == nil {
		data, err = io.ReadAll(plain)
	}
	if err != nil {
		return nil, damaged
	}
	return data, nil
}

// Seed is as secret as the identity, and always the same for it.
func (id *Identity) Seed() (string, error) {
	keys, err := id.keys()
	if err != nil {
		return "", err
	}
	return fmt.Sprint(keys[0]), nil
}

// Recipient is the public key of the first key in the file.
func (id *Identity) Recipient() (string, error) {
	keys, err := id.keys()
	if err != nil {
		return "", err
	}
	switch key := keys[0].(type) {
	case *age.X25519Identity:
		return key.Recipient().String(), nil
	case *age.HybridIdentity:
		return key.Recipient().String(), nil
	}
	return "", fmt.Errorf("%s holds a key whose public half refit cannot tell; make one with `refit secret keygen`", id.path)
}
