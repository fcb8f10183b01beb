package probe

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/netip"
	"slices"
	"sort"

	"github.com/prometheus/procfs"
)

const tcpListen = 0x0a

// listenerOf returns the address on which pid, or a process that descends from it, listens on a
// port of a network that it shares with others.
func listenerOf(pid, port int) (netip.Addr, error) {
	listeners, err := listenersBeside(pid, port)
	if err != nil {
		return netip.Addr{}, err
	}
	if len(listeners) == 0 {
		return netip.Addr{}, errors.New("nothing listens there")
	}
	all, err := procfs.AllProcs()
	if err != nil {
		return netip.Addr{}, err
	}
	for process := range descendants(pid, all) {
		files, err := process.FileDescriptorTargets()
		if errors.Is(err, fs.ErrPermission) {
			return netip.Addr{}, errors.New("only root can tell who listens there; run refit as root, or use an `exec` or `log` probe")
		}
		for _, file := range files {
			if address, found := listeners[file]; found {
				return address, nil
			}
		}
	}
	return netip.Addr{}, errors.New("another program listens there")
}

// listenersBeside maps the listening sockets on a port in pid's network to their addresses.
func listenersBeside(pid, port int) (map[string]netip.Addr, error) {
	view, err := procfs.NewFS(fmt.Sprintf("/proc/%d", pid))
	if err != nil {
		return nil, errors.New("its process has ended")
	}
	v4, err := view.NetTCP() //nolint:staticcheck // netlink answers for this process's network only
	if err != nil {
		return nil, err
	}
	v6, _ := view.NetTCP6() //nolint:staticcheck // as above; the file is absent without IPv6
	listeners := map[string]netip.Addr{}
	for _, socket := range slices.Concat(v4, v6) {
		if address, ok := netip.AddrFromSlice(socket.LocalAddr); ok && socket.St == tcpListen && int(socket.LocalPort) == port {
			listeners[fmt.Sprintf("socket:[%d]", socket.Inode)] = address.Unmap()
		}
	}
	return listeners, nil
}

// descendants yields pid's process and all below it. It begins with those that were started next, so
// that a search which succeeds need not read the state of every process on the host.
func descendants(pid int, all procfs.Procs) iter.Seq[procfs.Proc] {
	sort.Sort(all)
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
