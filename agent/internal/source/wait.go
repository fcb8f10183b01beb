package source

import "slices"

// Wait is an unfinished change that holds some workloads, and not the whole directory.
type Wait struct {
	Reason string
	// Watched is the watched path that the change is under, or "" if it is in the directory.
	Watched string
	// Workloads are those that use the file of the directory. Nil stands for all, as with a variables file.
	Workloads []string
	// Timed says that it ends by itself, when the change has lasted long enough to be meant.
	Timed bool
}

// Concerns reports whether a wait in the directory may have a bearing on the workload.
func (w Wait) Concerns(workload string) bool {
	return w.Watched == "" && (w.Workloads == nil || slices.Contains(w.Workloads, workload))
}
