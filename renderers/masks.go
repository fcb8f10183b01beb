package renderers

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// shortestMask keeps a tiny secret from masking half of every message.
const shortestMask = 4

// masks lists the secrets, and each word that is only in the real render, and so is one after some filter.
func masks(shown, real *Workload) []string {
	harmless := map[string]bool{}
	for _, word := range wordsOf(shown) {
		harmless[word] = true
	}
	all := slices.DeleteFunc(wordsOf(real), func(word string) bool { return harmless[word] })
	for _, value := range real.revealed {
		if !utf8.ValidString(value) { // its words are listed
			continue
		}
		escaped := strings.TrimSpace(plain(value))
		all = append(all, escaped[1:len(escaped)-1])
		for line := range strings.SplitSeq(value, "\n") {
			all = append(all, line, strings.Trim(line, "\"'\r")) // as an env file's quotes are taken off
		}
	}
	return longestFirst(slices.DeleteFunc(all, func(mask string) bool { return len(strings.TrimSpace(mask)) < shortestMask }))
}

// longestFirst keeps a secret that starts with another from being masked only in part.
func longestFirst(all []string) []string {
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	return slices.Compact(all)
}

func wordsOf(w *Workload) []string {
	split := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"'=:,;@<>()[]{}\`, r) })
	}
	words := split(plain(w.Definition) + plain(w.Rules.Ready.Headers))
	for _, file := range w.Files {
		text := strings.ToValidUTF8(string(file.Content), " ")
		words = append(words, split(text)...)
		// Escaping cuts a secret into pieces that are too short to mask.
		words = append(words, slices.DeleteFunc(strings.Fields(text), func(word string) bool { return !strings.ContainsAny(word, `\'"`) })...)
	}
	return words
}

// plain encodes one of refit's own types as JSON, which cannot fail.
func plain(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return text.String()
}

// Redactor returns a function that takes the workloads' secrets out of text, such as their own output. Any may be nil.
func Redactor(workloads ...*Workload) func(string) string {
	var all, pairs []string
	for _, w := range workloads {
		if w != nil && w.Secrets != nil {
			all = append(all, w.Secrets.Masks...)
		}
	}
	for _, mask := range longestFirst(all) {
		pairs = append(pairs, mask, "********")
	}
	return strings.NewReplacer(pairs...).Replace
}
