package plan

// Reason is one cause of a change.
type Reason struct {
	Code ReasonCode
	// Detail completes the sentence of the codes that take one.
	Detail string
}

// ReasonCode is a kind of reason.
type ReasonCode int

// The codes. Their sentences follow.
const (
	New ReasonCode = iota
	Differs
	Missing
	NotRunning
	NeverStarted
	FreshStart
	RunFailed
	RunInterrupted
	RunForgotten
	Forced
	Follows
	EngineStale
	FilesLost
	FilesChanged
	Leftover
	Interrupted
	RollingBack
	OperatorRolledBack
	OperatorStopped
	MakesWay
	Undeclared
	Unplaced
	Destroying
)

var sentences = [...]string{
	New:                "new",
	Missing:            "it no longer exists",
	RunFailed:          "its last run failed",
	FreshStart:         "it gets one fresh start",
	NotRunning:         "it is not running",
	FilesLost:          "its rendered files are missing or damaged on the host",
	OperatorStopped:    "the operator stopped it",
	Destroying:         "the site is being destroyed",
	Unplaced:           "the fleet has taken this replica off the host",
	Undeclared:         "it is not in the directory",
	Differs:            "",
	EngineStale:        "",
	NeverStarted:       "it was never started",
	RunInterrupted:     "its run under way is cut short",
	RunForgotten:       "the record that it ran goes with it, so it runs again if it comes back",
	Forced:             "--force",
	Follows:            "it restarts with ",
	FilesChanged:       "its rendered files were altered on the host",
	Leftover:           "an interrupted change left something behind",
	Interrupted:        "finishing an interrupted change",
	RollingBack:        "rolling back to the last good revision",
	OperatorRolledBack: "the operator rolled it back",
	MakesWay:           "it makes way for ",
}

func (r Reason) String() string { return sentences[r.Code] + r.Detail }

// Reasons are all the causes of one change.
type Reasons []Reason

// Texts returns their sentences.
func (reasons Reasons) Texts() []string {
	var texts []string
	for _, reason := range reasons {
		texts = append(texts, reason.String())
	}
	return texts
}
