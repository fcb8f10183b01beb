package renderers

import (
	"bytes"
	"fmt"
	"path"
	"slices"

	"refit/spec"
)

// checkHostFiles spoils every workload that writes a file of the host that another one writes too, as either could be
// the mistake. They may share a folder. It comes after rendering, which tells what a source folder holds.
func checkHostFiles(workloads []*Workload) {
	owners, problems := map[string]*Workload{}, map[*Workload][]error{}
	workloads = slices.DeleteFunc(slices.Clone(workloads), func(w *Workload) bool { return w.Kind != spec.KindSystem })
	clash := func(a, b *Workload, format string, name string) {
		if len(problems[a]) == 0 || len(problems[b]) == 0 { // a folder would otherwise give a line for each file
			problem := &spec.Problem{Pos: b.Pos, Message: fmt.Sprintf(format, name, b.Name, a.Name, a.Pos)}
			problems[a], problems[b] = append(problems[a], problem), append(problems[b], problem)
		}
	}
	for _, w := range workloads {
		for _, file := range w.Files {
			if first := owners[file.Path]; first == nil && !file.Folder {
				owners[file.Path] = w
			} else if first != nil && !file.Folder {
				clash(first, w, "%q is written by both system %q and system %q (%s); keep it in one", file.Path)
			}
		}
	}
	for _, w := range workloads {
		for _, file := range w.Files {
			for name := file.Path; name != "/" && name != "."; name = path.Dir(name) {
				if other := owners[name]; other != nil && other != w && (file.Folder || name != file.Path) {
					clash(other, w, "%q would be a folder for system %q and a file for system %q (%s); move one", name)
				}
			}
		}
	}
	for w, list := range problems {
		*w = Workload{Name: w.Name, Kind: w.Kind, Pos: w.Pos, Err: problemList(list)}
	}
}

// markSecretFiles notes which of a system workload's files hold a secret, as they lie where other users look.
func markSecretFiles(shown, real *Workload) {
	if real.Kind != spec.KindSystem {
		return
	}
	for i := range real.Files {
		real.Files[i].Secret = !bytes.Equal(real.Files[i].Content, shown.Files[i].Content)
	}
}
