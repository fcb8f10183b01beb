// Package linediff shows how a config file changed: briefly, and without its likely secrets.
package linediff

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"refit/internal/lazy"
)

const (
	contextLines = 1
	maxLines     = 40
	maxBytes     = 1 << 20
)

// Lines returns the difference, each line starting with "  ", "- " or "+ ".
func Lines(before, after []byte) []string {
	sizes := fmt.Sprintf("%d -> %d bytes", len(before), len(after))
	if isBinary(before) || isBinary(after) {
		return []string{"  (binary file, " + sizes + ")"}
	}
	if max(len(before), len(after)) > maxBytes {
		return []string{"  (large file, " + sizes + ")"}
	}
	oldText, newText := string(before), string(after)
	if oldText+"\n" == newText || oldText == newText+"\n" {
		return []string{"  (only the final newline differs)"}
	}
	diff, err := udiff.ToUnifiedDiff("", "", oldText, udiff.Lines(oldText, newText), contextLines)
	if err != nil {
		return []string{"  (" + sizes + ")"}
	}
	p := printer{before: newFile(oldText), after: newFile(newText), section: -1}
	for _, hunk := range diff.Hunks {
		p.hunk(hunk)
	}
	if p.omitted > 0 {
		p.lines = append(p.lines, fmt.Sprintf("  (%d more changed lines)", p.omitted))
	}
	return p.lines
}

func isBinary(data []byte) bool { return bytes.IndexByte(data, 0) >= 0 || !utf8.Valid(data) }

type printer struct {
	before, after *file
	lines         []string
	omitted       int
	// growth is how many more lines the new text has had so far.
	growth int
	// section is the index in before of the last section header shown.
	section int
}

func (p *printer) hunk(hunk *udiff.Hunk) {
	next := hunk.FromLine - 1
	if len(p.lines) < maxLines {
		p.heading(next, hunk.Lines[0].Kind == udiff.Equal)
	}
	for _, line := range hunk.Lines {
		switch line.Kind {
		case udiff.Equal:
			p.context(next, next+p.growth)
			next++
		case udiff.Delete:
			p.change("- ", p.before, next)
			next, p.growth = next+1, p.growth-1
		case udiff.Insert:
			p.change("+ ", p.after, next+p.growth)
			p.growth++
		}
	}
}

var sectionHeader = lazy.MustCompile(`^\[[^\]]+\]+\s*$`)

// heading shows the INI section that a hunk starts in, or else that lines were skipped.
func (p *printer) heading(first int, hasContext bool) {
	if hasContext && sectionHeader.MatchString(p.before.lines[first]) {
		return
	}
	for i := first - 1; i > p.section; i-- {
		if sectionHeader.MatchString(p.before.lines[i]) {
			p.context(i, -1)
			return
		}
	}
	if len(p.lines) > 0 {
		p.lines = append(p.lines, "  ...")
	}
}

// context shows a line that both texts have. It is masked if either makes it a secret. j is its place in the new one, or -1.
func (p *printer) context(i, j int) {
	if sectionHeader.MatchString(p.before.lines[i]) {
		p.section = i
	}
	if len(p.lines) < maxLines && strings.TrimSpace(p.before.lines[i]) != "" {
		column := p.before.secretFrom(i)
		if j >= 0 {
			column = earlier(column, p.after.secretFrom(j))
		}
		p.lines = append(p.lines, "  "+strings.TrimSuffix(concealFrom(p.before.lines[i], column), `\r`))
	}
}

func (p *printer) change(sign string, in *file, i int) {
	if len(p.lines) < maxLines {
		p.lines = append(p.lines, sign+concealFrom(in.lines[i], in.secretFrom(i)))
	} else {
		p.omitted++
	}
}
