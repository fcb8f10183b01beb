package libvirt

import (
	"cmp"
	"slices"
	"time"

	virt "github.com/digitalocean/go-libvirt"
)

// queryTimeout bounds a question that libvirt may queue behind a job, or that a dead file server may never answer.
const queryTimeout = time.Second

const (
	unnamedJob = "a job of libvirt's"
	diskInUse  = "another program's use of its disk"
	revert     = "a revert to a snapshot"
)

var (
	jobNames = map[virt.DomainJobOperation]string{
		virt.DomainJobOperationStrStart:          "a start",
		virt.DomainJobOperationStrSave:           "a save",
		virt.DomainJobOperationStrRestore:        "a restore",
		virt.DomainJobOperationStrMigrationIn:    "a migration",
		virt.DomainJobOperationStrMigrationOut:   "a migration",
		virt.DomainJobOperationStrSnapshot:       "a snapshot",
		virt.DomainJobOperationStrSnapshotRevert: revert,
		virt.DomainJobOperationStrDump:           "a dump",
		virt.DomainJobOperationStrBackup:         "a backup",
		virt.DomainJobOperationStrSnapshotDelete: "the deletion of a snapshot",
	}
	// pausingJobs are the jobs that a paused domain's reason tells of.
	pausingJobs = map[virt.DomainPausedReason]string{
		virt.DomainPausedMigration:      "a migration",
		virt.DomainPausedPostcopy:       "a migration",
		virt.DomainPausedPostcopyFailed: "a migration",
		virt.DomainPausedSave:           "a snapshot or save",
		virt.DomainPausedDump:           "a dump",
		virt.DomainPausedSnapshot:       "a snapshot",
		virt.DomainPausedStartingUp:     "a start, restore or revert",
	}
	blockJobNames = map[virt.DomainBlockJobType]string{
		virt.DomainBlockJobTypePull:   "a block pull",
		virt.DomainBlockJobTypeCommit: "a block commit",
		virt.DomainBlockJobTypeBackup: "a backup",
	}
)

// status is a domain's state, with the job that runs on it.
type status struct {
	state  virt.DomainState
	reason int32
	// job is "" if there is none, or if the domain is shut off.
	job string
}

func (s status) pausedFor(reason virt.DomainPausedReason) bool {
	return s.state == virt.DomainPaused && virt.DomainPausedReason(s.reason) == reason
}

func (e *engine) state(dom virt.Domain) (status, error) {
	state, reason, err := e.DomainGetState(dom, 0)
	return status{state: virt.DomainState(state), reason: reason}, err
}

// status reads the state before and after it asks for a job, so that a job's pause is never seen without the job.
// It asks twice about a pause without one, as the question may have fallen between two jobs that pause alike.
func (e *engine) status(dom virt.Domain) (status, error) {
	before, err := e.state(dom)
	askedTwice := false
	for err == nil && before.state != virt.DomainShutoff {
		var job string
		if job, err = e.job(dom, before); err != nil && !hasCode(err, virt.ErrOperationInvalid) { // which means that it has just ended
			break
		}
		var after status
		after, err = e.state(dom)
		if after == before && (job != "" || after.state != virt.DomainPaused || askedTwice) {
			after.job = job
			return after, err
		}
		before, askedTwice = after, after == before
	}
	return before, err
}

