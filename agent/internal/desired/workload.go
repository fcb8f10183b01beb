package desired

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"refit/agent/internal/plan"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

const (
	// WatchFact starts the name of the fact about a watched path.
	WatchFact = "watch:"
	// SecretsFact is a keyed digest of all that a workload is given, if secrets make a difference to that.
	SecretsFact = "secrets"
)

// Workload is what the directory says of one name. Its zero value says that the name is absent.
type Workload struct {
	Kind spec.Kind
	// Content is nil unless the workload is valid.
	Content *renderers.Workload
	Err     error
	// Busy is set if Err only says that the directory is being written.
	Busy bool
	// Facts are about the host's files, and about secrets.
	Facts runtime.Facts
	// Pools are by the name of the fact that each fills in.
	Pools map[string]spec.Pool
	// Key differs whenever the rest does. With Err, it is that error's Summary.
	Key string
}

// Invalid is a workload of which the directory cannot tell what is desired.
func Invalid(kind spec.Kind, err error) Workload {
	return Workload{Kind: kind, Err: err, Key: Summary(err)}
}

// Summary gives a list of problems in one line.
func Summary(err error) string {
	problems := spec.Problems(err)
	switch len(problems) {
	case 0:
		return err.Error()
	case 1:
		return problems[0].Error()
	}
	return fmt.Sprintf("%s (and %d more; `refit validate` lists them)", problems[0], len(problems)-1)
}

// Revision returns a rendered workload as the planner sees it.
func Revision(w *renderers.Workload, facts runtime.Facts) *plan.Revision {
	rev := &plan.Revision{
		Ref: plan.Ref{Hash: w.Hash, Facts: facts}, Kind: w.Kind, DefinedIn: w.Pos.File, Rules: w.Rules,
		Claims:   w.Definition.Claims(w.Rules.Ready),
		Bridges:  BridgesOf(w),
		Criteria: digest(w.Rules.Ready, w.Rules.Check, w.Syntax),
		Notes:    notes(w),
		Checked:  len(w.Rules.Check) > 0 || len(w.Syntax) > 0,
	}
	if w.Kind == spec.KindProcess {
		rev.FilesAdvice = " (a process must write to $REFIT_DATA, never to its `files`)"
	}
	return rev
}

// BridgesOf names the bridges of a workload's interfaces, sorted.
func BridgesOf(w *renderers.Workload) []string {
	var names []string
	for _, link := range spec.InterfacesOf(w.Definition) {
		if link.Bridge != "" {
			names = append(names, link.Bridge)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// poolsOf maps the fact of each interface with `address: auto` to its pool.
func poolsOf(w *renderers.Workload, bridges []spec.Bridge) map[string]spec.Pool {
	pools, links := map[string]spec.Pool{}, spec.InterfacesOf(w.Definition)
	for i, link := range links {
		b := slices.IndexFunc(bridges, func(b spec.Bridge) bool { return b.Name == link.Bridge })
		if link.Address == spec.AutoAddress && b >= 0 && bridges[b].Pool != nil {
			pools[runtime.AddressFact(links, i)] = *bridges[b].Pool
		}
	}
	return pools
}

func notes(w *renderers.Workload) string {
	if w.Secrets != nil {
		return digest(w.Rules, w.Syntax, w.Inputs, w.Secrets.Variables)
	}
	return digest(w.Rules, w.Syntax, w.Inputs)
}

// digest hashes values as JSON. An empty list or map counts as none, as the two are one once stored.
func digest(values ...any) string {
	sum := sha256.New()
	for _, value := range values {
		encoded, err := json.Marshal(value)
		if err != nil {
			panic(err) // only refit's own plain types are passed
		}
		if text := string(encoded); text != "null" && text != "[]" && text != "{}" {
			sum.Write(encoded)
		}
		sum.Write([]byte{0})
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}
