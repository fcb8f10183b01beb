//go:build linux

package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/vishvananda/netlink"

	"refit/internal/statefile"
	"refit/runtime"
)

type manager struct {
	site       runtime.Site
	recordPath string
}

// New returns the site's bridges. The program must have called Watchdog.
func New(site runtime.Site) runtime.Bridges {
	return &manager{site, filepath.Join(site.StateDir, "record.json")}
}

// concerned reports whether the site has or wants any bridge. It is cheap, as most sites have none.
func (m *manager) concerned(want runtime.WantedBridges) (bool, error) {
	remembered, _ := m.readRecord() // a survey reports the errors of both
	made, _ := statefile.Read[ledger](ledgerPath)
	concerned := len(want.Bridges)+len(want.Users)+len(remembered.Good)+len(made.names(m.site.Name)) > 0
	if concerned && os.Geteuid() != 0 {
		return true, errors.New("bridges need refit to run as root")
	}
	return concerned, nil
}

// readRecord reads the site's record. A journal that no watchdog knows of counts as one from before a reboot.
func (m *manager) readRecord() (record, error) {
	path := journalBeside(m.recordPath)
	pending, _ := os.Readlink(pendingPath) // usually there is none
	j, err := statefile.Read[*journal](path)
	if j != nil && pending != path {
		return j.Before.Record.blaming(j.Unproven, "the host went down before the change was verified", j.Began), nil
	}
	remembered, readErr := statefile.Read[record](m.recordPath)
	return remembered, cmp.Or(err, readErr)
}

func (m *manager) plan(want runtime.WantedBridges) (plan, error) {
	s, err := m.survey(want)
	if err != nil {
		return plan{}, err
	}
	return s.plan(), nil
}

func (m *manager) Plan(want runtime.WantedBridges) ([]runtime.BridgeStep, error) {
	if concerned, err := m.concerned(want); !concerned || err != nil {
		return nil, err
	}
	p, err := m.plan(want)
	if err != nil {
		return nil, err
	}
	return p.steps(), nil
}

func (m *manager) Set(ctx context.Context, want runtime.WantedBridges, report func(runtime.BridgeChange)) ([]runtime.BridgeStep, error) {
	// After a change that is undone, the last good config may have to be made, and may fail too.
	// Each may also have to be planned again.
	const mostRounds = 5
	_, idle := os.Lstat(pendingPath)
	if concerned, err := m.concerned(want); !concerned && idle != nil || err != nil {
		return nil, err
	}
	lock, err := lockHost(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if _, err := recoverPending(); err != nil {
		return nil, err
	}
	faults := map[string]error{}
	for round := 0; ; round++ {
		p, err := m.plan(want)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		for _, name := range p.remade {
			made := p.survey.links[name]
			_ = netlink.LinkSetAlias(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: made.index}}, made.Alias) // the ledger serves without it
		}
		changes := p.changes()
		if len(changes) == 0 && len(p.walk().order()) == 0 {
			p.setOptionalRules()
			return p.steps(), m.remember(p)
		}
		if round == mostRounds || slices.ContainsFunc(changes, func(c change) bool { return faults[c.key()] != nil }) {
			return unfinished(p.steps(), changes, faults), nil
		}
		for _, c := range m.carryOut(p, changes, lock, report) {
			faults[c.key()] = c.Err
		}
	}
}

// change is one bridge's part of a plan.
type change struct {
	runtime.BridgeChange
	rules ruleChange
}

func (c change) key() string { return c.Name + " " + c.Desired }

func (p plan) changes() []change {
	var changes []change
	for _, c := range p.active() {
		step := runtime.BridgeStep{Name: c.Name, Desired: c.aims[0].hash()}
		if running, usable := p.running(c.Name, p.survey.links, p.survey.ledger); usable {
			step.Running = running.Hash()
		}
		if step.Action, step.Reasons = p.describe(c); step.Action != "" {
			changes = append(changes, change{BridgeChange: runtime.BridgeChange{BridgeStep: step}, rules: c.rules})
		}
	}
	return changes
}

// carryOut applies a plan's changes, and returns those that failed by their own fault.
func (m *manager) carryOut(p plan, changes []change, lock *os.File, report func(runtime.BridgeChange)) (failed []change) {
	for _, c := range changes {
		report(c.BridgeChange)
	}
	j, verified, err := p.journal(m.recordPath), "", m.rememberBefore(p)
	if err == nil && len(p.walk().order()) > 0 {
		verified, err = transact(j, lock)
	} else if err == nil {
		err = m.remember(p)
	}
	for _, c := range changes {
		if c.Err = err; err == nil {
			c.Err = p.firewall.apply(c.rules)
		}
		if c.Err == nil {
			c.Outcome = c.Action + "d"
		}
		if c.Err == nil && p.risky[c.Name] {
			c.Outcome += verified
		}
		report(c.BridgeChange)
		if c.Err != nil && !errors.Is(err, errOutdated) && (err == nil || !j.Risky || slices.ContainsFunc(j.Suspects, func(f failure) bool { return f.Bridge == c.Name })) {
			failed = append(failed, c)
		}
	}
	return failed
}

// remember stores what the plan changes about the ledger and the record.
func (m *manager) remember(p plan) error {
	err := m.rememberBefore(p)
	if err == nil && !sameJSON(p.survey.ledger, p.ledger) {
		err = statefile.Write(ledgerPath, p.ledger)
	}
	if after := p.recordAfter(); err == nil && !sameJSON(p.record, after) {
		err = statefile.Write(m.recordPath, after)
	}
	return err
}

// rememberBefore moves what a journal from before a reboot says into the record.
func (m *manager) rememberBefore(p plan) error {
	path := journalBeside(m.recordPath)
	if _, err := os.Stat(path); err != nil {
		return statefile.IgnoreMissing(err)
	}
	if err := statefile.Write(m.recordPath, p.record); err != nil {
		return err
	}
	return cmp.Or(os.Remove(path), statefile.SyncDir(filepath.Dir(path)))
}

func sameJSON[T any](a, b T) bool {
	first, _ := json.Marshal(a) // plain data always encodes
	second, _ := json.Marshal(b)
	return slices.Equal(first, second)
}

// unfinished gives a fault to each step that is still to be taken.
func unfinished(steps []runtime.BridgeStep, changes []change, faults map[string]error) []runtime.BridgeStep {
	for _, c := range changes {
		if i := slices.IndexFunc(steps, func(s runtime.BridgeStep) bool { return s.Name == c.Name }); i >= 0 {
			steps[i].Fault = cmp.Or(faults[c.key()], errors.New("it could not be finished: "+and(c.Reasons))).Error()
		}
	}
	return steps
}
