package machine

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/internal/cloudinit"
	"refit/runtime/machine/internal/proof"
)

const (
	// glanceTimeout is how long a listing waits for the proof.
	glanceTimeout = 3 * time.Second
	// clockSlack is how far a guest's clock may be ahead, beyond a tenth, as when it was badly calibrated or the host's was set back.
	clockSlack = time.Minute
	// patience is how long a guest that has answered may be silent before it is unhealthy.
	patience = 90 * time.Second
)

// start is what has been seen of an instance since refit switched its server on. It is written without the server's lock,
// and its loss costs only another proof.
type start struct {
	PoweredOn time.Time `json:"powered_on"`
	// Time is that of the latest boot, and BootID is empty until that has answered.
	Time   time.Time `json:"time"`
	BootID string    `json:"boot_id,omitempty"`
	// Off says that the server was last seen off.
	Off         bool      `json:"off,omitempty"`
	SilentSince time.Time `json:"silent_since,omitzero"`
}

func (r *record) start(id string) start {
	seen, _ := statefile.Read[start](r.startPath(id))
	if on := r.Install.PoweredOn; !seen.PoweredOn.Equal(on) {
		return start{PoweredOn: on, Time: on}
	}
	return seen
}

// note stores a change, and returns what the next reader will find.
func (r *record) note(id string, before, after start) start {
	if after == before || statefile.Write(r.startPath(id), after) != nil {
		return before
	}
	return after
}

func (r *record) noteOff(inst instance) {
	before := r.start(inst.ID)
	if before.BootID != "" {
		r.note(inst.ID, before, start{PoweredOn: before.PoweredOn, Time: before.Time, Off: true})
	}
}

func (d *driver) ask(ctx context.Context, in *install, inst instance) (proof.Boot, error) {
	key, claim := in.proofOf(inst)
	return d.outside.ask(ctx, netip.AddrPortFrom(inst.Addresses[0], cloudinit.ProofPort), key, claim)
}

// prove asks the guest once, and notes which boot has answered.
func (d *driver) prove(ctx context.Context, r *record, inst instance) (start, error) {
	answer, err := d.ask(ctx, r.Install, inst)
	before, now := r.start(inst.ID), time.Now().UTC()
	after, on := before, now.Sub(before.PoweredOn)
	if before.Off {
		after.Off, after.Time = false, now
	}
	switch {
	case err != nil:
		if before.BootID != "" && before.SilentSince.IsZero() && !errors.Is(ctx.Err(), context.Canceled) {
			after.SilentSince = now
		}
	case answer.ID == before.BootID:
		after.SilentSince = time.Time{}
	case answer.Uptime > on+on/10+clockSlack:
		err = fmt.Errorf("an answer from a system that has been up for %s, although the server was switched on %s ago; check `bmc.url`",
			answer.Uptime.Round(time.Second), on.Round(time.Second))
	default:
		if before.BootID != "" {
			after.Time = now.Add(-answer.Uptime)
		}
		after.BootID, after.SilentSince = answer.ID, time.Time{}
	}
	return r.note(inst.ID, before, after), err
}

// observeGuest adds what the guest says to the listing of an instance whose server is on.
func (d *driver) observeGuest(ctx context.Context, r *record, inst instance, listed *runtime.Instance) {
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	seen, err := d.prove(ctx, r, inst)
	listed.StartedAt, listed.SilentSince = seen.Time, seen.SilentSince
	if err != nil && !seen.SilentSince.IsZero() && time.Since(seen.SilentSince) >= patience {
		listed.Health, listed.HealthOutput = runtime.Unhealthy, "it is on, and has stopped giving its proof: "+err.Error()
	}
}

func (d *driver) Prove(ctx context.Context, target runtime.Instance) error {
	all, err := d.servers()
	if err != nil {
		return err
	}
	s := all.having(d.site.Name, target.ID)
	if s == nil || s.rec.Boot != nil || s.rec.Install.Current != target.ID {
		return errors.New("none, as it has not been started")
	}
	_, err = d.prove(ctx, s.rec, *s.rec.instance(target.ID))
	return err
}
