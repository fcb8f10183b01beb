package variables

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"refit/renderers/internal/jinja"
	"refit/renderers/internal/snapshot"
	"refit/spec"
)

var _ jinja.Directory = (*view)(nil)

func (s *Scope) note(label, digest string) {
	if s.inputs != nil {
		s.inputs[label] = digest
	}
}

func (s *Scope) read(name string) (*snapshot.File, error) {
	file, err := s.site.files.File(name)
	if err == nil {
		s.note(name, file.Digest)
	}
	return file, err
}

// Find implements jinja.Directory.
func (v *view) Find(name, folder, from string) (string, error) {
	if name == "" {
		return "", errors.New("the name of the file is empty")
	}
	found, err := v.scope.find(name, v.scope.lookupPlaces(name, folder, from), true)
	if err != nil {
		return "", err
	}
	v.scope.noteFound(found)
	return v.scope.unambiguous(found, from), nil
}

// unambiguous puts ./ before a path that would lead another lookup to a different file.
func (s *Scope) unambiguous(name, from string) string {
	for _, folder := range []string{filesFolder, templatesFolder} {
		if again, _ := s.find(name, s.lookupPlaces(name, folder, from), false); again != name {
			return "./" + name
		}
	}
	return name
}

// noteFound lets a plan name a file that changed a result by appearing or going.
func (s *Scope) noteFound(name string) {
	if s.inputs[name] == "" {
		s.note(name, digestOf(name))
	}
}

// Glob implements jinja.Directory.
func (v *view) Glob(dir, from string, matches func(name string) bool) (paths []string, err error) {
	s := v.scope
	folders, _ := within(dir, s.lookupPlaces(dir, filesFolder, from))
	if dir != "" { // only the first folder of that name counts
		found, err := s.find(dir, s.lookupPlaces(dir, filesFolder, from), true)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		folders = []string{found}
	}
	for _, folder := range folders {
		if paths, err = s.filesIn(folder, matches); paths != nil || err != nil {
			break
		}
	}
	for i, name := range paths {
		paths[i] = s.unambiguous(name, from)
	}
	return paths, err
}

func (s *Scope) filesIn(folder string, matches func(name string) bool) (paths []string, err error) {
	entries, err := s.site.files.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if !matches(entry.Name()) {
			continue
		}
		name := path.Join(folder, entry.Name())
		switch info, err := s.site.files.Stat(name); {
		case errors.Is(err, fs.ErrNotExist): // a link to nothing
		case err != nil:
			return nil, err
		case info.Mode().IsRegular():
			s.noteFound(name)
			paths = append(paths, name)
		}
	}
	return paths, nil
}

// Read implements jinja.Directory.
func (v *view) Read(name string) (string, error) {
	file, err := v.scope.read(path.Clean(name))
	if err != nil {
		return "", err
	}
	return string(file.Data), nil
}

// Names implements jinja.Directory.
func (v *view) Names() (names []string) {
	v.scope.dependOnScope()
	for _, layer := range slices.Concat(v.layers()) {
		v.scope.pay(3 * len(layer)) // for sorting them
		for _, written := range slices.SortedFunc(maps.Values(layer), byPlace) {
			names = append(names, written.Name)
		}
	}
	names = append(names, v.builtinNames()...)
	for key := range v.scope.given.All() {
		if name, isText := key.(string); isText {
			names = append(names, name)
		}
	}
	return firstOfEach(names)
}

func byPlace(a, b *spec.Var) int {
	return cmp.Or(strings.Compare(a.Pos.File, b.Pos.File), a.Pos.Line-b.Pos.Line, a.Pos.Column-b.Pos.Column, strings.Compare(a.Name, b.Name))
}

// With implements jinja.Directory.
func (v *view) With(vars *jinja.Dict) jinja.Mapping {
	inner := v.apart()
	inner.scope.given = v.scope.given.Clone()
	for name, value := range vars.All() {
		inner.scope.given.Set(name, value)
	}
	return inner
}

// apart returns the same variables in a scope that may be changed, and so shares no evaluation with
// any other. It carries on the work that is under way.
func (v *view) apart() *view {
	v.scope.dependOnScope()
	s := *v.scope
	s.isApart, s.others, s.pending = true, nil, slices.Clip(s.pending)
	s.own = newView(&s, s.context.Host, "")
	if v.isOwn() {
		return s.own
	}
	return newView(&s, v.host, v.prefix)
}
