package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/lock"
	"refit/agent/internal/owner"
	"refit/agent/internal/plan"
	"refit/agent/internal/report"
	"refit/agent/internal/source"
	"refit/agent/internal/store"
	"refit/internal/checkout"
	"refit/internal/statefile"
	"refit/renderers"
	"refit/runtime"
)

// Receiver is the host's side of --ssh: a site whose directory is sent to it, and is kept as a checkout.
type Receiver struct {
	config Config
	site   string
	home   checkout.Home
	store  *store.Store
	locks  *lock.Locks
	// changes are those of its deploys.
	changes []change
}

// NewReceiver changes nothing. The Dir of config is not used.
func NewReceiver(config Config, site string) (*Receiver, error) {
	home := checkout.Home(filepath.Join(config.StateDir, checkout.SSH, site))
	config.Dir = home.Dir()
	locks, err := lock.For(site, lock.Holder{Command: config.Command, Directory: config.Dir, State: config.StateDir})
	if err = cmp.Or(err, owner.Check(config.StateDir, site, "REFIT_STATE")); err != nil {
		return nil, err
	}
	r := &Receiver{config: config, site: site, home: home, store: store.Open(config.StateDir, site), locks: locks}
	if known := r.store.Host(); known != "" && known != config.Host && !config.RenameHost {
		return nil, fmt.Errorf("this machine runs site %s as %s, not %s; correct the host's address, or confirm the new name with `refit deploy --ssh --rename-host --limit %s`",
			site, known, config.Host, runtime.ShellWord(config.Host))
	}
	return r, nil
}

// Dir is where the directory is once it has been sent.
func (r *Receiver) Dir() string { return r.config.Dir }

// Rival returns the other directory that the host runs the site from, with an error that says what to do. Both are empty if there is none.
func (r *Receiver) Rival() (dir string, err error) {
	agent, running := r.locks.RunningAgent()
	if dir = r.store.Directory(); running {
		dir = cmp.Or(agent.Directory, dir)
	}
	if dir == "" || dir == r.Dir() || !running && source.Abandoned(r.site, dir) {
		return "", nil
	}
	home, fromGit := checkout.HomeOf(dir, checkout.Git)
	_, inFleet := checkout.HomeOf(dir, checkout.Fleet)
	switch {
	case inFleet:
		return dir, fmt.Errorf("it runs site %s in a fleet; use `refit fleet push`, or disable its agent and delete %s", r.site, home)
	case fromGit:
		return dir, fmt.Errorf("it runs site %s from a git repository; push the change there, or disable its agent and delete %s", r.site, home)
	case running:
		return dir, fmt.Errorf("%s runs site %s from %s, and would undo a change; stop it, move that directory away, and after the deploy start it with REFIT_CONFIG=%s",
			agent, r.site, dir, r.Dir())
	}
	return dir, fmt.Errorf("it runs site %s from %s, which --ssh did not put there; to deploy by SSH from now on, move that directory away", r.site, dir)
}

// Lock keeps out other operators. The name is for the one who is turned away.
func (r *Receiver) Lock(ctx context.Context, operator string) (unlock func(), err error) {
	return r.locks.Rollout(ctx, operator)
}

// Open opens the site as if Dir had the files of the folder sent, for commands that change nothing. With "", it reads Dir.
func (r *Receiver) Open(sent string) (*Site, error) {
	config := r.config
	config.sent = sent
	return Open(config)
}

// Survey is a host's plan, with what a rollout needs to know beside it.
type Survey struct {
	Plan Plan `json:"plan"`
	// Known are those of the names in the options that the host has.
	Known []string `json:"known,omitempty"`
	// Unsettled have no step, but a deploy would still wait for them or report them. It would leave the Settled alone.
	Unsettled []string `json:"unsettled,omitempty"`
	Settled   []Result `json:"settled,omitempty"`
	// Keyless says that the host has no key for secrets.
	Keyless bool `json:"keyless,omitempty"`
}

