package variables

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"refit/renderers/internal/jinja"
)

const (
	templatesFolder = "templates"
	filesFolder     = "files"
)

// load implements jinja.Loader for a string of the spec or of a variable, which counts as lying at the top.
func (s *Scope) load(name, from string) (found, text string, err error) {
	return s.loaderFor("")(name, from)
}

// loaderFor returns the loader for the template at first, and for what that includes.
func (s *Scope) loaderFor(first string) jinja.Loader {
	return func(name, from string) (found, text string, err error) {
		if found, err = s.find(name, s.includePlaces(name, from, first), false); err != nil {
			return "", "", err
		}
		file, err := s.read(found)
		if err != nil {
			return "", "", err
		}
		text, err = file.Text()
		return found, text, err
	}
}

// includePlaces lists the folders in which the template at from looks for another.
func (s *Scope) includePlaces(name, from, first string) (places []string) {
	if from == "" && strings.HasPrefix(name, "./") {
		places = []string{"."}
	}
	return slices.Concat(places,
		withFolder(templatesFolder, slices.Concat(s.rolePaths(), s.playbookDir())),
		[]string{path.Dir(from), templatesFolder, "."},
		withFolder(templatesFolder, slices.Concat(roleOf(from), roleOf(first), []string{path.Dir(first)})))
}

// lookupPlaces lists the folders in which a lookup looks for name. from is the template that asks, or "".
// A path that starts with ./, as one made from playbook_dir may, is tried at the top first.
func (s *Scope) lookupPlaces(name, folder, from string) (places []string) {
	if strings.HasPrefix(name, "./") {
		places = []string{"."}
	}
	return append(places, withFolder(folder, slices.Concat(s.rolePaths(), roleOf(from), s.playbookDir(), []string{".", path.Dir(from)}))...)
}

// withFolder puts each root's folder before it.
func withFolder(folder string, roots []string) (places []string) {
	for _, root := range roots {
		places = append(places, path.Join(root, folder), root)
	}
	return places
}

// rolePaths starts with the role that wins.
func (s *Scope) rolePaths() (paths []string) {
	s.dependOnRoles()
	s.pay(2 * len(s.context.Roles)) // for the places that each adds to a search
	for _, role := range slices.Backward(s.context.Roles) {
		paths = append(paths, role.Path)
	}
	return paths
}

// playbookDir is empty for a scope that has nothing of Ansible's layout.
func (s *Scope) playbookDir() []string {
	if s.context.PlaybookDir == "" && len(s.context.Roles) == 0 {
		return nil
	}
	return []string{path.Clean(s.context.PlaybookDir)}
}

// roleOf returns the folder in whose templates/ a file lies, if any.
func roleOf(file string) []string {
	if i := strings.LastIndex(file, "/"+templatesFolder+"/"); i > 0 {
		return []string{file[:i]}
	}
	return nil
}

// within returns name in each of the places, as far as that stays in the directory.
func within(name string, places []string) (paths []string, leaves bool) {
	for _, place := range places {
		if candidate := path.Join(place, name); path.IsAbs(name) || !fs.ValidPath(candidate) {
			leaves = true
		} else if !slices.Contains(paths, candidate) {
			paths = append(paths, candidate)
		}
	}
	return paths, leaves
}

func outside(name string) error {
	return fmt.Errorf("%q is not inside the directory; write a relative path that stays in it", name)
}

// find returns name in the first of the places that has it. With strict, a name that might have been
// found outside the directory does not pass for missing.
func (s *Scope) find(name string, places []string, strict bool) (string, error) {
	candidates, leaves := within(name, places)
	for _, candidate := range candidates {
		if _, err := s.site.files.Stat(candidate); !errors.Is(err, fs.ErrNotExist) {
			return candidate, err
		}
	}
	if candidates == nil || strict && (leaves || strings.HasPrefix(name, "~")) {
		return "", outside(name)
	}
	return "", fmt.Errorf("%w at %q; create it or correct the name", fs.ErrNotExist, strings.Join(candidates, ", "))
}
