package recipes

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// block is a fenced block that the reader acts on.
type block struct{ language, text string }

var headingOrBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$|^#+ ([^\n]*)")

// sectionsOf returns the page's commands and diffs, by heading.
func sectionsOf(page string) map[string][]block {
	sections, heading := map[string][]block{}, ""
	for _, match := range headingOrBlock.FindAllStringSubmatch(page, -1) {
		switch {
		case match[3] != "":
			heading = match[3]
		case match[1] == "sh" || match[1] == "diff":
			sections[heading] = append(sections[heading], block{match[1], match[2]})
		}
	}
	return sections
}

// applyDiff makes the edits of a diff that is written for people, and so has no line numbers.
func applyDiff(dir, diff string) error {
	for _, section := range strings.Split("\n"+diff, "\n--- ")[1:] {
		name, hunks, _ := strings.Cut(section, "\n")
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		text := string(content)
		for hunk := range strings.SplitSeq(hunks, "\n@@\n") {
			before, after := "\n", "\n"
			for line := range strings.SplitSeq(strings.TrimSuffix(hunk, "\n"), "\n") {
				if line[0] != '+' {
					before += line[1:] + "\n"
				}
				if line[0] != '-' {
					after += line[1:] + "\n"
				}
			}
			if strings.Count(text, before) != 1 {
				return fmt.Errorf("%s does not have %q once", name, before)
			}
			text = strings.Replace(text, before, after, 1)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
