package spec

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

type systemEntry struct {
	commonKeys
	Unit  at[unitName]    `yaml:"unit"`
	Apply at[commandLine] `yaml:"apply"`
	Check commandLine     `yaml:"check"`
}

func (e *systemEntry) define(w *draft) Definition {
	s := &System{Unit: string(e.Unit.Value)}
	if len(e.Apply.Value) > 0 {
		s.Apply = e.Apply.Value
	}
	if len(e.Check) > 0 {
		w.Rules.Check = e.Check
	}
	switch {
	case s.Unit != "" && s.Apply != nil:
		w.fail(e.Apply.Pos, "apply runs in place of a unit; keep one of the two, or make a second workload that depends on this one")
	case s.Apply != nil && s.Apply[0] == "":
		w.fail(e.Apply.Pos, "apply is empty; name a program")
	case s.Unit == "" && s.Apply == nil && len(e.Files) == 0 && len(w.problems) == 0:
		w.fail(w.Pos, "%s has nothing to look after; add files, a unit or apply", w)
	case s.Unit == "" && e.Reload.Valid && len(w.problems) == 0:
		w.fail(e.Reload.Pos, "only a unit can be reloaded; add unit, or remove reload")
	case s.Unit != "":
		w.holdings = append(w.holdings, holding{"the unit " + s.Unit, w.String(), e.Unit.Pos})
	}
	for i := range w.Files {
		file := &w.Files[i]
		switch {
		case !path.IsAbs(file.Path):
			w.fail(file.Pos, "destination %q is not an absolute path on the host; start it with /", file.Path)
		case slices.ContainsFunc([]string{"/proc", "/sys", "/dev"}, func(folder string) bool { return isWithin(file.Path, folder) }):
			w.fail(file.Pos, "%q is the kernel's, and cannot be replaced; write a file under /etc, and an apply such as [sysctl, --system]", file.Path)
		case e.Files[file.Path].Value.Delivery == "mount":
			w.fail(file.Pos, "%s writes its files on the host; remove delivery", w)
		}
		file.Copy, file.KeepMode = true, file.Mode == nil
		// A reload tells the program, which never reads its unit.
		file.NoReload = file.NoReload || strings.Contains(file.Path+"/", "/systemd/system/")
	}
	return s
}

// unitName has its suffix, which is .service unless one was written.
type unitName string

var unitSuffixes = []string{".service", ".socket", ".timer", ".path", ".mount", ".automount", ".swap", ".target", ".slice"}

func (v *unitName) UnmarshalText(text []byte) error {
	const longest = 255
	name := string(text)
	if !slices.Contains(unitSuffixes, path.Ext(name)) {
		name += ".service"
	}
	switch stem := strings.TrimSuffix(name, path.Ext(name)); {
	case stem == "" || stem[0] == '-' || stem[0] == '@' || len(name) > longest || !madeOf(stem, `:_.\@-`):
		return fmt.Errorf("%q cannot name a unit; write one name, such as ssh.service", text)
	case strings.HasSuffix(stem, "@"):
		return fmt.Errorf("%q is a template; name an instance of it, such as %sNAME%s", text, stem, path.Ext(name))
	case name == "refit.service":
		return fmt.Errorf("refit cannot restart itself in the middle of a change; remove unit, and keep the files")
	}
	*v = unitName(name)
	return nil
}

// madeOf reports whether text has only ASCII letters, digits and the given marks.
func madeOf(text, marks string) bool {
	return strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"+marks) == ""
}

// isOwnerName reports whether text is USER or USER:GROUP, where either may be a number.
func isOwnerName(text string) bool {
	parts := strings.Split(text, ":")
	return len(parts) <= 2 && !slices.ContainsFunc(parts, func(part string) bool {
		return part == "" || part[0] == '-' || !madeOf(part, "_.@$-")
	})
}
