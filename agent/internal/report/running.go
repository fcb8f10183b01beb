package report

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"time"

	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// ImageOf names the image that a definition runs, or is "". For a VM, that is the base of its first disk that has one.
func ImageOf(definition spec.Definition) string {
	switch d := definition.(type) {
	case *spec.Container:
		return d.Image
	case *spec.LXD:
		return d.Image
	case *spec.Machine:
		return cmp.Or(d.Image.Path, withoutSecrets(d.Image.URL))
	case *spec.VM:
		for _, disk := range d.Disks {
			if disk.Base != (spec.Base{}) {
				return cmp.Or(disk.Base.Path, withoutSecrets(disk.Base.URL))
			}
		}
	}
	return ""
}

// withoutSecrets drops the parts of a URL that may grant access.
func withoutSecrets(text string) string {
	parsed, err := url.Parse(text)
	if err != nil {
		return ""
	}
	parsed.User, parsed.RawQuery = nil, ""
	return parsed.String()
}

// runningImage is that of the instance's own revision, whatever the directory asks for by now.
func runningImage(v *view.Site, w *view.Workload, inst runtime.Instance) string {
	content := w.KeptContent
	if w.Desired != nil && w.Desired.Hash == inst.Hash {
		content = w.Spec.Content
	} else if content == nil || content.Hash != inst.Hash {
		content, _ = v.Store.Revision(w.Name, plan.RefOf(inst)) // without it, less is said
	}
	if content == nil {
		return ""
	}
	return renderers.Redactor(content)(ImageOf(content.Definition))
}

// startedAt is when the run under way began, as far as the view knows. A listing leaves that out for an instance that has
// long been up. Its proof has it if an agent looks after it, as that proves each start.
func startedAt(v *view.Site, w *view.Workload) (at time.Time, up bool) {
	inst, r := w.Current(), w.Record
	if inst == nil || !w.Known() || inst.State != runtime.Running && inst.State != runtime.Paused {
		return time.Time{}, false
	}
	if inst.StartedAt.IsZero() && v.Policy.Agent && !v.Paused && !r.Paused && r.Proof.Instance == inst.ID && r.NotReady != inst.ID {
		return r.Proof.StartedAt, true
	}
	return inst.StartedAt, true
}

// askStartTimes asks the engines for the times that the view lacks. The result waits for them, by instance, for up to statusTimeout.
func askStartTimes(ctx context.Context, v *view.Site) func() map[string]time.Time {
	unknown := map[spec.Kind][]runtime.Instance{}
	for _, w := range v.Workloads() {
		if at, up := startedAt(v, w); up && at.IsZero() {
			unknown[w.Current().Kind] = append(unknown[w.Current().Kind], *w.Current())
		}
	}
	answer := make(chan map[string]time.Time, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		times := map[string]time.Time{}
		for kind, instances := range unknown {
			if timer, ok := v.Drivers[kind].(runtime.StartTimer); ok {
				maps.Copy(times, timer.StartTimes(ctx, instances))
			}
		}
		answer <- times
	}()
	return func() map[string]time.Time { return <-answer }
}
