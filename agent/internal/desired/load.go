package desired

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"refit/agent/internal/source"
	"refit/agent/internal/store"
	"refit/internal/secret"
	"refit/internal/wait"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// Source is where specs come from.
type Source interface {
	// Load renders them. It never returns a nil Site.
	Load() (*renderers.Site, error)
	// Watch calls changed whenever another Load may give something new.
	Watch(ctx context.Context, changed func()) error
}

// Snapshot is the directory at one moment.
type Snapshot struct {
	Site      *renderers.Site
	Workloads map[string]Workload
	// Err makes the whole directory invalid. If Busy, it only has to be read again later.
	Err  error
	Busy bool
	// DigestKey is set if a workload has secrets.
	DigestKey string
	errKey    string
}

// Unreadable is the snapshot of a directory that says nothing.
func Unreadable(err error) Snapshot {
	return Snapshot{Site: &renderers.Site{}, Err: err, errKey: Summary(err)}
}

// Loader makes the snapshots of one site.
type Loader struct {
	Source Source
	Site   string
	Store  *store.Store
	// Identity is the file with the key for secrets, or "".
	Identity string
}

// Load reads the directory, which must still be this site's, and the files that its workloads watch.
func (l Loader) Load() Snapshot {
	site, err := l.Source.Load()
	if err == nil && site.Name != l.Site {
		err = &spec.Problem{Pos: spec.Pos{File: "refit.yaml"}, Message: fmt.Sprintf(
			"the site was %s when refit started, and is now %s; change it back, or start refit again for the new site", l.Site, site.Name)}
	}
	var s Snapshot
	if err != nil {
		s = Unreadable(err)
	}
	s.Site, s.Workloads, s.Busy = site, map[string]Workload{}, errors.As(err, new(*source.BusyError))
	digests := map[string]string{}
	for _, w := range site.Workloads {
		if w.Err == nil && w.Sealed() {
			w.Err = &spec.Problem{Pos: w.Pos, Message: fmt.Sprintf(
				"%s needs a secret (%s); name the key file with --identity or $REFIT_IDENTITY", w.Name, w.Secrets.Names())}
		} else if w.Err == nil && w.Secrets != nil && s.DigestKey == "" {
			s.DigestKey, w.Err = l.digestKey()
		}
		s.Workloads[w.Name] = s.workload(w, digests)
	}
	return s
}

// LoadSettled is Load, repeated while the directory is being written. It tells waiting once why.
func (l Loader) LoadSettled(ctx context.Context, timeout time.Duration, waiting func(why error)) Snapshot {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s := l.Load()
	if s.Busy {
		waiting(s.Err)
	}
	for s.Busy && wait.Sleep(ctx, 50*time.Millisecond) {
		s = l.Load()
	}
	return s
}

// workload adds the host's facts to a rendered workload. digests, by path, are shared within one load.
func (s Snapshot) workload(w *renderers.Workload, digests map[string]string) Workload {
	if w.Err != nil {
		return Invalid(w.Kind, w.Err)
	}
	facts := runtime.Facts{}
	for _, path := range w.Watch {
		if digests[path] == "" {
			sum, err := source.Digest(path)
			if err != nil {
				return Invalid(w.Kind, &spec.Problem{Pos: w.Pos, Message: fmt.Sprintf("cannot read what it watches: %v", err)})
			}
			digests[path] = sum
		}
		facts[WatchFact+path] = digests[path]
	}
	if w.Secrets != nil && w.Secrets.Unkeyed != "" {
		facts[SecretsFact] = keyed(s.DigestKey, w.Secrets.Unkeyed)[:32]
	}
	pools := poolsOf(w, s.Site.Bridges)
	key := digest(w.Hash, notes(w), w.Pos.File, facts, pools, w.Rules.Window.String())
	return Workload{Kind: w.Kind, Content: w, Facts: facts, Pools: pools, Key: key}
}

// digestKey returns the key for digests of secrets. It is kept in the state folder, so that a new identity
// restarts nothing. It starts out derived from the identity, so that losing that folder restarts nothing either.
func (l Loader) digestKey() (string, error) {
	key, err := l.Store.DigestKey()
	if key != "" || err != nil {
		return key, err
	}
	seed, err := secret.Open(l.Identity).Seed()
	if err != nil {
		return "", err
	}
	return keyed(seed, "refit-digest-key-1 "+l.Site), nil
}

func keyed(key, text string) string {
	sum := hmac.New(sha256.New, []byte(key))
	sum.Write([]byte(text))
	return hex.EncodeToString(sum.Sum(nil))
}
