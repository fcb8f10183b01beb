package desired

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"refit/agent/internal/plan"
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

// waitingSource is a Source that can tell of unfinished changes that hold only some workloads.
type waitingSource interface {
	Read() (*renderers.Site, []source.Wait, error)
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
	// waits are the source's, and waiting says by workload what is waited for.
	waits   []source.Wait
	waiting map[string]string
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
	// Locate, if set, says where a watched path is read.
	Locate   func(path string) string
	Hardware *Hardware
}

func (l Loader) digest(path string) (string, error) {
	if l.Locate != nil {
		path = l.Locate(path)
	}
	return source.Digest(path)
}

// Load reads the directory, which must still be this site's, and the files that its workloads watch.
func (l Loader) Load() Snapshot {
	site, waits, err := l.read()
	if err == nil && site.Name != l.Site {
		err = &spec.Problem{Pos: spec.Pos{File: "refit.yaml"}, Message: fmt.Sprintf(
			"the site was %s when refit started, and is now %s; change it back, or start refit again for the new site", l.Site, site.Name)}
	}
	var s Snapshot
	if err != nil {
		s = Unreadable(err)
	} else {
		l.Hardware.use(site.Hardware)
	}
	s.Site, s.Workloads, s.Busy = site, map[string]Workload{}, errors.As(err, new(*source.BusyError))
	s.waits, s.waiting = waits, map[string]string{}
	digests := map[string]string{}
	for i, w := range site.Workloads {
		err := site.SealedLogin(w)
		switch {
		case err != nil || w.Err != nil:
		case w.Sealed():
			err = &spec.Problem{Pos: w.Pos, Message: fmt.Sprintf("%s needs a secret (%s); %s", w.Name, w.Secrets.Names(), w.Secrets.Remedy)}
		case w.Secrets != nil && s.DigestKey == "":
			s.DigestKey, err = l.digestKey()
		}
		if err != nil {
			w = new(*w) // the source's next load may share it
			w.Err, site.Workloads[i] = err, w
		}
		s.Workloads[w.Name] = l.workload(s, w, l.heldDigests(s, w), digests)
	}
	s.warnOfWaits()
	return s
}

func (l Loader) read() (*renderers.Site, []source.Wait, error) {
	if from, ok := l.Source.(waitingSource); ok {
		return from.Read()
	}
	site, err := l.Source.Load()
	return site, nil, err
}

// heldDigests has the digest on record for each watched path with an unfinished change, and notes that wait.
// So the path replaces nothing, while the workload's own edits go ahead.
func (l Loader) heldDigests(s Snapshot, w *renderers.Workload) map[string]string {
	held := map[string]string{}
	for _, wait := range s.waits {
		if slices.Contains(w.Watch, wait.Watched) {
			record, _ := l.Store.Record(w.Name) // the view reports one that cannot be read
			held[wait.Watched], s.waiting[w.Name] = record.Target.Facts[runtime.FactWatch+wait.Watched], wait.Reason
		}
	}
	return held
}

// LoadSettled is Load, repeated while the directory is being written. It tells waiting once why.
func (l Loader) LoadSettled(ctx context.Context, timeout time.Duration, waiting func(why error)) Snapshot {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for said := false; ; said = true {
		s := l.Load()
		busy, _ := errors.AsType[*source.BusyError](s.Err)
		if busy != nil && busy.Lasting {
			s.Busy = false // to a command, it is an error like any other
			return s
		}
		for _, wait := range s.waits {
			// What is open under a watched path may be a log, so it gets a tenth of the time.
			if busy == nil && (wait.Watched == "" || time.Since(began) < timeout/10) {
				busy = &source.BusyError{Reason: wait.Reason}
			}
		}
		if busy != nil && !said {
			waiting(busy)
		}
		if busy == nil || !wait.Sleep(ctx, 50*time.Millisecond) {
			return s
		}
	}
}

// workload adds the host's facts to a rendered workload. digests, by path, are shared within one load, and those in held come before them.
func (l Loader) workload(s Snapshot, w *renderers.Workload, held, digests map[string]string) Workload {
	if w.Err != nil {
		return Invalid(w.Kind, w.Err)
	}
	facts := runtime.Facts{}
	for _, path := range w.Watch {
		if held[path] == "" && digests[path] == "" {
			sum, err := l.digest(path)
			if err != nil {
				return Invalid(w.Kind, &spec.Problem{Pos: w.Pos, Message: fmt.Sprintf("cannot read what it watches: %v", err)})
			}
			digests[path] = sum
		}
		facts[runtime.FactWatch+path] = cmp.Or(held[path], digests[path])
	}
	if w.Secrets != nil && w.Secrets.Unkeyed != "" {
		facts[SecretsFact] = keyed(s.DigestKey, w.Secrets.Unkeyed)[:32]
	}
	pools := poolsOf(w, s.Site.Bridges)
	key := digest(w.Hash, notes(w), w.Pos.File, facts, pools, w.Rules.Window.String())
	servers := serversDigest(w, s.Site.Hardware)
	if servers != "" {
		key = digest(key, servers)
	}
	return Workload{Kind: w.Kind, Content: w, Facts: facts, Pools: pools, Servers: servers, Key: key}
}

// digestKey returns the key for digests of secrets. It is kept in the state folder, so that a new identity
// restarts nothing. It starts out derived from the identity, so that losing that folder restarts nothing either.
func (l Loader) digestKey() (string, error) {
	key, err := l.Store.DigestKey()
	if key != "" || err != nil {
		return key, err
	}
	seed, err := secret.Open(l.Identity).Seed()
	if err != nil { // the secrets were opened by sops, with a key that refit never sees
		seed = randomSeed()
	}
	return keyed(seed, "refit-digest-key-1 "+l.Site), nil
}

// randomSeed is the same for every load, so that a state folder that cannot take the key does not cause a restart each time.
var randomSeed = sync.OnceValue(rand.Text)

func keyed(key, text string) string {
	sum := hmac.New(sha256.New, []byte(key))
	sum.Write([]byte(text))
	return hex.EncodeToString(sum.Sum(nil))
}

// SecretsFact is a keyed digest of all that a workload is given, if secrets make a difference to that.
const SecretsFact = "secrets"

// Workload is what the directory says of one name. Its zero value says that the name is absent.
type Workload struct {
	Kind spec.Kind
	// Content is nil unless the workload is valid.
	Content *renderers.Workload
	Err     error
	// Facts are about the host's files, and about secrets.
	Facts runtime.Facts
	// Pools are by the name of the fact that each fills in.
	Pools map[string]spec.Pool
	// Servers digests a machine's image and the disks that it may be written to.
	Servers string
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
		Claims:   spec.ClaimsOf(w.Definition, w.Rules.Ready, w.Files),
		Bridges:  BridgesOf(w),
		Criteria: criteria(w),
		Notes:    notes(w),
		Checked:  len(w.Rules.Check) > 0 || len(w.Syntax) > 0,
		Vital:    w.Kind == spec.KindSystem,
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

func criteria(w *renderers.Workload) string {
	if reload := w.Rules.Reload; reload != nil {
		return digest(w.Rules.Ready, w.Rules.Check, w.Syntax, reload)
	}
	return digest(w.Rules.Ready, w.Rules.Check, w.Syntax)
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
