// Package doctor checks a host for what would be in a site's way. It changes nothing.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"refit/agent/internal/adoption"
	"refit/agent/internal/network"
	"refit/agent/internal/owner"
	"refit/agent/internal/plan"
	"refit/agent/internal/source"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
	"refit/runtime"
	"refit/spec"
)

// examTimeout outlasts the trial of a guest.
const examTimeout = 30 * time.Second

// Host is what is examined.
type Host struct {
	Name, Site, Dir, StateDir, Identity string
	Drivers                             map[spec.Kind]runtime.Driver
	Bridges                             runtime.Bridges
	// View has observed the site. It is nil without a directory, or after one of the errors.
	View              *view.Site
	OpenErr, StateErr error
}

// doctor is a host, and what was found so far.
type doctor struct {
	Host
	exam     runtime.Exam
	findings []runtime.Finding
}

// Examine returns the findings, by topic.
func Examine(ctx context.Context, host Host) []runtime.Finding {
	d := &doctor{Host: host, exam: runtime.Exam{Sites: map[string]bool{host.Site: true}}}
	d.examineDirectory()
	d.examineSchedules()
	d.examinePermissions()
	d.examineSites()
	for _, kind := range slices.Sorted(maps.Keys(d.Drivers)) {
		d.examineEngine(ctx, kind)
	}
	d.examineBridges(ctx)
	d.examineInotify()
	d.findings = append(d.findings, runtime.ExamineSpace("the state folder", d.StateDir, "free some, as no new revision can start without room; an empty folder under --state would have no holds, earlier revisions or data of processes"))
	d.examineInstances()
	d.examineUnits(ctx)

	order := []string{
		runtime.CheckDirectory, runtime.CheckPermissions, runtime.CheckEngine, runtime.CheckKVM,
		runtime.CheckInotify, runtime.CheckFirewall, runtime.CheckDisk, runtime.CheckOrphans,
	}
	slices.SortStableFunc(d.findings, func(a, b runtime.Finding) int { return slices.Index(order, a.Check) - slices.Index(order, b.Check) })
	return d.findings
}

func (d *doctor) found(check string, verdict runtime.Verdict, fix, format string, args ...any) {
	d.findings = append(d.findings, runtime.Finding{Check: check, Verdict: verdict, Text: fmt.Sprintf(format, args...), Fix: fix})
}

// otherwise says that all is well, unless the check has found something.
func (d *doctor) otherwise(check, text string) {
	if !slices.ContainsFunc(d.findings, func(f runtime.Finding) bool { return f.Check == check }) {
		d.found(check, runtime.Fine, "", "%s", text)
	}
}

func (d *doctor) examineDirectory() {
	const validate = "`refit validate` lists every error"
	switch foreign, isForeign := errors.AsType[*owner.Error](d.OpenErr); {
	case isForeign:
		d.found(runtime.CheckPermissions, runtime.Failure, foreign.Fix, "%s", foreign.Text)
	case d.OpenErr != nil:
		d.found(runtime.CheckDirectory, runtime.Failure, validate, "%s cannot be opened: %s", d.Dir, spec.Problems(d.OpenErr)[0])
	case d.StateErr != nil:
		text, fix, _ := strings.Cut(d.StateErr.Error(), "; ")
		d.found(runtime.CheckPermissions, runtime.Failure, cmp.Or(fix, "check its disk, and run refit as the user that owns it"), "the state folder cannot be read: %s", text)
	case d.View == nil:
	case len(d.View.Problems()) == 1: // which validate may not see, as with a new host name or a missing key
		text, fix, _ := strings.Cut(d.View.Problems()[0].Error(), "; ")
		d.found(runtime.CheckDirectory, runtime.Failure, cmp.Or(fix, validate), "%s", text)
	case len(d.View.Problems()) > 0:
		d.found(runtime.CheckDirectory, runtime.Failure, validate, "%s", d.View.Problems()[0])
	default:
		d.found(runtime.CheckDirectory, runtime.Fine, "", "%s is valid, as site %s on host %s", d.Dir, d.Site, d.Name)
	}
	if d.View != nil && d.View.Desired.Err == nil {
		d.exam.Declared = map[string]bool{}
		for name := range d.View.Desired.Workloads {
			d.exam.Declared[name] = true
		}
	}
}

func (d *doctor) examineSchedules() {
	if d.View == nil {
		return
	}
	for _, job := range d.View.Unscheduled() {
		d.found(runtime.CheckDirectory, runtime.Warning, "start `refit agent`, or its systemd unit", "%s has a schedule, but no agent is running to follow it", job.Name)
	}
}

