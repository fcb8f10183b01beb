package spec

import (
	"path"
	"slices"
	"strings"
)

func (w *draft) failureLogs(written []at[string]) []string {
	var paths []string
	for _, name := range written {
		clean := path.Clean(name.Value)
		first, _, _ := strings.Cut(name.Value, "/")
		switch {
		case !name.Valid:
		case w.Kind == KindVM:
			w.fail(name.Pos, "refit cannot read a VM's files; remove failure_logs, and have the guest log to its console")
			return nil
		case w.Kind == KindMachine:
			w.fail(name.Pos, "refit cannot read a machine's files; remove failure_logs, and have it log to its serial console")
			return nil
		case w.Kind != KindProcess && !path.IsAbs(clean):
			w.fail(name.Pos, "%q is not an absolute path; start it with /", name.Value)
		case clean == "." || strings.HasSuffix(name.Value, "/") || strings.ContainsAny(clean, "*?"):
			w.fail(name.Pos, "%q does not name one file; write the path of each log file", name.Value)
		case strings.HasPrefix(first, "$") && first != "$REFIT_DATA" && first != "${REFIT_DATA}":
			w.fail(name.Pos, "%s is not filled in; start the path with $REFIT_DATA/, or write it out", first)
		case !slices.Contains(paths, clean):
			paths = append(paths, clean)
		}
	}
	return paths
}
