package renderers

import (
	"io/fs"

	"refit/renderers/internal/snapshot"
	"refit/renderers/internal/variables"
	"refit/spec"
)

// Logins is spec.Logins, with the templates in the hosts' variables expanded.
func Logins(fsys fs.FS) (logins []spec.Login, groups []string, err error) {
	files := snapshot.New(fsys)
	return spec.Logins(files, new(variables.Directory).NewSite(files, placeholder).Scope)
}
