package snapshot

import (
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"refit/internal/lazy"
	"refit/internal/secret"
	"refit/internal/sops"
)

// Flaw says that a file is unfinished, or only stands in for content that was not fetched or not decrypted.
type Flaw struct {
	// Problem names the file, and Remedy the next step. Neither quotes the content.
	Problem, Remedy string
	// Deliverable is set for ciphertext that a workload may be meant to decrypt itself.
	Deliverable bool

	cause error
}

func (f *Flaw) Unwrap() error { return f.cause }

// SOPS returns nil for a file that is not encrypted with it.
func (f *File) SOPS() *sops.File {
	if f.Flaw == nil {
		return nil
	}
	file, _ := errors.AsType[*sops.File](f.Flaw)
	return file
}

func (f *Flaw) Error() string { return f.Problem + "; " + f.Remedy }

var (
	lfsPointer   = lazy.MustCompile(`\Aversion https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?s:.*)oid sha256:`)
	annexPointer = lazy.MustCompile(`\A(?:(?:\.\./)*\.git(?:/\S+)?)?/annex/objects/\S+\s*\z`)
	vaultHeader  = lazy.MustCompile(`\A\s*\$ANSIBLE_VAULT;\d`)
	// opensslText is the base64 of OpenSSL's "Salted__", which is what transcrypt stores.
	opensslText = lazy.MustCompile(`\AU2FsdGVkX1[0-9A-Za-z+/=\s]{20,}\z`)
)

const (
	// longestPointer is the bound that Git LFS itself applies.
	longestPointer  = 1024
	deliverAsSecret = "deliver it under files as `{secret: FILE}`"
)

func annexed(name string) *Flaw {
	return &Flaw{Problem: fmt.Sprintf("%q is a git-annex pointer, not the file", name), Remedy: "run `git annex get` and `git annex unlock` on it"}
}

func (s *FS) flawOf(name string, data []byte) *Flaw {
	flaw := func(problem, remedy string, deliverable bool) *Flaw {
		return &Flaw{Problem: fmt.Sprintf("%q %s", name, problem), Remedy: remedy, Deliverable: deliverable}
	}
	encrypted := func(problem, remedy string, cause error) *Flaw {
		f := flaw(problem, remedy, true)
		f.cause = cause
		return f
	}
	if bytes.HasPrefix(data, []byte("\x00GITCRYPT\x00")) {
		return flaw("is still encrypted with git-crypt", "run `git-crypt unlock`", false)
	}
	if secret.IsFile(data) {
		return flaw("is encrypted whole with age", deliverAsSecret, true)
	}
	text := withoutBOM(data)
	if bytes.IndexByte(text, 0) >= 0 {
		return nil
	}
	first, last := conflictIn(text)
	switch short, sopsFile := len(text) < longestPointer, sops.Recognise(name, text); {
	case short && lfsPointer.Match(text):
		return flaw("is a Git LFS pointer, not the file", "install git-lfs, and run `git lfs install` and `git lfs pull`", false)
	case short && annexPointer.Match(text):
		return annexed(name)
	case vaultHeader.Match(text):
		return encrypted("is encrypted with Ansible Vault", secret.ConvertVault, secret.ErrVault)
	case first > 0:
		return flaw(fmt.Sprintf("has the markers of a merge conflict in lines %d to %d", first, last), "resolve it", false)
	case sopsFile != nil:
		return encrypted("is encrypted with SOPS", deliverAsSecret+", or read it under vars_files or env_file", sopsFile)
	case opensslText.Match(text) && s.usesTranscrypt(name):
		return flaw("is still encrypted with transcrypt", "run `transcrypt` with the repository's password", false)
	case opensslText.Match(text):
		return flaw("is encrypted with transcrypt or OpenSSL", "decrypt it, and encrypt it with `refit secret encrypt`", true)
	}
	return nil
}

func withoutBOM(data []byte) []byte {
	if len(data) > 0 && data[0] >= 0xef { // spares other files a copy
		data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // bad bytes are replaced
	}
	return data
}

// markerSize is git's, unless an attribute asks for longer ones.
const markerSize = 7

// conflictIn returns the lines of the first conflict, or zeros. It takes all three markers, in order
// and of one length, so that a heading's underline or a banner is none. Nor is one that a document quotes.
func conflictIn(text []byte) (first, last int) {
	if !bytes.Contains(text, []byte("<<<<<<<")) {
		return 0, 0
	}
	size, divided, quoted := 0, false, false
	for line := range bytes.Lines(text) {
		last++
		line = bytes.TrimRight(line, " \r\n")
		quoted = quotedAfter(line, quoted)
		marker, label, _ := bytes.Cut(line, []byte(" "))
		if quoted && size == 0 || len(marker) < markerSize || bytes.Count(marker, marker[:1]) != len(marker) {
			continue
		}
		labelled := len(label) > 0 || len(marker) == markerSize
		switch sign := marker[0]; {
		case sign == '<' && labelled && (size == 0 || !divided):
			first, size = last, len(marker)
		case len(marker) != size:
		case sign == '=' && len(label) == 0:
			divided = true
		case sign == '>' && labelled && divided:
			return first, last
		}
	}
	return 0, 0
}

var (
	// fence begins or ends a block of code in Markdown. A longer row of tildes is more often a heading's underline.
	fence  = lazy.MustCompile("^(?:```+[^`]*|~~~\\w*)$")
	preTag = lazy.MustCompile(`</?pre[ >]`)
)

// quotedAfter reports whether what follows the line lies in a block of code, in Markdown or HTML.
func quotedAfter(line []byte, quoted bool) bool {
	if tags := preTag.FindAll(line, -1); tags != nil {
		return tags[len(tags)-1][1] != '/'
	}
	return quoted != fence.Match(line)
}
