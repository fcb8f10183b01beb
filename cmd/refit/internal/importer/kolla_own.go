package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/cmd/refit/internal/vault"
	"refit/internal/litter"
)

// The operator's files and folders, which an import copies once.
const (
	globalsFile        = "globals.yml"
	globalsFolder      = "globals.d"
	passwordsFile      = "passwords.yml"
	overridesFolder    = "config"
	inventoryFolder    = "inventory"
	certificatesFolder = "certificates"
)

// maxFileBytes is the most that one file of a directory may hold.
const maxFileBytes = 32 << 20

// readOwnFiles takes each of the operator's files and folders from the directory if it is there, and else from Kolla's.
func (k *kollaImport) readOwnFiles() error {
	theirs, err := k.readKollaSide()
	if err != nil {
		return err
	}
	for _, top := range []string{globalsFile, globalsFolder, passwordsFile, overridesFolder, inventoryFolder, certificatesFolder} {
		ours := fileSet{}
		if err := ours.read(filepath.Join(k.Out, top), top); err != nil {
			return err
		}
		maps.Copy(k.own, ours)
		emptied := k.again && (top == globalsFolder || top == overridesFolder) // Git keeps no empty folder
		if err := k.takeOver(theirs.under(top), len(ours) > 0 || emptied); err != nil {
			return err
		}
	}
	if k.inventory != inventoryFolder && !has(k.own)(k.inventory) {
		return fmt.Errorf("%s has no %s; give --inventory as at the first import, or copy the new one there", k.Out, k.inventory)
	}
	return k.readPasswords()
}

// readKollaSide leaves out the certificates, of which only those in use are taken: the CA's key is among them.
func (k *kollaImport) readKollaSide() (fileSet, error) {
	info, err := os.Stat(k.Inventory)
	if err != nil {
		return nil, fmt.Errorf("cannot read the inventory: %w", err)
	}
	sources := map[string]string{inventoryFolder: k.Inventory}
	if k.inventory = inventoryFolder; !info.IsDir() {
		k.inventory = path.Join(inventoryFolder, filepath.Base(k.Inventory))
		sources = map[string]string{k.inventory: k.Inventory}
		for _, name := range []string{"group_vars", "host_vars"} {
			sources[path.Join(inventoryFolder, name)] = filepath.Join(filepath.Dir(k.Inventory), name)
		}
	}
	for _, name := range []string{globalsFile, globalsFolder, passwordsFile} {
		sources[name] = filepath.Join(k.ConfigDir, name)
	}
	theirs := fileSet{}
	for name, source := range sources {
		if err := theirs.read(source, name); err != nil {
			return nil, err
		}
	}
	for _, name := range []string{globalsFile, passwordsFile} {
		if _, found := theirs[name]; !found {
			return nil, fmt.Errorf("%s has no %s; name the folder that has it with --configdir", k.ConfigDir, name)
		}
	}
	overrides := filepath.Join(k.ConfigDir, overridesFolder)
	if k.movedOverrides = k.customConfigIn(theirs); k.movedOverrides != "" {
		overrides = k.movedOverrides
	}
	return theirs, theirs.read(overrides, overridesFolder)
}

// customConfigIn gives the folder that the globals name as node_custom_config, if they do so without a template.
func (k *kollaImport) customConfigIn(files fileSet) (folder string) {
	for _, name := range extraVarsFiles(files) {
		var globals struct {
			Folder string `yaml:"node_custom_config"`
		}
		// A file that cannot be read is reported when it is taken over.
		if _, plain, err := k.plainText(name, files[name].data); err == nil && yaml.Unmarshal(plain, &globals) == nil && globals.Folder != "" {
			folder = globals.Folder
		}
	}
	if !filepath.IsAbs(folder) || jinjaSyntax.MatchString(folder) {
		return ""
	}
	return folder
}

// takeOver adds Kolla's files of one folder, unless the directory has that folder already.
func (k *kollaImport) takeOver(theirs fileSet, present bool) error {
	for _, name := range sortedKeys(theirs) {
		file := theirs[name]
		var err error
		switch {
		case file.link != "":
			k.own[name] = file
		case !present:
			err = k.addEncrypted(name, file)
		default:
			err = k.compareOwn(name, file.data)
		}
		if err != nil {
			return inFile(name, err)
		}
	}
	return nil
}

