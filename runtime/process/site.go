package process

// SupervisedSite is a site that has a process running.
type SupervisedSite struct {
	// StateDir is the one that its driver was made with.
	StateDir string
	// UID and GID are those of its supervisors.
	UID, GID uint32
}
