//go:build linux

package process

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"os"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"refit/runtime/process/internal/ps"
	"refit/runtime/process/internal/supervise"
)

// A mark is a number that all of a workload's processes carry, so that they can be found when the
// supervisor or the state folder is gone. It is their soft RLIMIT_LOCKS: Linux does not enforce
// that limit, children inherit it, and unlike a session, a parent or an environment variable it
// survives a program's turning itself into a daemon.
type mark uint64

// markBit is the highest bit of every mark. No limit that someone means is so large yet finite.
const markBit = bits.UintSize - 2

func (s store) markOf(workload string) mark {
	sum := sha256.Sum256([]byte(s.dataDir(workload)))
	return mark(1<<markBit | binary.BigEndian.Uint64(sum[:])>>(64-markBit))
}

func (m mark) putOn(pid int) error {
	if err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(m), Max: unix.RLIM_INFINITY}, nil); err != nil {
		return fmt.Errorf("mark the supervisor, which needs the hard limit on file locks (ulimit -Hx) to be unlimited: %w", err)
	}
	return nil
}

func markOn(proc procfs.Proc) (mark, bool) {
	var limit unix.Rlimit
	err := unix.Prlimit(proc.PID, unix.RLIMIT_LOCKS, nil, &limit)
	if errors.Is(err, unix.EPERM) && unix.Kill(proc.PID, 0) == nil {
		// Root in a container may signal other users' processes, but has to read their limits the slow way.
		var limits procfs.ProcLimits
		limits, err = proc.Limits()
		limit.Cur = limits.FileLocks
	}
	return mark(limit.Cur), err == nil && limit.Cur>>markBit == 1
}

// scanResult is what the kernel says is running.
type scanResult struct {
	// supervisors are by instance ID.
	supervisors map[string]ps.Identity
	// others are the remaining processes of the workload. A scan of the whole site has none.
	others []ps.Identity
}

// scan finds the running processes of one workload or, for "", the site.
func (s store) scan(workload string) (scanResult, error) {
	procs, err := procfs.AllProcs()
	if err != nil {
		return scanResult{}, err
	}
	found, wanted := scanResult{supervisors: map[string]ps.Identity{}}, s.markOf(workload)
	for _, proc := range procs {
		// A workload may itself run refit, which must not end itself.
		if m, ok := markOn(proc); !ok || (workload != "" && m != wanted) || proc.PID == os.Getpid() {
			continue
		}
		id, supervises := s.supervisedBy(proc)
		if !supervises && workload == "" {
			continue
		}
		switch who, alive := ps.Identify(proc.PID); {
		case alive && supervises:
			found.supervisors[id] = who
		case alive:
			found.others = append(found.others, who)
		}
	}
	return found, nil
}

// orphans are the processes that a killed supervisor left. Another instance of the workload may still have its own.
func (r scanResult) orphans() []ps.Identity {
	return slices.DeleteFunc(slices.Clone(r.others), r.isSupervised)
}

// isSupervised reports whether a process descends from one of the supervisors.
func (r scanResult) isSupervised(process ps.Identity) bool {
	supervisors := slices.Collect(maps.Values(r.supervisors))
	for pid := process.PID; pid > 1 && len(supervisors) > 0; {
		stat, alive := ps.LiveStat(pid)
		// An ancestor that has just ended leaves it open, and in doubt nothing is killed.
		if !alive || slices.Contains(supervisors, ps.IdentityOf(stat)) {
			return true
		}
		pid = stat.PPID
	}
	return false
}

// supervisedBy returns the instance's ID if proc is one of this user's supervisors for this folder.
func (s store) supervisedBy(proc procfs.Proc) (string, bool) {
	id, stateDir := supervisorArgs(proc)
	if id == "" || stateDir != s.dir {
		return "", false
	}
	var dir unix.Stat_t
	err := unix.Stat("/proc/"+strconv.Itoa(proc.PID), &dir)
	return id, err == nil && int(dir.Uid) == os.Geteuid()
}

// supervisorArgs returns a supervisor's instance and folder, and nothing for another process.
func supervisorArgs(proc procfs.Proc) (id, stateDir string) {
	if session, err := unix.Getsid(proc.PID); err != nil || session != proc.PID {
		return "", ""
	}
	args, err := proc.CmdLine()
	if err != nil || len(args) != 3 || args[0] != supervise.SupervisorName {
		return "", ""
	}
	return args[1], args[2]
}
