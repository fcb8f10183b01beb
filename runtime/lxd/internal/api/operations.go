package api

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Operation is a piece of work that the daemon does for some client. It stays listed for 5 seconds after its end.
type Operation struct {
	// Type is the only thing in the API that tells one sort from another, such as "Snapshotting instance".
	Type      string              `json:"description"`
	CreatedAt time.Time           `json:"created_at"`
	Code      int                 `json:"status_code"`
	Resources map[string][]string `json:"resources"`
	Metadata  struct {
		// Entity is where LXD 6 names what it acts on.
		Entity string `json:"entity_url"`
		// Progress is set in a report of progress, and Download too if that is of a transfer from a server.
		Progress json.RawMessage `json:"progress"`
		Download json.RawMessage `json:"download_progress"`
	} `json:"metadata"`
}

// Operations lists all of the default project.
func Operations(ctx context.Context) ([]Operation, error) {
	byStatus, err := get[map[string][]Operation](ctx, "/1.0/operations?recursion=1")
	all := slices.Concat(slices.Collect(maps.Values(byStatus))...)
	slices.SortFunc(all, func(a, b Operation) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return all, err
}

// Ended reports whether it has succeeded, failed or been cancelled.
func (o Operation) Ended() bool {
	const success = 200
	return o.Code >= success
}

// Containers names those that it acts on, or on whose snapshots and backups.
func (o Operation) Containers() (names []string) {
	for _, address := range append(slices.Concat(slices.Collect(maps.Values(o.Resources))...), o.Metadata.Entity) {
		parsed, err := url.Parse(address)
		if err != nil || !slices.Contains([]string{"", "default"}, parsed.Query().Get("project")) {
			continue
		}
		if rest, found := strings.CutPrefix(parsed.Path, containers+"/"); found {
			name, _, _ := strings.Cut(rest, "/")
			names = append(names, name)
		}
	}
	return names
}
