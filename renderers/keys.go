package renderers

import (
	"encoding/base64"
	"errors"
	"sync"

	"refit/internal/secret"
	"refit/internal/sops"
	"refit/renderers/internal/snapshot"
	"refit/spec"
)

// Keys opens secrets. It keeps what sops has decrypted, so one that serves many renders runs sops once for each file.
type Keys struct {
	file string
	// sops is nil if it is not to be run.
	sops *sops.Program
}

// NewKeys takes a file of age keys, or "". With one, or with runSOPS, the program sops decrypts SOPS files, and may ask the key services that they name.
func NewKeys(file string, runSOPS bool) *Keys {
	if file == "" && !runSOPS {
		return &Keys{}
	}
	return &Keys{file, &sops.Program{KeyFile: file}}
}

// remedies say what to do about each thing that can be missing.
var remedies = map[secret.Missing]string{
	secret.MissingKey:     "name the key file with --identity or $REFIT_IDENTITY",
	secret.MissingSOPSKey: "name an age key with --identity, or add --sops to have sops find its own",
	secret.MissingSOPS:    "install sops, which decrypts SOPS files, on refit's PATH",
}

// decrypter serves one Directory, in which each secret and each file fails or succeeds once.
type decrypter struct {
	*Keys
	files    *snapshot.FS
	identity *secret.Identity
	// opened maps the path of a SOPS file to a function that returns its values.
	opened sync.Map
	// revealed maps a secret.Ref to a function that returns its value.
	revealed sync.Map
}

func newDecrypter(keys *Keys, files *snapshot.FS) *decrypter {
	return &decrypter{Keys: keys, files: files, identity: secret.Open(keys.file)}
}

func (d *decrypter) reveal(ref secret.Ref) (secret.Plain, error) {
	first, _ := d.revealed.LoadOrStore(ref, sync.OnceValues(func() (secret.Plain, error) { return d.decrypt(ref) }))
	return first.(func() (secret.Plain, error))()
}

func (d *decrypter) decrypt(ref secret.Ref) (secret.Plain, error) {
	if ref.Tag == secret.Tag || ref.Tag == secret.TypedTag {
		if d.file == "" {
			return standIn(ref, secret.MissingKey), nil
		}
		text, err := d.identity.Decrypt(ref.Text)
		return secret.Plain{Text: text, Typed: ref.Tag == secret.TypedTag}, err
	}
	file, err := d.files.Verbatim(ref.File)
	switch {
	case err != nil:
		return secret.Plain{}, err
	case file.SOPS() == nil && d.file == "":
		return standIn(ref, secret.MissingKey), nil
	case file.SOPS() == nil:
		return wholeFile(d.identity.DecryptFile(file.Data))
	case d.sops == nil:
		return standIn(ref, secret.MissingSOPSKey), nil
	}
	plain, err := d.revealSOPS(ref, file.SOPS())
	if errors.Is(err, sops.ErrNotInstalled) {
		return standIn(ref, secret.MissingSOPS), nil
	}
	return plain, err
}

func (d *decrypter) revealSOPS(ref secret.Ref, file *sops.File) (secret.Plain, error) {
	if ref.Tag == "" {
		return wholeFile(d.sops.Whole(file))
	}
	open := sync.OnceValues(func() (sops.Values, error) { return d.sops.Values(file) })
	first, _ := d.opened.LoadOrStore(ref.File, open)
	values, err := first.(func() (sops.Values, error))()
	if errors.Is(err, sops.ErrNotInstalled) {
		return secret.Plain{}, err
	} else if err != nil { // it is the file's fault, and so is reported once for all its values
		return secret.Plain{}, &spec.Problem{Pos: spec.Pos{File: ref.File}, Message: err.Error()}
	}
	return values.Of(ref.Text)
}

func wholeFile(data []byte, err error) (secret.Plain, error) {
	if len(data) > secret.MaxFileSize {
		return secret.Plain{}, secret.ErrTooLarge
	}
	return secret.Plain{Text: string(data)}, err
}

func placeholder(secret.Ref) (secret.Plain, error) { return secret.Plain{Text: Placeholder}, nil }

// standIn differs for each ciphertext.
func standIn(ref secret.Ref, missing secret.Missing) secret.Plain {
	text := secret.StandInPrefix + base64.StdEncoding.EncodeToString([]byte(snapshot.Digest([]byte(ref.Text))[1:]))
	return secret.Plain{Text: text, Missing: missing}
}
