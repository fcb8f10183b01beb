package runtime

import "context"

// Configurer is a Driver whose instances are successive configs of something that the host has without refit, such as
// its sshd. That must never be left stopped, so the caller uses Stop only where a stop is what was asked for:
//
//   - Activate takes over from the workload's running instance, which may be the same one, in a single restart.
//   - Remove takes an instance in any state. For the one that was activated last, it puts back what the host had.
//     If that does not start again, Remove says so, and the instance is gone all the same.
//
// Where a revision fails and there is no good one, the caller removes it, since what the host had is better.
type Configurer interface {
	// Overwrites lists those of rev's files that would replace something other than what refit wrote. It changes nothing.
	// An error that wraps ErrRefused is the one that Stage would give.
	Overwrites(ctx context.Context, rev Revision) ([]Overwrite, error)
	// Reload has the running instance read its files in its own way. It wraps ErrRefused if there is none.
	Reload(ctx context.Context, inst Instance) (Result, error)
}

// Overwrite is what the host has now at a file's destination.
type Overwrite struct {
	Path string
	// Summary is a short sentence on what will happen to it.
	Summary string
	// Content is empty if there is no file, and if it is Private: not every user may read it, or it may hold a secret.
	Content []byte
	Private bool
}
