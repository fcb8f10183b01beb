package api

import (
	"context"
	"encoding/json"
	"errors"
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
	Err       string              `json:"err"`
	Resources map[string][]string `json:"resources"`
	Metadata  struct {
		// Entity is where LXD 6 names what it acts on or makes. Original is what a rename or a copy began with.
		Entity   string `json:"entity_url"`
		Original string `json:"original_entity_url"`
		// Progress is set in a report of progress, and Download too if that is of a transfer from a server.
		Progress json.RawMessage `json:"progress"`
		Download json.RawMessage `json:"download_progress"`
		// ExitCode is set once a command has ended, and Output then has the path of each stream's record.
		ExitCode *int              `json:"return"`
		Output   map[string]string `json:"output"`
	} `json:"metadata"`
	// Children are LXD 6's operations on each container, in one such as `lxc restart --all`.
	Children []Operation `json:"children"`
}

// The codes of an operation that has ended. Lower ones are those of one under way.
const (
	succeeded = 200
	cancelled = 401
)

// await waits for the end of the operation at this address, which is an error unless the daemon says that it succeeded.
func await(ctx context.Context, address string) (Operation, error) {
	o, err := get[Operation](ctx, address+"/wait")
	switch {
	case IsNotFound(err): // which must not pass for the absence of what was to be changed
		return o, unavailable(ctx, errors.New("it lost track of an operation"))
	case err != nil:
		return o, err
	case o.Code == cancelled:
		return o, failed("the operation was cancelled")
	case o.Err != "" || o.Code > succeeded:
		return o, failed(o.Err)
	case !o.Ended():
		return o, unavailable(ctx, errors.New("it gave up waiting for an operation before it had ended"))
	}
	return o, nil
}

// Operations lists all of the default project.
func Operations(ctx context.Context) ([]Operation, error) {
	byStatus, err := get[map[string][]Operation](ctx, "/1.0/operations?recursion=2")
	all := slices.Concat(slices.Collect(maps.Values(byStatus))...)
	for _, o := range all {
		if !o.Ended() { // LXD keeps these for a day
			all = append(all, o.Children...)
		}
	}
	slices.SortFunc(all, func(a, b Operation) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return all, err
}

// Ended reports whether it has succeeded, failed or been cancelled.
func (o Operation) Ended() bool { return o.Code >= succeeded }

// SetSource adds the container that a copy is made from to those that the operation acts on.
func (o *Operation) SetSource(name string) { o.Metadata.Original = containerPath(name) }

// Containers names those that it acts on, or on whose snapshots and backups.
func (o Operation) Containers() (names []string) {
	for _, address := range append(slices.Concat(slices.Collect(maps.Values(o.Resources))...), o.Metadata.Entity, o.Metadata.Original) {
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
