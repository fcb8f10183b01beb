package renderers

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"refit/internal/lazy"
)

// encoding/xml reads only XML 1.0 in UTF-8, ignores a DOCTYPE's entities, and passes some
// documents that are not well formed. This file makes up for each.

var (
	xmlDeclaration = lazy.MustCompile(`^<\?xml\s+version\s*=\s*["'](1\.\d+)["'](?:\s+encoding\s*=\s*["']([\w.-]+)["'])?(?:\s+standalone\s*=\s*["'](?:yes|no)["'])?\s*\?>`)
	// xmlControl is a reference to a control character, which only XML 1.1 allows.
	xmlControl  = lazy.MustCompile(`&#(?:0*(?:[1-9]|[12]\d|3[01])|x0*(?:[1-9a-fA-F]|1[0-9a-fA-F]));`)
	xmlStartTag = lazy.MustCompile(`^<[^\s"']+(?:\s+[^\s="']+\s*=\s*(?:"[^"]*"|'[^']*'))*\s*/?>$`)

	xmlEntity    = lazy.MustCompile(`<!ENTITY\s+([^\s%]+)`)
	xmlReference = lazy.MustCompile(`&([^\s#&;<]+);`)
	// xmlExternal is a DOCTYPE with declarations in other files.
	xmlExternal = lazy.MustCompile(`^DOCTYPE\s+[^\s\[]+\s+(?:SYSTEM|PUBLIC)|<!ENTITY\s+%`)
)

func checkXML(data []byte) (int, error) {
	data, err := plainXML(data)
	if err != nil {
		return 1, err
	}
	if !utf8.Valid(data) {
		line := 1
		for text := range bytes.Lines(data) {
			if !utf8.Valid(text) {
				break
			}
			line++
		}
		return line, errors.New(`it is not UTF-8; save it as that, or name its encoding in <?xml version="1.0" encoding="..."?>`)
	}
	c := xmlChecker{data: data, decoder: xml.NewDecoder(bytes.NewReader(data))}
	for {
		start := c.decoder.InputOffset()
		token, err := c.decoder.Token()
		if err == nil {
			err = c.check(token, data[start:c.decoder.InputOffset()])
		}
		line, _ := c.decoder.InputPos()
		switch atEnd := errors.Is(err, io.EOF); {
		case c.roots > 1, atEnd && c.roots == 0:
			return line, errors.New("there must be exactly one root element")
		case atEnd:
			return 0, nil
		case err != nil:
			return line, err
		}
	}
}

// plainXML returns the same markup on the same lines, as XML 1.0 in UTF-8 without a declaration.
func plainXML(data []byte) ([]byte, error) {
	isUTF16 := bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	declaration := xmlDeclaration.FindSubmatch(data)
	if err != nil || declaration == nil {
		return data, err
	}
	version, encoding := string(declaration[1]), strings.ReplaceAll(strings.ToLower(string(declaration[2])), "-", "")
	data = append(bytes.Repeat([]byte("\n"), bytes.Count(declaration[0], []byte("\n"))), data[len(declaration[0]):]...)
	switch {
	case isUTF16, encoding == "", encoding == "utf8":
	case encoding == "utf16":
		return nil, errors.New(`it says that it is UTF-16, and is not; write encoding="UTF-8"`)
	default: // only the markup matters, and that is ASCII
		for i, b := range data {
			if b >= utf8.RuneSelf {
				data[i] = 'a' + b%26
			}
		}
	}
	if version == "1.1" {
		data = xmlControl.ReplaceAll(data, []byte("&#32;"))
	}
	return data, nil
}

type xmlChecker struct {
	data         []byte
	decoder      *xml.Decoder
	depth, roots int
}

// check gets a token, and its text in the file.
func (c *xmlChecker) check(token xml.Token, text []byte) error {
	switch token := token.(type) {
	case xml.StartElement:
		if c.depth++; c.depth == 1 {
			c.roots++
		}
		return checkAttributes(token, text)
	case xml.EndElement:
		c.depth--
	case xml.CharData:
		if c.depth == 0 && len(bytes.Trim(text, " \t\r\n")) > 0 {
			return errors.New("text outside the root element")
		}
	case xml.ProcInst:
		if strings.EqualFold(token.Target, "xml") {
			return errors.New(`the declaration must come before all else, even a comment or a blank line, and read like <?xml version="1.0" encoding="UTF-8"?>`)
		}
	case xml.Directive:
		if c.roots > 0 || c.decoder.Entity != nil || !bytes.HasPrefix(token, []byte("DOCTYPE")) {
			return errors.New("<! must start a comment, a CDATA section, or one DOCTYPE before the root element")
		}
		c.declareEntities(token)
	}
	return nil
}

// declareEntities takes those of a DOCTYPE. No other file is read, so one that names any may declare all.
func (c *xmlChecker) declareEntities(doctype []byte) {
	names := xmlEntity.FindAllSubmatch(doctype, -1)
	if xmlExternal.Match(doctype) {
		names = xmlReference.FindAllSubmatch(c.data, -1)
	}
	c.decoder.Entity = map[string]string{}
	for _, name := range names {
		c.decoder.Entity[string(name[1])] = ""
	}
}

func checkAttributes(element xml.StartElement, text []byte) error {
	if len(element.Attr) < 2 {
		return nil
	}
	seen := map[xml.Name]bool{}
	for _, attribute := range element.Attr {
		if seen[attribute.Name] {
			return fmt.Errorf("<%s> has the attribute %s twice", element.Name.Local, attribute.Name.Local)
		}
		seen[attribute.Name] = true
	}
	if !xmlStartTag.Match(text) {
		return fmt.Errorf("<%s> needs a space between its attributes", element.Name.Local)
	}
	return nil
}
