// Package page reads a page of the manual, for the tests that check it or run its commands.
package page

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// Page is a Markdown file, taken apart.
type Page struct {
	Headings []string
	Blocks   []Block
	// Prose is the file with its fenced blocks left empty, so its lines keep their numbers.
	Prose string
}

// Block is a fenced block.
type Block struct {
	// Heading is that of the section which holds the block.
	Heading        string
	Language, Text string
}

var blockOrHeading = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$|^#+ ([^\n]+)")

// Read ends the test if the file cannot be read.
func Read(t testing.TB, path string) (p Page) {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	heading := ""
	p.Prose = blockOrHeading.ReplaceAllStringFunc(string(content), func(text string) string {
		match := blockOrHeading.FindStringSubmatch(text)
		if match[3] != "" {
			heading = match[3]
			p.Headings = append(p.Headings, heading)
			return text
		}
		p.Blocks = append(p.Blocks, Block{heading, match[1], match[2]})
		return strings.Repeat("\n", strings.Count(text, "\n"))
	})
	return p
}
