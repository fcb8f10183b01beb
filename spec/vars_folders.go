package spec

import (
	"errors"
	"io/fs"
	"path"
	"slices"
)

// inventoryExtensions are in the order in which Ansible tries them in group_vars/ and host_vars/.
var inventoryExtensions = []string{"", ".yml", ".yaml", ".json"}

// varsFolder is the group_vars/ and host_vars/ in one folder.
type varsFolder struct{ groups, hosts namedVars }

// varsFolders returns one for each path, and the same one for a path that is repeated.
func (dir *directory) varsFolders(paths []string) []*varsFolder {
	folders := make([]*varsFolder, len(paths))
	for i, name := range paths {
		if first := slices.Index(paths, name); first < i {
			folders[i] = folders[first]
		} else {
			folders[i] = &varsFolder{dir.namedVars(path.Join(name, "group_vars")), dir.namedVars(path.Join(name, "host_vars"))}
		}
	}
	return folders
}

// namedVars is a folder with a file or folder of variables for each name. Each is read on first use.
type namedVars struct {
	dir    *directory
	folder string
	exists map[string]bool
	read   map[string]Vars
}

func (dir *directory) namedVars(folder string) namedVars {
	return namedVars{dir: dir, folder: folder, exists: dir.namesIn(folder, Pos{File: folder}), read: map[string]Vars{}}
}

// namesIn lists a folder that need not exist.
func (dir *directory) namesIn(folder string, pos Pos) map[string]bool {
	entries, err := fs.ReadDir(dir.fsys, folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		dir.failWith(pos, err)
	}
	names := map[string]bool{}
	for _, entry := range entries {
		names[entry.Name()] = true
	}
	return names
}

func (n namedVars) of(name string) Vars {
	if vars, known := n.read[name]; known {
		return vars
	}
	var vars Vars
	var first string
	for _, extension := range inventoryExtensions {
		switch file := path.Join(n.folder, name+extension); {
		case !n.exists[name+extension]:
		case vars != nil:
			n.dir.warn(Pos{File: file}, "this is not read, as %s comes first, in Ansible too; move its variables there", first)
		default:
			vars, first = Vars{}, file
			n.dir.readVarsTree(&n.dir.report, vars, file, 0)
		}
	}
	n.read[name] = vars
	return vars
}
