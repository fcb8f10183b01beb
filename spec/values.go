package spec

import (
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/mattn/go-shellwords"
	"github.com/xhit/go-str2duration/v2"

	"refit/internal/budget"
	"refit/internal/lazy"
)

// duration is written as in Compose, such as 1m30s, or as a number of seconds.
type duration time.Duration

func (v *duration) UnmarshalText(text []byte) error {
	written := string(text)
	if _, err := strconv.ParseFloat(written, 64); err == nil {
		written += "s"
	}
	parsed, err := str2duration.ParseDuration(written)
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is no duration; write one such as 30s or 1m30s", text)
	}
	*v = duration(parsed)
	return nil
}

// byteSize is written as in Compose, where 1g, 1gb and 1GiB are all 1024 MiB.
type byteSize int64

func (v *byteSize) UnmarshalText(text []byte) error {
	size, err := units.RAMInBytes(string(text))
	if err != nil || size < 0 || size == math.MaxInt64 {
		return fmt.Errorf("%q is no size; write one such as 512m or 2GiB", text)
	}
	*v = byteSize(size)
	return nil
}

// nanoCPUs is written as a number of CPUs.
type nanoCPUs int64

func (v *nanoCPUs) UnmarshalText(text []byte) error {
	const mostCPUs = 1 << 20
	cpus, err := strconv.ParseFloat(string(text), 64)
	if err != nil || math.IsNaN(cpus) || cpus < 0 || cpus > mostCPUs {
		return fmt.Errorf("%q is no number of CPUs; write one such as 2 or 0.5", text)
	}
	*v = nanoCPUs(math.Round(cpus * 1e9))
	return nil
}

// octalMode is a mode as chmod takes it, with or without quotes and a leading zero.
type octalMode uint32

func (v *octalMode) unmarshalNode(d *decoder, n node, name string) {
	base := 8
	if n.expression != nil && n.Tag == "!!int" {
		base = 10 // a variable written 0644 holds the number 420
	}
	mode, err := strconv.ParseUint(strings.TrimPrefix(n.Value, "0o"), base, 12)
	if err != nil {
		d.fail(n.pos(), `%s cannot be %q; write octal digits such as "0644"`, name, n.Value)
	}
	*v = octalMode(mode)
}

// commandLine is a list of words, or a string that is split as a shell would split it.
type commandLine []string

func (v *commandLine) unmarshalNode(d *decoder, n node, name string) {
	*v = commandLine{}
	if n.isScalar() {
		*v = append(*v, d.splitWords(n, name)...)
		return
	}
	var words []word
	d.decode(&words, name, n)
	for _, w := range words {
		*v = append(*v, string(w))
	}
}

func (d *decoder) splitWords(n node, name string) []string {
	// The library copies a word for each letter that it adds.
	if !d.afford(budget.ParsedByte, len(n.Value)) || !d.afford(budget.HeldByte, len(n.Value)*len(n.Value)/200) {
		return nil
	}
	splitter := &shellwords.Parser{}
	words, err := splitter.Parse(n.Value)
	switch {
	case err != nil:
		d.fail(n.pos(), "%s has an unmatched quote or unquoted brackets; fix that, or write a list of words", name)
	case splitter.Position >= 0:
		// Compose drops the rest of the line without a word.
		d.fail(n.pos(), `%s has a shell operator, but no shell runs it; write [sh, -c, "..."]`, name)
	}
	return words
}

// word is text for which null stands for "", as a variable that is null prints nothing.
type word string

func (v *word) decodeFrom(d *decoder, layers []node) {
	if n := d.expand(layers[len(layers)-1]); !n.isNull() && d.isScalar(n, "this item") {
		*v = word(n.Value)
	}
}

// portNumber is a TCP or UDP port.
type portNumber int

func (v *portNumber) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(string(text), 10, 16)
	if err != nil || number == 0 {
		if interpolated := refuseInterpolation(string(text)); interpolated != nil {
			return interpolated
		}
		return fmt.Errorf("%q is no port; write a number from 1 to 65535", text)
	}
	*v = portNumber(number)
	return nil
}

// plainText is a value in which a $VARIABLE must be left over from a Compose file.
type plainText string

func (v *plainText) UnmarshalText(text []byte) error {
	*v = plainText(text)
	return refuseInterpolation(string(text))
}

var interpolation = lazy.MustCompile(`\$\{?([A-Za-z_]\w*)`)

func refuseInterpolation(text string) error {
	if match := interpolation.FindStringSubmatch(text); match != nil {
		return fmt.Errorf(`${%s} is not filled in from the environment; write "{{ %[1]s }}" and set it under vars`, match[1])
	}
	return nil
}

// localPath is a clean path inside the directory.
type localPath string

func (v *localPath) UnmarshalText(text []byte) error {
	clean := path.Clean(string(text))
	if len(text) == 0 || !fs.ValidPath(clean) {
		return fmt.Errorf("%q is not inside the directory; write a path relative to %s", text, mainFile)
	}
	*v = localPath(clean)
	return nil
}

// absolutePath is a clean path on the host or in a container.
type absolutePath string

func (v *absolutePath) UnmarshalText(text []byte) error {
	if err := refuseInterpolation(string(text)); err != nil {
		return err
	}
	if !path.IsAbs(string(text)) {
		return fmt.Errorf("%q is not an absolute path; start it with /", text)
	}
	*v = absolutePath(path.Clean(string(text)))
	return nil
}

// asSet gives a list whose order means nothing its one spelling.
func asSet[S ~string](items []S) []string {
	set := asList(items)
	slices.Sort(set)
	return slices.Compact(set)
}

func asList[S ~string](items []S) []string {
	var list []string
	for _, item := range items {
		list = append(list, string(item))
	}
	return list
}

// unless returns value, or nothing where it only spells out a default.
func unless(value string, defaults ...string) string {
	if slices.Contains(defaults, value) {
		return ""
	}
	return value
}

// isWithin reports whether the clean path name is folder or lies under it.
func isWithin(name, folder string) bool {
	return name == folder || strings.HasPrefix(name, strings.TrimSuffix(folder, "/")+"/")
}
