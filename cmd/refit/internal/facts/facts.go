// Package facts describes this host in Ansible's names and forms. It leaves out what changes from run to run.
package facts

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Facts has each by its name without the prefix ansible_.
type Facts map[string]any

// Gather reads them from the kernel, /etc and the resolver.
func Gather(ctx context.Context) (Facts, error) {
	root := os.DirFS("/")
	var kernel unix.Utsname
	if err := unix.Uname(&kernel); err != nil {
		return nil, err
	}
	facts := Facts{}
	if err := facts.addNetwork(root); err != nil {
		return nil, fmt.Errorf("cannot list the interfaces: %w", err)
	}
	node, machine := unix.ByteSliceToString(kernel.Nodename[:]), unix.ByteSliceToString(kernel.Machine[:])
	fqdn := fullName(ctx, root, node)
	facts["nodename"], facts["fqdn"] = node, fqdn
	facts["hostname"], _, _ = strings.Cut(node, ".")
	_, facts["domain"], _ = strings.Cut(fqdn, ".")
	facts["system"], facts["kernel"] = unix.ByteSliceToString(kernel.Sysname[:]), unix.ByteSliceToString(kernel.Release[:])
	facts["machine"], facts["architecture"] = machine, machine
	if len(machine) == len("i686") && strings.HasSuffix(machine, "86") {
		facts["architecture"] = "i386"
	}
	facts.addDistribution(root)
	facts.addProcessors(root)
	for name, value := range fieldsOf(root, "proc/meminfo") {
		if kilobytes, err := strconv.Atoi(strings.TrimSuffix(value, " kB")); err == nil && name == "MemTotal" {
			facts["memtotal_mb"] = kilobytes / 1024
		}
	}
	return facts, nil
}

// Prefixed returns them as Ansible's cache names them.
func (f Facts) Prefixed() map[string]any {
	prefixed := map[string]any{}
	for name, value := range f {
		prefixed["ansible_"+strings.ReplaceAll(name, "-", "_")] = value
	}
	return prefixed
}

// read returns "" for a file that the host lacks.
func read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(data))
}

// fieldsOf yields the `name: value` lines of a file in /proc.
func fieldsOf(root fs.FS, file string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for line := range strings.Lines(read(root, file)) {
			if name, value, _ := strings.Cut(line, ":"); !yield(strings.TrimSpace(name), strings.TrimSpace(value)) {
				return
			}
		}
	}
}

// fullName is the first name with a dot that the node's address leads back to, as Python finds it.
func fullName(ctx context.Context, root fs.FS, node string) string {
	addresses, err := net.DefaultResolver.LookupHost(ctx, node)
	if err != nil {
		return node
	}
	names := namesInHosts(root, addresses[0])
	if names == nil {
		names, _ = net.DefaultResolver.LookupAddr(ctx, addresses[0]) // without any, the node's name stands
	}
	for i, name := range names {
		if names[i] = strings.TrimSuffix(name, "."); strings.Contains(names[i], ".") {
			return names[i]
		}
	}
	return cmp.Or(append(names, node)...)
}

// namesInHosts returns only the first line's, as the C library does. Go's resolver would join all lines.
func namesInHosts(root fs.FS, address string) []string {
	for line := range strings.Lines(read(root, "etc/hosts")) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 1 && net.ParseIP(words[0]).Equal(net.ParseIP(address)) {
			return words[1:]
		}
	}
	return nil
}

// addProcessors counts each as a socket of one core where the kernel names no sockets, as on ARM.
func (f Facts) addProcessors(root fs.FS) {
	var sockets []string
	processors, cores, siblings := 0, 1, 1
	for name, value := range fieldsOf(root, "proc/cpuinfo") {
		number, _ := strconv.Atoi(value) // each that is used below is one
		switch {
		case name == "processor":
			processors++
		case name == "physical id" && !slices.Contains(sockets, value):
			sockets = append(sockets, value)
		case name == "cpu cores" && processors == 1:
			cores = max(1, number)
		case name == "siblings" && processors == 1:
			siblings = number
		}
	}
	if processors == 0 {
		return
	}
	count, threads := cmp.Or(len(sockets), processors), int(math.RoundToEven(float64(siblings)/float64(cores)))
	f["processor_count"], f["processor_cores"], f["processor_threads_per_core"] = count, cores, threads
	f["processor_vcpus"], f["processor_nproc"] = count*cores*threads, runtime.NumCPU()
}
