package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"refit/internal/wait"
	"refit/runtime/machine/internal/bmc"
	"refit/runtime/machine/internal/installer"
	"refit/runtime/machine/internal/netboot"
)

const (
	pollEvery = time.Second
	// powerTimeout is how long a BMC may take to carry out an order.
	powerTimeout = time.Minute
	// powerLag is how long a BMC may go on saying "off" after it has taken the order to power on.
	powerLag = 15 * time.Second
	// cleanupTimeout bounds what is done after the operator has interrupted refit.
	cleanupTimeout = 30 * time.Second
)

// command gives the BMC an order, if it is still the one that take has checked.
func (h *held) command(ctx context.Context, order func(context.Context) error) error {
	now, err := h.controller.Identity(ctx)
	if err != nil {
		return err
	}
	if before := h.controller.identity.UUID; now.UUID != before {
		return fmt.Errorf("%w: the BMC at %s reported the UUID %q, and now reports %q; check who has that address", installer.ErrWrongMachine, h.BMC.URL, before, now.UUID)
	}
	defer h.d.seenOn.Delete(h.rec.dir)
	return order(ctx)
}

func (h *held) setBoot(ctx context.Context, device bmc.Device) error {
	err := h.command(ctx, func(ctx context.Context) error { return h.controller.SetBoot(ctx, device, h.LegacyBoot) })
	if err != nil {
		return fmt.Errorf("setting its boot device: %w", err)
	}
	return nil
}

// switchTo gives the order, and waits until the BMC confirms the state.
func (h *held) switchTo(ctx context.Context, want bmc.Power, order func(context.Context) error, limit time.Duration) error {
	defer h.d.seenOn.Delete(h.rec.dir)
	if err := h.command(ctx, order); err != nil {
		return fmt.Errorf("switching it %s: %w", want, err)
	}
	for deadline := time.Now().Add(limit); ; {
		power, err := h.controller.Power(ctx)
		if err == nil && power == want {
			return nil
		}
		if time.Now().After(deadline) || !wait.Sleep(ctx, pollEvery) {
			return cmp.Or(ctx.Err(), err, fmt.Errorf("its BMC took the order, but it is not %s after %s; see the BMC's event log", want, limit))
		}
	}
}

func (h *held) switchOn(ctx context.Context) error {
	h.rec.SwitchingOn = time.Now()
	if err := h.rec.save(); err != nil {
		return err
	}
	if err := h.switchTo(ctx, bmc.On, h.controller.PowerOn, powerTimeout); err != nil {
		return &serverFault{err}
	}
	h.rec.SwitchingOn = time.Time{}
	return h.rec.save()
}

// switchOff returns nil only once the BMC says that the server is off. That ends a network boot.
func (h *held) switchOff(ctx context.Context) error {
	defer h.d.seenOn.Delete(h.rec.dir)
	power, err := h.controller.Power(ctx)
	for err == nil && power == bmc.Off && time.Since(h.rec.SwitchingOn).Abs() < powerLag {
		wait.Sleep(ctx, pollEvery)
		power, err = h.controller.Power(ctx)
		err = cmp.Or(ctx.Err(), err)
	}
	if err == nil && power != bmc.Off {
		err = h.shutDown(ctx)
	}
	if err != nil || h.rec.Boot == nil {
		return err
	}
	return h.endBoot(ctx)
}

func (h *held) shutDown(ctx context.Context) error {
	if grace := h.gracePeriod(ctx); grace > 0 {
		h.say(fmt.Sprintf("shutting it down, for up to %s", grace))
		if err := h.switchTo(ctx, bmc.Off, h.controller.Shutdown, grace); err == nil || ctx.Err() != nil {
			return err
		}
	}
	h.say("switching it off")
	return h.switchTo(ctx, bmc.Off, h.controller.PowerOff, powerTimeout)
}

// gracePeriod is 0 in a network boot, unless that has fallen through to a disk.
func (h *held) gracePeriod(ctx context.Context) time.Duration {
	if h.rec.Boot != nil && !h.noBoot && !h.diskBooted()(ctx) {
		return 0
	}
	grace := h.grace
	if inst := h.rec.onDisk(); inst != nil {
		grace = inst.Grace
	}
	if deadline, ok := ctx.Deadline(); ok { // which must leave time to switch it off
		return min(grace, time.Until(deadline).Truncate(time.Second)-cleanupTimeout/2)
	}
	return grace
}