// Survey plans the site that Open returns. It passes over the names that the host does not have.
func (r *Receiver) Survey(ctx context.Context, sent string, opts Options) (Survey, error) {
	s, err := r.Open(sent)
	if err != nil {
		return Survey{}, err
	}
	if len(opts.Names) > 0 {
		workloads, bridges := s.Names()
		all := append(workloads, bridges...)
		opts.Names = slices.DeleteFunc(slices.Clone(opts.Names), func(name string) bool { return !slices.Contains(all, name) })
		if len(opts.Names) == 0 {
			return Survey{}, nil
		}
	}
	v, err := s.planned(ctx, opts)
	if err != nil {
		return Survey{}, err
	}
	survey := Survey{Plan: report.PlanOf(ctx, v), Known: opts.Names, Keyless: r.config.Identity == ""}
	for _, result := range report.OutcomeOf(ctx, v).Workloads {
		busy := result.Error+result.Held != ""
		if w := v.Workload(result.Name); w != nil {
			lifted := slices.Contains(opts.Names, w.Name) && w.Record.Holds != r.holdsOf(w.Name)
			busy = busy || lifted || opts.Pull || w.Step.Task.Op != plan.Idle
		}
		switch {
		case slices.ContainsFunc(survey.Plan.Steps, func(step Step) bool { return step.Name == result.Name }):
		case busy:
			survey.Unsettled = append(survey.Unsettled, result.Name)
		default:
			survey.Settled = append(survey.Settled, result)
		}
	}
	return survey, nil
}

func (r *Receiver) holdsOf(name string) plan.Holds {
	record, _ := r.store.Record(name) // the plan reports one that cannot be read
	return record.Holds
}

// pausedMark, in the home, says that the site's pause is not an operator's.
const pausedMark = "paused"

// Deploy has activate put the directory in place, and deploys all but the excepted workloads. An agent would deploy
// everything, and so is paused until there is nothing left that it would change out of turn.
func (r *Receiver) Deploy(ctx context.Context, opts Options, except []string, activate func() error) (Outcome, error) {
	if _, err := r.Rival(); err != nil {
		return Outcome{}, err
	}
	ctx, unlock, err := r.locks.Turn(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer unlock()
	began := time.Now()
	partial := len(except)+len(opts.Names) > 0 || opts.ExistingOnly
	if _, running := r.locks.RunningAgent(); running && partial {
		if err := r.pause(); err != nil {
			return Outcome{}, err
		}
	}
	if err := activate(); err != nil {
		return Outcome{}, err
	}
	s, err := r.Open("")
	if err != nil {
		return Outcome{}, err
	}
	opts.except = except
	outcome, err := s.Deploy(ctx, opts)
	r.noteChanges(outcome, began)
	if err == nil && r.paused() && (!partial || s.hasNoSteps(ctx)) {
		outcome.AgentPaused, err = false, r.resume()
	}
	return outcome, err
}

// Settle is Deploy for a host whose plan for the whole directory is empty.
func (r *Receiver) Settle(ctx context.Context, activate func() error) error {
	_, unlock, err := r.locks.Turn(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := activate(); err != nil {
		return err
	}
	if r.paused() {
		return r.resume()
	}
	return r.store.BindHost(r.Dir(), r.config.Host)
}

func (s *Site) hasNoSteps(ctx context.Context) bool {
	p, err := s.Plan(ctx, Options{})
	return err == nil && !slices.ContainsFunc(p.Steps, func(step Step) bool { return step.Held == "" })
}

func (r *Receiver) pause() error {
	if paused, err := r.store.Paused(); paused || err != nil {
		return err
	}
	if err := statefile.WriteBytes(r.home.Path(pausedMark), nil); err != nil {
		return err
	}
	return r.store.SetPaused(true)
}

// claimPause makes the site's pause an operator's, which no deploy lifts.
func (s *Site) claimPause() error {
	home, sent := checkout.HomeOf(s.config.Dir, checkout.SSH)
	if !sent {
		return nil
	}
	return statefile.IgnoreMissing(os.Remove(home.Path(pausedMark)))
}

func (r *Receiver) paused() bool {
	_, err := os.Stat(r.home.Path(pausedMark))
	return err == nil
}

func (r *Receiver) resume() error {
	return errors.Join(r.store.SetPaused(false), os.Remove(r.home.Path(pausedMark)))
}

// sentSource reads one folder in place of the checkout that it is to become.
type sentSource struct {
	desired.Source
	dir string
}

func (s sentSource) Load() (*renderers.Site, error) {
	site, err := s.Source.Load()
	for i, w := range site.Workloads {
		site.Workloads[i] = new(*w) // the source's next load may share it
	}
	checkout.WatchMounts(site, s.dir)
	return site, err
}

// sourceOf reads the directory as a host.
func (c Config) sourceOf(host string) desired.Source {
	from := source.Open(c.readDir(), host).WithKey(c.Identity)
	if c.sent != "" {
		return sentSource{from, c.Dir}
	}
	return from
}

func (c Config) readDir() string { return cmp.Or(c.sent, c.Dir) }

// locate returns where a watched path is read.
func (c Config) locate(path string) string {
	if rest, inside := strings.CutPrefix(path+"/", c.Dir+"/"); inside && c.sent != "" {
		return filepath.Join(c.sent, rest)
	}
	return path
}
