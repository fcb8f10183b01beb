//go:build linux

package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"refit/internal/statefile"
)

// journal is a transaction, with its undo. It is in the state folder from before the first change
// until after the last.
type journal struct {
	RecordPath string    `json:"record_path"`
	Began      time.Time `json:"began"`
	Before     snapshot  `json:"before"`
	After      snapshot  `json:"after"`
	// Risky has the transaction verified, with Verify beside the default gateways.
	Risky  bool     `json:"risky,omitempty"`
	Verify []string `json:"verify,omitempty"`
	// Suspects are blamed if it fails. If it is only cut short, those that change ports in a new way are.
	Suspects []failure `json:"suspects,omitempty"`
	Unproven []failure `json:"unproven,omitempty"`
}

type snapshot struct {
	Links  links  `json:"links"`
	Ledger ledger `json:"ledger"`
	Record record `json:"record"`
}

func (p plan) journal(recordPath string) *journal {
	w := p.walk()
	j := &journal{RecordPath: recordPath, Began: time.Now(), Before: snapshot{w.from, p.survey.ledger, p.record}, After: snapshot{w.to, p.ledger, p.recordAfter()}}
	j.Verify = p.want.Verify
	var proven []failure
	for _, c := range p.active() {
		aim := c.aims[0]
		if !slices.Contains(p.want.Retry, c.Name) { // naming it is the way to give up what it used to reach
			j.Verify = slices.Concat(j.Verify, p.record.Good[c.Name].Verify)
		}
		if aim.config != nil {
			j.Verify = slices.Concat(j.Verify, aim.config.Verify)
		}
		switch f := (failure{Bridge: c.Name, Hash: aim.hash()}); {
		case !p.risky[c.Name]:
		case !aim.remove && f.Hash == c.LastGood:
			proven = append(proven, f)
		default:
			j.Suspects = append(j.Suspects, f)
		}
	}
	with := map[string]string{}
	for i, f := range j.Suspects {
		with[f.Bridge], j.Suspects[i].With = p.wantedHash(f.Bridge), with
		if len(p.ledger.Bridges[f.Bridge].Ports)+len(p.survey.ledger.Bridges[f.Bridge].Ports) > 0 {
			j.Unproven = append(j.Unproven, j.Suspects[i])
		}
	}
	if j.Suspects == nil {
		j.Suspects = proven
	}
	j.Risky = j.Suspects != nil
	return j
}

func (j *journal) path() string { return journalBeside(j.RecordPath) }

func journalBeside(recordPath string) string {
	return filepath.Join(filepath.Dir(recordPath), "journal.json")
}

func (j *journal) begin() error {
	if err := statefile.Write(j.path(), j); err != nil {
		return err
	}
	return os.Symlink(j.path(), pendingPath)
}

func (j *journal) end() error {
	return cmp.Or(statefile.IgnoreMissing(os.Remove(j.path())), statefile.SyncDir(filepath.Dir(j.path())), os.Remove(pendingPath))
}

// run carries out the transaction. It returns what was verified, or else why the change was undone.
func (j *journal) run() (string, error) {
	if err := j.begin(); err != nil {
		return "", err
	}
	forward := transition{walk: walk{j.Before.Links, j.After.Links}, before: j.Before.Ledger, after: j.After.Ledger}
	if err := forward.checkOffers(); err != nil {
		return "", cmp.Or(j.end(), err)
	}
	outcome, err := j.attempt(forward)
	if err == nil {
		err = j.save(j.After)
	}
	if errors.Is(err, errOutdated) {
		return "", cmp.Or(j.end(), err)
	} else if err != nil {
		return "", j.undo(j.Suspects, err.Error())
	}
	return outcome, j.end()
}

func (j *journal) attempt(w transition) (string, error) {
	if !j.Risky {
		return "", w.apply()
	}
	all, err := checks(j.Verify)
	if err != nil {
		return "", err
	}
	reachable, silent := runChecks(all, baselineTimeout)
	if err := w.checkPortsUnchanged(); err != nil {
		return "", err
	}
	if err := w.apply(); err != nil {
		return "", err
	}
	w.awaitForwarding()
	if err := w.checkNewAddresses(); err != nil {
		return "", err
	}
	if _, lost := runChecks(reachable, verifyTimeout); lost != nil {
		return "", fmt.Errorf("it cut the host off from %s", and(subjects(lost)))
	}
	verified, outcome := subjects(reachable), ""
	if verified != nil {
		outcome = "; the host still reaches " + and(verified)
	}
	if unverified := slices.DeleteFunc(subjects(silent), func(s string) bool { return slices.Contains(verified, s) }); len(unverified) > 0 {
		outcome += "; not verified, as there was no answer before either: " + and(unverified)
	}
	return outcome, nil
}

func (j *journal) save(s snapshot) error {
	return cmp.Or(statefile.Write(ledgerPath, s.Ledger), statefile.Write(j.RecordPath, s.Record))
}

// undo puts the links back as they were. It always returns an error, which says what happened.
func (j *journal) undo(blamed []failure, cause string) error {
	reason := "undone, as " + cause
	if err := (transition{walk{j.After.Links, j.Before.Links}, j.After.Ledger, j.Before.Ledger, true}).apply(); err != nil {
		reason = fmt.Sprintf("%s, and undoing that failed: %v", cause, err)
	}
	return errors.Join(errors.New(reason), j.abandon(blamed, reason))
}

func (j *journal) abandon(blamed []failure, reason string) error {
	before := j.Before
	before.Record = before.Record.blaming(blamed, reason, time.Now())
	if err := j.save(before); err != nil {
		// Without its link, the journal itself stands for the failure.
		return errors.Join(err, os.Remove(pendingPath))
	}
	return j.end()
}

// recoverPending undoes a transaction, of any site, whose watchdog has died. The caller holds the lock.
func recoverPending() (undone, err error) {
	const cause = "its watchdog was killed before the change was verified"
	j, err := statefile.Read[*journal](pendingPath)
	switch {
	case err != nil:
		return nil, err
	case j == nil:
		return nil, statefile.IgnoreMissing(os.Remove(pendingPath))
	case j.overtaken():
		return errors.New(cause), j.abandon(j.Unproven, cause)
	}
	return j.undo(j.Unproven, cause), nil
}

// overtaken reports whether someone has since made, by hand, a bridge that the undo would delete.
func (j *journal) overtaken() bool {
	now, _ := readLinks() // the undo meets the same error
	return slices.ContainsFunc(j.After.Links.names(), func(name string) bool {
		return j.Before.Links[name] == nil && !j.After.Links[name].Managed && now[name] != nil && now[name].Up && now[name].Alias != j.After.Links[name].Alias
	})
}
