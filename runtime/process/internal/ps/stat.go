//go:build linux

package ps

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Stat is the part of /proc/PID/stat that is used here.
type Stat struct {
	PID, PPID, PGRP, Session int
	State                    string
	NumThreads               int
	Starttime                uint64
}

func readStat(pid int) (Stat, error) {
	content, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return Stat{}, err
	}
	// The program's name comes first, in brackets, and may itself have any character.
	f := strings.Fields(string(content[bytes.LastIndexByte(content, ')')+1:]))
	if len(f) < 20 {
		return Stat{}, fmt.Errorf("the status of process %d is cut short", pid)
	}
	s := Stat{PID: pid, State: f[0]}
	_, err = fmt.Sscan(strings.Join([]string{f[1], f[2], f[3], f[17], f[19]}, " "), &s.PPID, &s.PGRP, &s.Session, &s.NumThreads, &s.Starttime)
	return s, err
}

// LiveStat reads a process's status. It fails for one that has ended, also when nobody has reaped it yet.
func LiveStat(pid int) (Stat, bool) {
	stat, err := readStat(pid)
	// A process whose first thread has ended shows as a zombie while the others run on.
	ended := stat.State == "X" || (stat.State == "Z" && stat.NumThreads <= 1)
	return stat, err == nil && !ended
}

// ChildrenByParent lists all processes, by the pid of their parent.
func ChildrenByParent() map[int][]Stat {
	entries, _ := os.ReadDir("/proc") // A caller that misses a process looks again, or reports that.
	children := map[int][]Stat{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if stat, err := readStat(pid); err == nil {
				children[stat.PPID] = append(children[stat.PPID], stat)
			}
		}
	}
	return children
}

// Descendants lists the children of the calling process, their children, and so on.
func Descendants() []Stat {
	children := ChildrenByParent()
	found := children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
		delete(children, found[i].PID)
	}
	return found
}
