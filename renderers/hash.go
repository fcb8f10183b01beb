package renderers

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"refit/spec"
)

// hashVersion starts the encoding. Changing it, or anything in this file, replaces every workload
// on every host.
const hashVersion = "refit-hash-1\n"

// hashed is all that a workload's hash covers.
type hashed struct {
	Kind       spec.Kind       `json:"kind"`
	Definition spec.Definition `json:"definition"`
	Files      []hashedFile    `json:"files,omitempty"`
}

type hashedFile struct {
	Path   string      `json:"path"`
	SHA256 string      `json:"sha256,omitempty"`
	Mode   uint32      `json:"mode"`
	Owner  *spec.Owner `json:"owner,omitempty"`
	Folder bool        `json:"folder,omitempty"`
	Copy   bool        `json:"copy,omitempty"`

	OwnerName string `json:"owner_name,omitempty"`
	KeepMode  bool   `json:"keep_mode,omitempty"`
}

func hash(w *Workload) (string, error) {
	subject := hashed{Kind: w.Kind, Definition: w.Definition}
	for _, f := range w.Files {
		file := hashedFile{Path: f.Path, Mode: uint32(f.Mode), Owner: f.Owner, Folder: f.Folder, Copy: f.Copy, OwnerName: f.OwnerName, KeepMode: f.KeepMode}
		if !f.Folder {
			file.SHA256 = hexSum(f.Content)
		}
		subject.Files = append(subject.Files, file)
	}
	tree, err := jsonTree(subject)
	if err != nil {
		return "", fmt.Errorf("hash: %w", err)
	}
	return hexSum(appendCanonical([]byte(hashVersion), tree)), nil
}

func hexSum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// jsonTree returns v as its JSON form describes it, which has no defaults and no Go names.
func jsonTree(v any) (any, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decoder.Decode(&tree)
	return tree, err
}

// appendCanonical encodes a JSON tree with sorted keys and counted strings. JSON text itself would
// not do, as its escaping has changed between releases of Go.
func appendCanonical(out []byte, value any) []byte {
	switch value := value.(type) {
	case map[string]any:
		out = append(out, '{')
		for _, key := range slices.Sorted(maps.Keys(value)) {
			out = appendCanonical(appendCanonical(out, key), value[key])
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for _, item := range value {
			out = appendCanonical(out, item)
		}
		return append(out, ']')
	case string:
		return fmt.Appendf(out, "%d:%s", len(value), value)
	case nil:
		return append(out, "(null)"...)
	}
	return fmt.Appendf(out, "(%v)", value) // a whole number or a boolean
}
