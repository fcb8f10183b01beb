package recipes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"refit/test/internal/page"
)

// sectionsOf returns the page's commands and diffs, by heading.
func sectionsOf(p page.Page) map[string][]page.Block {
	sections := map[string][]page.Block{}
	for _, block := range p.Blocks {
		if block.Language == "sh" || block.Language == "diff" {
			block.Text = strings.ReplaceAll(block.Text, ":2379", ":2370") // where the lab's etcd listens
			sections[block.Heading] = append(sections[block.Heading], block)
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
