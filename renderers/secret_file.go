package renderers

import (
	"fmt"
	"io/fs"

	"refit/internal/secret"
	"refit/renderers/internal/snapshot"
	"refit/renderers/internal/variables"
	"refit/spec"
)

// secretMode is what ssh and PostgreSQL ask of a key.
const secretMode fs.FileMode = 0o600

// secretFile renders an entry with `secret`.
func (r *renderer) secretFile(rule *spec.FileRule, from spec.FileRef) []output {
	file, err := r.files.Verbatim(from.Path)
	if err == nil {
		err = checkEncrypted(from.Path, file)
	}
	if err != nil {
		r.fail(from.Pos, "%v", err)
		return nil
	}
	plain, err := r.scope.Reveal(secret.Ref{Text: file.Digest, File: from.Path}, spec.Pos{File: from.Path})
	if err != nil {
		r.problems = append(r.problems, err)
		return nil
	}
	out := newOutput(rule, rule.Path, []byte(plain.Text), secretMode)
	out.inputs = variables.Inputs{from.Path: file.Digest}
	return []output{out}
}

func checkEncrypted(name string, file *snapshot.File) error {
	switch {
	case secret.IsFile(file.Data):
		if err := secret.CheckFile(file.Data); err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
		return nil
	case file.SOPS() != nil:
		return nil
	case file.Flaw != nil:
		return file.Flaw
	}
	return fmt.Errorf("%q is not encrypted whole; do that with `refit secret encrypt --whole`, or write source in place of secret", name)
}