// job names what libvirt is doing with an active domain for some client, or returns "".
func (e *engine) job(dom virt.Domain, s status) (string, error) {
	// Unlike the questions below, this one never waits for a job.
	control, _, since, err := e.DomainGetControlInfo(dom, 0)
	if err != nil {
		return "", err
	}
	if s.state == virt.DomainPaused {
		// The reason outlasts a job that leaves the guest paused, so it only names one.
		if name := pausingJobs[virt.DomainPausedReason(s.reason)]; name != "" {
			if virt.DomainControlState(control) == virt.DomainControlJob || s.pausedFor(virt.DomainPausedStartingUp) {
				return name, nil
			}
		}
	}
	if virt.DomainControlState(control) == virt.DomainControlJob {
		return unnamedJob, nil
	}
	disks, err := e.attached(dom)
	if err != nil {
		return "", err
	}
	if i := slices.IndexFunc(disks, func(disk attachment) bool { return disk.mirror != nil }); i >= 0 {
		return mirrorJob(disks[i]), nil
	}
	// A QEMU that merely hangs must not be kept from being replaced.
	if virt.DomainControlState(control) == virt.DomainControlError || time.Duration(since)*time.Millisecond > queryTimeout {
		return "", nil
	}
	if name, answered := briefly(func() string { return cmp.Or(e.domainJob(dom), e.blockJob(dom, disks)) }); answered {
		return name, nil
	}
	if control, _, _, err = e.DomainGetControlInfo(dom, 0); virt.DomainControlState(control) == virt.DomainControlJob {
		return unnamedJob, nil
	}
	return "", err
}

// mirrorJob names a block job that ends only when it is told to. The domain's XML shows these, and no others.
func mirrorJob(disk attachment) string {
	name := "a block commit of " + disk.target
	if disk.mirror.Job == "copy" {
		name = "a block copy of " + disk.target
	}
	if disk.mirror.Ready == "yes" {
		name += " (ready for its pivot)"
	}
	return name
}

func (e *engine) domainJob(dom virt.Domain) string {
	kind, fields, err := e.DomainGetJobStats(dom, 0)
	switch {
	case err != nil: // a job that is being set up, or a migration to this host, has no figures
		if active, _ := e.DomainIsActive(dom); active == 0 {
			return ""
		}
		return unnamedJob
	case virt.DomainJobType(kind) == virt.DomainJobNone:
		return ""
	}
	for _, field := range fields {
		if operation, ok := field.Value.I.(int32); ok && field.Field == virt.DomainJobOperationStr {
			return cmp.Or(jobNames[virt.DomainJobOperation(operation)], unnamedJob)
		}
	}
	return unnamedJob
}

func (e *engine) blockJob(dom virt.Domain, disks []attachment) string {
	for _, disk := range disks {
		// An error means that the disk or the domain has gone, or that a job has begun, which the next question finds.
		if found, kind, _, _, _, _ := e.DomainGetBlockJobInfo(dom, disk.target, 0); found == 1 {
			return cmp.Or(blockJobNames[virt.DomainBlockJobType(kind)], "a block job") + " of " + disk.target
		}
	}
	return ""
}

// usedElsewhere reports whether QEMU or one of its tools has a disk open that a shut-off domain would write to.
func (e *engine) usedElsewhere(dom virt.Domain) (bool, error) {
	disks, err := e.attached(dom)
	used, _ := briefly(func() bool {
		return slices.ContainsFunc(disks, func(disk attachment) bool { return disk.exclusive && isLocked(disk.path) })
	})
	return used, err
}

// pauseReason says why a guest is paused although no job runs on it.
func pauseReason(dom virt.Domain, s status) string {
	switch {
	case s.state == virt.DomainPmsuspended:
		return "the guest suspended itself; `virsh dompmwakeup " + dom.Name + "` wakes it"
	case s.pausedFor(virt.DomainPausedIoerror):
		// By default, QEMU hands every other error to the guest.
		return "a write to its disk failed, most likely on a full file system; mend that, and run `virsh resume " + dom.Name + "`"
	case s.pausedFor(virt.DomainPausedWatchdog):
		return "its watchdog fired"
	}
	return "it was suspended; `virsh resume " + dom.Name + "` lets it run on"
}

// briefly returns what query does, unless that takes longer than queryTimeout.
func briefly[T any](query func() T) (result T, answered bool) {
	answer := make(chan T, 1)
	go func() { answer <- query() }()
	select {
	case result = <-answer:
		return result, true
	case <-time.After(queryTimeout):
		return result, false
	}
}
