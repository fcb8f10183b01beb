package importer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/statefile"
)

func (k *kollaImport) write() error {
	files := fileSet{}
	for _, name := range k.added {
		files[name] = k.own[name]
	}
	unlisted, gone, err := k.compareWithEarlier()
	if err != nil {
		return err
	}
	if !k.again {
		files[overridesFolder] = content{mode: fs.ModeDir | 0o755}
		if files[specFile], err = k.mainSpec(k.containers); err != nil {
			return err
		}
	}
	for name, file := range k.generated {
		files[name] = file
	}
	if files[kollaSpec], err = k.generatedSpec(k.containers, unlisted, gone); err != nil {
		return err
	}
	// The spec comes last, so that it never names what is not there yet.
	replaced := slices.Concat([]string{kollaFolder, factsFolder}, k.added, []string{kollaSpec})
	if !k.again {
		replaced = slices.Concat([]string{overridesFolder}, slices.DeleteFunc(replaced, func(name string) bool { return within(name, overridesFolder) }), []string{specFile})
	}
	return replace(k.Out, files, replaced)
}

// compareWithEarlier gives the containers that the operator's spec files lack, and those in them that Kolla has no longer.
func (k *kollaImport) compareWithEarlier() (unlisted []*kollaContainer, gone []string, err error) {
	if !k.again {
		return nil, nil, nil
	}
	files := os.DirFS(k.Out)
	names, _ := fs.Glob(files, path.Dir(kollaSpec)+"/[^.]*.y*ml") // the pattern is valid
	listed, earlier := map[string]bool{}, map[string]bool{}
	for _, name := range append(names, specFile) {
		var declared struct{ Containers, Presets map[string]yaml.Node }
		data, err := fs.ReadFile(files, name)
		if err == nil {
			err = yaml.Unmarshal(data, &declared)
		}
		if err != nil {
			return nil, nil, inFile(name, err)
		}
		for container := range declared.Containers {
			listed[container] = listed[container] || name != kollaSpec
		}
		for preset := range declared.Presets {
			if service, isService := strings.CutPrefix(preset, presetPrefix); isService && name == kollaSpec {
				earlier[service] = true
			}
		}
	}
	for _, c := range k.containers {
		if !earlier[c.name] {
			k.notes.add(c.name, "it is new in Kolla's cloud")
		}
		if delete(earlier, c.name); !listed[c.name] {
			unlisted = append(unlisted, c)
		}
	}
	if err := k.refuseLoss(sortedKeys(earlier)); err != nil {
		return nil, nil, err
	}
	for _, name := range sortedKeys(earlier) {
		k.notes.add(name, "genconfig no longer configures it, so the next deploy removes its container")
		if listed[name] {
			gone = append(gone, name)
		}
	}
	return unlisted, gone, nil
}

// refuseLoss keeps a genconfig that ran only in part from dropping containers or hosts of the earlier import.
func (k *kollaImport) refuseLoss(lost []string) error {
	facts, _ := fs.Glob(os.DirFS(k.Out), factsFolder+"/*.json") // the pattern is valid
	for _, name := range facts {
		if !has(k.generated)(name) {
			lost = append(lost, "the host "+strings.TrimSuffix(path.Base(name), ".json"))
		}
	}
	if k.partial && len(lost) > 0 {
		return fmt.Errorf("genconfig ran only in part, so the directory would lose %s; %s", strings.Join(lost, ", "), importWhole)
	}
	return nil
}

// replace writes the files beside their places, and then moves each named file or folder into its own.
// If that fails, it moves back what was there.
func replace(out string, files fileSet, names []string) (err error) {
	var folders writer
	var moves [][2]string
	work := filepath.Join(out, ".refit-import")
	defer func() {
		if err == nil {
			err = os.RemoveAll(work)
			return
		}
		for _, move := range slices.Backward(moves) {
			if undoing := os.Rename(move[1], move[0]); undoing != nil {
				err = errors.Join(err, undoing) // and what was there stays in the work folder
				return
			}
		}
		err = errors.Join(err, os.RemoveAll(work))
		for _, made := range slices.Backward(folders.made) {
			err = errors.Join(err, statefile.IgnoreMissing(os.Remove(made)))
		}
	}()
	move := func(how func(from, to string) error, from, to string) error {
		err := folders.parents(to)
		if err == nil {
			err = how(from, to)
		}
		if err == nil {
			moves = append(moves, [2]string{from, to})
		}
		return err
	}
	if err := errors.Join(os.RemoveAll(work), folders.parents(work)); err != nil { // one is left only by a kill
		return err
	}
	var w writer
	for _, name := range sortedKeys(files) {
		if err := w.write(filepath.Join(work, "new", name), files[name]); err != nil {
			return err
		}
	}
	if err := statefile.Sync(w.made...); err != nil {
		return err
	}
	var places []string
	for _, name := range names {
		place := filepath.Join(out, name)
		places = append(places, filepath.Dir(place))
		if old, err := os.Lstat(place); err == nil {
			setAside := os.Link // so that a kill never leaves the directory without its passwords
			if old.IsDir() {
				setAside = os.Rename
			}
			if err := move(setAside, place, filepath.Join(work, "old", name)); err != nil {
				return err
			}
		}
		if err := move(os.Rename, filepath.Join(work, "new", name), place); err != nil {
			return err
		}
	}
	return statefile.Sync(append(places, out)...)
}
