package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"refit/agent"
	"refit/cmd/refit/internal/remote"
	"refit/internal/suggest"
	"refit/spec"
)

// survey is what plan and deploy both begin with.
type survey struct {
	site    string
	hosts   []remote.Host
	batches [][]remote.Turn
}

// survey validates the directory here and then on each host, and orders what they would do. It changes no host.
// With an operator, it takes each host's lock.
func (r *sshRun) survey(command *cobra.Command, opts agent.Options, operator string) (s survey, err error) {
	waves, err := r.validate(command.Context(), &s)
	if err != nil {
		return s, err
	}
	opening, bundle, err := r.pack(command)
	if err != nil {
		return s, err
	}
	ctx := command.Context()
	s.site, opening.Operator, opening.RenameHost = opening.Site, operator, r.renameHost
	err = r.each(ctx, func(i int, h *sshHost) (err error) {
		host := &s.hosts[i]
		if err = h.open(ctx, opening, bundle); err == nil {
			host.Survey, err = h.session.Plan(ctx, opts)
		}
		plan := host.Survey.Plan
		if host.Survey.Keyless && len(plan.Errors) > 0 && host.Site.Remedy() != "" {
			plan.Unknown = append(plan.Unknown, fmt.Sprintf("it has no key for secrets; save one there as %s, or name it as REFIT_IDENTITY in %s", hostKey, hostSettings))
		}
		if r.noteProblems(h, plan.Errors, plan.Warnings); len(plan.Unknown) > 0 {
			return errors.New(strings.Join(plan.Unknown, "; "))
		}
		return err
	})
	if s.batches = remote.Order(s.hosts, waves); err != nil || !r.allOK() {
		return s, err
	}
	return s, checkNames(s, opts.Names)
}

// validate renders for each host, without a key.
func (r *sshRun) validate(ctx context.Context, s *survey) (waves map[string]int, err error) {
	var logins []spec.Login
	for _, h := range r.hosts {
		logins = append(logins, h.login)
	}
	sites, err := r.sites.Of(ctx, logins)
	if err != nil {
		return nil, err
	}
	var leases []remote.Lease
	for _, h := range r.hosts {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		site := check(sites[h.Name].Site, sites[h.Name].Err)
		r.errs.add(h.Name, spec.Sorted(slices.Concat(site.problems, remote.Refusals(site.Site), spec.Problems(h.login.Err), previewProblems(site.Site, h.Name))))
		s.hosts, leases = append(s.hosts, remote.Host{Name: h.Name, Site: site.Site}), append(leases, remote.Leases(h.Name, site.Site)...)
	}
	if len(r.errs) > 0 {
		f := r.report()
		r.show(f, func() { r.out.line(red, "%s; no host was touched", count(len(f.Errors), "error")) })
		return nil, exitFailure
	}
	if leases != nil { // a pool is no less shared with a host outside the limit, whose errors are not this command's
		others := slices.DeleteFunc(slices.Clone(r.logins), func(other spec.Login) bool { return sites[other.Host].Site != nil })
		if sites, err = r.sites.Of(ctx, others); err != nil {
			return nil, err
		}
		for _, other := range others {
			leases = append(leases, remote.Leases(other.Host, sites[other.Host].Site)...)
		}
	}
	if err := remote.SharedPool(leases); err != nil {
		return nil, err
	}
	return remote.Waves(s.hosts)
}

// checkNames refuses a name that no host has.
func checkNames(s survey, names []string) error {
	for _, name := range names {
		if slices.ContainsFunc(s.hosts, func(h remote.Host) bool { return slices.Contains(h.Survey.Known, name) }) {
			continue
		}
		var all []string
		for _, h := range s.hosts {
			for _, w := range h.Site.Workloads {
				all = append(all, w.Name)
			}
		}
		return fmt.Errorf("site %s has no workload %q on these hosts; %s", s.site, name, suggest.Hint(name, all, "`refit status --ssh` lists them"))
	}
	return nil
}

type hostStep struct {
	Host string `json:"host"`
	agent.Step
}

// sshPlan is the plans of all hosts.
type sshPlan struct {
	Site      string       `json:"site"`
	Hosts     []hostResult `json:"hosts"`
	Steps     []hostStep   `json:"steps"`
	Unchanged int          `json:"unchanged"`
	Unplanned int          `json:"unplanned,omitempty"`
	// Order has the hosts of each batch.
	Order [][]string `json:"order"`
	findings
}

func (a *app) planBySSH(command *cobra.Command, flags sshFlags, opts agent.Options, exitCode bool) error {
	r, err := a.beginSSH(flags)
	if err != nil {
		return err
	}
	defer r.end()
	s, err := r.survey(command, opts, "")
	if err != nil {
		return err
	}
	plan := mergePlans(s)
	plan.Hosts, plan.findings = r.results(), r.report()
	a.show(plan, func() {
		a.printSSHPlan(plan, s.batches)
		r.printMissing()
	})
	switch {
	case !r.allOK():
		return exitFailure
	case exitCode && len(plan.Steps) > 0:
		return exitDifferences
	}
	return nil
}

func mergePlans(s survey) sshPlan {
	plan := sshPlan{Site: s.site, Steps: []hostStep{}, Order: [][]string{}}
	for _, h := range s.hosts {
		plan.Unchanged, plan.Unplanned = plan.Unchanged+h.Survey.Plan.Unchanged, plan.Unplanned+h.Survey.Plan.Unplanned
		for _, step := range h.Survey.Plan.Steps {
			plan.Steps = append(plan.Steps, hostStep{h.Name, step})
		}
	}
	for _, batch := range s.batches {
		var hosts []string
		for _, turn := range batch {
			hosts = append(hosts, turn.Host)
		}
		plan.Order = append(plan.Order, hosts)
	}
	return plan
}

// printSSHPlan gives a step once for all the hosts that have it.
func (a *app) printSSHPlan(plan sshPlan, batches [][]remote.Turn) {
	all := agent.Plan{Unchanged: plan.Unchanged, Unplanned: plan.Unplanned}
	keys, hosts := make([]string, len(plan.Steps)), map[string][]string{}
	for i, step := range plan.Steps {
		key, _ := json.Marshal(step.Step) // it came as JSON
		keys[i], hosts[string(key)], all.Steps = string(key), append(hosts[string(key)], step.Host), append(all.Steps, step.Step)
	}
	for i, step := range plan.Steps {
		if alike := hosts[keys[i]]; alike[0] == step.Host {
			step.Name += " on " + someOf(alike)
			a.printStep(step.Step)
		}
	}
	if len(batches) > 1 {
		a.out.line(plain, "in this order:")
		for i, batch := range batches {
			var turns []string
			for _, turn := range batch {
				turns = append(turns, fmt.Sprintf("%s (%s)", turn.Host, someOf(turn.Names)))
			}
			a.out.line(plain, "  %d. %s", i+1, strings.Join(turns, ", "))
		}
	}
	answered := slices.DeleteFunc(slices.Clone(plan.Hosts), func(h hostResult) bool { return h.Result != remote.OK })
	if len(answered)+len(plan.Steps) > 0 {
		a.out.line(plain, "%s, on %s", planSummary(all), hostsOf(len(answered), len(plan.Hosts)))
	}
}

func hostsOf(some, all int) string {
	if some == all {
		return count(all, "host")
	}
	return fmt.Sprintf("%d of %s", some, count(all, "host"))
}
