// Package importer writes a refit directory for a Compose project, for containers that Docker runs, or for a Kolla cloud.
//
// The first two are brought into Compose's model, so that one conversion serves them.
package importer

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"refit/internal/lazy"
)

// SecretsFile holds the variables that look like secrets.
const SecretsFile = "secrets.yml"

// Note is something that was not carried over, or not as it was. It names keys, never their values.
type Note struct {
	// Workload is empty for a note on the whole site.
	Workload string `json:"workload,omitempty"`
	Message  string `json:"message"`
}

// Directory is an import that is complete in memory.
type Directory struct {
	Site      string   `json:"site"`
	Workloads []string `json:"workloads"`
	// Files are what Write makes, with a copied folder as one entry.
	Files []string `json:"files"`
	// Secrets are the names of the variables in SecretsFile.
	Secrets []string `json:"secret_variables"`
	// PrivateFiles are the copies that only their owner may read.
	PrivateFiles []string `json:"private_files"`
	Notes        []Note   `json:"notes"`
	// Adopts reports whether any of the original containers exists, or might.
	Adopts bool `json:"adopts"`

	contents map[string]content
}

type notes []Note

func (n *notes) add(workload, format string, args ...any) {
	if note := (Note{workload, fmt.Sprintf(format, args...)}); !slices.Contains(*n, note) {
		*n = append(*n, note)
	}
}

// leftovers notes each field of a struct that is set and not among those carried. Going by what is
// carried means that a key which Compose or Docker gains is reported too.
func (n *notes) leftovers(workload, prefix string, value any, carried string) {
	v := reflect.Indirect(reflect.ValueOf(value))
	if !v.IsValid() {
		return
	}
	for field, held := range v.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if name == "" {
			name = field.Name
		}
		switch {
		case !field.IsExported(), name == "-", field.Name == "Extensions", slices.Contains(strings.Fields(carried), name):
		case field.Anonymous:
			n.leftovers(workload, prefix, held.Interface(), carried)
		case !isEmpty(held):
			n.add(workload, "%s%s is left out: refit has no such setting", prefix, name)
		}
	}
}

func isEmpty(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}

// unique numbers a name until it is free.
func unique(name, separator string, taken func(string) bool) string {
	candidate := name
	for i := 2; taken(candidate); i++ {
		candidate = name + separator + strconv.Itoa(i)
	}
	return candidate
}

func has[V any](m map[string]V) func(string) bool {
	return func(key string) bool { _, ok := m[key]; return ok }
}

var notInNames = lazy.MustCompile(`[^A-Za-z0-9_.-]+`)

// validName fits a name to refit's rules, with room for a number.
func validName(name string) string {
	const longest = 60
	name = strings.TrimLeft(notInNames.ReplaceAllString(name, "-"), "_.-")
	if name == "" || strings.HasPrefix(name, "x-") { // which refit would take for an extension
		name = "x" + strings.Replace(name, "x-", "_", 1)
	}
	return name[:min(len(name), longest)]
}

// unless gives the zero value in place of a default.
func unless[T comparable](value T, defaults ...T) (zero T) {
	if slices.Contains(defaults, value) {
		return zero
	}
	return value
}

// within reports whether the clean path is the folder or lies in it.
func within(name, folder string) bool {
	return folder != "" && (name == folder || strings.HasPrefix(name, strings.TrimSuffix(folder, "/")+"/"))
}
