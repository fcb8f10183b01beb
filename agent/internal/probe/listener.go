package probe

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/netip"
	"os"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/prometheus/procfs"
)

const tcpListen = 0x0a

// listenerOf returns the address on which pid, or a process that descends from it, listens on a
// port of a network that it shares with others.
func listenerOf(pid, port int) (netip.Addr, error) {
	found, err := scanBeside(pid)
	if err != nil {
		return netip.Addr{}, err
	}
	listeners := found.listeners[port]
	if len(listeners) == 0 {
		return netip.Addr{}, errors.New("nothing listens there")
	}
	for process := range descendants(pid, found.processes) {
		files, err := process.FileDescriptorTargets()
		if errors.Is(err, fs.ErrPermission) {
			return netip.Addr{}, errors.New("only root can tell who listens there; run refit as root, or use an `exec` or `log` probe")
		}
		for _, file := range files {
			if address, listens := listeners[file]; listens {
				return address, nil
			}
		}
	}
	return netip.Addr{}, errors.New("another program listens there")
}

// scan is what /proc says of one network, and of the host's processes.
type scan struct {
	number  int64
	network string
	// listeners has the addresses of the listening sockets, by port and then by the name of the socket.
	listeners map[int]map[string]netip.Addr
	// processes are sorted.
	processes procfs.Procs
}

// scans are made one at a time. Each reads every socket and process, so hundreds at once would starve the probes that they are for.
var scans struct {
	sync.Mutex
	begun  atomic.Int64
	latest scan
}

// scanBeside returns a scan of pid's network that began after the call. Callers that wait together share one.
func scanBeside(pid int) (scan, error) {
	before := scans.begun.Load()
	network, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid)) // without it, nothing is shared
	scans.Lock()
	defer scans.Unlock()
	if network != "" && scans.latest.network == network && scans.latest.number > before {
		return scans.latest, nil
	}
	next := scan{number: scans.begun.Add(1), network: network}
	var err error
	if next.listeners, err = listenersBeside(pid); err != nil {
		return scan{}, err
	}
	if next.processes, err = procfs.AllProcs(); err != nil {
		return scan{}, err
	}
	sort.Sort(next.processes)
	scans.latest = next
	return next, nil
}

func listenersBeside(pid int) (map[int]map[string]netip.Addr, error) {
	view, err := procfs.NewFS(fmt.Sprintf("/proc/%d", pid))
	if err != nil {
		return nil, errors.New("its process has ended")
	}
	v4, err := view.NetTCP() //nolint:staticcheck // netlink answers for this process's network only
	if err != nil {
		return nil, err
	}
	v6, _ := view.NetTCP6() //nolint:staticcheck // as above; the file is absent without IPv6
	listeners := map[int]map[string]netip.Addr{}
	for _, socket := range slices.Concat(v4, v6) {
		if address, ok := netip.AddrFromSlice(socket.LocalAddr); ok && socket.St == tcpListen {
			port := int(socket.LocalPort)
			if listeners[port] == nil {
				listeners[port] = map[string]netip.Addr{}
			}
			listeners[port][fmt.Sprintf("socket:[%d]", socket.Inode)] = address.Unmap()
		}
	}
	return listeners, nil
}

// descendants yields pid's process and all below it. It begins with those that were started next, so
// that a search which succeeds need not read the state of every process on the host.
func descendants(pid int, all procfs.Procs) iter.Seq[procfs.Proc] {
	start := sort.Search(len(all), func(i int) bool { return all[i].PID >= pid })
	members := map[int]bool{pid: true}
	return func(yield func(procfs.Proc) bool) {
		for _, process := range slices.Concat(all[start:], all[:start]) {
			if descends(process.PID, members) && !yield(process) {
				return
			}
		}
	}
}

// descends reports whether a process or an ancestor of it is a member, and notes the answer.
func descends(pid int, members map[int]bool) bool {
	if member, known := members[pid]; known {
		return member
	}
	members[pid] = false // pids that are reused meanwhile could form a loop
	if process, err := procfs.NewProc(pid); err == nil {
		if stat, err := process.Stat(); err == nil {
			members[pid] = descends(stat.PPID, members)
		}
	}
	return members[pid]
}
