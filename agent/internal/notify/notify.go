// Package notify tells the directory's `notify` targets of events. It sends beside the loop, and never holds up a change.
package notify

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-multierror"

	"refit/agent/internal/desired"
	"refit/agent/internal/event"
	"refit/renderers"
	"refit/spec"
)

const (
	// lastingErrors is how often the agent meets a retryable error before the change counts as failed.
	lastingErrors = 3
	// invalidFor is how long the directory may be invalid unreported, as it often is in the middle of an edit.
	invalidFor = 3 * time.Second
)

// Config says whose events they are.
type Config struct {
	Site, Host string
	// Dir is the directory, where commands run.
	Dir string
	// SentDir is where the site's refits note the lasting faults that they have told of.
	SentDir string
	// Agent is set for the one command that tries a change again, and that runs on with an invalid directory.
	Agent bool
	Log   *event.Log
}

// Notifier decides which events are sent. It is safe for concurrent use.
type Notifier struct {
	config      Config
	outbox      *outbox
	sent        sent
	unsubscribe func()

	mu sync.Mutex
	// notify and hashes are from the last valid snapshot. Until there is one, notify has what could be loaded.
	notify renderers.Notify
	hashes map[string]string
	commit string
	// invalid has what is wrong with each workload, or under "" with the whole directory. due is set until that has been told.
	invalid map[string]error
	due     *time.Timer
	// changes has the last change that began for each name, and errors counts those that it has met.
	changes map[string]event.Event
	errors  map[fault]int
}

// New follows the log until Close. Nothing is sent before Loaded.
func New(config Config) *Notifier {
	n := &Notifier{
		config: config, outbox: newOutbox(config.Log, config.Dir), sent: sent(config.SentDir),
		changes: map[string]event.Event{}, errors: map[fault]int{},
	}
	n.unsubscribe = config.Log.NotifyWith(n.handle)
	return n
}

// Close waits briefly for what is still being sent.
func (n *Notifier) Close() {
	n.unsubscribe()
	n.mu.Lock()
	if n.invalid = nil; n.due != nil {
		n.due.Stop()
	}
	n.mu.Unlock()
	n.outbox.close()
}

// Loaded takes the targets from a snapshot, and notes what is invalid in it.
func (n *Notifier) Loaded(snapshot desired.Snapshot) {
	if snapshot.Busy {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if next := snapshot.Site.Notify; snapshot.Err == nil || n.hashes == nil {
		if next.Sealed && !n.notify.Sealed {
			n.config.Log.Emitf(event.Held, "a notify target needs a secret (%s), and gets nothing; %s", next.Secrets.Names(), next.Secrets.Remedy)
		}
		n.notify = next
	}
	n.commit, n.invalid = snapshot.Site.Commit, map[string]error{"": snapshot.Err}
	if snapshot.Err == nil {
		n.takeValid(snapshot)
	}
	if n.config.Agent && len(n.invalid) > 0 && n.due == nil {
		n.due = time.AfterFunc(invalidFor, n.tellInvalid)
	}
}

// takeValid also forgets the faults of configs that the directory no longer has.
func (n *Notifier) takeValid(snapshot desired.Snapshot) {
	n.hashes, n.invalid = map[string]string{}, map[string]error{}
	for name, w := range snapshot.Workloads {
		if w.Err != nil {
			n.hashes[name], n.invalid[name] = invalidConfig, w.Err
		} else if w.Content != nil {
			n.hashes[name] = w.Content.Hash
		}
	}
	for _, bridge := range snapshot.Site.Bridges {
		n.hashes[bridge.Name] = bridge.Hash()
	}
	outdated := func(f fault) bool { return f != n.faultOf(f.name) }
	maps.DeleteFunc(n.errors, func(f fault, _ int) bool { return outdated(f) })
	n.sent.forgetAll(outdated)
}

func (n *Notifier) faultOf(name string) fault { return fault{name, n.hashes[name]} }

// tellInvalid sends one message for all that has become invalid, as one variable may break many workloads.
func (n *Notifier) tellInvalid() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.due = nil
	var names []string
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(n.invalid)) {
		if n.isNews(fault{name, invalidConfig}) {
			names, problems = append(names, name), append(problems, n.invalid[name])
		}
	}
	if names == nil {
		return
	}
	m := message{Event: event.NoticeFailed, Reason: desired.Summary(multierror.Append(nil, problems...))}
	if len(names) == 1 {
		m.Workload = names[0]
	}
	n.send(m, cmp.Or(m.Workload, "the directory")+" is invalid")
}

func (n *Notifier) handle(e event.Event) {
	if e.Name == "" { // which includes what the notifier itself logs
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	f := n.faultOf(e.Name)
	switch {
	case e.Phase == event.Changing:
		n.changes[e.Name] = e
	case e.Phase == event.Succeeded && f.config != invalidConfig && (e.To == f.config || e.To == ""):
		delete(n.errors, f)
		n.sent.forget(f)
	case e.Phase == event.Failed && e.Notice == "" && (e.Action != "" || e.Kind == spec.KindBridge):
		n.errors[f]++
		if lasts := n.errors[f] >= lastingErrors || !n.config.Agent || e.Kind == spec.KindBridge; lasts && n.isNews(f) {
			e.Notice = event.NoticeFailed
		}
	}
	if e.Notice == "" {
		return
	}
	m := message{Event: e.Notice, Workload: e.Name, Hash: cmp.Or(e.To, e.From), Reason: cmp.Or(e.Cause, e.Text)}
	if change := n.changes[e.Name]; e.Notice == event.NoticeChanged || e.Notice == event.NoticeRolledBack {
		if e.Action != "" || change.To != e.To { // else it is the proof of a start, which is a task of its own
			change = e
		}
		m.Action, m.Reason = change.Action, cmp.Or(e.Cause, strings.Join(change.Reasons, "; "), e.Text)
	}
	n.send(m, m.headline())
}

// isNews reports whether somebody wants to hear of a lasting fault, and no refit has told of it yet.
func (n *Notifier) isNews(f fault) bool {
	return n.targetsOf(event.NoticeFailed) != nil && n.sent.add(f)
}

func (n *Notifier) targetsOf(notice event.Notice) (targets []renderers.NotifyTarget) {
	for _, target := range n.notify.Targets {
		if slices.Contains(target.On, string(notice)) {
			targets = append(targets, target)
		}
	}
	return targets
}

func (n *Notifier) send(m message, headline string) {
	m.Site, m.Host, m.Commit, m.Time = n.config.Site, n.config.Host, n.commit, n.config.Log.Now().UTC().Truncate(time.Millisecond)
	m.setText(headline)
	for _, target := range n.targetsOf(m.Event) {
		n.outbox.add(target, m)
	}
}
