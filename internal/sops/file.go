// Package sops reads what a file of SOPS shows without a key, and has the sops program decrypt the rest.
package sops

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/lazy"
	"refit/internal/secret"
)

// Format has the names that sops gives them.
type Format string

// The formats. A binary file is stored as JSON with the one value "data".
const (
	YAML   Format = "yaml"
	JSON   Format = "json"
	Dotenv Format = "dotenv"
	INI    Format = "ini"
	Binary Format = "binary"
)

// File is an encrypted file. It is also the cause of the error for reading one as plain text.
type File struct {
	Format Format
	Data   []byte
}

func (*File) Error() string { return "the file is encrypted with SOPS" }

const valueStart = "ENC[AES256_GCM,"

var (
	// metadata tells each format. A file that merely quotes one, indented, has none.
	metadata = []struct {
		format  Format
		pattern *lazy.Regexp
	}{
		{JSON, lazy.MustCompile(`\A\s*\{(?s:.*)"sops"\s*:\s*\{`)},
		{YAML, lazy.MustCompile(`(?m)(?:^|\r)["']?sops["']?:`)},
		{INI, lazy.MustCompile(`(?m)^\[sops\]`)},
		{Dotenv, lazy.MustCompile(`(?m)(?:^|\r)sops_\w+=`)},
	}
	encrypted = lazy.MustCompile(`^ENC\[AES256_GCM,data:([^,]*),iv:[^,]+,tag:[^,]+,type:(\w+)\]$`)
	// convertedEnds tells line ends that were changed after sops wrote the file.
	convertedEnds = lazy.MustCompile(`(?m)^sops_\w+=.*\r$`)
)

// Recognise returns nil for any other file. It goes by the content, as group_vars/all has no extension.
func Recognise(name string, text []byte) *File {
	if !HasValue(text) {
		return nil
	}
	for _, m := range metadata {
		switch {
		case !m.pattern.Match(text):
		case m.format == JSON && path.Ext(name) != ".json" && holdsOnlyData(text):
			return &File{Binary, text}
		case m.format == Dotenv && convertedEnds.Match(text):
			return &File{Dotenv, bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))}
		default:
			return &File{m.format, text}
		}
	}
	return nil
}

// HasValue reports whether the start of an encrypted value is anywhere in the text.
func HasValue(text []byte) bool { return bytes.Contains(text, []byte(valueStart)) }

// IsValue reports whether all of the text is a value that sops has encrypted.
func IsValue(text string) bool {
	return strings.HasPrefix(text, valueStart) && encrypted.MatchString(text)
}

// NoMetadata follows the name of such a value in a file that Recognise does not know.
const NoMetadata = "is encrypted with SOPS, but this file lacks the part `sops` that decrypts it; restore the file as sops wrote it"

func holdsOnlyData(text []byte) bool {
	var top map[string]json.RawMessage
	return json.Unmarshal(text, &top) == nil && len(top) == 2 && bytes.HasPrefix(top["data"], []byte(`"ENC[`))
}

// Mark takes the metadata and the comments out of a file's top-level map, and gives each encrypted value the tag secret.SOPSTag.
func Mark(top *yaml.Node) {
	for i := 0; i < len(top.Content); i += 2 {
		if top.Content[i].Value == "sops" {
			top.Content = slices.Delete(top.Content, i, i+2)
		}
	}
	mark(top)
}

func mark(n *yaml.Node) {
	if strings.Contains(n.Value, valueStart) { // one that an edit has damaged is no plain value either
		n.Tag, n.Style = secret.SOPSTag, yaml.TaggedStyle
	}
	if n.Kind == yaml.SequenceNode { // where sops stores a comment as an item
		n.Content = slices.DeleteFunc(n.Content, func(item *yaml.Node) bool {
			parts := encrypted.FindStringSubmatch(item.Value)
			return parts != nil && parts[2] == "comment"
		})
	}
	for _, child := range n.Content {
		mark(child)
	}
}

// DotenvMap returns the lines of a dotenv file as a marked map. To sops, a value is all that follows the =, quotes included.
func (f *File) DotenvMap() *yaml.Node {
	top, number := &yaml.Node{Kind: yaml.MappingNode, Line: 1, Column: 1}, 0
	text := func(value string, column int) *yaml.Node {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: value, Line: number, Column: column}
	}
	for line := range strings.SplitSeq(string(f.Data), "\n") {
		number++
		if name, value, ok := strings.Cut(line, "="); ok && !strings.HasPrefix(name, "#") && !strings.HasPrefix(name, "sops_") {
			top.Content = append(top.Content, text(name, 1), text(strings.ReplaceAll(value, `\n`, "\n"), len(name)+2))
		}
	}
	mark(top)
	return top
}