// diskBooted returns a question for the proof of the seed that the disk has now.
func (h *held) diskBooted() func(context.Context) bool {
	inst := h.rec.onDisk()
	if inst == nil {
		return func(context.Context) bool { return false }
	}
	in := h.rec.Install
	return func(ctx context.Context) bool {
		_, err := h.d.ask(ctx, in, *inst)
		return err == nil
	}
}

// endBoot puts the boot device of a server that is off back on its disk.
func (h *held) endBoot(ctx context.Context) error {
	if err := h.setBoot(ctx, bmc.Disk); err != nil {
		h.say(err.Error()) // each start sets it again
	}
	h.rec.Boot = nil
	return h.rec.save()
}

// startFromDisk switches the server on for an instance whose seed is on its disk.
func (h *held) startFromDisk(ctx context.Context, inst *instance) error {
	if err := h.switchOff(ctx); err != nil {
		return err
	}
	in := h.rec.Install
	inst.Started, in.Current, in.PoweredOn, in.Left = true, inst.ID, time.Now(), time.Time{}
	if err := h.rec.save(); err != nil {
		return err
	}
	h.say("switching it on, to boot from its disk")
	if err := h.setBoot(ctx, bmc.Disk); err != nil {
		return err
	}
	return unblame(h.switchOn(ctx))
}

// bootInstaller boots the server from the network for one order, and switches it off whatever comes of that.
// announce changes the record before the order to write is given, and conclude once the installer has ended.
func (h *held) bootInstaller(ctx context.Context, pending boot, order installer.Order, announce func(), conclude func(installer.Result, error)) error {
	if err := h.switchOff(ctx); err != nil {
		return &serverFault{err}
	}
	h.rec.Boot = &pending
	if err := h.rec.save(); err != nil {
		h.rec.Boot = nil
		return err
	}
	order.UUID, order.MAC = h.rec.Server.UUID, h.MAC
	hooks, switchedOn, isOn := bootHooks{diskBooted: h.diskBooted()}, false, false
	hooks.Report = h.say
	var changing sync.Mutex // the installer may report before the BMC has confirmed the power
	hooks.BeforeWrite = func() error {
		changing.Lock()
		defer changing.Unlock()
		if !isOn {
			return fmt.Errorf("%w: an installer has reported, but not from a server that this BMC has switched on; check `bmc.url`", installer.ErrWrongMachine)
		}
		h.rec.Verified = true
		announce()
		return h.rec.save()
	}
	hooks.powerOn = func() error {
		changing.Lock()
		defer changing.Unlock()
		h.say("switching it on, to boot from the network")
		if err := h.setBoot(ctx, bmc.Network); err != nil {
			return &serverFault{err}
		}
		switchedOn = true
		err := h.switchOn(ctx)
		isOn = err == nil
		return err
	}
	result, err := h.d.outside.boot(ctx, h.d.netboot(), order, hooks)
	conclude(result, err)
	h.noBoot = errors.Is(err, netboot.ErrNoBoot)
	if errors.Is(err, installer.ErrWrongMachine) && result.Inventory.UUID != "" {
		err = fmt.Errorf("%w; check that its `bmc`, `mac` and `uuid` are those of one server", err)
	}
	if err != nil && result.Untouched && order.Action != installer.List {
		err = fmt.Errorf("%w; nothing was written", err)
	}
	if saveErr := h.rec.save(); saveErr != nil {
		err = errors.Join(unblame(err), saveErr)
	} else {
		err = blame(err)
	}
	if switchedOn {
		return h.cleanUp(ctx, err, h.switchOff)
	}
	return h.cleanUp(ctx, err, h.endBoot)
}

// cleanUp runs end even if the operator has interrupted refit, and adds its failure to cause.
func (h *held) cleanUp(ctx context.Context, cause error, end func(context.Context) error) error {
	ending, cancel := context.WithoutCancel(ctx), func() {}
	if ctx.Err() != nil {
		ending, cancel = context.WithTimeout(ending, cleanupTimeout)
	}
	defer cancel()
	switch err := end(ending); {
	case err == nil:
		return cause
	case cause == nil:
		return fmt.Errorf("it may still be on: %w", err)
	default:
		return fmt.Errorf("%w; and it may still be on: %w", unblame(cause), err)
	}
}
