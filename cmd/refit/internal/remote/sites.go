package remote

import (
	"context"
	"io/fs"

	"refit/cmd/refit/internal/perhost"
	"refit/renderers"
	"refit/spec"
)

// Sites renders the hosts of one command without a key, each at most once.
type Sites struct {
	directory *renderers.Directory
	byHost    map[string]Rendered
}

// Rendered is what renderers.Render gave for one host.
type Rendered struct {
	Site *renderers.Site
	Err  error
}

// NewSites has rendered nothing yet.
func NewSites(fsys fs.FS) *Sites { return &Sites{renderers.Open(fsys), map[string]Rendered{}} }

// Of returns a map that has at least those hosts.
func (s *Sites) Of(ctx context.Context, logins []spec.Login) (map[string]Rendered, error) {
	var missing []string
	for _, login := range logins {
		if s.byHost[login.Host].Site == nil {
			missing = append(missing, login.Host)
		}
	}
	return s.byHost, perhost.Each(ctx, missing, func(host string) (r Rendered) {
		r.Site, r.Err = s.directory.Render(host)
		return r
	}, func(host string, r Rendered) { s.byHost[host] = r })
}
