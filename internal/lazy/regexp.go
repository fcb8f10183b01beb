// Package lazy compiles regular expressions at their first use. A package-level regexp.MustCompile would
// cost time and memory in every command and every supervisor, and each of those uses only a few.
package lazy

import (
	"regexp"
	"sync"
	"testing"
)

// Regexp has those methods of regexp.Regexp that refit uses.
type Regexp struct{ get func() *regexp.Regexp }

// MustCompile is regexp.MustCompile, put off. In a test it compiles at once, so that no bad pattern goes unnoticed.
func MustCompile(pattern string) *Regexp {
	compile := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	if testing.Testing() {
		compile()
	}
	return &Regexp{compile}
}

func (re *Regexp) String() string                             { return re.get().String() }
func (re *Regexp) Match(b []byte) bool                        { return re.get().Match(b) }
func (re *Regexp) MatchString(s string) bool                  { return re.get().MatchString(s) }
func (re *Regexp) Find(b []byte) []byte                       { return re.get().Find(b) }
func (re *Regexp) FindAll(b []byte, n int) [][]byte           { return re.get().FindAll(b, n) }
func (re *Regexp) FindSubmatch(b []byte) [][]byte             { return re.get().FindSubmatch(b) }
func (re *Regexp) FindAllSubmatch(b []byte, n int) [][][]byte { return re.get().FindAllSubmatch(b, n) }
func (re *Regexp) FindString(s string) string                 { return re.get().FindString(s) }
func (re *Regexp) FindStringIndex(s string) []int             { return re.get().FindStringIndex(s) }
func (re *Regexp) FindStringSubmatch(s string) []string       { return re.get().FindStringSubmatch(s) }
func (re *Regexp) FindStringSubmatchIndex(s string) []int     { return re.get().FindStringSubmatchIndex(s) }
func (re *Regexp) FindAllString(s string, n int) []string     { return re.get().FindAllString(s, n) }
func (re *Regexp) FindAllStringIndex(s string, n int) [][]int {
	return re.get().FindAllStringIndex(s, n)
}
func (re *Regexp) FindAllStringSubmatch(s string, n int) [][]string {
	return re.get().FindAllStringSubmatch(s, n)
}
func (re *Regexp) FindAllStringSubmatchIndex(s string, n int) [][]int {
	return re.get().FindAllStringSubmatchIndex(s, n)
}
func (re *Regexp) ReplaceAll(src, repl []byte) []byte { return re.get().ReplaceAll(src, repl) }
func (re *Regexp) ReplaceAllString(src, repl string) string {
	return re.get().ReplaceAllString(src, repl)
}
func (re *Regexp) ReplaceAllStringFunc(src string, repl func(string) string) string {
	return re.get().ReplaceAllStringFunc(src, repl)
}
func (re *Regexp) ExpandString(dst []byte, template, src string, match []int) []byte {
	return re.get().ExpandString(dst, template, src, match)
}
