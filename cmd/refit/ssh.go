package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"refit/cmd/refit/internal/remote"
	"refit/internal/fleet"
	"refit/internal/gitrepo"
	"refit/renderers"
	"refit/spec"
)

// parallelHosts are asked at once. By default, a jump host's sshd turns logins away from 10 on.
const parallelHosts = 8

// sshFlags are those of every command that can work on the directory's hosts.
type sshFlags struct {
	on    bool
	limit []string
}

func (f *sshFlags) add(command *cobra.Command) {
	command.Flags().BoolVar(&f.on, "ssh", false, "do it on the hosts that the directory lists, by SSH")
	command.Flags().StringSliceVar(&f.limit, "limit", nil, "with --ssh, only on these `hosts` or groups; !NAME leaves one out")
	command.PreRunE = func(command *cobra.Command, _ []string) error { return f.check(command) }
}

func (f *sshFlags) check(command *cobra.Command) error {
	switch limited := command.Flags().Changed("limit"); {
	case limited && !f.on:
		return usageError{errors.New("--limit picks hosts for --ssh; add that")}
	case limited && len(f.limit) == 0: // as from a script's empty variable
		return usageError{errors.New("--limit is empty; name a host or a group, or drop it for all hosts")}
	}
	for _, refused := range [][2]string{
		{"host", "pick hosts with --limit"},
		{"state", "set REFIT_STATE in " + hostSettings + " on the hosts"},
		{"identity", "no key is sent, so give each host its own as " + hostKey},
		{"no-wait", "a host's turn comes only when the one before has proved ready"},
	} {
		if f.on && command.Flags().Changed(refused[0]) {
			return usageError{fmt.Errorf("--%s does not go with --ssh; %s", refused[0], refused[1])}
		}
	}
	return nil
}

// hostResult is how a command left one host.
type hostResult struct {
	Name   string         `json:"name"`
	Result remote.Verdict `json:"result"`
	Error  string         `json:"error,omitempty"`
}

// sshHost is one of the hosts of a command.
type sshHost struct {
	hostResult
	login   spec.Login
	session *remote.Session
}

// open tells the host its name, and gives it the directory.
func (h *sshHost) open(ctx context.Context, opening remote.Opening, bundle fleet.Bundle) error {
	opening.Host = h.Name
	return h.session.Open(ctx, opening, bundle)
}

// sshRun is one command's work on the directory's hosts.
type sshRun struct {
	*app
	dir      string
	fsys     fs.FS
	closeDir func() error
	sites    *remote.Sites
	// logins are those of all hosts, and hosts are those within the limit.
	logins []spec.Login
	hosts  []*sshHost

	// mu guards the problems while hosts answer.
	mu             sync.Mutex
	errs, warnings hostProblems
}

// beginSSH picks the hosts, and connects to none.
func (a *app) beginSSH(flags sshFlags) (r *sshRun, err error) {
	r = &sshRun{app: a, errs: hostProblems{}, warnings: hostProblems{}}
	if r.dir, err = a.directory(); err != nil {
		return nil, err
	}
	if r.fsys, r.closeDir, err = openDirectory(r.dir); err != nil {
		return nil, err
	}
	r.sites = remote.NewSites(r.fsys)
	if err := r.pick(flags.limit); err != nil {
		r.end()
		return nil, err
	}
	return r, nil
}

func (r *sshRun) pick(limit []string) error {
	// With hosts, an error is left to the render: status works with an invalid directory, and facts are gathered because some are missing.
	all, groups, err := renderers.Logins(r.fsys)
	if r.logins = all; len(all) == 0 {
		return cmp.Or(err, errors.New("--ssh needs to know the hosts; list them under `hosts`, as in `hosts: {node1: {ssh: admin@10.0.0.11}}`, or name an `inventory`"))
	}
	logins, err := remote.Limit(r.logins, groups, limit)
	for _, login := range logins {
		r.hosts = append(r.hosts, &sshHost{hostResult: hostResult{Name: login.Host, Result: remote.OK}, login: login})
		r.warnings.add(login.Host, login.Warnings)
	}
	return err
}

// end closes the connections.
func (r *sshRun) end() {
	var closing sync.WaitGroup
	for _, h := range r.hosts {
		if h.session != nil {
			closing.Go(h.session.Close)
		}
	}
	closing.Wait()
	_ = r.closeDir() // it was only read
}