func (d *doctor) examineEngine(ctx context.Context, kind spec.Kind) {
	used, timeout := d.View != nil && d.View.Observed.Uses(kind), view.UnusedTimeout
	if used {
		timeout = examTimeout
	}
	listing, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if _, err := d.Drivers[kind].List(listing, ""); err != nil {
		// A driver's error ends with its advice, if it has any.
		text, fix, _ := strings.Cut(strings.TrimPrefix(err.Error(), runtime.ErrUnavailable.Error()+": "), "; ")
		d.weigh(used, runtime.Finding{Check: runtime.CheckEngine, Verdict: runtime.Failure, Text: text, Fix: cmp.Or(fix, "see the engine's own log, and restart it")})
	} else if examiner, ok := d.Drivers[kind].(runtime.Examiner); ok {
		d.consult(ctx, examiner, runtime.CheckEngine, used)
	} else {
		d.found(runtime.CheckEngine, runtime.Fine, "", "the %s engine answers", kind)
	}
}

func (d *doctor) examineBridges(ctx context.Context) {
	var steps []network.Bridge
	if d.View != nil {
		steps, d.exam.Bridges = d.View.Bridges.List, d.View.Bridges.Wanted()
	}
	for _, step := range steps {
		if step.Fault != "" {
			text, fix, _ := strings.Cut(step.Fault, "; ")
			d.found(runtime.CheckEngine, runtime.Failure, cmp.Or(fix, "see `refit plan`, as root"), "the bridge %s: %s", step.Name, text)
		} else if step.Action == string(plan.Remove) {
			d.found(runtime.CheckOrphans, runtime.Warning, "`refit deploy --prune` removes it, once it has no guests", "the bridge %s is no longer in the directory", step.Name)
		}
	}
	if examiner, ok := d.Bridges.(runtime.Examiner); ok {
		d.consult(ctx, examiner, runtime.CheckFirewall, len(steps) > 0)
	}
}

func (d *doctor) consult(ctx context.Context, examiner runtime.Examiner, check string, used bool) {
	ctx, cancel := context.WithTimeout(ctx, examTimeout)
	defer cancel()
	findings, err := examiner.Examine(ctx, d.exam)
	if err != nil {
		findings = append(findings, runtime.Finding{Check: check, Verdict: runtime.Warning, Text: "not all could be checked: " + err.Error(), Fix: "run doctor again, as root"})
	}
	d.weigh(used, findings...)
}

// weigh adds findings. What is amiss with something that the site does not use is only a note. An orphan is one either way.
func (d *doctor) weigh(used bool, findings ...runtime.Finding) {
	for _, f := range findings {
		if !used && f.Verdict != runtime.Fine && f.Check != runtime.CheckOrphans {
			f.Verdict = runtime.Note
		}
		d.findings = append(d.findings, f)
	}
}

// examineSites notes the sites of the state folder, and finds those that no directory describes any longer.
func (d *doctor) examineSites() {
	sites, _ := store.Sites(d.StateDir) // examinePermissions reports a folder that cannot be read
	for _, name := range slices.Sorted(maps.Keys(sites)) {
		d.exam.Sites[name] = true
		if workloads, _ := store.Open(d.StateDir, name).Names(); name != d.Site && len(workloads) > 0 && source.Abandoned(name, sites[name]) {
			d.found(runtime.CheckOrphans, runtime.Warning, "deploy it from where its directory is now, or "+runtime.HowToDestroy,
				"site %s still has workloads, but %s no longer describes it", name, sites[name])
		}
	}
}

func (d *doctor) examineInstances() {
	var workloads []*view.Workload
	if d.View != nil {
		workloads = d.View.Workloads()
	}
	for _, w := range workloads {
		switch {
		case !w.Known() || len(w.Instances) == 0:
		case w.Absent():
			d.found(runtime.CheckOrphans, runtime.Warning, "`refit deploy --prune "+w.Name+"` removes it, and keeps its data", "the %s %s is no longer in the directory", w.Kind, w.Name)
		case len(w.Instances) > 1 || w.Current() == nil:
			d.found(runtime.CheckOrphans, runtime.Warning, "`refit deploy` finishes the change, and removes what is left over",
				"%s has an instance from a change or check that is under way, or was cut short", w.Name)
		}
	}
	d.otherwise(runtime.CheckOrphans, "none found, on the engines that answer")
}

// examineUnits finds the units that start or stop the site's workloads. One that has yet to run is only warned of.
func (d *doctor) examineUnits(ctx context.Context) {
	if d.View == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, examTimeout)
	defer cancel()
	for _, w := range d.View.Workloads() {
		verdict := runtime.Failure
		if adoption.NeverRan(&w.Workload) {
			verdict = runtime.Warning
		}
		for _, rival := range d.View.RivalUnits(ctx, w) {
			text, fix, _ := strings.Cut(rival, "; ")
			d.found(runtime.CheckEngine, verdict, fix, "%s: %s", w.Name, text)
		}
	}
}
