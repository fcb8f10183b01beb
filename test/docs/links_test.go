// Package docs checks the links of the README and the manual.
package docs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"refit/test/internal/page"
)

const readme = "README.md"

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	withScheme  = regexp.MustCompile(`^[a-z]+:`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestEveryRelativeLinkResolves(t *testing.T) {
	t.Chdir("../..")
	anchors := map[string][]string{}
	for _, name := range append(manual(t), readme) {
		for _, l := range linksOf(t, name) {
			if _, err := os.Stat(l.file); err != nil {
				t.Errorf("%s:%d: %s does not exist", name, l.line, l.file)
				continue
			}
			if l.anchor == "" {
				continue
			}
			if anchors[l.file] == nil {
				anchors[l.file] = anchorsOf(t, l.file)
			}
			if !slices.Contains(anchors[l.file], l.anchor) {
				t.Errorf("%s:%d: %s has no heading #%s", name, l.line, l.file, l.anchor)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	t.Chdir("../..")
	before, _, found := strings.Cut(page.Read(t, readme).Prose, "\n## Docs\n")
	if !found {
		t.Fatalf(`%s has no heading "## Docs", under which its index stands`, readme)
	}
	start, links := strings.Count(before, "\n")+1, linksOf(t, readme)
	for _, name := range manual(t) {
		if !slices.ContainsFunc(links, func(l link) bool { return l.file == name && l.line > start }) {
			t.Errorf("the index in %s does not list %s", readme, name)
		}
	}
}

func manual(t *testing.T) []string {
	names, err := filepath.Glob("docs/*.md")
	if len(names) == 0 {
		t.Fatalf("docs/ has no pages: %v", err)
	}
	return names
}

// link leads to a file, which is named from the top of the checkout.
type link struct {
	line         int
	file, anchor string
}

// linksOf returns a page's relative links.
func linksOf(t *testing.T, name string) (links []link) {
	for i, line := range strings.Split(page.Read(t, name).Prose, "\n") {
		for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			switch file, anchor, _ := strings.Cut(match[1], "#"); {
			case file == "":
				links = append(links, link{i + 1, name, anchor})
			case !withScheme.MatchString(file):
				links = append(links, link{i + 1, filepath.Join(filepath.Dir(name), file), anchor})
			}
		}
	}
	return links
}

// anchorsOf names a page's headings as GitHub does. A repeated heading gets a number.
func anchorsOf(t *testing.T, name string) (anchors []string) {
	seen := map[string]int{}
	for _, heading := range page.Read(t, name).Headings {
		heading = linkTarget.ReplaceAllString(strings.ToLower(heading), "")
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(heading, ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprintf("%s-%d", anchor, seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}
