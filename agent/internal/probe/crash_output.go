package probe

import (
	"context"
	"strings"

	"refit/runtime"
)

// searchedLines is how far back the end of a crashed run is looked for.
const searchedLines = 1000

// CrashOutput returns the last lines of an instance's latest run that has ended, as far as they can be had.
// If it runs again, what it has written since is left out.
func CrashOutput(ctx context.Context, s Subject) []string {
	logger, ok := s.Driver.(runtime.Logger)
	if !ok || s.Instance.State == runtime.Restarting || s.Instance.State == runtime.Exited {
		return LastOutput(ctx, s)
	}
	var since, all strings.Builder
	if logger.Logs(ctx, s.Instance, runtime.LogOptions{ThisStart: true, Tail: searchedLines}, &since) != nil {
		return nil
	}
	// It may write more between the two reads.
	written := strings.Count(since.String(), "\n")
	if written >= searchedLines || logger.Logs(ctx, s.Instance, runtime.LogOptions{Tail: written + 10*outputLines}, &all) != nil {
		return nil
	}
	return LastLines(s.Redact(all.String()[:max(0, strings.LastIndex(all.String(), since.String()))]))
}
