package variables

import (
	"errors"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/secret"
	"refit/renderers/internal/jinja"
	"refit/renderers/internal/snapshot"
	"refit/spec"
)

// Reveal gives what stands for a secret. Its error quotes no part of one.
type Reveal func(secret.Ref) (secret.Plain, error)

// revealedKey has the name of the variable or file.
type revealedKey struct {
	name string
	ref  secret.Ref
}

// secretPrefix starts the label, among Inputs, of a secret's ciphertext. The variable's name follows.
const secretPrefix = "secret "

// IsSecret tells such a label from those of files and variables.
func IsSecret(label string) bool { return strings.HasPrefix(label, secretPrefix) }

// Secrets maps the variables with secrets that the scope has used so far to digests of their ciphertexts.
func (s *Scope) Secrets() map[string]string { return s.secrets }

// missingName is the entry, among a scope's secrets, for what it lacked to decrypt any. No variable or file has that name.
const missingName = ""

// Missing is "" unless the scope has used a stand-in.
func (s *Scope) Missing() secret.Missing {
	first, _, _ := strings.Cut(s.secrets[missingName], " ")
	return secret.Missing(first)
}

// Revealed lists the values that stood for those secrets. It leaves out booleans, which any text may have by chance.
func (s *Scope) Revealed() []string {
	var values []string
	for key, value := range s.site.revealed.Range {
		plain := value.(secret.Plain)
		if isBoolean := plain.Typed && (plain.Text == "true" || plain.Text == "false"); !isBoolean && s.secrets[key.(revealedKey).name] != "" {
			values = append(values, plain.Text)
		}
	}
	return values
}

// UseSecretsOf counts those of another scope, which is no longer in use, as this one's.
func (s *Scope) UseSecretsOf(other spec.Scope) {
	if other, ok := other.(*Scope); ok {
		s.noteSecrets(other.secrets)
	}
}

// Reveal gives what stands for a secret that is no variable's value. It is known by the name of its file.
func (s *Scope) Reveal(ref secret.Ref, pos spec.Pos) (plain secret.Plain, err error) {
	file, err := s.site.files.Verbatim(ref.File)
	if err != nil {
		return plain, err
	}
	inputs := s.Track(func() { plain, err = s.reveal(ref.File, ref, pos) })
	inputs[secretPrefix+ref.File] = file.Digest // which covers all its values
	s.noteSecrets(secretsIn(inputs))
	return plain, err
}

func (s *Scope) secretValue(name string, n *yaml.Node, pos spec.Pos) (jinja.Value, error) {
	if secret.IsVaultTag(n.Tag) {
		return nil, &spec.Problem{Pos: pos, Message: name + " is encrypted with Ansible Vault; " + secret.ConvertVault, Discreet: true}
	}
	plain, err := s.reveal(name, secret.Ref{Tag: n.Tag, Text: n.Value, File: pos.File}, pos)
	if err != nil || !plain.Typed {
		return plain.Text, err
	}
	return jinja.FromYAML(&yaml.Node{Kind: yaml.ScalarNode, Value: plain.Text}, nil)
}

func (s *Scope) reveal(name string, ref secret.Ref, pos spec.Pos) (secret.Plain, error) {
	if s.context.Workload == "" && !s.context.AllowSecrets {
		return secret.Plain{}, &spec.Problem{Pos: pos, Message: "a secret can be used only inside a workload, a volume's driver_opts, a BMC's login or notify, and " + name + " is used elsewhere; write it in plain text"}
	}
	label := secretPrefix + name
	s.inputs[label] = snapshot.Digest([]byte(s.inputs[label] + ref.Text))
	key := revealedKey{name, ref}
	known, ok := s.site.revealed.Load(key)
	if !ok {
		plain, err := s.site.reveal(ref)
		if problem, located := errors.AsType[*spec.Problem](err); located {
			return plain, &spec.Problem{Pos: problem.Pos, Message: problem.Message, Discreet: true}
		} else if err != nil {
			return plain, &spec.Problem{Pos: pos, Message: err.Error(), Discreet: true}
		}
		known, _ = s.site.revealed.LoadOrStore(key, plain)
	}
	plain := known.(secret.Plain)
	if plain.Missing != "" {
		s.inputs[secretPrefix+missingName] = string(plain.Missing)
	}
	return plain, nil
}

func secretsIn(inputs Inputs) (secrets map[string]string) {
	for label, digest := range inputs {
		if name, found := strings.CutPrefix(label, secretPrefix); found {
			if secrets == nil {
				secrets = map[string]string{}
			}
			secrets[name] = digest
		}
	}
	return secrets
}

// noteSecrets keeps every digest of a name, as each file may give it another value.
func (s *Scope) noteSecrets(secrets map[string]string) {
	for name, digest := range secrets {
		digests := strings.Fields(s.secrets[name] + " " + digest)
		slices.Sort(digests)
		s.secrets[name] = strings.Join(slices.Compact(digests), " ")
	}
}
