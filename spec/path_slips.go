package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"refit/internal/lazy"
	"refit/internal/suggest"
)

// A pattern or an optional path may find nothing. This file warns where a slip in it is the likely reason.

var (
	// printedCollection is how a template prints a list or a map.
	printedCollection = lazy.MustCompile(`\[(?:['"\[{].*|\d+, .*|)\]|\{(?:['"].*:.*|)\}`)
	oneExpression     = lazy.MustCompile(`^([^{'"\\]*)\{\{\s*([\w.]+)\s*\}\}([^{'"\\]*)$`)
	alternatives      = lazy.MustCompile(`\{[^{}]*,[^{}]*\}`)
)

// warnOfCollection looks at a path that a template gave.
func (r *report) warnOfCollection(n node, name string) {
	printed := printedCollection.FindString(n.Value)
	if n.expression == nil || printed == "" || strings.Contains(n.expression.Value, printed) {
		return
	}
	advice := "write an entry for each item, or pick one, as with `| first`"
	if parts := oneExpression.FindStringSubmatch(n.expression.Value); parts != nil && strings.HasSuffix(name, "vars_files") && printed[0] == '[' {
		advice = fmt.Sprintf(`for one path per item, write "{{ ['%s'] | product(%s, ['%s']) | map('join') }}"`, parts[1], parts[2], parts[3])
	}
	r.warn(n.pos(), "%s has a list or map printed into a path, brackets and all; %s", name, advice)
}

// shellSlip says what in a path only a shell or Windows would understand, or is "".
func shellSlip(name string) string {
	switch {
	case printedCollection.MatchString(name): // which has its own warning
	case refuseInterpolation(name) != nil:
		return refuseInterpolation(name).Error()
	case strings.HasPrefix(name, "~/"):
		return "~ is no home folder here; write a path relative to " + mainFile
	case alternatives.MatchString(name):
		return "{a,b} is not expanded; write an entry for each"
	case strings.Contains(name, `\`):
		return `\ does not part folders; write /`
	case strings.TrimSpace(name) != name || strings.Contains(name, "\n"):
		return "it has a line break, or a space at one end; write one path in each entry"
	}
	return ""
}

// otherExtension swaps .yml and .yaml.
func otherExtension(name string) string {
	if stem, found := strings.CutSuffix(name, ".yml"); found {
		return stem + ".yaml"
	} else if stem, found := strings.CutSuffix(name, ".yaml"); found {
		return stem + ".yml"
	}
	return name
}

// warnOfOptional looks at a path that need not exist. Files that the entry names itself are no hint.
func (r *report) warnOfOptional(fsys fs.FS, ref FileRef, named []FileRef) {
	missing := func(name string) bool {
		_, err := fs.Stat(fsys, name)
		return errors.Is(err, fs.ErrNotExist)
	}
	slip, other := shellSlip(ref.Path), otherExtension(ref.Path)
	switch {
	case slip == "" && strings.ContainsAny(ref.Path, "*?"):
		slip = "wildcards work only in vars_files; name each file"
	case slip == "" && !slices.ContainsFunc(named, func(ref FileRef) bool { return ref.Path == other }) && other != ref.Path && !missing(other):
		slip = fmt.Sprintf("did you mean %q?", other)
	}
	if slip != "" && missing(ref.Path) {
		r.warn(ref.Pos, "%q does not exist, and is left out: %s", ref.Path, slip)
	}
}

// warnOfWatched looks at a path on the host, which need not exist either.
func (r *report) warnOfWatched(pos Pos, name string) {
	if strings.ContainsAny(name, "*?") || alternatives.MatchString(name) && !printedCollection.MatchString(name) {
		r.warn(pos, "watch takes no wildcards, so no change of %q is noticed; name each file, or their folder", name)
	}
}

// warnOfPattern looks at one of vars_files. A file that is read anyway is no hint.
func (f varsFiles) warnOfPattern(pattern at[localPath]) {
	text := string(pattern.Value)
	switch {
	case !hasWildcard(text), printedCollection.MatchString(text):
	case strings.Contains(text, "**"):
		f.dir.warn(pattern.Pos, "** in %q matches one name, as * does; write a pattern for each depth", text)
	case strings.Contains(text, "[!"):
		f.dir.warn(pattern.Pos, "[!...] in %q matches the characters that it lists; write [^...] for all others", text)
	case len(f.byPattern[pattern.Value]) == 0:
		if slip := f.slipIn(text); slip != "" {
			f.dir.warn(pattern.Pos, "%q matches nothing: %s", text, slip)
		}
	}
}

func (f varsFiles) slipIn(pattern string) string {
	if slip := shellSlip(pattern); slip != "" {
		return slip
	}
	if base := path.Base(pattern); base[0] == '.' && hasWildcard(base) {
		return "a wildcard skips hidden files; name each file"
	}
	guesses := []string{otherExtension(pattern), path.Dir(pattern) + ".y*ml"}
	// A name with a digit is rarely a slip for its neighbour, as node1 is none for node2.
	if top, rest, nested := strings.Cut(pattern, "/"); nested && !strings.ContainsAny(top, "*?[0123456789") {
		tops, _ := f.glob("*") // an error only costs a guess
		if near := suggest.Closest(top, tops); near != "" {
			guesses = append(guesses, path.Join(near, rest))
		}
	}
	for _, guess := range guesses {
		if names, _ := f.glob(guess); slices.ContainsFunc(names, func(name string) bool { return !f.matched[name] }) {
			return fmt.Sprintf("did you mean %q?", guess)
		}
	}
	return ""
}
