package spec

import (
	"fmt"
	"time"
)

// kind ties a sort of workload to its top-level key and its Go types.
type kind struct {
	name          Kind
	section       string
	readyTimeout  time.Duration
	newEntry      func() entry
	newDefinition func() Definition
}

var kinds = []kind{
	{KindContainer, "containers", time.Minute, func() entry { return new(containerEntry) }, func() Definition { return new(Container) }},
	{KindProcess, "processes", time.Minute, func() entry { return new(processEntry) }, func() Definition { return new(Process) }},
	{KindVM, "vms", 5 * time.Minute, func() entry { return new(vmEntry) }, func() Definition { return new(VM) }},
	{KindLXD, "lxd", 5 * time.Minute, func() entry { return new(lxdEntry) }, func() Definition { return new(LXD) }},
	{KindMachine, "machines", 15 * time.Minute, func() entry { return new(machineEntry) }, func() Definition { return new(Machine) }},
	{KindSystem, "system", time.Minute, func() entry { return new(systemEntry) }, func() Definition { return new(System) }},
}

// entry is a workload as written: a struct that embeds commonKeys and adds the keys of its kind.
type entry interface {
	common() *commonKeys
	// define checks the kind's own keys and gives them their one spelling. It runs after the
	// common keys have been applied to the draft.
	define(w *draft) Definition
}

// NewDefinition returns an empty definition of the kind, for decoding its JSON form.
func NewDefinition(name Kind) (Definition, error) {
	for _, k := range kinds {
		if k.name == name {
			return k.newDefinition(), nil
		}
	}
	return nil, fmt.Errorf("unknown kind of workload %q", name)
}
