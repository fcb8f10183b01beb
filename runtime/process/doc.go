// Package process is the embedded runtime: it runs programs with no engine and no root.
//
// Each instance has a supervisor, which is this binary executed again and detached, so that it
// outlives refit. The supervisor runs the command, keeps its log and writes the instance's record.
// The driver reads records, checks them against /proc, and talks to supervisors by signal.
package process

// Supervise does nothing. A supervisor or runner takes over before main is called.
//
// Deprecated: There is no need to call it.
func Supervise() {}
