package machine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/internal/engineerr"
	"refit/runtime/machine/internal/installer"
	"refit/runtime/machine/internal/smbios"
	"refit/spec"
)

func (d *driver) NeedsInstall(rev runtime.Revision) (string, error) {
	all, err := d.servers()
	if err != nil {
		return "", err
	}
	return d.needsInstall(all, rev), nil
}

func (d *driver) needsInstall(all servers, rev runtime.Revision) string {
	o := d.owner(rev.Name)
	var why string
	switch home := all.home(o); {
	case home == nil:
	case !home.rec.Install.hasImage(imageOf(rev)):
		why = "its image has changed"
	case rev.Restoring: // whose list of servers may be out of date
		return ""
	case !home.listed || !slices.Contains(rev.Servers, home.Name):
		why = fmt.Sprintf("its server %s is no longer among its `servers`", home.Name)
	case home.DiskSerial != home.rec.Install.Disk:
		why = fmt.Sprintf("it is on the disk %s of server %s, whose `disk` is now %s", home.rec.Install.Disk, home.Name, home.DiskSerial)
	default:
		return ""
	}
	last := all.lastAttempt(o)
	if why != "" && last != "" {
		return why + ", and " + last
	}
	if why = cmp.Or(why, last); why != "" {
		return why
	} else if _, err := os.Stat(string(d.log(rev.Name))); err == nil { // which an earlier install has left
		return "refit has no record of it on any server"
	}
	return "it is new"
}

// lastAttempt tells of an install of the machine that has not come to an end, or returns "".
func (all servers) lastAttempt(o owner) string {
	var failedOn []string
	home := all.home(o)
	for _, s := range all {
		switch r := s.rec; {
		case r.Boot != nil && r.Boot.Instance != nil && r.Boot.Owner == o && all.interrupted(s, o):
			return fmt.Sprintf("its install on %s is under way or was interrupted while writing, and that server may be on", s.Name)
		case r.Boot != nil && r.Boot.Instance != nil && r.Boot.Owner == o:
			return fmt.Sprintf("its install on %s is under way or was interrupted, and that server may be on", s.Name)
		case all.interrupted(s, o):
			return fmt.Sprintf("its install on %s was interrupted while writing", s.Name)
		case r.Failure != nil && r.Failure.Owner == o && (home == nil || r.Failure.Time.After(home.rec.Install.Began)):
			failedOn = append(failedOn, s.Name)
		}
	}
	if len(failedOn) == 0 {
		return ""
	}
	return "its install failed on " + strings.Join(failedOn, " and ")
}

// interrupted reports whether the server has a half-written install of the machine, and none has succeeded since.
func (all servers) interrupted(s *server, o owner) bool {
	home := all.home(o)
	return s.rec.stores(o) && s.rec.Install.State == writing && (home == nil || home.rec.Install.Number < s.rec.Install.Number)
}

func imageOf(rev runtime.Revision) spec.Base { return rev.Definition.(*spec.Machine).Image }

// hasImage goes by the digest where one is written, so that another mirror of the same image erases nothing.
func (in *install) hasImage(base spec.Base) bool {
	if base.SHA256 != "" {
		return base.SHA256 == in.Digest
	}
	return base.Path == in.Image.Path
}

func (d *driver) Candidates(ctx context.Context, rev runtime.Revision) ([]runtime.Server, error) {
	all, err := d.servers()
	if err != nil {
		return nil, err
	}
	var free servers
	var taken []string
	for _, name := range rev.Servers {
		if s := all.named(name); s == nil {
			taken = append(taken, name+" is not in the directory")
		} else if other := d.otherHolder(s, rev.Name); other != "" {
			taken = append(taken, name+" holds "+other)
		} else {
			free = append(free, s)
		}
	}
	if len(free) == 0 {
		return nil, fmt.Errorf("no server is free for %s: %s; add one to its `servers`, or take the other machine out of the directory and remove it with `refit deploy --prune NAME`", rev.Name, strings.Join(taken, ", "))
	}
	// A disk that has been erased already comes first, and then the one that it has.
	o := d.owner(rev.Name)
	home := all.home(o)
	rank := func(s *server) int { return slices.Index([]bool{all.interrupted(s, o), s == home, true}, true) }
	slices.SortStableFunc(free, func(a, b *server) int { return rank(a) - rank(b) })
	return d.describeAll(ctx, free, all), nil
}

// job is one call of Install.
type job struct {
	*driver
	rev    runtime.Revision
	owner  owner
	image  verifiedImage
	report func(runtime.InstallReport)
}

