package variables

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/renderers/internal/snapshot"
	"refit/spec"
)

// secretPrefix starts the label, among Inputs, of a secret's ciphertext. The variable's name follows.
const secretPrefix = "secret "

// IsSecret tells such a label from those of files and variables.
func IsSecret(label string) bool { return strings.HasPrefix(label, secretPrefix) }

// Secrets maps the variables with secrets that the scope has used so far to digests of their ciphertexts.
func (s *Scope) Secrets() map[string]string { return s.secrets }

// Revealed lists the values that stood for those secrets.
func (s *Scope) Revealed() []string {
	var values []string
	for key, value := range s.site.revealed.Range {
		if s.secrets[key.([2]string)[0]] != "" {
			values = append(values, value.(string))
		}
	}
	return values
}

func (s *Scope) reveal(name string, n *yaml.Node, pos spec.Pos) (string, error) {
	if s.context.Workload == "" && !s.context.AllowSecrets {
		return "", &spec.Problem{Pos: pos, Message: "a secret can be used only inside a workload or notify, and " + name + " is used elsewhere; write it in plain text"}
	}
	label := secretPrefix + name
	s.inputs[label] = snapshot.Digest([]byte(s.inputs[label] + n.Value))
	key := [2]string{name, n.Value}
	if value, known := s.site.revealed.Load(key); known {
		return value.(string), nil
	}
	value, err := s.site.reveal(n.Value)
	if err != nil {
		return "", &spec.Problem{Pos: pos, Message: err.Error()}
	}
	s.site.revealed.Store(key, value)
	return value, nil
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
		digests := append(strings.Fields(s.secrets[name]), digest)
		slices.Sort(digests)
		s.secrets[name] = strings.Join(slices.Compact(digests), " ")
	}
}
