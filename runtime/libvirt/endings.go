package libvirt

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"refit/internal/lazy"
)

// bootMark is made by libvirt once in each boot of the host.
const bootMark = "/run/libvirt/qemu/autostarted"

// The reasons for an ending, as libvirt logs them.
const (
	endedSaved    = "saved"
	endedMigrated = "migrated"
	endedReverted = "from snapshot"
	endedFailed   = "failed"
)

// ending is how a domain last stopped running on this host. It is read from the domain's log, as libvirt
// forgets it when it restarts, or when the domain is undefined.
type ending struct {
	reason string
	at     time.Time
}

func logFile(domain string) string { return filepath.Join(consoleFolder, domain+".log") }

// logOf returns the end of a domain's log, or nothing if there is none.
func logOf(domain string) []byte {
	const enough = 256 << 10
	log, err := os.Open(logFile(domain))
	if err != nil {
		return nil
	}
	defer log.Close()
	_, _ = log.Seek(-enough, io.SeekEnd) // a shorter one is read whole
	text, _ := io.ReadAll(log)
	return text
}

// lastEnding is zero if the domain has been started since, or if there is no log to tell.
func lastEnding(domain string) ending { return endingIn(logOf(domain)) }

// wasRestored reports whether the domain's latest QEMU was given saved memory, by the command line in the log.
func wasRestored(domain string) bool {
	log := logOf(domain)
	start := log[max(0, bytes.LastIndex(log, []byte(": starting up"))):]
	return bytes.Contains(start, []byte("\n-incoming ")) || bytes.Contains(start, []byte("\n-loadvm "))
}

var startsAndEndings = lazy.MustCompile(`(?m)^([-0-9]+ [.:+0-9]+): (?:starting up|shutting down, reason=(.+))`)

func endingIn(log []byte) ending {
	var last, beforeStart ending
	for _, line := range startsAndEndings.FindAllSubmatch(log, -1) {
		switch reason := string(line[2]); reason {
		case "":
			beforeStart, last = last, ending{}
		case endedFailed: // the guest is where it was before that start
			last = beforeStart
		default:
			at, _ := time.Parse("2006-01-02 15:04:05.000-0700", string(line[1])) // zero is long ago
			last = ending{reason, at}
		}
	}
	return last
}

// stopMark has the time at which Stop last found the workload's domain shut off.
func (e *engine) stopMark(workload string) string {
	return filepath.Join(e.site.RunDir, workload+".stopped")
}

func (e *engine) markStopped(workload string) error {
	if err := os.MkdirAll(e.site.RunDir, 0o700); err != nil {
		return err
	}
	// The time that a write gives a file can lag behind the clock.
	if err := os.WriteFile(e.stopMark(workload), nil, 0o600); err != nil {
		return err
	}
	return os.Chtimes(e.stopMark(workload), time.Time{}, time.Now())
}

// awaitsRestore reports whether the program that saved a guest may still restore it. A reboot of the host ends that, and so does Stop.
func (e *engine) awaitsRestore(workload string, end ending) bool {
	return end.reason == endedSaved && end.at.After(modified(bootMark)) && end.at.After(modified(e.stopMark(workload)))
}

// modified is zero for a file that does not exist.
func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// checkNotMigrated fails for a workload whose guest may be running on another host.
func (e *engine) checkNotMigrated(workload string) error {
	name := domainName(e.site, workload)
	if lastEnding(name).reason != endedMigrated {
		return nil
	}
	return fmt.Errorf("domain %s was migrated to another host, and must not run twice; migrate it back, or take it out of this host's directory. "+
		"If it runs nowhere else, delete %s to start it here", name, logFile(name))
}
