package vault

import (
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"refit/internal/lazy"
	"refit/internal/secret"
	"refit/internal/sops"
)

// Encrypted is a file with its values encrypted.
type Encrypted struct {
	Text  string
	Count int
	// Left are the lines of the templates and booleans, which would lose their meaning as secrets.
	Left []int
	// Comments counts those that were encrypted.
	Comments int
	// Whole says that Text is one file of age.
	Whole bool
}

var (
	errLayout     = errors.New("this value is written in a way that refit cannot replace in place; put it on one line, in double quotes")
	errFileLayout = errors.New("its layout cannot be kept; write each value on one line, in double quotes")
)

// Encrypt takes every text and number that is not a key.
func Encrypt(text string, recipients []string) (result Encrypted, err error) {
	if IsVault(text) {
		return result, errors.New("it is under Ansible Vault; " + secret.ConvertVault)
	}
	if sops.Recognise("", []byte(text)) != nil {
		return result, errors.New("it is encrypted with SOPS, which refit reads as it is")
	}
	if err := checkVariables(text); err != nil {
		return result, err
	}
	result.Text, result.Count, err = rewriteValues(text, func(v value) (string, error) {
		switch {
		case secret.IsVaultTag(v.Tag):
			return "", errors.New("this value is under Ansible Vault; " + secret.ConvertVault)
		case v.hasNothingToHide():
			return "", nil
		case v.isBoolean() || v.isTemplate():
			result.Left = append(result.Left, v.Line)
			return "", nil
		case v.Style == 0 && respelt.MatchString(v.Value):
			return "", errors.New("YAML reads this as a number and spells it differently, so encrypting it would change it; put quotes around the text that you mean")
		}
		return Seal(v.Value, recipients)
	})
	return result, err
}

// rewriteValues puts what convert gives in the place of each value, unless that is "", and counts those.
func rewriteValues(text string, convert func(value) (string, error)) (string, int, error) {
	documents, err := documentsOf(text)
	if err != nil {
		return "", 0, err
	}
	var out strings.Builder
	scalars := scalarsOf(documents)
	starts, done, count, wanted := lineStarts(text), 0, 0, textsOf(scalars)
	for i, v := range scalars {
		if v.isKey {
			continue
		}
		written, err := convert(v)
		if err != nil {
			return "", 0, &Fault{v.Line, err}
		} else if written == "" {
			continue
		}
		var read yaml.Node
		start := offset(text, starts, v.Node)
		length, comment := extent(text[start:], v.Node)
		if length == 0 || start < done || yaml.Unmarshal([]byte(written), &read) != nil {
			return "", 0, &Fault{v.Line, errLayout}
		}
		if wanted[i] = read.Content[0].Value; v.Anchor != "" {
			written = "&" + v.Anchor + " " + written
		}
		out.WriteString(text[done:start] + written + comment)
		done, count = start+length, count+1
	}
	if text = out.String() + text[done:]; !readsAs(text, wanted) { // a slip here would cost a password
		return "", 0, errFileLayout
	}
	return text, count, nil
}

func readsAs(text string, wanted []string) bool {
	documents, err := documentsOf(text)
	return err == nil && slices.Equal(textsOf(scalarsOf(documents)), wanted)
}

func textsOf(values []value) []string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = v.Value
	}
	return texts
}

type value struct {
	*yaml.Node
	raw, isKey bool
}

func (v value) hasNothingToHide() bool {
	return secret.IsTag(v.Tag) || v.Tag == "!!null" || v.Value == ""
}
func (v value) isTemplate() bool { return isTemplate(v.Value) && !v.raw }
func (v value) isBoolean() bool {
	return v.Tag == "!!bool" || v.Style == 0 && yaml11Boolean.MatchString(v.Value)
}

// scalarsOf lists them in the order written.
func scalarsOf(documents []*yaml.Node) (all []value) {
	var collect func(v value)
	collect = func(v value) {
		if v.raw = v.raw || v.Tag == "!raw" || v.Tag == "!unsafe"; v.Kind == yaml.ScalarNode {
			all = append(all, v)
		}
		for i, child := range v.Content {
			collect(value{child, v.raw, v.isKey || v.Kind == yaml.MappingNode && i%2 == 0})
		}
	}
	for _, root := range documents {
		collect(value{Node: root})
	}
	return all
}

func documentsOf(text string) (roots []*yaml.Node, err error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("it is not UTF-8; save it as that")
	}
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content[0])
	}
}

func checkVariables(text string) error {
	roots, err := documentsOf(text)
	if slices.ContainsFunc(roots, func(root *yaml.Node) bool { return root.Kind != yaml.MappingNode && root.Tag != "!!null" }) {
		return errors.New("it is no variables file of `name: value` lines; to encrypt it whole, run `refit secret encrypt --whole FILE`")
	}
	return err
}

// offset is where n starts in the text.
func offset(text string, lineStarts []int, n *yaml.Node) int {
	line := text[lineStarts[n.Line-1]:]
	return lineStarts[n.Line-1] + len(string([]rune(line[:min(len(line), 4*n.Column)])[:n.Column-1]))
}

func lineStarts(text string) []int {
	starts := []int{len(text) - len(strings.TrimPrefix(text, "\uFEFF"))}
	for _, found := range lineBreak.FindAllStringIndex(text, -1) {
		starts = append(starts, found[1])
	}
	return starts
}

var (
	yaml11Boolean = lazy.MustCompile(`^(?i:yes|no|on|off)$`)
	respelt       = lazy.MustCompile(`^(?:-?0[0-7_]+|-?0x[0-9a-fA-F_]+|-?0b[01_]+|\+[\d._]+|-?\d[\d_]*_[\d_.]*|-?\d+(?::[0-5]?\d)+|-?\d+\.(?:\d+0)?|-?\.\d+)$`)
	lineBreak     = lazy.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)
	properties    = lazy.MustCompile(`^(?:[&!]\S*\s+)*`)
	quoted        = lazy.MustCompile(`(?s)^(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')`)
	blockHeader   = lazy.MustCompile(`^[|>][-+0-9]*([^\r\n]*)`)
)

// extent measures the value that text starts with, anchor and tag included. The YAML library tells only
// where one starts. The comment is that on a block's first line.
func extent(text string, n *yaml.Node) (length int, comment string) {
	length = len(properties.FindString(text))
	if n.Style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle) != 0 {
		return length + len(quoted.FindString(text[length:])), ""
	}
	if header := blockHeader.FindStringSubmatch(text[length:]); header != nil {
		length, comment = length+len(header[0]), header[1]
	}
	// Plain and block text has no escapes, so only its white space differs from what is written.
	for word := range strings.FieldsSeq(n.Value) {
		rest, found := strings.CutPrefix(strings.TrimLeftFunc(text[length:], unicode.IsSpace), word)
		if !found {
			return 0, ""
		}
		length = len(text) - len(rest)
	}
	return length, comment
}