func (d *driver) Install(ctx context.Context, rev runtime.Revision, confirmed []runtime.Server, report func(runtime.InstallReport)) (runtime.Instance, error) {
	var oneAtATime sync.Mutex
	j := &job{driver: d, rev: rev, owner: d.owner(rev.Name), report: func(line runtime.InstallReport) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		d.log(rev.Name).step(line.Server, line.Text)
		report(line)
	}}
	if err := j.prepare(ctx); err != nil {
		d.log(rev.Name).step("", err.Error())
		return runtime.Instance{}, err
	}
	defer d.pruneImages(j.image.source)
	defer j.image.close() //nolint:errcheck // it was only read

	var tried, failures []string
	for _, server := range confirmed {
		if slices.Contains(tried, server.Name) {
			continue
		}
		tried = append(tried, server.Name)
		began := time.Now()
		inst, err := j.attempt(ctx, server)
		if err == nil {
			return inst, nil
		}
		if ctx.Err() != nil {
			d.log(rev.Name).step(server.Name, "interrupted: "+err.Error())
			return runtime.Instance{}, cmp.Or(j.leftBehind(server.Name, began), ctx.Err())
		}
		j.report(runtime.InstallReport{Server: server.Name, Text: err.Error(), Failed: true})
		if !errors.As(err, new(*serverFault)) {
			return runtime.Instance{}, fmt.Errorf("the install ended at server %s: %w", server.Name, err)
		}
		failures = append(failures, fmt.Sprintf("server %s: %v", server.Name, err))
	}
	return runtime.Instance{}, errors.New(cmp.Or(strings.Join(failures, "; "), "no server was confirmed"))
}

// leftBehind returns what the operator has to know of an attempt that was interrupted, or nil.
func (j *job) leftBehind(name string, began time.Time) error {
	all, err := j.servers()
	switch s := all.named(name); {
	case s == nil:
		return err
	case s.rec.Boot != nil && s.rec.Boot.Owner == j.owner:
		return fmt.Errorf("server %s may still be on, and `refit stop %s` switches it off", name, j.rev.Name)
	case s == all.home(j.owner) && !s.rec.Install.Began.Before(began):
		return fmt.Errorf("the disk of server %s is written, and `refit deploy %s` goes on from there", name, j.rev.Name)
	}
	return nil
}

// prepare checks all that needs no server.
func (j *job) prepare(ctx context.Context) (err error) {
	if _, err := j.Preview(j.rev); err != nil {
		return engineerr.Refused("%v", err)
	}
	if _, err := j.outside.check(j.netboot()); err != nil {
		return err
	}
	j.image, err = j.outside.prepare(ctx, imageOf(j.rev), j.imagesDir(), j.say(""))
	return err
}

func (j *job) say(server string) func(string) {
	return func(text string) { j.report(runtime.InstallReport{Server: server, Text: text}) }
}

// attempt installs on one server.
func (j *job) attempt(ctx context.Context, confirmed runtime.Server) (runtime.Instance, error) {
	unreserve, err := j.outside.reserve(ctx, j.netboot(), j.say(confirmed.Name))
	if err != nil {
		return runtime.Instance{}, err
	}
	unreserve = sync.OnceFunc(unreserve)
	defer unreserve()
	h, err := j.takeConfirmed(ctx, confirmed)
	if err != nil {
		return runtime.Instance{}, err
	}
	defer h.release()
	h.grace = j.rev.Definition.GracePeriod()
	if err := h.rec.save(); err != nil { // only a folder with a record is swept of seeds
		return runtime.Instance{}, err
	}
	in := j.installFor(h)
	inst, err := h.newInstance(in, j.rev)
	if err != nil {
		return runtime.Instance{}, err
	}
	mayHaveAddress := func(r *record) bool { return r.holder() == j.owner || r.Boot != nil && r.stores(j.owner) }
	if err := j.switchOffOthers(ctx, h.all, h.server, j.rev.Name, mayHaveAddress); err != nil {
		return runtime.Instance{}, err
	}

	defer j.captureConsole(ctx, h.server, h.controller, j.rev.Name)()
	err = j.write(ctx, h, in, inst)
	if unreserve(); err != nil {
		return runtime.Instance{}, err
	}
	if err := h.startFromDisk(ctx, h.rec.instance(inst.ID)); err != nil {
		return runtime.Instance{}, fmt.Errorf("it is written, and `refit deploy` will start it, but: %w", err)
	}
	seen, err := j.awaitProof(ctx, h, inst)
	if err != nil && ctx.Err() == nil {
		err = j.abandon(ctx, h, inst, err)
	}
	if err != nil {
		return runtime.Instance{}, err
	}
	j.leaveOthers(ctx, h)
	running := inst.listed(runtime.Running)
	running.StartedAt = seen.Time
	return running, nil
}

