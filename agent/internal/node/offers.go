package node

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"refit/agent/internal/desired"
	"refit/agent/internal/view"
	"refit/internal/fleet"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// offers is what the engines say of the replicas that this host could take. They are asked after each load.
type offers struct {
	asked  *renderers.Site
	answer atomic.Pointer[fitness]
}

type fitness struct {
	of *renderers.Site
	// unfit says, by workload, what the host lacks.
	unfit map[string]string
}

// offersKnown asks the engines if that is due, and reports whether there is an answer for this revision.
func (n *Node) offersKnown(v *view.Site) bool {
	o, site := &n.offers, v.Desired.Site
	if last := o.answer.Load(); o.asked == nil || o.asked != site && last != nil && last.of == o.asked {
		o.asked = site
		var revs []runtime.Revision
		for _, d := range v.Desired.Workloads {
			if _, fits := v.Drivers[d.Kind].(runtime.Fitter); fits && d.Content != nil && d.Content.Rules.Replicas > 0 {
				revs = append(revs, v.Store.ForDriver(d.Content, nil))
			}
		}
		if len(revs) == 0 {
			o.answer.Store(&fitness{of: site})
		} else {
			n.work = append(n.work, func(ctx context.Context) { o.answer.Store(&fitness{site, unfit(ctx, v.Drivers, revs)}) })
		}
	}
	last := o.answer.Load()
	return last != nil && last.of.Commit == site.Commit
}

func unfit(ctx context.Context, drivers map[spec.Kind]runtime.Driver, revs []runtime.Revision) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, view.UnusedTimeout)
	defer cancel()
	reasons := map[string]string{}
	for _, rev := range revs {
		if err := drivers[rev.Definition.Kind()].(runtime.Fitter).Unfit(ctx, rev); err != nil {
			reasons[rev.Name] = err.Error()
		}
	}
	return reasons
}

func (n *Node) offersOf(v *view.Site) map[string]fleet.Offer {
	all := map[string]fleet.Offer{}
	for name, d := range v.Desired.Workloads {
		switch {
		case !n.assignment.Directives[name].Replicas || v.Desired.Err != nil:
		case d.Err != nil:
			all[name] = fleet.Offer{Kind: d.Kind, Data: []string{fleet.UnknownData}, Unfit: desired.Summary(d.Err)}
		default:
			needs := spec.NeedsOf(d.Content.Definition)
			all[name] = fleet.Offer{Kind: d.Kind, Memory: needs.Memory, Data: needs.Data, Unfit: cmp.Or(lack(v, d), n.offers.answer.Load().unfit[name])}
		}
	}
	return all
}

// lack says why the host cannot take a replica, or returns "". A bridge that is yet to be made is no lack.
func lack(v *view.Site, d desired.Workload) string {
	if !v.Observed.Reachable(d.Kind) {
		return "its engine does not answer"
	} else if v.Paused {
		return "it is paused"
	}
	for _, name := range desired.BridgesOf(d.Content) {
		external := slices.ContainsFunc(v.Desired.Site.Bridges, func(b spec.Bridge) bool { return b.Name == name && b.External })
		if b := v.Bridges.Named(name); !b.Usable && (external || b.Fault != "" && v.Bridges.Err == nil) {
			return "it lacks the bridge " + name
		}
	}
	return ""
}
