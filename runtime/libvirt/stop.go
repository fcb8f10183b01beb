package libvirt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	virt "github.com/digitalocean/go-libvirt"

	"refit/internal/wait"
	"refit/runtime"
)

const (
	// A press of the power button is lost while the guest boots, so it is repeated.
	pressEvery = time.Second
	pollEvery  = 25 * time.Millisecond
)

func (d *driver) Stop(ctx context.Context, inst runtime.Instance) error {
	dom, err := ask(ctx, d, func(e *engine) (*domain, error) { return e.find(inst) })
	if dom == nil {
		return err
	}
	if err := d.shutDown(ctx, dom.Domain, dom.label.Details.Grace); err != nil {
		return err
	}
	// This comes last, so that a stop that is cut short leaves a running guest as it was.
	return d.use(ctx, func(e *engine) error {
		if lastEnding(dom.Name).reason == endedSaved || dom.label.Details.NoAutostart {
			if err := e.markStopped(inst.Name); err != nil {
				return err
			}
		}
		return unlessGone(e.DomainSetAutostart(dom.Domain, 0))
	})
}

// shutDown ends a domain, by force after the grace period. It waits for any job on it, and then begins that period anew.
func (d *driver) shutDown(ctx context.Context, dom virt.Domain, grace time.Duration) error {
	for {
		job := d.pressUntil(ctx, dom, grace)
		if job == "" {
			err := d.use(ctx, func(e *engine) error {
				s, err := e.status(dom)
				if job = s.job; err != nil || job != "" {
					return unlessGone(err)
				}
				return e.forceOff(dom)
			})
			if job == "" {
				return err
			}
		}
		if !wait.Sleep(ctx, 10*pollEvery) {
			return fmt.Errorf("domain %s is left running, as %s is under way", dom.Name, job)
		}
	}
}

// pressUntil presses the power button until the guest no longer runs, the grace period is over, or a job begins. It returns that job.
func (d *driver) pressUntil(ctx context.Context, dom virt.Domain, grace time.Duration) (job string) {
	// A frozen QEMU blocks the call itself, so the grace period bounds the connection.
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	for ctx.Err() == nil {
		var err error
		if job, err = ask(ctx, d, func(e *engine) (string, error) { return e.pressPowerButton(ctx, dom) }); err == nil {
			break
		}
		wait.Sleep(ctx, 10*pollEvery) // a restart of libvirtd must not cut the guest's time short
	}
	return job
}

// pressPowerButton is pressUntil on one connection. A paused or crashed guest cannot be asked to shut down.
func (e *engine) pressPowerButton(ctx context.Context, dom virt.Domain) (job string, _ error) {
	for pressed := (time.Time{}); ctx.Err() == nil; wait.Sleep(ctx, pollEvery) {
		s, err := e.state(dom)
		if err == nil && (s.state != virt.DomainRunning || time.Since(pressed) > pressEvery) {
			s, err = e.status(dom)
		}
		switch {
		case err != nil || s.job != "":
			return s.job, unlessGone(err)
		case s.state == virt.DomainShutdown, s.pausedFor(virt.DomainPausedShuttingDown):
		case s.state != virt.DomainRunning:
			return "", nil
		case time.Since(pressed) > pressEvery:
			pressed = time.Now()
			_ = e.DomainShutdownFlags(dom, virt.DomainShutdownAcpiPowerBtn) // the state tells what came of it
		}
	}
	return "", nil
}

func (e *engine) forceOff(dom virt.Domain) error {
	// Its error code does not tell a domain that was not running from other refusals.
	refusal := e.DomainDestroyFlags(dom, virt.DomainDestroyDefault)
	if active, err := e.DomainIsActive(dom); active == 0 {
		return unlessGone(err)
	}
	return fmt.Errorf("libvirt could not end domain %s: %w", dom.Name, cmp.Or(refusal, errors.New("it still runs")))
}
