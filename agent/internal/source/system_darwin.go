package source

// writers cannot tell of any, as macOS has neither inotify nor leases for ordinary programs.
type writers struct{}

func (*writers) follow([]string)         {}
func (*writers) stop()                   {}
func (*writers) blocker(string) *blocker { return nil }
