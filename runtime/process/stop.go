//go:build linux

package process

import (
	"context"
	"fmt"
	"syscall"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/process/internal/ps"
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
func endSupervisor(ctx context.Context, supervisor ps.Identity, lifecycle spec.Lifecycle) error {
	if !supervisor.Alive() {
		return nil
	}
	supervisor.Signal(syscall.SIGTERM, syscall.SIGCONT)
	graceful, cancel := context.WithTimeout(ctx, lifecycle.GracePeriod()+supervisorTimeout)
	defer cancel()
	if supervisor.AwaitExit(graceful) == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	supervisor.Signal(syscall.SIGKILL)
	forced, cancel := context.WithTimeout(ctx, supervisorTimeout)
	defer cancel()
	if err := supervisor.AwaitExit(forced); err != nil {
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
	var orphans []ps.Identity
	sweep := func(signals ...syscall.Signal) (bool, error) {
		found, err := d.store.scan(workload)
		orphans = found.orphans()
		for _, orphan := range orphans {
			orphan.Signal(signals...)
		}
		return len(orphans) == 0, err
	}
	if gone, err := sweep(policy.StopSignal, syscall.SIGCONT); gone || err != nil {
		return err
	}
	graceful, cancel := context.WithTimeout(ctx, policy.Grace)
	defer cancel()
	if wait.Poll(graceful, func() (bool, error) { return sweep() }) == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	forced, cancel := context.WithTimeout(ctx, supervisorTimeout)
	defer cancel()
	if err := wait.Poll(forced, func() (bool, error) { return sweep(syscall.SIGKILL) }); err != nil {
		return fmt.Errorf("wait for %d processes of %s to die of SIGKILL: %w", len(orphans), workload, err)
	}
	return nil
}
