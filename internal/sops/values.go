package sops

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"gopkg.in/yaml.v3"

	"refit/internal/secret"
)

// Values maps each ciphertext of a file to its plain text.
type Values map[string]secret.Plain

// Of fails for a value that JSON could not carry.
func (all Values) Of(ciphertext string) (secret.Plain, error) {
	plain, found := all[ciphertext]
	if !found {
		return plain, errors.New("sops gives no text for this value; write each key once, and encode binary data with base64")
	}
	return plain, nil
}

// match pairs the file's values with those that sops printed as JSON.
func (f *File) match(printed []byte) (Values, error) {
	var top *yaml.Node
	var document yaml.Node
	if f.Format == Dotenv {
		top = f.DotenvMap()
	} else if yaml.Unmarshal(f.Data, &document) == nil && len(document.Content) > 0 {
		top = document.Content[0]
		Mark(top)
	}
	var plain any
	decoder := json.NewDecoder(bytes.NewReader(printed))
	decoder.UseNumber()
	if decoder.Decode(&plain) != nil || top == nil { // whose words may quote a value
		return nil, errors.New("sops printed no JSON for this file; check that the sops on PATH is version 3")
	}
	all := Values{}
	all.add(top, plain)
	return all, nil
}

// add leaves out what does not fit, so that no value is taken for another.
func (all Values) add(n *yaml.Node, plain any) {
	switch plain := plain.(type) {
	case map[string]any:
		for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
			all.add(n.Content[i+1], plain[n.Content[i].Value])
		}
	case []any:
		for i := 0; n.Kind == yaml.SequenceNode && len(n.Content) == len(plain) && i < len(plain); i++ {
			all.add(n.Content[i], plain[i])
		}
	case json.Number, bool:
		all[n.Value] = secret.Plain{Text: fmt.Sprint(plain), Typed: true}
	case string:
		// A text is as long as its ciphertext, unless JSON has replaced bytes that are no UTF-8.
		if parts := encrypted.FindStringSubmatch(n.Value); parts != nil {
			if data, _ := base64.StdEncoding.DecodeString(parts[1]); parts[2] != "str" || len(data) == len(plain) {
				all[n.Value] = secret.Plain{Text: plain}
			}
		}
	}
}