// pack returns what each host is to be given.
func (r *sshRun) pack(command *cobra.Command) (opening remote.Opening, bundle fleet.Bundle, err error) {
	opening.Command = command.Name()
	if opening.Site, err = spec.SiteName(r.fsys); err != nil {
		return opening, bundle, err
	}
	if err := gitrepo.CheckFinished(r.dir); err != nil {
		return opening, bundle, err
	}
	bundle, withheld, err := remote.Pack(command.Context(), r.dir, r.fsys, r.sites, r.logins)
	if withheld != nil {
		r.log.line(dim, "note: private keys are not sent: %s", someOf(withheld))
	}
	return opening, bundle, err
}

// each connects to every host, and has ask use the session. What fails is noted as that host's.
func (r *sshRun) each(ctx context.Context, ask func(i int, h *sshHost) error) error {
	dialer, err := remote.NewDialer()
	if err != nil {
		return err
	}
	dialer.Dir, dialer.Prompts = r.dir, term.IsTerminal(int(os.Stdin.Fd())) && os.Getenv("CI") == ""
	dialer.Notify = func(host, text string) { r.log.line(dim, "%s: %s", host, text) }
	var group errgroup.Group
	group.SetLimit(parallelHosts)
	for i, h := range r.hosts {
		group.Go(func() error {
			err := h.login.Err
			if err == nil {
				h.session, err = dialer.Dial(ctx, h.login)
			}
			if err == nil {
				err = ask(i, h)
			}
			r.note(h, err)
			return nil
		})
	}
	_ = group.Wait() // each host keeps its own error
	for _, h := range r.hosts {
		if s := h.session; s != nil && s.Version != buildVersion() {
			r.log.line(yellow, "%s: it runs its own refit %s, and this one is %s; install the same version on both machines", h.Name, s.Version, buildVersion())
		}
	}
	return ctx.Err()
}

func (r *sshRun) note(h *sshHost, err error) {
	switch {
	case err == nil:
	case errors.As(err, new(*remote.UnreachableError)), errors.As(err, new(*remote.LostError)):
		h.Result, h.Error = remote.Unreachable, err.Error()
	case errors.As(err, new(*spec.Problem)):
		r.noteProblems(h, spec.Problems(err), nil)
	default:
		h.Result, h.Error = remote.Failed, err.Error()
	}
}

func (r *sshRun) noteProblems(h *sshHost, errs, warnings []*spec.Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.errs.add(h.Name, errs)
	r.warnings.add(h.Name, slices.DeleteFunc(slices.Clone(warnings), func(p *spec.Problem) bool { return slices.Contains(r.warnings[*p], h.Name) }))
	if len(errs) > 0 {
		h.Result = remote.Failed
	}
}

// names lists the hosts with one of the results, or all.
func (r *sshRun) names(results ...remote.Verdict) (names []string) {
	for _, h := range r.hosts {
		if results == nil || slices.Contains(results, h.Result) {
			names = append(names, h.Name)
		}
	}
	return names
}

func (r *sshRun) allOK() bool { return len(r.names(remote.OK)) == len(r.hosts) }

// findings are the fields that the JSON of every command has.
type findings struct {
	Errors   []*spec.Problem `json:"errors,omitempty"`
	Warnings []*spec.Problem `json:"warnings,omitempty"`
}

// report prints what is wrong with the directory and with each host.
func (r *sshRun) report() findings {
	names := r.names()
	for _, problems := range []hostProblems{r.errs, r.warnings} {
		for _, hosts := range problems { // which answered in any order
			slices.Sort(hosts)
		}
	}
	f := findings{r.errs.list(names), r.warnings.list(names)}
	r.printProblems(f.Errors, f.Warnings)
	for _, h := range r.hosts {
		switch {
		case h.Result == remote.Unreachable:
			r.log.line(red, "%s: unreachable: %s; see that `%s` works", h.Name, h.Error, remote.Command(h.login))
		case h.Error != "":
			r.log.line(red, "%s: %s", h.Name, h.Error)
		}
	}
	return f
}

func (r *sshRun) results() []hostResult {
	results := make([]hostResult, len(r.hosts))
	for i, h := range r.hosts {
		results[i] = h.hostResult
	}
	return results
}

// printMissing names the hosts that the output says nothing or too little of.
func (r *sshRun) printMissing() {
	for _, result := range []remote.Verdict{remote.Unreachable, remote.Failed} {
		if names := r.names(result); names != nil {
			r.out.line(red, "%s: %s", result, strings.Join(names, ", "))
		}
	}
}

// onHost names a workload among those of several hosts.
func onHost(host, name string) string {
	if name == "" {
		return host
	}
	return host + "/" + name
}
