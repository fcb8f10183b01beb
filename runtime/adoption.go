package runtime

import "context"

// Comparer is an Adopter that can tell what an adoption would change.
type Comparer interface {
	// Compare sets an original against rev, whose facts need not be known. It changes nothing.
	Compare(ctx context.Context, original Original, rev Revision) (Comparison, error)
}

// Comparison is how a revision differs from the object that it would replace.
type Comparison struct {
	// Differences are short sentences for the operator. They quote no value that may be a secret.
	Differences []string
	// Completed is set if the original has run to its end with success, as a job does.
	Completed bool
	// OtherWork is set if the revision would do something else than the original, as with another image or command.
	OtherWork bool
}

// DataLeftError is the error of Adopter.Original when nothing but data stands in the way, which the operator may leave behind.
type DataLeftError struct {
	// Reason names the data, and says how to keep it.
	Reason string
}

func (e *DataLeftError) Error() string { return e.Reason }

// UnitFinder is a Driver whose instances a systemd unit can start or stop.
type UnitFinder interface {
	// RivalUnits lists the enabled or running units that do so with an instance of rev. It passes over what it may not read.
	RivalUnits(ctx context.Context, rev Revision) []RivalUnit
}

// RivalUnit is such a unit.
type RivalUnit struct {
	Name string
	// Command is the part of one of its commands that does so, such as "docker stop db".
	Command string
	// EndsWithAdoption is set if an adoption disables it.
	EndsWithAdoption bool
}
