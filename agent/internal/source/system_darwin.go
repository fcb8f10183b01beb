package source

import "syscall"

func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctimespec.Nano() }

// writers cannot tell of any, as macOS has neither inotify nor leases for ordinary programs.
type writers struct{}

func (*writers) follow([]string)         {}
func (*writers) stop()                   {}
func (*writers) blocker(string) *blocker { return nil }