func (k *kollaImport) add(name string, file content) {
	k.own[name], k.added = file, append(k.added, name)
}

// compareOwn says where Kolla's copy differs from the directory's, which stays.
func (k *kollaImport) compareOwn(name string, data []byte) error {
	ownName := name
	if !has(k.own)(name) {
		ownName += ageSuffix
	}
	ours, found := k.own[ownName]
	if !found {
		k.notes.add("", "%s is only on Kolla's side; copy it into the directory and import again if you want it", name)
		return nil
	}
	_, theirs, err := k.plainText(name, data)
	if err != nil {
		return err
	}
	_, plain, err := k.plainText(ownName, ours.data)
	switch {
	case err != nil:
		return err
	case name == passwordsFile:
		return k.mergePasswords(plain, theirs)
	case !bytes.Equal(plain, theirs):
		k.notes.add("", "%s differs from Kolla's copy; yours is kept, and was used", name)
	}
	return nil
}

// fillStage makes the folder that genconfig takes for /etc/kolla.
func (k *kollaImport) fillStage() error {
	var w writer
	// Also an empty folder of overrides takes the place of Kolla's.
	if err := os.MkdirAll(filepath.Join(k.stage, overridesFolder), 0o700); err != nil {
		return err
	}
	for _, name := range sortedKeys(k.own) {
		file := k.own[name]
		if has(k.own)(name + ageSuffix) {
			return fmt.Errorf("%s has both %s and %[2]s%s; remove the one that is out of date", k.Out, name, ageSuffix)
		}
		plainName, plain, err := k.plainText(name, file.data)
		if file.data = plain; err != nil {
			return inFile(name, err)
		}
		if err := w.write(filepath.Join(k.stage, plainName), file); err != nil {
			return err
		}
	}
	if err := k.stageCertificates(); err != nil {
		return err
	}
	others, err := os.ReadDir(k.ConfigDir)
	for _, other := range others {
		if link := filepath.Join(k.stage, other.Name()); !exists(link) {
			err = errors.Join(err, os.Symlink(filepath.Join(k.ConfigDir, other.Name()), link))
		}
	}
	return err
}

// stageCertificates offers genconfig those of Kolla's that the directory lacks, and compares the others.
func (k *kollaImport) stageCertificates() error {
	theirs := fileSet{}
	if err := theirs.read(filepath.Join(k.ConfigDir, certificatesFolder), certificatesFolder); err != nil {
		return err
	}
	var w writer
	for _, name := range sortedKeys(theirs) {
		var err error
		switch data, staged := theirs[name].data, filepath.Join(k.stage, name); {
		case exists(staged):
			err = k.compareOwn(name, data)
		case vault.IsVault(string(data)):
			if _, data, err = k.plainText(name, data); err == nil {
				err = w.write(staged, content{data: data, mode: 0o600})
			}
		default:
			err = w.write(staged, content{link: filepath.Join(k.ConfigDir, name)})
		}
		if err != nil {
			return inFile(name, err)
		}
	}
	return nil
}

func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

// fileSet has files by their paths in the directory.
type fileSet map[string]content

// read adds a file, or all in a folder, if it exists. It follows links, as Ansible does.
// A file that is too large for a directory is added as a link.
func (t fileSet) read(source, name string) error {
	const maxDepth = 32
	info, err := os.Stat(source)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case strings.Count(name, "/") > maxDepth:
		return fmt.Errorf("%s is more than %d folders deep; remove the link that loops", source, maxDepth)
	case info.Size() > maxFileBytes && !info.IsDir():
		link, err := filepath.Abs(source)
		t[name] = content{link: link}
		return err
	case info.Mode().IsRegular():
		file := hostFile{mode: info.Mode() | 0o004} // how private it is goes by what it holds
		file.data, err = os.ReadFile(source)
		t[name] = content{data: file.data, mode: file.storedMode(path.Ext(name) == ".keyring")}
		return err
	case !info.IsDir():
		return nil
	}
	entries, err := os.ReadDir(source)
	for _, entry := range slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return litter.Is(e.Name()) }) {
		if err := t.read(filepath.Join(source, entry.Name()), path.Join(name, entry.Name())); err != nil {
			return err
		}
	}
	return err
}

func (t fileSet) under(top string) fileSet {
	part := maps.Clone(t)
	maps.DeleteFunc(part, func(name string, _ content) bool { return !within(name, top) })
	return part
}