// takeConfirmed takes the server if it is all that the operator was shown.
func (j *job) takeConfirmed(ctx context.Context, confirmed runtime.Server) (*held, error) {
	all, err := j.servers()
	if err != nil {
		return nil, err
	}
	s := all.named(confirmed.Name)
	if s == nil || !slices.Contains(j.rev.Servers, s.Name) {
		return nil, &serverFault{errors.New("it is no longer among the machine's `servers`")}
	}
	h, err := j.take(ctx, s, all, j.say(s.Name))
	if err != nil {
		return nil, &serverFault{err}
	}
	found := h.controller.identity
	switch now, other := j.describe(h.server, found), j.otherHolder(h.server, j.rev.Name); {
	case other != "":
		err = fmt.Errorf("it has been taken by %s meanwhile", other)
	case found.UUID == "" && h.UUID == "":
		err = fmt.Errorf("its BMC reports no UUID, and none is written; `refit servers disks %s` shows the value for its `uuid`", h.Name)
	case now.BMC != confirmed.BMC || now.MAC != confirmed.MAC || now.Disk != confirmed.Disk || now.Install != confirmed.Install || !smbios.Same(now.UUID, confirmed.UUID):
		err = errors.New("it is not as it was when it was confirmed; run the command again")
	default:
		return h, nil
	}
	h.release()
	return nil, &serverFault{err}
}

// installFor returns a new install, or the one that was interrupted. The installer does not write that again if it is whole.
func (j *job) installFor(h *held) *install {
	in := &install{
		ID: uuid.NewString(), Secret: rand.Text(), Owner: j.owner, Number: 1, State: writing, Began: time.Now(),
		Disk: h.DiskSerial, Image: imageOf(j.rev), Digest: j.image.source,
	}
	for _, s := range h.all {
		if s.rec.stores(j.owner) {
			in.Number = max(in.Number, s.rec.Install.Number+1)
		}
	}
	if old := h.rec.Install; h.all.interrupted(h.server, j.owner) && old.Disk == in.Disk && old.Digest == in.Digest {
		in.ID, in.Secret = old.ID, old.Secret
	}
	return in
}

// write erases the disk, and writes the image and the seed.
func (j *job) write(ctx context.Context, h *held, in *install, inst instance) error {
	seed, err := os.ReadFile(h.rec.seedPath(inst.ID))
	if err != nil {
		return err
	}
	r, before := h.rec, h.rec.Install
	order := installer.Order{Action: installer.WriteImage, Serial: in.Disk, Install: in.ID, Image: j.image.Image, Seed: seed}
	return h.bootInstaller(ctx, boot{j.owner, &inst}, order, func() { r.Install = in }, func(result installer.Result, err error) {
		if err == nil {
			inst.Started = true
			in.State, in.Seed, in.Instances, in.Current = written, inst.Seed, []instance{inst}, inst.ID
			in.PoweredOn, r.Boot.Instance, r.Failure = time.Now(), nil, nil
			return
		}
		if result.Untouched {
			r.Install = before
		}
		if ctx.Err() == nil {
			in.State, r.Failure = failed, &failure{j.owner, time.Now()}
		}
	})
}

func (j *job) awaitProof(ctx context.Context, h *held, inst instance) (start, error) {
	h.say(fmt.Sprintf("waiting up to %s for this install to answer at %s", j.rev.Timeout, inst.Addresses[0]))
	for deadline := time.Now().Add(j.rev.Timeout); ; {
		seen, err := j.prove(ctx, h.rec, inst)
		if err == nil {
			h.say("it has proved this install")
			return seen, nil
		}
		if time.Now().After(deadline) || !wait.Sleep(ctx, pollEvery) {
			return start{}, fmt.Errorf("no proof after %s: %w; see `refit logs %s`, and check that the image has cloud-init and boots on this server",
				j.rev.Timeout, err, j.rev.Name)
		}
	}
}

// abandon gives up an install that has not proved itself. Until the server is confirmed off, it keeps the address.
func (j *job) abandon(ctx context.Context, h *held, inst instance, cause error) error {
	r := h.rec
	r.Install.State, r.Install.Instances, r.Install.Current = failed, nil, ""
	r.Boot, r.Failure = &boot{j.owner, &inst}, &failure{j.owner, time.Now()}
	if err := r.save(); err != nil {
		return h.cleanUp(ctx, errors.Join(cause, err), h.switchOff)
	}
	return h.cleanUp(ctx, &serverFault{cause}, h.switchOff)
}

// leaveOthers lets go of the servers that the machine was on before, so that their older data is never booted again.
// An instance that it cannot drop stays listed, for Remove.
func (j *job) leaveOthers(ctx context.Context, home *held) {
	for _, s := range home.all {
		if s == home.server || !s.rec.stores(j.owner) {
			continue
		}
		if h, err := j.lock(ctx, s, ""); err == nil {
			if h.rec.stores(j.owner) && h.rec.Boot == nil {
				_ = h.vacate()
			}
			h.release()
		}
	}
}
