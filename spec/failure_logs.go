package spec

import "path"

func (w *draft) failureLogs(written []at[string]) []string {
	var paths []string
	for _, name := range written {
		if w.Kind != KindProcess && !path.IsAbs(name.Value) {
			w.fail(name.Pos, "%q is not an absolute path in the %s; start it with /", name.Value, w.Kind)
		}
		paths = append(paths, path.Clean(name.Value))
	}
	return paths
}
