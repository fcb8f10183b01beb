package renderers

import (
	"io/fs"

	"refit/internal/budget"
	"refit/renderers/internal/snapshot"
	"refit/renderers/internal/variables"
	"refit/spec"
)

// Logins is spec.Logins, with the templates in the hosts' variables expanded.
func Logins(fsys fs.FS) (logins []spec.Login, groups []string, err error) {
	files := snapshot.New(fsys)
	files.Budget = new(budget.Budget)
	return spec.Logins(files, variables.NewSite(files, placeholder).Scope)
}
