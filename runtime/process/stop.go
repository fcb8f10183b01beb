//go:build linux

package process

import (
	"context"
	"fmt"
	"syscall"

	"refit/runtime"
	"refit/spec"
)

// Stop ends the instance's supervisor and any orphans. It goes by what the kernel says and leaves the record
// to the supervisor, so it works on a full disk too.
func (d *driver) Stop(ctx context.Context, inst runtime.Instance) error {
	rec, err := d.find(ctx, inst.ID)
	if err != nil && !isLost(err) {
		return err
	}
	workload := workloadOf(inst.ID)
	found, err := d.store.scan(workload)
	if err != nil {
		return err
	}
	supervisor, ok := found.supervisors[inst.ID]
	if !ok {
		// The scan misses a supervisor that knows the state folder by another path.
		supervisor = rec.Supervisor
	}
	if err := endSupervisor(ctx, supervisor, rec.Process.Lifecycle); err != nil {
		return err
	}
	return d.endOrphans(ctx, workload, rec.Process.Lifecycle)
}

// endWorkload ends whatever is left of any of the workload's instances, so that none runs beside the next.
func (d *driver) endWorkload(ctx context.Context, rec record) error {
	found, err := d.store.scan(rec.Tag.Name)
	if err != nil {
		return err
	}
	for _, supervisor := range found.supervisors {
		if err := endSupervisor(ctx, supervisor, rec.Process.Lifecycle); err != nil {
			return err
		}
	}
	if len(found.supervisors)+len(found.others) == 0 {
		return nil
	}
	return d.endOrphans(ctx, rec.Tag.Name, rec.Process.Lifecycle)
}

// endSupervisor asks a supervisor to stop, and kills it if it takes too long. The supervisor finishes the stop
// even if refit dies.
func endSupervisor(ctx context.Context, supervisor identity, lifecycle spec.Lifecycle) error {
	if !supervisor.alive() {
		return nil
	}
	supervisor.signal(syscall.SIGTERM, syscall.SIGCONT)
	graceful, cancel := context.WithTimeout(ctx, lifecycle.GracePeriod()+supervisorTimeout)
	defer cancel()
	if supervisor.awaitExit(graceful) == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	supervisor.signal(syscall.SIGKILL)
	forced, cancel := context.WithTimeout(ctx, supervisorTimeout)
	defer cancel()
	if err := supervisor.awaitExit(forced); err != nil {
		return fmt.Errorf("wait for supervisor %d to die of SIGKILL: %w", supervisor.PID, err)
	}
	return nil
}

// endOrphans stops the processes that a killed supervisor left, by force after the grace period.
func (d *driver) endOrphans(ctx context.Context, workload string, lifecycle spec.Lifecycle) error {
	policy, err := parsePolicy(lifecycle)
	if err != nil {
		return err
	}
	var orphans []identity
	sweep := func(signals ...syscall.Signal) (bool, error) {
		found, err := d.store.scan(workload)
		orphans = found.orphans()
		for _, orphan := range orphans {
			orphan.signal(signals...)
		}
		return len(orphans) == 0, err
	}
	if gone, err := sweep(policy.stopSignal, syscall.SIGCONT); gone || err != nil {
		return err
	}
	graceful, cancel := context.WithTimeout(ctx, policy.grace)
	defer cancel()
	if poll(graceful, func() (bool, error) { return sweep() }) == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	forced, cancel := context.WithTimeout(ctx, supervisorTimeout)
	defer cancel()
	if err := poll(forced, func() (bool, error) { return sweep(syscall.SIGKILL) }); err != nil {
		return fmt.Errorf("wait for %d processes of %s to die of SIGKILL: %w", len(orphans), workload, err)
	}
	return nil
}
