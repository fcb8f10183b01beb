package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"refit/runtime"
	"refit/runtime/machine/internal/bmc"
	"refit/spec"
)

const (
	// askTimeout bounds a question to a BMC that changes nothing.
	askTimeout = 8 * time.Second
	// staysOn is how long "on" is believed of a server that boots. A wait lists each second, and a BMC has few sessions.
	staysOn = 5 * time.Second
)

func (inst instance) listed(state runtime.State) runtime.Instance {
	listed := runtime.Instance{Tag: inst.Tag, Kind: spec.KindMachine, ID: inst.ID, State: state}
	for _, address := range inst.Addresses {
		listed.Addresses = append(listed.Addresses, address.String())
	}
	return listed
}

// List asks only the BMCs of servers on which an instance has been started.
func (d *driver) List(ctx context.Context, name string) ([]runtime.Instance, error) {
	all, err := d.servers()
	if err != nil {
		return nil, err
	}
	found := make([][]runtime.Instance, len(all))
	var askers sync.WaitGroup
	for i, s := range all {
		if o := s.rec.holder(); o.Machine != "" && o.Site == d.site.Name && (name == "" || o.Machine == name) {
			askers.Go(func() {
				found[i] = d.instancesOn(ctx, s, all)
				for j := range found[i] {
					found[i][j].MayBeOn = s.rec.Boot != nil && s.rec.Boot.Owner == o
				}
			})
		}
	}
	askers.Wait()
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	}
	return slices.Concat(found...), nil
}

// briefly bounds a question, so that its answer comes before the context ends.
func briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := askTimeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)*3/4)
	}
	return context.WithTimeout(ctx, limit)
}

func (d *driver) instancesOn(ctx context.Context, s *server, all servers) (found []runtime.Instance) {
	ctx, cancel := briefly(ctx)
	defer cancel()
	if pending := s.rec.Boot; pending != nil && pending.Instance != nil {
		found = append(found, pending.Instance.listed(runtime.Created))
	}
	in := s.rec.Install
	if in == nil {
		return found
	}
	power := sync.OnceValues(func() (bmc.Power, error) { return d.power(ctx, s, all) })
	for _, inst := range in.Instances {
		// What a move has left behind must never be started again.
		if !inst.Started || all.home(in.Owner) != s {
			found = append(found, inst.listed(runtime.Created))
			continue
		}
		listed, boots := inst.listed(runtime.Stopped), s.rec.Boot == nil && inst.ID == in.Current && inst.Seed == in.Seed
		switch state, err := power(); {
		case err != nil:
			listed.State, listed.UnknownReason = runtime.Unknown, s.failed(s.orForget(err)).Error()
		case boots && state == bmc.Off:
			s.rec.noteOff(inst)
		case boots:
			listed.State = runtime.Running
			d.observeGuest(ctx, s.rec, inst, &listed)
		}
		found = append(found, listed)
	}
	return found
}

// power asks the BMC of a server that has an install, unless that is booting and was on a moment ago.
func (d *driver) power(ctx context.Context, s *server, all servers) (bmc.Power, error) {
	if seen, ok := d.seenOn.Load(s.rec.dir); ok && time.Since(seen.(time.Time)) < staysOn && s.rec.start(s.rec.Install.Current).BootID == "" {
		return bmc.On, nil
	}
	found, power, err := d.askPower(ctx, s, all)
	if err != nil {
		return "", err
	}
	if power == bmc.On {
		d.seenOn.Store(s.rec.dir, time.Now())
	}
	if s.recognises(found) && (s.Name != s.rec.Server.Name || s.BMC != s.rec.Server.BMC) {
		d.remember(ctx, s)
	}
	return power, nil
}

func (d *driver) askPower(ctx context.Context, s *server, all servers) (bmc.Identity, bmc.Power, error) {
	var power bmc.Power
	controller, err := d.contact(ctx, s, all)
	if err == nil {
		power, err = controller.Power(ctx)
	}
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, bmc.ErrNoAnswer) {
		err = fmt.Errorf("%w at %s in time; check `bmc.url`", bmc.ErrNoAnswer, s.BMC.URL)
	}
	return controller.identity, power, err
}

// remember stores a new name or login that has worked, for when the server has left the directory. The next listing
// makes up for a failure.
func (d *driver) remember(ctx context.Context, s *server) {
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	if h, err := d.lock(ctx, s, ""); err == nil {
		h.rec.Server.Name, h.rec.Server.BMC = h.Name, h.BMC
		_ = h.rec.save()
		h.unlock()
	}
}
